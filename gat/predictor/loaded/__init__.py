"""Predicting from tables that stay in memory, with a module for each job."""

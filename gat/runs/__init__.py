"""Runs, early stopping, checkpoints and reports, written once for every task. Private."""

"""Migrations of stored files. A new file needs nothing from here."""

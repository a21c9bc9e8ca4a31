"""Importing the state files and logs of releases that had no database."""

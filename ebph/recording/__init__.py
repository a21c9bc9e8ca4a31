"""Recordings of calls with their arguments: their content, file format and display."""

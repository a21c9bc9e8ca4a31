"""Recordings of calls with their arguments: what is in one, its file, and how it is shown."""

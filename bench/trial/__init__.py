"""The field trial: real services under load, and harmless stand-ins for a compromise."""

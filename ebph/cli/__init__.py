"""The commands that talk to the daemon, a module each."""

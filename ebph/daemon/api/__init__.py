"""The socket: one table of commands, and their handlers by subject."""

"""Typed views of the kernel side. No other package touches its maps or structs."""

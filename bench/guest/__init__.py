"""Debian guests in QEMU, for the tests and for the trial on a whole host."""

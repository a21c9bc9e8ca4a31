"""The trial on a whole host: Debian 13 in QEMU, with systemd and the installed package."""

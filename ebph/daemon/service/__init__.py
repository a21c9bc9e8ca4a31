"""The daemon as a process: start, stop, detach, the pid file, systemd and `doctor`."""

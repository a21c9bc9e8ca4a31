"""ebph-notify: a process of its own that takes incidents from the daemon to people."""

"""Reading the host: /proc, mounts, cgroups, users, packages and container runtimes."""

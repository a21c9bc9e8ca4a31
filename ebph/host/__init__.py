"""What the host says of itself: /proc, mounts, cgroups and users."""

"""`make bench` and `make trial`: what ebpH costs, and what it detects."""

"""What /proc shows of the accesses of a process whose start ebpH missed."""

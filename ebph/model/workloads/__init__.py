"""What a workload is, what the host has run, and which accesses make one incident."""

"""What runs in the guest. It reboots and tampers with its machine, so it runs nowhere else."""

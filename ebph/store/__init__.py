"""What ebpH keeps on disk."""

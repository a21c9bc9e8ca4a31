"""ebpH: a host anomaly detector that learns each program's system-call habits in the kernel."""

__version__ = "0.1.0"

"""Which workload each process is in, and what each workload's baseline makes of its accesses."""

from ebph.daemon.baselines.keeper import Baselines

__all__ = ["Baselines"]

"""Assigning processes to workloads, and checking their accesses against baselines.

An origin is the kernel side's record of a group of processes that started the same way: with the
same program, arguments and cgroup, or in one user's login. The daemon binds each origin to a
workload. The kernel caches accesses, and sends only those that are not in its cache.
"""

from ebph.daemon.baselines.keeper import Baselines

__all__ = ["Baselines"]

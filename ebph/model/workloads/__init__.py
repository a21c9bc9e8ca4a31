"""How workloads are recognised and named, and which programs the host has run."""

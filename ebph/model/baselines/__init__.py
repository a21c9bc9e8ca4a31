"""Baselines: what each workload normally runs, opens and connects to."""

"""The driver, which runs inside the guest."""

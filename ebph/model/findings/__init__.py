"""The severity of findings, daily digests, recurring pairs, and the rules for upgrades."""

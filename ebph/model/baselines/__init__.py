"""What each workload runs, opens and talks to, and what departs from that."""

"""The rules of triage: choosing incidents, their repeats, what an accept adds, and mutes."""

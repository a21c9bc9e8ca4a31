"""Where a baseline cannot say what is new: logins, the first day, bursts and adoption."""

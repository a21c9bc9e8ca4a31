"""Telling a change from an intrusion. A baseline only knows that an access is new.

These rules ask three more questions of it: whose is it (`ownership.py`), when was it (`phases.py`),
and why now (`causes.py`). `excuses.py` puts them in order.
"""

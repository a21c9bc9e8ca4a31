"""Requests, replies, events and counters, as types that the daemon and its clients share."""

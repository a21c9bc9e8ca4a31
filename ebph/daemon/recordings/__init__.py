"""Recordings of calls: the evidence that an anomaly begins, and an operator's record session."""

from ebph.daemon.recordings.evidence import EvidenceRecorder
from ebph.daemon.recordings.router import ChunkRouter
from ebph.daemon.recordings.session import RecordSession

__all__ = ["ChunkRouter", "EvidenceRecorder", "RecordSession"]

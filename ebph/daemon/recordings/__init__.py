"""Recordings of calls: the evidence for incidents, and the sessions of `ebph-admin record`."""

from ebph.daemon.recordings.evidence import EvidenceRecorder
from ebph.daemon.recordings.router import ChunkRouter
from ebph.daemon.recordings.session import RecordSession

__all__ = ["ChunkRouter", "EvidenceRecorder", "RecordSession"]

"""The output of strace, read so that the same calls count as on the kernel side."""

from collections.abc import Iterator
from typing import TextIO

from ebph.replay.strace.lines import read_lines
from ebph.replay.strace.log import Log
from ebph.replay.strace.omissions import Omissions
from ebph.replay.traces import Batch, Vocabulary


def read_strace(
    text: TextIO, vocabulary: Vocabulary, program: str | None, *, partial: bool = False
) -> Iterator[Batch]:
    """The traces in one output of strace, one for each thread. It may lack calls if `partial`."""
    omissions = Omissions()
    log = Log(vocabulary, program, omissions)
    for line in read_lines(text):
        log.take(line)
    batch = log.finish()
    if not partial:
        omissions.check(follows_forks=omissions.has_pids)
    yield batch

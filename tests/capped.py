"""Commands under caps on memory and on processor time, and files that are costly to read."""

import dataclasses
import hashlib
import os
import subprocess

from ebph.model import rarity
from ebph.model.pairs import PairTable
from ebph.model.profile import Status
from ebph.model.state import FileId, State
from ebph.store.format import Executable, StoredProfile
from tests.harness import BIN

MIB = 1 << 20
_AT_REST_MIB = {"ebph-admin": 48, "ebph-replay": 176}
_WIDEST = tuple(range(1, 560))


def capped(command, *arguments, mib=0, seconds=60, **options):
    """Run one of ebpH's commands with `mib` more address space than it needs to start.

    `seconds` is processor time, and is there to end work that grows faster than its input.
    """
    limits = f"--as={int((_AT_REST_MIB[command] + mib) * MIB)}", f"--cpu={seconds}"
    words = [str(word) for word in ("prlimit", *limits, BIN / command, *arguments)]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True} | options
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(words, env=environment, timeout=10 * seconds, **options)


def assert_done(result):
    assert result.returncode == 0, result.stderr[-500:]
    return result.stdout


def tiny_profile(number):
    """A normal profile of one pair, with a content hash of its own."""
    sha256 = hashlib.sha256(b"%d" % number).hexdigest()
    executable = Executable(number, FileId(number), f"/nowhere/{number}", sha256=sha256)
    return StoredProfile(executable, State(Status.NORMAL, 1, 1), PairTable((1,), b"\1", b"\1"), 0)


def full_profile(number):
    """One with every pair and every trigram: 10 KB in a file, and 630 KB in memory."""
    table = b"\xff" * len(_WIDEST) ** 2
    pairs = PairTable(_WIDEST, table, table, b"\x11" * (rarity.SLOTS // 2))
    return dataclasses.replace(tiny_profile(number), pairs=pairs)

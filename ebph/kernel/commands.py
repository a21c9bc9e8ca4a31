"""Commands for the kernel side: calls into libebph.so, under a uprobe."""

import ctypes
import threading
import time
from typing import Literal, NamedTuple, cast

from ebph.errors import EbphError
from ebph.kernel.assets import libebph
from ebph.kernel.control import Control
from ebph.kernel.layout import CONSTANTS, ENUMS, numbers
from ebph.kernel.loader.hooks import Hooks
from ebph.model.state import FileId

Command = Literal[
    "normalize",
    "tolerize",
    "sensitize",
    "reset",
    "delete",
    "lock",
    "unlock",
    "normalize_if_due",
    "restamp",
    "discard",
    "teach_pair",
    "teach_trigram",
    "unteach_pair",
    "unteach_trigram",
    "identify",
    "enrol",
    "find_dentries",
    "adopt",
    "place",
    "pause",
    "forget",
    "clear_lfc",
    "add_to_session",
    "flush_cache",
]
"""The functions of libebph/libebph.c, which says what each one's subject and detail are."""
Result = Literal[
    "done",
    "no_profile",
    "locked",
    "not_locked",
    "never_normal",
    "nothing_learnt",
    "busy",
    "no_file",
    "full",
    "has_profile",
]

# A CPU changes a profile in microseconds, unless it is preempted meanwhile.
_BUSY_TRIES = 200
_BUSY_SECONDS = 0.0005


class Answer(NamedTuple):
    """The result of a command. The other fields are set only by the commands on files."""

    result: Result
    ref: int
    file: FileId
    place: int
    inode: int


def file_id(struct: ctypes.Structure) -> FileId:
    """Convert a `struct file_id` to a FileId."""
    return FileId(*numbers(struct, FileId._fields))


class Commands:
    """Sends the commands that libebph/libebph.c lists. Safe from any thread."""

    def __init__(self, hooks: Hooks, control: Control) -> None:
        self._library = libebph()
        self._answer = control.answer  # written on the asking thread's CPU, so it needs no barrier
        self._lock = threading.Lock()
        hooks.attach("uprobe:ebph_submit", "on_command")

    def send(self, command: Command, subject: int, detail: int = 0) -> Answer:
        """Run one command. If another CPU is changing its profile, retry for a short while."""
        for _ in range(_BUSY_TRIES):
            answer = self._try(command, subject, detail)
            if answer.result != "busy":
                return answer
            time.sleep(_BUSY_SECONDS)
        raise EbphError(f"the profile was too busy for `{command}`", "Try again.")

    def adopt(self, pid: int, tid: int, ref: int, *, uid: int, loading: bool) -> bool:
        """Start to watch a thread. False if there is no room, or if it already has a profile.

        `loading` means that it runs a dynamic loader which has not mapped its program yet.
        """
        share = 1 + uid % (CONSTANTS["THREAD_SHARES"] - 1) if uid else 0
        subject = loading << CONSTANTS["ADOPT_LOADER_BIT"] | share << CONSTANTS["ADOPT_SHARE_BIT"]
        subject |= pid << 32 | tid
        return self.send("adopt", subject, ref).result == "done"

    def _try(self, command: Command, subject: int, detail: int) -> Answer:
        function, answer = getattr(self._library, f"ebph_{command}"), self._answer
        with self._lock:
            answer.result = ENUMS["result"].index("unanswered")
            function(ctypes.c_uint64(subject), ctypes.c_uint64(detail))
            result, lineage = ENUMS["result"][answer.result], answer.lineage
            if result == "unanswered":
                raise EbphError(f"the kernel did not answer `{command}`", "Restart the daemon.")
            file = file_id(answer.file)
            return Answer(cast(Result, result), answer.ref, file, lineage.place, lineage.inode)

"""Commands for the kernel side: calls into libebph.so, under a uprobe."""

import ctypes
import threading
from typing import Any, NamedTuple

from ebph.errors import EbphError, UnfitError
from ebph.kernel.assets import LIBEBPH
from ebph.kernel.hooks import Hooks
from ebph.kernel.layout import ENUMS
from ebph.model.state import FileId


class Answer(NamedTuple):
    """What the kernel said. All but `result` are set only by the commands on files."""

    result: str
    ref: int
    file: FileId
    place: int
    inode: int


def file_id(struct: Any) -> FileId:
    """A `struct file_id` as a value."""
    return FileId(*(getattr(struct, name) for name in FileId._fields))


class Commands:
    """Sends the commands that libebph/libebph.c lists. Safe from any thread."""

    def __init__(self, hooks: Hooks, control: Any) -> None:
        try:
            self._library = ctypes.PyDLL(str(LIBEBPH))  # a call is too short to give up the GIL
        except OSError as error:
            hint = "In a checkout run `make setup`; otherwise install ebpH again."
            raise UnfitError(f"cannot load libebph.so: {error}", hint) from None
        self._control = control
        self._lock = threading.Lock()
        hooks.attach("uprobe:ebph_submit", "on_command")

    def send(self, command: str, subject: int, detail: int = 0) -> Answer:
        """Carry out one command."""
        function, control = getattr(self._library, f"ebph_{command}"), self._control
        with self._lock:
            control.result = ENUMS["result"].index("unanswered")
            function(ctypes.c_uint64(subject), ctypes.c_uint64(detail))
            result, lineage = ENUMS["result"][control.result], control.lineage
            answer = Answer(
                result, control.ref, file_id(control.file), lineage.place, lineage.inode
            )
        if result == "unanswered":
            raise EbphError(f"the kernel did not answer `{command}`", "Restart the daemon.")
        return answer

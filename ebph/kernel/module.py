"""Bytecode in the kernel: its maps made, and its programs verified as they are asked for."""

import ctypes
import os
import struct
from collections.abc import Mapping

from ebph.errors import UnfitError, reason
from ebph.kernel.bytecode import Bytecode, relink
from ebph.kernel.maps import create_map, possible_cpus
from ebph.kernel.offsets import attach_point
from ebph.kernel.toolchain import ASK_DOCTOR, complaint, native

CALL_TRACEPOINTS = "sys_enter", "sys_exit"
_PERF_EVENT_ARRAY = 4
_INNER_MAPS = {"segments": "first_segment"}
# For each kind of hook: the type of program, and how it attaches if BTF names the hook.
_KINDS = {
    "": (26, 23),
    "lsm": (29, 27),
    "kretprobe": (2, 0),
    "uprobe": (2, 0),
    "perf_event": (5, 0),
}
_LOAD_OPTIONS = struct.Struct("Q4xI16xI52xIIP")  # the start of struct bpf_prog_load_opts
_LOG_BYTES = (1 << 24) - 1


def statistic(program: int, name: str) -> int:
    """One of the kernel's figures on a loaded program, such as `verified_insns`."""
    with open(f"/proc/self/fdinfo/{program}") as info:
        return next(int(line.split()[1]) for line in info if line.startswith(f"{name}:"))


class Module:
    """`sizes` is for the maps that the settings size; `options` sets members of `enum option`."""

    def __init__(
        self, code: Bytecode, sizes: Mapping[str, int], options: Mapping[str, int] | None = None
    ) -> None:
        self.options = dict(options or {})
        self.specs = code.maps
        self.maps: dict[str, int] = {}
        self.loaded: dict[tuple[str, int], int] = {}
        self._programs = code.programs
        for name in sorted(code.maps, key=_INNER_MAPS.__contains__):
            spec = code.maps[name]
            entries = possible_cpus() if spec.kind == _PERF_EVENT_ARRAY else spec.entries
            inner = self.maps[_INNER_MAPS[name]] if name in _INNER_MAPS else 0
            try:
                self.maps[name] = create_map(
                    name, spec._replace(entries=sizes.get(name, entries)), inner
                )
            except OSError as error:
                message = f"cannot create the map {name}: {reason(error)}"
                raise UnfitError(message, ASK_DOCTOR) from None

    def kind_of(self, hook: str) -> str:
        """How a hook is attached to: its prefix, or "perf_event", or "" for a raw tracepoint."""
        if hook in CALL_TRACEPOINTS and self.options.get("perf_event"):
            return "perf_event"
        return hook.rpartition(":")[0]

    def load(self, function: str, hook: str, copy: int = 0) -> int:
        """Put a copy of a function through the verifier for a hook, and return its descriptor."""
        if (function, copy) not in self.loaded:
            fd = self._load(function, hook, copy, None)
            if fd < 0:
                cause = os.strerror(ctypes.get_errno())
                log = ctypes.create_string_buffer(_LOG_BYTES)
                self._load(function, hook, copy, log)
                message = f"the kernel refuses {function} ({cause}) {complaint(log.value)}".strip()
                raise UnfitError(message, ASK_DOCTOR)
            self.loaded[function, copy] = fd
        return self.loaded[function, copy]

    def _load(
        self, function: str, hook: str, copy: int, log: "ctypes.Array[ctypes.c_char] | None"
    ) -> int:
        program_type, attach_type = _KINDS[self.kind_of(hook)]
        target = attach_point(hook) if attach_type else 0
        logging = (1, len(log), ctypes.addressof(log)) if log else (0, 0, 0)
        options = _LOAD_OPTIONS.pack(_LOAD_OPTIONS.size, attach_type, target, *logging)
        fds = dict(enumerate(self.maps[each] for each in self.specs))
        code = relink(self._programs[function], fds, self.options | {"copy": copy})
        text, number = ctypes.c_char_p, ctypes.c_int
        load = native("bpf_prog_load", number, number, text, text, text, ctypes.c_size_t, text)
        label = f"ebph_{function.removeprefix('on_')}".encode()
        return int(load(program_type, label, b"GPL", code, len(code) // 8, options))

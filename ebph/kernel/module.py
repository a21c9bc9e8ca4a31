"""Bytecode in the kernel: its maps made, and its programs verified as they are asked for."""

import ctypes
import os
import struct
from collections.abc import Mapping, Set

from ebph.errors import UnfitError, reason
from ebph.kernel.bytecode import Bytecode, relink
from ebph.kernel.maps import create_map, possible_cpus
from ebph.kernel.offsets import attach_point
from ebph.kernel.toolchain import ASK_DOCTOR, complaint, native

_PERF_EVENT_ARRAY = 4
_INNER_MAPS = {"segments": "first_segment"}
# For each kind of hook: the type of program, and how it attaches if BTF names the hook.
_KINDS = {"": (26, 23), "lsm": (29, 27), "kretprobe": (2, 0), "uprobe": (2, 0)}
_LOAD_OPTIONS = struct.Struct("Q4xI16xI52xIIP")  # the start of struct bpf_prog_load_opts
_LOG_BYTES = (1 << 24) - 1


class Module:
    """`sizes` is for the maps that the settings size; `options` are those that are on."""

    def __init__(
        self, code: Bytecode, sizes: Mapping[str, int], options: Set[str] = frozenset()
    ) -> None:
        self._options = options
        self.specs = code.maps
        self.maps: dict[str, int] = {}
        self.loaded: dict[str, int] = {}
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

    def load(self, function: str, hook: str) -> int:
        """Put a function through the verifier for a hook, and return its descriptor."""
        if function not in self.loaded:
            fd = self._load(function, hook, None)
            if fd < 0:
                cause = os.strerror(ctypes.get_errno())
                log = ctypes.create_string_buffer(_LOG_BYTES)
                self._load(function, hook, log)
                message = f"the kernel refuses {function}: {complaint(log.value) or cause}"
                raise UnfitError(message, ASK_DOCTOR)
            self.loaded[function] = fd
        return self.loaded[function]

    def _load(self, function: str, hook: str, log: "ctypes.Array[ctypes.c_char] | None") -> int:
        program_type, attach_type = _KINDS[hook.rpartition(":")[0]]
        target = attach_point(hook) if attach_type else 0
        logging = (1, len(log), ctypes.addressof(log)) if log else (0, 0, 0)
        options = _LOAD_OPTIONS.pack(_LOAD_OPTIONS.size, attach_type, target, *logging)
        fds = dict(enumerate(self.maps[each] for each in self.specs))
        code = relink(self._programs[function], fds, self._options)
        text, number = ctypes.c_char_p, ctypes.c_int
        load = native("bpf_prog_load", number, number, text, text, text, ctypes.c_size_t, text)
        label = f"ebph_{function.removeprefix('on_')}".encode()
        return int(load(program_type, label, b"GPL", code, len(code) // 8, options))

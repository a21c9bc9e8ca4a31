"""Loads bytecode: creates its maps immediately, and loads each program when it is first needed."""

import ctypes
import os
from collections.abc import Mapping

from ebph.errors import UnfitError, reason
from ebph.kernel.loader.abi import ProgramLoadOptions
from ebph.kernel.loader.bytecode import INSTRUCTION_BYTES, Bytecode, relink
from ebph.kernel.loader.maps import Map, create_map, map_memory, possible_cpus
from ebph.kernel.loader.offsets import attach_point
from ebph.kernel.loader.toolchain import ASK_DOCTOR, complaint, native

CALL_TRACEPOINTS = "sys_enter", "sys_exit"
_PERF_EVENT_ARRAY, _PERCPU_ARRAY = 4, 6  # of enum bpf_map_type
_KPROBE, _TRACEPOINT, _RAW, _TRACING, _LSM = 2, 5, 17, 26, 29  # of enum bpf_prog_type
_TRACE_RAW_TP, _FEXIT, _LSM_MAC = 23, 25, 27  # of enum bpf_attach_type
_INNER_MAPS = {"segments": "first_segment"}
# For each kind of hook: the type of program, and how it attaches if BTF names the hook.
_KINDS = {
    "": (_TRACING, _TRACE_RAW_TP),
    "raw": (_RAW, 0),  # untyped, so that programs on different tracepoints can share stages
    "fexit": (_TRACING, _FEXIT),
    "lsm": (_LSM, _LSM_MAC),
    "kprobe": (_KPROBE, 0),
    "kretprobe": (_KPROBE, 0),
    "uprobe": (_KPROBE, 0),
    "perf_event": (_TRACEPOINT, 0),
}
_LOG_BYTES = (1 << 24) - 1


def statistic(program: int, name: str) -> int:
    """One of the kernel's statistics for a loaded program, such as `verified_insns`."""
    with open(f"/proc/self/fdinfo/{program}") as info:
        return next(int(line.split()[1]) for line in info if line.startswith(f"{name}:"))


class Module:
    """One compiled unit's maps and programs in the kernel.

    `sizes` has the entries of each map that is SIZED_AT_LOAD. `options` sets members of
    `enum option`.
    """

    def __init__(
        self, code: Bytecode, sizes: Mapping[str, int], options: Mapping[str, int] | None = None
    ) -> None:
        self.options = dict(options or {})
        self.specs = dict(code.maps)
        self.maps: dict[str, int] = {}
        self.loaded: dict[tuple[str, str, int], int] = {}
        self._programs = code.programs
        for name in sorted(code.maps, key=_INNER_MAPS.__contains__):
            spec = code.maps[name]
            entries = possible_cpus() if spec.kind == _PERF_EVENT_ARRAY else spec.entries
            inner = self.maps[_INNER_MAPS[name]] if name in _INNER_MAPS else 0
            self.specs[name] = spec._replace(entries=sizes.get(name, entries))
            try:
                self.maps[name] = create_map(name, self.specs[name], inner)
            except OSError as error:
                message = f"cannot create the map {name}: {reason(error)}"
                raise UnfitError(message, ASK_DOCTOR) from None

    def map(self, name: str) -> Map:
        """A map, for use through bpf(2). Ask for it only once the options are final."""
        spec = self.specs[name]
        copies = possible_cpus() if spec.kind == _PERCPU_ARRAY else 1
        careful = bool(self.options.get("perf_event"))
        return Map(self.maps[name], spec.value_size * copies, avoid_preemption=careful)

    def renew(self, name: str) -> None:
        """Create a new map for programs that are loaded later. Earlier ones keep the old map."""
        self.maps[f"{name} {len(self.maps)}"] = self.maps[name]
        self.maps[name] = create_map(name, self.specs[name])

    def memory(self, name: str) -> memoryview:
        """The values of an array that is MAPPED."""
        spec = self.specs[name]
        return map_memory(self.maps[name], spec.value_size * spec.entries)

    def kind_of(self, hook: str) -> str:
        """The kind of a hook: its prefix, "perf_event", or "" for a plain tracepoint."""
        if hook in CALL_TRACEPOINTS and self.options.get("perf_event"):
            return "perf_event"
        return hook.rpartition(":")[0]

    def load(self, function: str, hook: str, copy: int = 0) -> int:
        """Load one copy of a function for a hook, and return the program's descriptor."""
        if (function, hook, copy) not in self.loaded:
            fd = self._load(function, hook, copy, None)
            if fd < 0:
                cause = os.strerror(ctypes.get_errno())
                log = ctypes.create_string_buffer(_LOG_BYTES)
                self._load(function, hook, copy, log)
                message = f"the kernel refuses {function} ({cause}) {complaint(log.value)}".strip()
                raise UnfitError(message, ASK_DOCTOR)
            self.loaded[function, hook, copy] = fd
        return self.loaded[function, hook, copy]

    def _load(
        self, function: str, hook: str, copy: int, log: "ctypes.Array[ctypes.c_char] | None"
    ) -> int:
        program_type, attach_type = _KINDS[self.kind_of(hook)]
        options = ProgramLoadOptions(sz=ctypes.sizeof(ProgramLoadOptions))
        if attach_type:
            options.expected_attach_type, options.attach_btf_id = attach_type, attach_point(hook)
        if log:
            options.log_level, options.log_size = 1, len(log)
            options.log_buf = ctypes.addressof(log)
        fds = dict(enumerate(self.maps[each] for each in self.specs))
        code = relink(self._programs[function], fds, self.options | {"copy": copy})
        text, number = ctypes.c_char_p, ctypes.c_int
        load = native(
            "bpf_prog_load", number, number, text, text, text, ctypes.c_size_t, ctypes.c_void_p
        )
        label = f"ebph_{function.removeprefix('on_')}".encode()
        count = len(code) // INSTRUCTION_BYTES
        return int(load(program_type, label, b"GPL", code, count, ctypes.byref(options)))

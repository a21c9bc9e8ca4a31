"""Completes the BPF source with this host's constants, and loads its programs and tables."""

import functools
import mmap
import os
from dataclasses import dataclass

from ebph.errors import UnfitError
from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.assets import BPF_SOURCES, inline_includes
from ebph.kernel.control import Control
from ebph.kernel.layout import CONSTANTS, ENUMS, GENERATED, HEADER
from ebph.kernel.loader import perf_events
from ebph.kernel.loader.abi import CALL, EXIT, MOVE, Instruction
from ebph.kernel.loader.bytecode import Bytecode
from ebph.kernel.loader.hooks import BIRTH_PROBES, Hooks
from ebph.kernel.loader.maps import possible_cpus, u32
from ebph.kernel.loader.module import Module
from ebph.kernel.loader.offsets import cast_ids, kernel_offsets
from ebph.model import calls, rarity, rate
from ebph.model.findings.severity import is_judged_as_access
from ebph.model.pairs import ANYWHERE
from ebph.model.profile import BUSY_CALLS
from ebph.recording.format import RECORD
from ebph.recording.signatures import URGENT, Wire
from ebph.settings.fields import Settings

# The pool has three blocks for each of `max_profiles`, and this many more: a profile takes one, and
# others for trigrams and overflow pages. Past that, new pairs count in `pairs_refused`.
_SPARE_BLOCKS = 1024
_PROBE_TRIES = 100
_NAMED_CALLS = """
    accept accept4 bpf cacheflush clone clone3 execve exit exit_group getrandom listen mmap mmap2
    munmap open_tree pivot_root prlimit64 ptrace restart_syscall rt_sigreturn set_tls ugetrlimit
    unknown unshare uprobe uretprobe x32
"""
"""The calls that bpf/ knows as CODE_NAME."""


@dataclass(frozen=True)
class Scope:
    """Which processes are watched. With neither field set, all but the daemon."""

    under: int | None = None
    cgroup: str | None = None


def max_segments(settings: Settings) -> int:
    """How many segments of blocks there can be."""
    return (3 * settings.max_profiles + _SPARE_BLOCKS) // CONSTANTS["SEGMENT_BLOCKS"] + 1


def _bytes_by_cpus() -> int:
    """The size of the ring of records and of the cache of accesses: 2, 4 or 8 MiB, by CPU count.

    Records that do not fit count in `records_lost`. An access that is evicted is only sent again.
    """
    return next((mib for mib in (2, 4) if possible_cpus() <= mib), 8) << 20


def _sighting_buckets() -> int:
    return _bytes_by_cpus() // (8 * CONSTANTS["SIGHTING_WAYS"])


def map_sizes(settings: Settings) -> dict[str, int]:
    """The number of entries of each map that bpf/ declares as SIZED_AT_LOAD."""
    return {
        "threads": settings.max_threads,
        "profiles": 2 * settings.max_profiles,
        "ancestors": 2 * settings.max_profiles + 8192,
        "aliases": settings.max_profiles + 4096,
        "stages": len(ENUMS["stage"]),
        "counter_map": possible_cpus(),
        "caches": 2 * possible_cpus(),
        "record_ring": _bytes_by_cpus(),
        "sightings": _sighting_buckets(),
        "segments": max_segments(settings),
        "free_blocks": max_segments(settings) * CONSTANTS["SEGMENT_BLOCKS"],
    }


def defines(values: dict[str, int]) -> str:
    """Constants as lines of C."""
    return "".join(f"#define {name} {value:#x}\n" for name, value in values.items())


def load_call_codes(module: Module) -> None:
    """Fill the map from the kernel's call numbers to codes, for bpf/kernel/calls.h."""
    codes = ARCHITECTURE.native_codes + ARCHITECTURE.compat_codes
    values = [code.to_bytes(2, "little") for code in codes]
    module.map("call_codes").put_many([u32(place) for place in range(len(codes))], values)


def load_signs(module: Module) -> None:
    """Fill the map from the codes of new calls to their signs, and the map `judged_calls`."""
    codes = calls.CODES
    signs = [u32(rate.sign_of_new_call(code) - rate.SIGN_NEW_CALL) for code in codes]
    module.map("new_call_signs").put_many([u32(code) for code in codes], signs)
    judged = [u32(is_judged_as_access(code)) for code in codes]
    module.map("judged_calls").put_many([u32(code) for code in codes], judged)


def _load_stages(module: Module, hook: str) -> None:
    """Load the programs of `enum stage` for tail calls from `hook`, and of `enum ring_stage`."""
    for index, name in enumerate(ENUMS["stage"]):
        module.map("stages").put(u32(index), u32(module.load(f"on_{name}", hook)))
    for index, name in enumerate(ENUMS["ring_stage"]):
        module.map("ring_stages").put(u32(index), u32(module.load(f"on_ring_{name}", "raw:")))


def _load_with_own_stages(module: Module, name: str, hooks: list[str]) -> None:
    """Load a program for each hook, with a set of stages that no later program shares.

    A tail call must stay within one type of program, and on fexit within one prototype.
    """
    _load_stages(module, hooks[0])
    for hook in hooks:
        module.load(name, hook)
    module.renew("stages")


def load_for_every_call(module: Module) -> None:
    """Load the stages that follow sys_exit. On arm64, the probes on new threads get a set too."""
    if not ARCHITECTURE.traces_births:
        _load_with_own_stages(module, "on_sys_exit", BIRTH_PROBES)
    _load_stages(module, "sys_exit")


def load_for_fexit(module: Module, hooks_by_prototype: list[list[str]]) -> None:
    """Load the fexit program for each hook. Prototypes differ only in an argument's name."""
    for hooks in hooks_by_prototype:
        _load_with_own_stages(module, "on_access_call", hooks)


def adapt_to_preemption(module: Module, control: Control) -> bool:
    """Return whether programs can be preempted. If so, watch calls through perf events.

    This sets an option, so call it before any other use of the module's programs and maps. See
    bpf/hooks/preemption.c.
    """
    hooks = Hooks(module)
    hooks.attach("sys_exit", "on_preemption_probe")
    for _ in range(_PROBE_TRIES):  # a kernel that always skips the probe is preemptible
        os.sched_yield()
        if control.preemption:
            break
    hooks.detach("sys_exit")
    preemptible = ENUMS["preemption"][control.preemption] != "never"
    if not module.options.get("fexit"):
        module.options["perf_event"] = preemptible and perf_events.has_tracefs()
    return preemptible


def options(scope: Scope, settings: Settings) -> dict[str, int]:
    """The values of `enum option` that follow from the host, the scope and the settings."""
    of_scope = {name: value is not None for name, value in vars(scope).items()}
    return {**of_scope, "fexit": not settings.sees_every_call, "buckets": _sighting_buckets()}


@functools.cache
def _cast_constants() -> dict[str, int]:
    """The constants for reading through bpf_rdonly_cast(), if this kernel has it and the JIT."""
    if not (ids := cast_ids()):
        return {}
    function, type_id = ids
    steps = [
        Instruction(MOVE, dst_reg=1),
        Instruction(MOVE, dst_reg=2, imm=type_id),
        Instruction(CALL, imm=CONSTANTS["KERNEL_FUNCTION_MARK"] | function),
        Instruction(MOVE),
        Instruction(EXIT),
    ]
    try:
        os.close(
            Module(Bytecode({}, {"cast": b"".join(map(bytes, steps))}), {}).load("cast", "raw:")
        )
    except UnfitError:
        return {}
    return {"CAST_FUNCTION": function, "CAST_TYPE": type_id}


def _architecture_constants() -> dict[str, int]:
    """The constants for this architecture, other than the offsets of its registers."""
    return {
        f"IS_{ARCHITECTURE.debian.upper()}": 1,
        "TRACES_BIRTHS": ARCHITECTURE.traces_births,
        "NR_RT_SIGRETURN": ARCHITECTURE.number_of("rt_sigreturn"),
        "NR_COMPAT_RT_SIGRETURN": ARCHITECTURE.number_of("rt_sigreturn", compat=True),
        "NR_COMPAT_SIGRETURN": ARCHITECTURE.number_of("sigreturn", compat=True),
        "O_NOFOLLOW": ARCHITECTURE.open_flags["O_NOFOLLOW"],
        "PAGE_BITS": mmap.PAGESIZE.bit_length() - 1,
    }


def source(file: str = "ebph.c") -> str:
    """The text that bcc compiles."""
    constants = {
        "NATIVE_CALLS": calls.NATIVE_CALLS,
        **{f"CODE_{name.upper()}": calls.code_of(name) for name in _NAMED_CALLS.split()},
        **_architecture_constants(),
        "TRIGRAM_SLOTS": rarity.SLOTS,
        "TRIGRAM_COMMON": rarity.COMMON,
        "TRIGRAM_MULTIPLIER": rarity.MULTIPLIER,
        "RARITY_EVIDENT_AFTER": rarity.EVIDENT_AFTER,
        "BUSY_CALLS": BUSY_CALLS,
        "RECORD_URGENT": URGENT,
        **{f"RECORD_{name}": value for name, value in RECORD.items()},
        **{f"WIRE_{wire.name}": wire.value for wire in Wire},
    }
    anywhere = " || ".join(f"(call) == {code}" for code in sorted(ANYWHERE))
    body = f"#define COMES_ANYWHERE(call) ({anywhere})\n" + inline_includes(BPF_SOURCES / file)
    return (
        defines(constants | kernel_offsets() | _cast_constants())
        + GENERATED
        + body
        + HEADER.assertions()
    )

"""The kernel side's source, completed with what only the running daemon knows."""

from dataclasses import dataclass

from ebph.kernel.assets import BPF_SOURCES
from ebph.kernel.layout import CONSTANTS, ENUMS, HEADER
from ebph.kernel.maps import Map, possible_cpus, u32
from ebph.kernel.module import Module
from ebph.kernel.offsets import kernel_offsets
from ebph.kernel.toolchain import inline_includes
from ebph.model import calls, rarity
from ebph.model.pairs import ANYWHERE
from ebph.recording.format import RECORD
from ebph.recording.signatures import URGENT, Wire
from ebph.settings.fields import Settings

# Beyond a block each, profiles may together borrow as many again, and this many more.
_SPARE_BLOCKS = 1024


@dataclass(frozen=True)
class Scope:
    """Which processes are watched. With neither field set, all but the daemon."""

    under: int | None = None
    cgroup: str | None = None


def max_segments(settings: Settings) -> int:
    """How many segments of blocks there can be."""
    return (2 * settings.max_profiles + _SPARE_BLOCKS) // CONSTANTS["SEGMENT_BLOCKS"] + 1


def map_sizes(settings: Settings) -> dict[str, int]:
    """The number of entries of each map that bpf/maps.h declares as SIZED_AT_LOAD."""
    return {
        "threads": settings.max_threads,
        "profiles": 2 * settings.max_profiles,
        "ancestors": 3 * settings.max_profiles + 4096,
        "counter_map": possible_cpus(),
        "caches": 2 * possible_cpus(),
        "record_ring": CONSTANTS["RING_BYTES"],
        "segments": max_segments(settings),
        "free_blocks": max_segments(settings) * CONSTANTS["SEGMENT_BLOCKS"],
    }


def _i386_number(name: str) -> int:
    code = calls.code_of(name)
    return next(number for number in range(calls.NATIVE_CALLS) if calls.i386_code(number) == code)


def defines(values: dict[str, int]) -> str:
    """Constants as lines of C."""
    return "".join(f"#define {name} {value:#x}\n" for name, value in values.items())


def load_call_codes(module: Module) -> None:
    """Fill the map of bpf/calls.h."""
    numbers = range(calls.NATIVE_CALLS)
    codes = [calls.i386_code(number).to_bytes(2, "little") for number in numbers]
    Map(module.maps["i386_codes"]).put_many([u32(number) for number in numbers], codes)


def load_stages(module: Module) -> None:
    """Load the programs of `enum stage`."""
    for index, name in enumerate(ENUMS["stage"]):
        Map(module.maps["stages"]).put(u32(index), u32(module.load(f"on_{name}", "sys_exit")))


def options(scope: Scope) -> dict[str, int]:
    """The members of `enum option` that a scope turns on."""
    return {name: 1 for name, value in vars(scope).items() if value is not None}


def source(file: str = "ebph.c") -> str:
    """The text that bcc compiles."""
    constants = {
        "NATIVE_CALLS": calls.NATIVE_CALLS,
        "CODE_X32": calls.X32,
        "CODE_UNKNOWN": calls.UNKNOWN,
        "CODE_BPF": calls.code_of("bpf"),
        "CODE_EXECVE": calls.code_of("execve"),
        "CODE_EXIT": calls.code_of("exit"),
        "CODE_EXIT_GROUP": calls.code_of("exit_group"),
        "CODE_RESTART_SYSCALL": calls.code_of("restart_syscall"),
        "CODE_RT_SIGRETURN": calls.code_of("rt_sigreturn"),
        "CODE_URETPROBE": calls.code_of("uretprobe"),
        "CODE_UPROBE": calls.code_of("uprobe"),
        "NR_RT_SIGRETURN": calls.code_of("rt_sigreturn") - 1,
        "NR_I386_RT_SIGRETURN": _i386_number("rt_sigreturn"),
        "NR_I386_SIGRETURN": _i386_number("sigreturn"),
        "TRIGRAM_SLOTS": rarity.SLOTS,
        "TRIGRAM_COMMON": rarity.COMMON,
        "TRIGRAM_MULTIPLIER": rarity.MULTIPLIER,
        "RARITY_EVIDENT_AFTER": rarity.EVIDENT_AFTER,
        "RECORD_URGENT": URGENT,
        **{f"RECORD_{name}": value for name, value in RECORD.items()},
        **{f"WIRE_{wire.name}": wire.value for wire in Wire},
    }
    anywhere = " || ".join(f"(call) == {code}" for code in sorted(ANYWHERE))
    body = f"#define COMES_ANYWHERE(call) ({anywhere})\n" + inline_includes(BPF_SOURCES / file)
    return defines(constants | kernel_offsets()) + body + HEADER.assertions()

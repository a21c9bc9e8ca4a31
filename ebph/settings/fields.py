"""Every setting, with its default, its range and its meaning. `make docs` lists them."""

import dataclasses
import difflib
import functools
from collections.abc import Mapping
from typing import Any, Literal

from ebph.errors import UsageError
from ebph.model.profile import Rules
from ebph.model.workloads.containers import ENGINES, OCI_RUNTIMES
from ebph.settings import kinds, lists
from ebph.text import listing
from ebph.wire.event_types import TYPES

_PROTECTED = (
    *("*/sshd", "*/sshd-session", "*/sshd-auth", "*/login", "*/sudo"),
    *("*/lib/systemd/*", "*/udevadm", "*/systemctl", "*/dbus-daemon", "*/dbus-broker"),
    *(f"*/{name}" for name in (*ENGINES, *OCI_RUNTIMES, "docker-proxy", "k3s")),
)


def _setting(default: object, kind: kinds.Kind, meaning: str, *, restart: bool = False) -> Any:
    metadata = {"kind": kind, "meaning": meaning, "restart": restart}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The daemon's settings. Times are in seconds."""

    normal_wait: float = _setting(
        Rules.normal_wait,
        kinds.time_span(0),
        "How long a profile stays frozen before it turns normal. A change affects only new waits.",
    )
    normal_factor: float = _setting(
        Rules.normal_factor,
        kinds.decimal(1, 1_000_000),
        "A profile freezes once it has trained on this many times the calls it took to learn.",
    )
    anomaly_limit: int = _setting(
        Rules.anomaly_limit,
        kinds.whole(0, 10**12),
        "More anomalies than this return a normal profile to training, unless it is busy.",
    )
    tolerize_limit: int = _setting(
        Rules.tolerize_limit,
        kinds.whole(0, 10**6),
        "Nothing is learnt from a thread whose LFC is above this. From 128 up, none is.",
    )
    settle_on: str = _setting(
        Rules.settle_on,
        kinds.one_of("auto", "pairs", "steps"),
        "How a busy program's profile turns normal. The thesis's rule is pairs.",
    )
    detectors: str = _setting(
        Rules.detectors,
        kinds.one_of("pairs", "combined"),
        "With combined, calls that are rare after the two before them are reported too.",
    )
    rarity_limit: int = _setting(
        Rules.rarity_limit,
        kinds.whole(0, 128),
        "More rare calls than this among a thread's last 128 are reported.",
    )
    drift_after: int = _setting(
        10**6,
        kinds.whole(0, 10**15),
        "Once a profile has trained on this many calls, a mere change of order is no incident.",
    )
    baselines: bool = _setting(
        True, kinds.SWITCH, "Learn what each workload runs, opens and talks to, and report changes."
    )
    baseline_wait: float = _setting(
        86400,
        kinds.time_span(0),
        "How long a kind of access must see nothing new before it is checked.",
    )
    incident_retention: float = _setting(
        30 * 86400, kinds.time_span(1), "How long an incident and its evidence are kept."
    )
    max_incidents: int = _setting(
        1000, kinds.whole(1, 100_000), "How many incidents are kept. Closed ones are evicted first."
    )
    evidence: bool = _setting(
        True, kinds.SWITCH, "Record a thread's calls from its first anomaly or new access on."
    )
    evidence_time: float = _setting(
        30, kinds.time_span(0.001, 3600), "The longest that a recording of evidence lasts."
    )
    evidence_kib: int = _setting(
        256, kinds.whole(1, 16384), "The largest size of a recording of evidence."
    )
    evidence_budget_mib: int = _setting(
        256, kinds.whole(1, 10**6), "How much evidence is kept on disk."
    )
    response: Literal["off", "audit", "enforce"] = _setting(
        "off",
        kinds.one_of("off", "audit", "enforce"),
        "The response for profiles and baselines that have none of their own.",
    )
    response_severity: Literal["low", "medium"] = _setting(
        "medium",
        kinds.one_of("low", "medium"),
        "The lowest severity that the response acts on. With low, it acts on every anomaly.",
    )
    delay_factor: float = _setting(
        1,
        kinds.decimal(0, 10**6),
        "Each call is held for this times 2^LFC times 10 ms. With 0, none is.",
    )
    max_delay: float = _setting(
        10, kinds.time_span(0.001, 86400), "The longest that one call is held."
    )
    exec_limit: int = _setting(
        10, kinds.whole(1, 10**6), "From this LFC up, exec is refused. Above 128, it never is."
    )
    protect: tuple[str, ...] = _setting(
        _PROTECTED, kinds.PATTERNS, "Executables and workloads that the response never acts on."
    )
    max_responding: int = _setting(
        8,
        kinds.whole(1, 10**6),
        "If more profiles and workloads are acted on at once, enforce falls back to audit.",
    )
    save_interval: float = _setting(
        600, kinds.time_span(0.1), "How often what was learnt is saved."
    )
    log_sequences: bool = _setting(
        False, kinds.SWITCH, "Log each call that adds a pair to a profile."
    )
    event_burst: int = _setting(
        4096, kinds.whole(1, 10**9), "How many anomaly events one profile may send at once."
    )
    event_rate: int = _setting(
        10,
        kinds.whole(1, 10**9),
        "How many a profile may send each second after event_burst. The rest are counted.",
    )
    journald: bool = _setting(
        False, kinds.SWITCH, "Send events to journald too. Under systemd the default is true."
    )
    syslog: str = _setting(
        "off",
        kinds.place(
            "a socket such as /dev/log, or udp://IP:PORT", path=True, address_prefix="udp://"
        ),
        "Where to send events as syslog.",
    )
    forward: tuple[str, ...] = _setting(
        tuple(name for name, kind in TYPES.items() if not kind.frequent),
        kinds.list_of(kinds.one_of(*TYPES).parse, f"a list of these: {', '.join(TYPES)}"),
        "The types of event that go to journald and syslog.",
    )
    redact: tuple[str, ...] = _setting(
        (), kinds.REDACTIONS, "More option names, variable names and token shapes to mask."
    )
    metrics_file: str = _setting(
        "off", kinds.place("an absolute path", path=True), "A file to keep Prometheus metrics in."
    )
    metrics_listen: str = _setting(
        "off",
        kinds.place("IP:PORT, such as 127.0.0.1:9756", address_prefix=""),
        "Where to serve metrics over HTTP. The systemd unit allows only loopback.",
    )
    on_replace: str = _setting(
        "inherit",
        kinds.one_of("inherit", "fresh"),
        "Whether a new file at a known path starts from the old file's profile.",
    )
    scripts: str = _setting(
        "own",
        kinds.one_of("own", "interpreter"),
        "Whose profile a script has when it is run by its #! line.",
    )
    exclude: tuple[str, ...] = _setting(
        (), kinds.PATTERNS, "Executables that get no profile. Their accesses are still checked."
    )
    runtime_folders: tuple[str, ...] = _setting(
        (), kinds.FOLDERS, "More folders in which container runtimes keep their files."
    )
    expire_after: float = _setting(
        30 * 86400, kinds.time_span(1), "How long a profile is kept after its file is gone."
    )
    max_profiles: int = _setting(
        10240, kinds.whole(1, 262144), "How many profiles there can be.", restart=True
    )
    max_threads: int = _setting(
        65536, kinds.whole(1, 4194304), "How many threads can be watched at once.", restart=True
    )
    hooks: str = _setting(
        "full",
        kinds.one_of("full", "exit-only", "accesses"),
        "Which hooks to attach. exit-only costs less; accesses costs least, with baselines only.",
        restart=True,
    )

    def changed(self, values: Mapping[str, object]) -> "Settings":
        """These settings with some values replaced, or some lists edited, each one checked."""
        parsed: dict[str, Any] = {}
        for spelling, given in values.items():
            name, value = assignment(spelling, given)
            parsed[name] = value_after(name, parsed.get(name, getattr(self, name)), value)
        return dataclasses.replace(self, **parsed)

    @functools.cached_property
    def rules(self) -> Rules:
        """The settings that detection depends on."""
        return Rules(**{it.name: getattr(self, it.name) for it in dataclasses.fields(Rules)})

    @property
    def sees_every_call(self) -> bool:
        """Whether the hooks see every call. If they do not, no profile learns or checks."""
        return self.hooks != "accesses"

    def shown(self) -> dict[str, object]:
        """Every value, as it would be written in the settings file."""
        return {name: about["kind"].show(getattr(self, name)) for name, about in FIELDS.items()}

    def needs_restart_for(self, other: "Settings") -> list[str]:
        """The settings that differ in `other` and are fixed while the daemon runs."""
        fixed = (name for name, about in FIELDS.items() if about["restart"])
        return [name for name in fixed if getattr(self, name) != getattr(other, name)]


FIELDS = {field.name: field.metadata for field in dataclasses.fields(Settings)}


def assignment(spelling: str, value: object) -> tuple[str, object]:
    """Parse a name such as `Normal-Wait` or `protect.add`: the setting, and its value or edit."""
    bare, value = lists.split_edit(spelling, value)
    return setting_name(bare), value


def edit_of(name: str, value: object) -> lists.Edit | None:
    """The edit that a value makes to a list setting; None if it replaces the setting."""
    if not isinstance(value, Mapping):
        return None
    if FIELDS[name]["kind"].max_items:
        return lists.parse_edit(name, FIELDS[name]["kind"], value)
    names = [each for each, about in FIELDS.items() if about["kind"].max_items]
    hint = f"Give it one value. The lists are {listing(names, len(names))}."
    raise UsageError(f"{name} is not a list, so nothing can be added to it or removed", hint)


def value_after(name: str, old: Any, value: object) -> Any:
    """A setting's new value, after it is given a value or a list edit."""
    kind = FIELDS[name]["kind"]
    if (edit := edit_of(name, value)) is None:
        return kind.checked(name, value)
    if len(items := edit.applied_to(old)) > kind.max_items:
        message = f"{name} would have {len(items)} items, and can have {kind.max_items}"
        raise UsageError(message, f"Take some out with {name}.remove.")
    return items


def setting_name(spelling: str) -> str:
    """The setting that a name stands for, whatever its case and dashes."""
    name = spelling.strip().lower().replace("-", "_")
    if name not in FIELDS:
        close = difflib.get_close_matches(name[:80], FIELDS, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(FIELDS)}."
        raise UsageError(f"unknown setting {spelling[:80]!r}", hint)
    return name

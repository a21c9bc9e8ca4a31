"""The entries for `privilege`: named privileges, exec sessions, bursts, and a login's habits."""

from ebph.model.baselines import shapes
from ebph.model.baselines.access import COMMANDS, Access, is_command
from ebph.model.baselines.acts import HABITS
from ebph.model.baselines.bursts import HEADROOM, LEVELS, Burst, burst_in
from ebph.model.baselines.patterns import Patterns, Use, checksum

LATER_PRIVILEGES = (
    *("vsock", "sctp", "rare socket", "group", "capabilities", "keyring", "perf", "swap"),
    "system",
)
"""Those that a baseline from an earlier release has had no chance to learn."""
PRIVILEGES = (
    "ptrace",
    "root",
    "mount",
    "namespace",
    "module",
    "bpf",
    "raw socket",
    *LATER_PRIVILEGES,
)
MAX_LEARNT = 64
"""No more exec session commands are learnt once `privilege` has this many entries.

A further command is reported as new once the baseline is watching.
"""
_MAX_COMMAND = 200


def command_access(line: str, *, is_shell: bool) -> Access:
    """The access for an exec session. A long command line is cut, and ends in its checksum."""
    if len(line) > _MAX_COMMAND:
        line = f"{line[:_MAX_COMMAND]}... ({checksum(line):08x}x)"
    return Access("privilege", COMMANDS[is_shell] + line)


def _shape(access: Access) -> str:
    return shapes.fold_ids(shapes.escape(access.object)) if is_command(access) else access.object


class Privileges(Patterns):
    """Privileges and commands. A command's entry also covers it with other dates or IDs in it."""

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        if burst := burst_in(access.object):
            return self._from_level(burst._replace(files=burst.files // HEADROOM))
        return self.uses.get(_shape(access))

    def _from_level(self, burst: Burst) -> Use | None:
        """The use of an entry for a burst that is at least as large as this one."""
        larger = (Burst(burst.sort, it).access.object for it in LEVELS if it >= burst.files)
        return next(filter(None, map(self.uses.get, larger)), None)

    def is_redundant(self, text: str) -> bool:
        """Whether an entry is for a smaller burst than another entry."""
        burst = burst_in(text)
        return bool(burst and self._from_level(burst._replace(files=burst.files + 1)))

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Add an entry that covers an access."""
        self.include(_shape(access), Use(now, now, grants=grants))

    def parse(self, text: str) -> str:
        """Turn an operator's text into an entry. Raises ValueError if the text is invalid."""
        if is_command(Access("privilege", text)):
            shape = shapes.as_shape(text).replace("*", "{star}")
            return shape if shapes.PLACEHOLDER.search(text) else shapes.fold_ids(shape)
        if burst := burst_in(text):
            level = next((it for it in LEVELS if it >= burst.files), LEVELS[-1])
            return burst._replace(files=level).access.object
        if text not in (*PRIVILEGES, *HABITS):
            names = ", ".join((*PRIVILEGES, *(f"{it}COMMAND" for it in COMMANDS)))
            habits = ", ".join(it for it in HABITS if it not in PRIVILEGES)
            raise ValueError(
                f"a privilege is one of: {names}; a burst, as in 'remove 320 files'; "
                f"or for a login: {habits}"
            )
        return text

    def shown(self, text: str) -> str:
        """An entry as it is displayed."""
        return shapes.unescape(text)

"""The entries for `privilege`: the named privileges, and the commands of exec sessions."""

from ebph.model.baselines import shapes
from ebph.model.baselines.access import COMMANDS, Access, is_command
from ebph.model.baselines.patterns import Patterns, Use, checksum

PRIVILEGES = ("ptrace", "root", "mount", "namespace", "module", "bpf", "raw socket")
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
    return shapes.fold_ids(shapes.escape(access.object))


class Privileges(Patterns):
    """Privileges and commands. A command's entry also covers it with other dates or IDs in it."""

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        return self.uses.get(_shape(access))

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Add an entry that covers an access."""
        self.include(_shape(access), Use(now, now, grants=grants))

    def parse(self, text: str) -> str:
        """Turn an operator's text into an entry. Raises ValueError if the text is invalid."""
        if is_command(Access("privilege", text)):
            shape = shapes.as_shape(text).replace("*", "{star}")
            return shape if shapes.PLACEHOLDER.search(text) else shapes.fold_ids(shape)
        if text not in PRIVILEGES:
            names = ", ".join((*PRIVILEGES, *(f"{it}COMMAND" for it in COMMANDS)))
            raise ValueError(f"a privilege is one of: {names}")
        return text

    def shown(self, text: str) -> str:
        """An entry as it is displayed."""
        return shapes.unescape(text)

"""The entries for `privilege`: its few names, and the commands that enter a container."""

from ebph.model.baselines import shapes
from ebph.model.baselines.access import COMMANDS, Access, is_command
from ebph.model.baselines.patterns import Patterns, Use, checksum

PRIVILEGES = ("ptrace", "root", "mount", "namespace", "module", "bpf", "raw socket")
MAX_LEARNT = 64
"""A baseline learns no further command once `privilege` has this many entries."""
_MAX_COMMAND = 200


def command_access(line: str, *, is_shell: bool) -> Access:
    """The access of entering a container by a command line. A long one ends in its checksum."""
    if len(line) > _MAX_COMMAND:
        line = f"{line[:_MAX_COMMAND]}... ({checksum(line):08x}x)"
    return Access("privilege", COMMANDS[is_shell] + line)


def _shape(access: Access) -> str:
    return shapes.fold_ids(shapes.escape(access.object))


class Privileges(Patterns):
    """An entry for a command covers it with any other date or ID in it."""

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        return self.uses.get(_shape(access))

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Cover an access from now on."""
        self.include(_shape(access), Use(now, now, grants=grants))

    def parse(self, text: str) -> str:
        """The entry that a person means; ValueError says what is wrong with the text."""
        if is_command(Access("privilege", text)):
            shape = shapes.as_shape(text).replace("*", "{star}")
            return shape if shapes.PLACEHOLDER.search(text) else shapes.fold_ids(shape)
        if text not in PRIVILEGES:
            names = ", ".join((*PRIVILEGES, *(f"{it}COMMAND" for it in COMMANDS)))
            raise ValueError(f"a privilege is one of: {names}")
        return text

    def shown(self, text: str) -> str:
        """An entry as a person sees it."""
        return shapes.unescape(text)

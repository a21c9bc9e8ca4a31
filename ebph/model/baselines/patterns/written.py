"""Entries in which an operator typed placeholders. Each is matched as a regular expression.

A learnt entry is looked up by the shape of an access, which folds only numbers that look generated.
An operator may put `{n}` anywhere, as in `privkey{n}.pem`, so these entries are tried one by one.
"""

import re

from ebph.model.baselines import shapes
from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns import Patterns, Use
from ebph.model.baselines.patterns.files import WILDCARD_TAGS, guard_of, plain_name, untagged
from ebph.model.baselines.places import File

MAX_PLACEHOLDERS = 4
"""The limit for one path component. Each placeholder multiplies the cost of a hostile name."""

_ONE_NUMBER = (
    r"(?>(?:[0-9a-fA-F]{8,}+|(?=[a-fA-F]*+\d)[0-9a-fA-F]{4,}+)(?![a-zA-Z])"
    r"|\d++(?:(?<=\.\d)[a-z](?![a-z])|[-.]?(?:rc|alpha|beta)\d++|(?<=\d{4})Z)?)"
)
_NUMBER = rf"{_ONE_NUMBER}(?:[-_.:+T]{_ONE_NUMBER}){{0,7}}"
_PIECES = re.compile(rf"({shapes.PLACEHOLDER.pattern})")


def check_placeholders(text: str) -> None:
    """Raise ValueError if an entry has too many placeholders in one name."""
    if any(len(_PIECES.findall(name)) > MAX_PLACEHOLDERS for name in re.split("[/ ]", text)):
        raise ValueError(f"a name has at most {MAX_PLACEHOLDERS} placeholders such as {{n}}")


def _piece_expression(piece: str) -> str:
    if piece == shapes.NUMBER:
        return _NUMBER
    return f"[A-Za-z0-9_]{piece}" if shapes.MASK.fullmatch(piece) else re.escape(piece)


def _expression(shape: str) -> re.Pattern[str]:
    """The regular expression for the escaped objects that a shape covers. `*` is literal."""
    parts = []
    for name in re.findall(r"[^/ ]*[/ ]|[^/ ]+", shape):
        if name.startswith("**"):
            parts.append("(?:[^/]*+/)*" if name.endswith("/") else ".*")
        else:  # an atomic group, so that backtracking stays within one path component
            end = "" if name.endswith(("/", " ")) else r"\Z"
            parts.append(f"(?>{''.join(map(_piece_expression, _PIECES.split(name)))}{end})")
    return re.compile("".join(parts), re.DOTALL)


class Written(Patterns):
    """Typed entries for programs, libraries, socket paths and commands."""

    def __init__(self) -> None:
        super().__init__()
        self._expressions: dict[str, re.Pattern[str]] = {}

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        return self._matching(shapes.escape(access.object), list(self.uses), access)

    def put(self, text: str, use: Use) -> None:
        """Add an entry without forming wildcards. If it exists, merge in the use."""
        check_placeholders(text)
        super().put(text, use)

    def _matching(self, escaped: str, texts: list[str], access: Access) -> Use | None:
        spellings = {escaped, shapes.with_user(escaped, access.account)}
        fitting = (it for it in texts if any(map(self._expressions[it].fullmatch, spellings)))
        return next((self.uses[it] for it in fitting), None)

    def _index(self, text: str) -> None:
        self._expressions[text] = _expression(untagged(text)[0])

    def _unindex(self, text: str) -> None:
        del self._expressions[text]


class WrittenFiles(Written):
    """Typed entries for reads and writes. Only an entry without `*` covers a guarded file."""

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        file = File(access)
        return self.find_wildcard(file) or self.find_shape(file)

    def find_wildcard(self, file: File) -> Use | None:
        """The use of a wildcard entry that covers a file by its folder and extension."""
        tags = WILDCARD_TAGS[guard_of(file)]
        extension = "/" if file.is_folder else shapes.escape(file.extension)
        texts = [it for it in self.uses if "*" in it and untagged(it)[1] in tags]
        return self._matching(f"{shapes.escape(file.folder)}/*{extension}", texts, file.access)

    def find_shape(self, file: File) -> Use | None:
        """The use of an entry that covers a file by its name, or by its name before rotation."""
        texts, folder = [it for it in self.uses if "*" not in it], shapes.escape(file.folder)
        names = [shapes.escape(file.name), plain_name(file)]
        if file.may_be_folder():
            names.append(f"{names[0]}/")
        found = (
            self._matching(f"{folder}/{name}", texts, file.access) for name in dict.fromkeys(names)
        )
        return next(filter(None, found), None)

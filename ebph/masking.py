"""Finding the secrets in a command line or other text, and putting a mask in their place.

Each rule gives spans of the text, and all else is left as it is. The text is hostile, so no rule
may look at a character more than a bounded number of times.
"""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence

from ebph.model import secret_forms as forms
from ebph.text import CUT

MASK = "***"
_MAX_NESTING = 6
"""Text that is quoted more deeply than this is masked whole."""
Span = tuple[int, int]

_PIECE = r"""'([^']*)'?|"((?:[^"\\]|\\.?)*)"?|\\(.?)|((?:[^\s'"\\;]|;(?!\s|$))+)"""
_SHELL_PIECE = re.compile(_PIECE, re.DOTALL)
_SHELL_WORD = re.compile(rf"(?:{_PIECE})+|[;\n]", re.DOTALL)
_ESCAPE = re.compile(r'\\(["\\$`])')
_QUOTING = re.compile(r"""['"\\]""")
_HAS_WORDS = re.compile(r"""[\s'"]""")
_SEPARATORS = frozenset((";", "\n", "|", "||", "&", "&&"))
_NEXT_OPTION = re.compile(r"--[a-z][a-z-]*(=.*)?|-[a-zA-Z-]", re.DOTALL)
_NAME = re.compile(r"[\w.-]+")
_ASSIGNS = re.compile(r"""(?:\\?["'])?\]?(?: =>? *|=>?|:[ \t]*)""")
_QUOTES = "'", '"'
_VALUE_IN_PHRASE = re.compile(r"""'([^']*)|"((?:[^"\\]|\\.?)*)|([^\s'"]*)""", re.DOTALL)
_VALUE_AFTER = {
    **dict.fromkeys("?&#", re.compile(r"[^&\s]*")),
    **dict.fromkeys(",{", re.compile(r"[^,]*")),
    ";": re.compile(r"[^;]*"),
}
_AUTHORITY = re.compile(r"://(?=([^/\s]*))")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:]*)(:\d*([?#,].*)?)?")


def _unquoted(text: str, start: int, end: int) -> tuple[str, Sequence[int]]:
    """A shell word without its quotes, and the index in `text` of each remaining character."""
    if not _QUOTING.search(text, start, end):
        return text[start:end], range(start, end)
    places: list[int] = []
    for piece in _SHELL_PIECE.finditer(text, start, end):
        group = piece.lastindex or 0
        inside = piece.span(group)
        in_double_quotes = group == 2
        escapes = {it.start() for it in _ESCAPE.finditer(text, *inside)} if in_double_quotes else ()
        places += [at for at in range(*inside) if at not in escapes]
    return "".join([text[at] for at in places]), places


def _in_urls(text: str) -> Iterator[Span]:
    """The password in each URL, or the user name of an HTTP URL with none, which may be a token."""
    last_at, done = text.rfind("@"), 0
    for url in _AUTHORITY.finditer(text):
        start, end = url.span(1)
        if start < done:
            continue
        if "@" in url[1]:
            done = text.rindex("@", start, end)
        elif end < last_at and not _HOST_AND_PORT.fullmatch(url[1]):  # a password with a slash
            done = text.index("@", end)
        elif text.endswith(CUT) and (end == len(text) or not _HOST_AND_PORT.fullmatch(url[1])):
            done = len(text)
        else:
            continue
        if (colon := text.find(":", start, done)) >= 0:
            yield colon + 1, done
        elif text.endswith(("http", "https"), 0, url.start()):
            yield start, done


def _secret_operands(words: Sequence[str]) -> set[int]:
    """The indexes of the words that are secrets because of their position in a command."""
    ends = [-1, *(at for at, word in enumerate(words) if word in _SEPARATORS), len(words)]
    places = set()
    for before, end, next_end in zip(ends, ends[1:], [*ends[2:], 0], strict=False):
        command = words[before + 1 : end]
        piped_to = words[end + 1 : next_end] if next_end and words[end] == "|" else ()
        is_masked = any(word.startswith(MASK) for word in command)  # masked before, now in prose
        if not is_masked and (place := forms.secret_operand(command, piped_to)) is not None:
            places.add(before + 1 + place)
    return places


def _covered(text: str, spans: Iterable[Span]) -> str:
    """The text with each span replaced by a mask. A trailing `...` is kept."""
    last = len(text.removesuffix(CUT))
    parts, done = [], -1
    for start, end in sorted(spans):
        if start < (end := min(end, last)):
            if start > done:
                parts += [text[max(done, 0) : start], MASK]
            done = max(done, end)
    return "".join([*parts, text[max(done, 0) :]])


class Masker:
    """Masks the usual forms of secrets, and what the patterns of the `redact` setting match."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        either = "|".join(map(fnmatch.translate, patterns))
        self._listed = re.compile(either or "(?!)", re.IGNORECASE).match
        self._has_patterns = bool(patterns)

    def may_mask(self, text: str) -> bool:
        """A quick check of whether any rule could find a secret. Most texts need nothing more."""
        bare = _QUOTING.sub("", text)
        names = _NAME.findall(bare) if self._has_patterns else ()
        return forms.has_a_hint(bare) or any(map(self._is_listed, set(names)))

    def arguments(self, words: Sequence[str]) -> list[str]:
        """A program's arguments, its name first, without their secrets."""
        return list(map(_covered, words, self._in_arguments(words, 0)))

    def text(self, text: str) -> str:
        """Mask the secrets in a shell command line, a process title or a sentence."""
        return _covered(text, self._in_script(text, 0)) if self.may_mask(text) else text

    def _is_secret(self, name: str, value: str) -> bool:
        return self._is_listed(name) or forms.names_a_secret(name, value)

    def _is_listed(self, name: str) -> bool:
        return bool(self._listed(name) or self._listed(name.lstrip("-")))

    def _in_script(self, text: str, depth: int) -> Iterator[Span]:
        if depth > _MAX_NESTING:
            yield 0, len(text)
            return
        words = [_unquoted(text, *word.span()) for word in _SHELL_WORD.finditer(text)]
        found = self._in_arguments([word for word, _ in words], depth)
        for (_, places), spans in zip(words, found, strict=True):
            yield from ((places[a], places[b - 1] + 1) for a, b in spans if a < b <= len(places))
        yield from self._in_phrases(text)

    def _in_arguments(self, words: Sequence[str], depth: int) -> Iterator[list[Span]]:
        """The secret spans in each word. A program's special options apply only after its name."""
        options: dict[forms.Option, None] = {}
        awaited: forms.Value | None = None
        operands = _secret_operands(words)
        neighbours = zip(["", *words], words, [*words[1:], ""], strict=False)
        for place, (before, word, following) in enumerate(neighbours):
            given, awaited, spans = awaited, None, [(0, len(word))] if place in operands else []
            if word in _SEPARATORS:
                options.clear()
                yield []
                continue
            if given and not _NEXT_OPTION.fullmatch(word):
                spans.append((forms.secret_start(given, word), len(word)))
            elif not word.startswith("-") and before not in forms.BEFORE_A_NAME:
                options = {it: None for it in options if not it.ends_at_operand}
                options |= dict.fromkeys(forms.options_of(word))
            for option in options:
                if match := option.spelling.match(word):
                    if rest := word[match.end() :]:
                        start = match.end() + forms.secret_start(option.value, rest)
                        spans.append((start, len(word)))
                    elif option.value != "attached":
                        awaited = option.value
            if self._takes_a_secret(before, word, following):
                awaited = "whole"
            else:
                spans += self._in_word(word, depth, is_script=given == "script")
            yield spans

    def _takes_a_secret(self, before: str, word: str, following: str) -> bool:
        is_name = (word.startswith("-") or before.lower() == "set") and _NAME.fullmatch(word)
        return bool(is_name) and not forms.is_switch(word) and self._is_secret(word, following)

    def _in_word(self, word: str, depth: int, *, is_script: bool) -> Iterator[Span]:
        """The spans of one argument. Unless it is a script, a value in it can have spaces."""
        if has_words := _HAS_WORDS.search(word):
            yield from self._in_script(word, depth + 1)
        if not (has_words and is_script):
            yield from _in_urls(word)
            yield from self._in_assignments(word)
            for form in forms.IN_A_WORD:
                yield from (match.span(1) for match in form.finditer(word))

    def _in_assignments(self, word: str) -> Iterator[Span]:
        """The values of `NAME=VALUE` and `NAME: VALUE`, and the names that `redact` lists."""
        done = 0
        for name in _NAME.finditer(word, 0, len(word.partition(" ")[0])):
            if name.start() < done:
                continue
            before = word[name.start() - 1 : name.start()]
            sign = _ASSIGNS.match(word, name.end())
            if sign and not (before == "/" and ":" in sign[0]):
                in_query = before in ("?", "&") and name[0].lower() in forms.QUERY_NAMES
                if in_query or self._is_secret(
                    name[0], word[sign.end() : sign.end() + forms.VALUE_SEEN]
                ):
                    start, done = _value_in_word(word, _past_scheme(word, sign), before)
                    yield start, done
            elif self._listed(name[0]):
                start, done = _value_in_word(word, name.start(), before)
                yield start, done

    def _in_phrases(self, text: str) -> Iterator[Span]:
        """The secret values that are quoted or follow a space, as in JSON and SQL."""
        done = 0
        for name in _NAME.finditer(text):
            sign = _ASSIGNS.match(text, name.end())
            if not sign or name.start() < done or text.endswith("/", 0, name.start()):
                continue
            start = _past_scheme(text, sign)
            if text[start - 1] == " " or text.startswith(_QUOTES, start):
                value = _VALUE_IN_PHRASE.match(text, start, start + forms.VALUE_SEEN)
                if value and self._is_secret(name[0], value[value.lastindex or 0]):
                    start, done = _value_in_phrase(text, start)
                    yield start, done
        for form in forms.IN_A_PHRASE:
            yield from (match.span(1) for match in form.finditer(text))


def _past_scheme(text: str, sign: re.Match[str]) -> int:
    """Where the value after `=` or `:` begins. In a header, skips a scheme such as `Bearer`."""
    scheme = forms.SCHEME.match(text, sign.end()) if ":" in sign[0] else None
    return (scheme or sign).end()


def _value_in_word(word: str, start: int, before: str) -> Span:
    """A value's span. The character before its name decides its end, such as `&` in a query."""
    if before in ("'", '"') and word.startswith(_QUOTES, start):
        return _value_in_phrase(word, start)
    value = _VALUE_AFTER[before].match(word, start) if before in _VALUE_AFTER else None
    return start, value.end() if value else len(word)


def _value_in_phrase(text: str, start: int) -> Span:
    """The span inside the quotes at `start`, or of the word there if it is not quoted."""
    value = _VALUE_IN_PHRASE.match(text, start)
    return value.span(value.lastindex or 0) if value else (start, start)

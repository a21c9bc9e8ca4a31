"""A message as text for mail or chat, in which hostile text stays text."""

import re
from collections.abc import Callable

from ebph.notify.messages import Message
from ebph.text import printable, shortened

CHAT_CHARACTERS = 3000
_SUBJECT_CHARACTERS = 160
_MAIL_WIDTH = 2000
_CHAT_WIDTHS = 600, 250, 100
"""The lengths that each hostile text is cut to in turn, until a message fits."""
_LEAST_WIDTH = 40
# Mentions; tags, Slack's links and entities; Markdown's and bare links; encoded words in a header.
_MARKUP = re.compile(r"@(?=\S)|<(?=\S)|&(?=#?\w+;)|\](?=[(\[:])|:(?=//)|www(?=\.)|=(?=\?)")
_ZERO_WIDTH_SPACE = "\u200b"


def inert(text: str) -> str:
    """Text on one line that looks the same, but that no chat or mail program acts on.

    Chat services each have a markup of their own, and a way of their own to escape it, or none. So
    an invisible character is put into whatever would begin a mention, a link or a tag.
    """
    return _MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", printable(text).replace("`", r"\x60"))


def subject(message: Message) -> str:
    """A mail's subject."""
    text = f"{message.title}: {message.gist}" if message.gist else message.title
    return inert(shortened(printable(text), _SUBJECT_CHARACTERS))


def _lines(message: Message, show: Callable[[str], str], *, details: bool = True) -> list[str]:
    return [
        line.words + (show(line.hostile) if line.hostile else "")
        for line in message.lines
        if details or not line.is_detail
    ]


def for_mail(message: Message) -> str:
    """A mail's body, which is plain text."""
    page = [*map(printable, message.page.splitlines()), ""] if message.page else []
    lines = _lines(message, lambda it: shortened(printable(it), _MAIL_WIDTH))
    return "\n".join([*page, *lines, ""])


def _as_code(width: int) -> Callable[[str], str]:
    return lambda text: f"`{shortened(inert(text), width)}`"


def for_chat(message: Message, most: int = CHAT_CHARACTERS) -> str:
    """A body of up to `most` characters. Hostile text is code, in which Markdown has no effect."""
    last = f"Message ID: {message.id}"
    for width in _CHAT_WIDTHS:
        text = "\n".join([*_lines(message, _as_code(width)), last])
        if message.page and (room := most - len(text) - len("```\n\n```\n")) > _LEAST_WIDTH:
            page = "\n".join(map(inert, message.page.replace("`", "'").splitlines()))
            text = f"```\n{shortened(page, room)}\n```\n{text}"
        if len(text) <= most:
            return text
    own_words = len("\n".join(_lines(message, lambda _: "``", details=False)))
    width = (most - own_words) // max(sum(bool(it.hostile) for it in message.lines[:2]), 1)
    lines = _lines(message, _as_code(max(width, _LEAST_WIDTH)), details=False)
    while len(lines) > 1 and len("\n".join(lines)) > most:
        del lines[-2]  # the last line says how to look
    return shortened("\n".join(lines), most)

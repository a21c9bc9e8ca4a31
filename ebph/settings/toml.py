"""Reading a settings file as people save it: with any line ends, a byte order mark, or `True`."""

import codecs
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from ebph.errors import UsageError

MAX_FILE_BYTES = 1 << 20
"""A larger settings file is refused."""
_SWITCH_VALUE = re.compile(r"^[\w \t-]+=[ \t]*(true|false)\b", re.IGNORECASE | re.MULTILINE)


def check_is_regular(path: Path) -> None:
    """Refuse a FIFO or a device without opening it, since that could wait for ever."""
    if path.exists() and not (path.is_file() or path.is_dir() or path.samefile(os.devnull)):
        raise UsageError("it is not a regular file", "Put the settings in one.")


def text_of(content: bytes) -> str:
    """A file's text, with plain line ends."""
    if len(content) > MAX_FILE_BYTES:
        raise UsageError("it is larger than 1 MiB", "Check that it is the right file.")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line} is not UTF-8", "Save the file as UTF-8.") from None


def parse(text: str, hint: str) -> dict[str, Any]:
    """The values in a text. An error names its line, and has `hint`."""
    try:
        return tomllib.loads(_SWITCH_VALUE.sub(lambda value: value[0].lower(), text))
    except (ValueError, RecursionError) as error:
        last_line = text.rstrip().count("\n") + 1
        cause = str(error).replace("end of document", f"line {last_line}, the last")
        raise UsageError(f"it is not TOML: {cause}", hint) from None

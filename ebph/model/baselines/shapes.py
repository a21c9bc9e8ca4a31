"""Shapes: names and paths with their versions and generated parts replaced by placeholders.

Making that replacement is called folding. In a shape, `{n}` stands for a number, a version or a
hexadecimal ID. A mask such as `{6}` stands for that many random letters, digits or underscores.
`{user}` stands for a real user's name. A literal `{` or `*` is escaped as `{brace}` or `{star}`.
"""

import re
from collections.abc import Callable, Iterator, Set
from functools import lru_cache
from itertools import islice, pairwise, product

Fold = Callable[[str], str]
NUMBER, USER = "{n}", "{user}"
MASK = re.compile(r"\{\d{1,3}\}")
PLACEHOLDER = re.compile(r"\{(?:n|user|\d{1,3})\}")
_MARKUP = re.compile(r"\{(?:n|user|\d{1,3}|brace|star)\}")

_START, _END = r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])"
_ID = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    rf"|{_START}(?:[0-9a-f]{{8,}}|[0-9A-F]{{8,}}|(?=[a-f]*\d)[0-9a-f]{{6,7}}){_END}"
    rf"|(?<![0-9a-f])[0-9a-f]{{16,}}+{_END}"
    r"|\d{4}-\d\d-\d\d(?:[T_ -]\d\d(?:[-:.]?\d\d){0,2})?|\d{4,}"
)
_DOTTED = r"(?<!\d)\d++(?:\.\d+)+(?:[a-z](?![a-z])|[-.]?(?:rc|alpha|beta)\d+)?"
_IDS = re.compile(rf"{_ID}|(?<=^#)\d+$")
_VERSIONS = re.compile(rf"{_DOTTED}|(?:(?<=[A-Za-z]-)|(?<=\.so\.)|(?<=^v)|^)\d+{_END}")
_NUMBERS = re.compile(rf"{_DOTTED}|{_ID}|(?:{_START}|(?<=^v))\d+{_END}")
_DIGITS = re.compile(rf"{_ID}|\d+")
_SERIES = re.compile(r"\{n\}(?:[-_.:+]?\{n\})+")
_RELEASE = re.compile(r"\d[\d_.T-]*Z?|(?:\d+[-_])?(?=[a-f]*\d)[0-9a-f]{7,64}")
_FOLDER_VERSION = re.compile(r"(?:(?<=^v)|(?<=[a-z]-v))\d+$|(?<=-)(?:20\d{6,12}|[0-9a-f]{12,})$")
_STORE_HASH = re.compile(r"^(?=[a-z]*\d)[0-9a-z]{32}(?=-)")
_ROTATION = re.compile(
    r"(?<=[A-Za-z_])(?:\.\d{1,3}|[-.]20\d{6}(?:-?\d{2,10})?|[-.]20\d\d-\d\d-\d\d(?:_[\d-]{2,8})?)"
    r"(?:\.(?:gz|xz|bz2|zst))?$|(?<=\.log)\.(?:gz|xz|bz2|zst)$"
)

_RUN = re.compile(r"[A-Za-z0-9_]{6,255}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+|_")
_WORDS = re.compile(r"[a-z_]*|[A-Z][a-z_]{2,}|[A-Z_]{4,}")
_WORDS_AND_IDS = re.compile(r"(?:(?:[A-Z]?[a-z]{2,}+\d{0,2}|x86|[0-9a-f]{8,}+|\d++)(?:_|$))++")
_TEMPORARY = re.compile(r"(?:tmp[-_.]?|temp[-_.])$")
_RANDOM_PIECE_LENGTH = 2.7
"""A name is split at changes of case and at digits. Real words average longer pieces than this."""
_PRONOUNCEABLE = re.compile(r"(?i:(?:s?[^aeiouy][lrh]?)?(?:[aeiouy]{1,2}+[^aeiouy]{0,3}+)++)")
_SHARE_IN_WORDS, _SHARE_IN_CAPITALISED_WORDS = 0.45, 0.7
"""A string is not random if at least this share of it is in pronounceable pieces."""
_ACRONYMS_AND_NUMBERS = re.compile(r"(?=.{,10}$)[a-z_]+(?:\d+[a-z_]*){1,2}")
_AFTER_A_PID = re.compile(r"-\d+-$")
"""Only Ruby generates random names of under eight characters with no capitals: after a PID."""
_MAX_SPELLINGS = 32
_TEMPORARY_FOLDERS = frozenset(("tmp", "temp", "shm"))
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")


def escape(text: str) -> str:
    """Turn text into a shape that matches only that text."""
    return text.replace("{", "{brace}").replace("*", "{star}")


def unescape(shape: str) -> str:
    """The text that a shape without placeholders stands for."""
    return shape.replace("{star}", "*").replace("{brace}", "{")


def as_shape(text: str) -> str:
    """Turn an operator's text into a shape. Placeholders stay, and other braces are escaped."""
    return re.sub(rf"{_MARKUP.pattern}|\{{", lambda it: "{brace}" if it[0] == "{" else it[0], text)


def _folded(pattern: re.Pattern[str], text: str) -> str:
    folded = pattern.sub(NUMBER, text)
    return folded if folded is text else _SERIES.sub(NUMBER, folded)


def fold_ids(name: str) -> str:
    """Fold hexadecimal IDs, UUIDs, dates and numbers of four digits or more."""
    return _folded(_IDS, name)


def fold_numbers(name: str) -> str:
    """Fold IDs, versions, and every number that is not part of a word."""
    return _folded(_NUMBERS, name)


def fold_digits(name: str) -> str:
    """Fold IDs and every number, as in `cpu3`."""
    return _folded(_DIGITS, name)


@lru_cache(maxsize=256)
def fold_versions(name: str) -> str:
    """Fold versions, as in `python3.11`, `gcc-12` and `libssl.so.3`."""
    return _folded(_VERSIONS, name)


@lru_cache(maxsize=256)
def _fold_versions_and_ids(name: str) -> str:
    return fold_versions(fold_ids(name))


def fold_store_hash(folder: str) -> str:
    """Fold the hash with which a store such as Nix's begins the folder of each build."""
    return _STORE_HASH.sub(NUMBER, folder)


def outline(shape: str) -> str:
    """A shape with every number and store hash folded, so that all renewals of a file share it."""
    names = (fold_digits(fold_versions(fold_store_hash(it))) for it in shape.split("/"))
    return _SERIES.sub(NUMBER, "/".join(names))


def with_user(escaped: str, account: str) -> str:
    """An escaped path with `{user}` in place of a user's name."""
    name = escape(account)
    return "/".join(USER if it == name else it for it in escaped.split("/")) if name else escaped


def is_release(folder: str) -> bool:
    """Whether a folder's whole name is a number, a date or a commit."""
    return bool(_RELEASE.fullmatch(folder))


def fold_folder_version(folder: str) -> str:
    """Fold a folder's name if it is a release, or ends in one as `app-v2` and `app-20270101` do."""
    return NUMBER if is_release(folder) else _FOLDER_VERSION.sub(NUMBER, folder)


def without_rotation(name: str) -> str:
    """A rotated file's original name: `a.log` for `a.log.2.gz` or `a.log-20261225`."""
    return _ROTATION.sub("", name)


def _tails(name: str) -> Iterator[tuple[int, int, int]]:
    """Yield the candidates for a name's random part, as three offsets.

    They are the start of the enclosing run of letters and digits, and the part's start and end.
    """
    for run in reversed(list(_RUN.finditer(name))[-3:]):
        start, end = run.span()
        after_word = len(run[0].partition("_")[2])
        for length in sorted({6, 8, 10, after_word, end - start}):
            if 6 <= length <= end - start:
                yield start, end - length, end


def _is_temporary(name: str, run: int, start: int, end: int) -> bool:
    """Whether a part follows `tmp`, and is not a word of its own such as `tmp_upload`."""
    is_word = start == run and name[start:end].isalpha() and name[start:end].islower()
    return bool(_TEMPORARY.search(name, 0, start)) and not is_word


def _is_random(name: str, run: int, start: int, end: int) -> bool:
    """Whether a part follows only ordinary words, and switches often between cases and digits."""
    tail = name[start:end]
    if not _WORDS.fullmatch(name, run, start) or _WORDS_AND_IDS.fullmatch(name, run, end):
        return False
    if len(tail) < 8 <= end - run and tail == tail.lower():
        return False  # where there are no capitals, generators take eight
    pieces = len(_PIECE.findall(tail))
    has_variety = not tail.replace("_", "").isalpha() or tail not in (tail.lower(), tail.upper())
    return has_variety and pieces >= 3 and len(tail) / pieces <= _RANDOM_PIECE_LENGTH


def _is_product_name(name: str, run: int, start: int, end: int) -> bool:
    """Whether a part that mixes letters and digits reads as a name: `fail2ban`, `GeoLite2`."""
    tail = name[start:end]
    is_lower = tail == tail.lower()
    if is_lower and len(tail) < 8:
        return not _AFTER_A_PID.search(name, 0, start)
    if _ACRONYMS_AND_NUMBERS.fullmatch(name, 0, end):
        return True
    in_words = sum(
        max(piece.end() - max(piece.start(), start), 0)
        for piece in _PIECE.finditer(name, run, end)
        if len(piece[0]) >= 3 and _PRONOUNCEABLE.fullmatch(piece[0])
    )
    return in_words >= len(tail) * (_SHARE_IN_WORDS if is_lower else _SHARE_IN_CAPITALISED_WORDS)


def _masked(name: str, start: int, end: int, fold: Fold) -> str:
    return f"{fold(name[:start])}{{{end - start}}}{fold(name[end:])}"


@lru_cache(maxsize=2048)
def shape_of(name: str, fold: Fold, *, in_temporary_folder: bool = False) -> str:
    """The shape of an escaped name, with a mask if part of it looks random.

    A wrong mask would cover unrelated files, so a name that could be a product's gets no mask. The
    exception is in a temporary folder, where text after a prefix is usually random.
    """
    tails = [it for it in _tails(name) if fold(name[it[0] : it[2]]) != NUMBER]
    for run, start, end in tails:
        if _is_temporary(name, run, start, end):
            return _masked(name, start, end, fold)
    for run, start, end in tails:
        is_likely = in_temporary_folder and start > 0
        if _is_random(name, run, start, end) and (
            is_likely or not _is_product_name(name, run, start, end)
        ):
            return _masked(name, start, end, fold)
    return fold(name)


def shape_within(folder: str, name: str, fold: Fold) -> str:
    """The shape of an escaped name, given the path or the name of the folder that it is in."""
    is_temporary = folder.rpartition("/")[2] in _TEMPORARY_FOLDERS
    return shape_of(name, fold, in_temporary_folder=is_temporary)


@lru_cache(maxsize=256)
def _masks_of(name: str, fold: Fold) -> tuple[str, ...]:
    """Every mask that an escaped name fits. A random name may happen to look like a word."""
    return tuple(_masked(name, start, end, fold) for _, start, end in _tails(name))


def masks_words(mask: str, name: str, fold: Fold) -> bool:
    """Whether a mask fits an escaped name at a part that has only words, and perhaps a number."""
    runs = (name[run:end] for run, at, end in _tails(name) if _masked(name, at, end, fold) == mask)
    pieces = [it for it in _PIECE.findall(next(runs, "").rstrip("0123456789")) if it != "_"]
    return bool(pieces) and all(len(it) >= 3 and _PRONOUNCEABLE.fullmatch(it) for it in pieces)


def masks_in(shape: str) -> Iterator[str]:
    """The components of a path's shape that have a mask."""
    return filter(MASK.search, shape.split("/")) if "{" in shape else iter(())


def _is_known(mask: str, name: str, known: Set[str]) -> bool:
    """Whether a mask is in `known`, either whole or as the extension of a wildcard.

    A masked extension does not match an extension that is a lowercase word.
    """
    _, dot, extension = mask.rpartition(".")
    ending = name.rpartition(".")[2]
    is_word = ending.isalpha() and ending.islower()
    return mask in known or (not is_word and f"*{dot}{extension}" in known)


def spellings(path: str, shape: str, fold: Fold, known: Set[str]) -> Iterator[str]:
    """The alternative shapes of an escaped path that use masks from `known`.

    At most `_MAX_SPELLINGS` shapes are tried. An access that matches only a later one is new.
    """
    choices = [
        [usual, *[it for it in _masks_of(name, fold) if it != usual and _is_known(it, name, known)]]
        for name, usual in zip(path.split("/"), shape.split("/"), strict=True)
    ]
    return map("/".join, islice(product(*choices), 1, _MAX_SPELLINGS))


def data_fold(folder: str) -> Fold:
    """The fold for names in a data folder. Under /proc, /sys and /dev, every number is folded."""
    is_kernels = f"{folder}/".startswith(_KERNEL_FOLDERS) and not folder.startswith("/dev/shm")
    return fold_digits if is_kernels else fold_numbers


@lru_cache(maxsize=1024)
def folder_shape(folder: str) -> str:
    """The shape of a folder in which files are read or written."""
    fold = data_fold(folder)
    names = ["", *escape(folder).split("/")]
    return "/".join(shape_within(parent, name, fold) for parent, name in pairwise(names))


def versioned_shape(path: str, *, with_suffixes: bool = True) -> str:
    """The shape of a program's path, in which only versions and release folders are folded.

    `with_suffixes=False` leaves suffixes such as that of `app-v2` unfolded, to match stored entries
    that were learnt that way.
    """
    *folders, name = escape(path).split("/")
    parts, parent = [], ""
    for folder in folders:
        if parent in _TEMPORARY_FOLDERS:
            parts.append(folder)
        elif with_suffixes or is_release(folder):
            parts.append(_SERIES.sub(NUMBER, fold_versions(fold_folder_version(folder))))
        else:
            parts.append(fold_versions(folder))
        parent = folder
    return "/".join([*parts, fold_versions(name)])


def generated_shape(path: str) -> str:
    """The shape of a program, library or socket. Only in temporary folders are names masked."""
    parts = []
    is_temporary = not path.startswith("/")
    for name in escape(path).split("/"):
        if is_release(name):
            parts.append(NUMBER)
        elif is_temporary or "tmp" in name:
            parts.append(shape_of(name, CODE_FOLD, in_temporary_folder=is_temporary))
        else:
            parts.append(CODE_FOLD(name))
        is_temporary = name in _TEMPORARY_FOLDERS
    return "/".join(parts)


CODE_FOLD: Fold = _fold_versions_and_ids
"""How the names in a `generated_shape` are folded."""

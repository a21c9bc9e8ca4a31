"""Classifying a file by its path: as a secret, a place of persistence or a distribution file.

Places are matched by their last path components, because a container has them under another root. A
file's name matters only through its extension or a prefix in GUARDED_NAMES, so the kernel can treat
a folder's other files alike. `File.is_like_siblings` has the exceptions.
"""

import re
import stat
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ebph.model.baselines.access import Access, set_id_bits
from ebph.model.baselines.persistence import Places, act_of_folder, places_in

GUARDED_NAMES = (
    *(".", "id_", "ssh_host", "shadow", "gshadow", "secret", "token", "credenti", "passw", "priv"),
    *("authoriz", "crontab", "ld.so.", "sudoers", "rc.local", "sitecust", "usercust", "release_"),
    *("distutil", "_virtual"),
)
"""The prefixes of file names that may be guarded in any folder. None is longer than 8 bytes."""

_EXTENSION_BYTES = 16
_SECRET_NAME = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)|ssh_host_\w+_key$|g?shadow(?![a-z])|priv(ate)?[-_.]?key"
    r"|(secret|token|credential|password)s?(?![a-z])"
    r"|\.(env|netrc|pgpass|my\.cnf|htpasswd|git-credentials|npmrc|pypirc|vault-token|\w+_history"
    r"|secrets?|tokens?|credentials?)(?![a-z])"
)
_SECRET_EXTENSION = re.compile(
    r"\.(key|pem|p12|pfx|jks|keystore|keytab|kdbx|ppk|env|secrets?|token|credentials)(?![a-z])"
)
KEY_FOLDERS = frozenset((".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store"))
_SECRET_FOLDER = re.compile(
    r"/((ssl|tls)/private|\.?secrets?|credentials)$|/run/(secrets|credentials)/"
)
_SECRET_CLUES = """
    /id_ /ssh_host /shadow /gshadow /priv /secret /token /credential /password /mem
    .env .netrc .pgpass .my.cnf .htpasswd .git-cred .npmrc .pypirc .vault- .secret .token
    .credential .key .pem .p12 .pfx .jks .kdbx .ppk
"""
SECRET_CLUES = (*_SECRET_CLUES.split(), *KEY_FOLDERS)
"""The path of every secret but a shell's history and an environment has one of these in it."""
_CERTIFICATE_FOLDER = re.compile(r"/(certs|ca-certificates|ca-trust)(/|$)")
_CODE = ".py .pyc .pyi .js .mjs .cjs .ts .map .php .rb .pm .lua .go .rs .java .class .jar .c .h .so"
_CODE_SET = frozenset(_CODE.split()) - {".map"}
_MORE_CODE = re.compile(
    r"\.(php\d|pht(ml)?|phar|inc|jspx?|war|ear|as[hm]?px?|cfm|cgi|pl|(ba|z|k)?sh|pth|pyz|whl|egg"
    r"|erb|node|wasm|ko|shtml)",
    re.IGNORECASE,
)
_SCRIPT = re.compile(r"\.(php|phtml|phar|inc|py|e?rb|p[lm]|lua|jsp|[cm]?js|sh)", re.IGNORECASE)
_CONFIGURATION = frozenset(
    (".conf", ".cf", ".cfg", ".cnf", ".ini", ".toml", ".yaml", ".yml", ".properties")
)
_CONFIGURATION_NAME = re.compile(
    r"(?<![a-z])(etc|conf|config|configuration|settings|tmpfiles\.d)(?![a-z])"
)
_HIDDEN_WORD = re.compile(r"\.[a-z._-]+")
_PUBLISHED = frozenset((*_CODE.split(), ".css", ".html", ".svg", ".png", ".jpg", ".gif", ".pub"))
"""Extensions of code, web pages and public keys. A file such as `token.py` is not a secret."""
_HINT = re.compile(
    r"key|token|secret|passw|cred|shadow|private|confidential|wallet|vault", re.IGNORECASE
)

_BOOKKEEPING = frozenset((".lock", ".pid"))

_OTHER_PROCESS = re.compile(r"/proc/\d+(/task/\d+)?$")
_PROCESS_SECRETS = frozenset(("environ", "mem"))
_TRIVIAL_DEVICES = frozenset(
    f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")
)
_DISTRIBUTION = re.compile(r"/(usr|lib|lib32|lib64|bin|sbin)(/|$)")
_PASSWORDS = re.compile(r"g?shadow(?![a-z])")


class Guard(IntEnum):
    """How sensitive a file is. A pattern covers files up to the guard that it was learnt from."""

    PUBLIC = 0
    PRIVATE = 1
    """Not everyone may read it."""
    STRICT = 2
    """A secret or a place of persistence, which no wildcard covers."""


class _Folder(NamedTuple):
    holds_keys: bool
    holds_secrets: bool
    holds_certificates: bool
    is_process: bool
    is_distribution: bool
    places: Places


@lru_cache(maxsize=1024)
def _folder(path: str) -> _Folder:
    parts = path.split("/")
    return _Folder(
        holds_keys=not KEY_FOLDERS.isdisjoint(parts),
        holds_secrets=bool(_SECRET_FOLDER.search(path)),
        holds_certificates=bool(_CERTIFICATE_FOLDER.search(path)),
        is_process=bool(_OTHER_PROCESS.search(path)),
        is_distribution=bool(_DISTRIBUTION.match(path)),
        places=places_in(path),
    )


def extension_of(name: str) -> str:
    """A name from its last dot on, if the dot is in the last 16 bytes. The kernel does the same."""
    dot = name.rfind(".", -_EXTENSION_BYTES)
    if dot < 0:
        return ""
    extension = name[dot:]
    if extension.isascii() or len(extension.encode(errors="replace")) <= _EXTENSION_BYTES:
        return extension
    return ""


class File:
    """The file of an access, classified by its path and mode."""

    __slots__ = ("_place", "access", "extension", "folder", "guard", "is_folder", "name")

    def __init__(self, access: Access) -> None:
        self.access = access
        self.folder, _, self.name = access.object.rpartition("/")
        self.extension = extension_of(self.name)
        self.is_folder = access.made_folder or stat.S_ISDIR(access.mode)
        self._place = _folder(self.folder)
        self.guard = self._guard()

    def _guard(self) -> Guard:
        if self.is_folder:
            keys = self._place.holds_keys or self.name in KEY_FOLDERS
            return Guard.STRICT if keys or self.grants_persistence() else Guard.PUBLIC
        # Setgid is left out, since `chmod -R 2775` puts it on whole trees of data.
        leaves_setuid = set_id_bits(self.access) & stat.S_ISUID
        mode = self.access.mode
        is_public_read = self.access.kind == "read" and mode & stat.S_IROTH
        if self.is_secret() or leaves_setuid or (not is_public_read and self.grants_persistence()):
            return Guard.STRICT
        return Guard.PRIVATE if mode and not mode & stat.S_IROTH else Guard.PUBLIC

    def is_secret(self) -> bool:
        """Whether it is a key, a token or the like, or another user's private file."""
        access = self.access
        if self.is_folder:
            return False
        if access.owner != access.user and access.mode and not access.mode & 0o044:
            return True
        return self.has_secret_name()

    def has_secret_name(self) -> bool:
        """Whether the file's folder, extension or name marks it as a secret."""
        place, extension = self._place, self.extension
        if extension in _PUBLISHED:
            return False
        if place.holds_keys or place.holds_secrets or _SECRET_NAME.match(self.name):
            return True
        if place.is_process:
            return self.name in _PROCESS_SECRETS
        if extension == ".pem" and self.access.mode & stat.S_IROTH:
            return not (place.holds_certificates or place.is_distribution)
        if extension[1:].isdigit():
            extension = extension_of(self.name.removesuffix(extension))
        return bool(_SECRET_EXTENSION.match(extension))

    def holds_passwords(self) -> bool:
        """Whether a file with a secret name is the system's list of password hashes."""
        return bool(_PASSWORDS.match(self.name))

    def hints_at_secret(self) -> bool:
        """Whether the file's or its folder's name has a word such as `key` or `token` in it."""
        last_two = f"{self.folder.rpartition('/')[2]}/{self.name}"
        return self.extension not in _PUBLISHED and bool(_HINT.search(last_two))

    def persistence(self) -> str | None:
        """The sensitive act that writing this file is, if it is a place of persistence."""
        access = self.access
        brings_folder = stat.S_ISLNK(access.mode) or (self.is_folder and access.moved_in)
        if brings_folder and (act := act_of_folder(access.object)):
            return act
        if self.is_folder:
            return None
        is_new = access.created or access.moved_in
        return self._place.places.act_of(self.name, self.extension, is_new=is_new)

    def grants_persistence(self) -> bool:
        """Whether it is a place of persistence that the system's own services leave alone."""
        return self.persistence() not in (None, "hook")

    def is_code(self) -> bool:
        """Whether its name or its mode says that it can be run, loaded or interpreted."""
        mode, name = self.access.mode, self.name
        if self.is_folder:
            return False
        if stat.S_ISREG(mode) and mode & (0o111 | stat.S_ISUID | stat.S_ISGID):
            return True
        # Some servers go by any of a name's extensions, and so does `libx.so.1`.
        extensions = [f".{it}" for it in name.lower().split(".")[1:]]
        return any(it in _CODE_SET or _MORE_CODE.fullmatch(it) for it in extensions)

    def is_published(self) -> bool:
        """Whether it has the extension of code, or of a web page or its pictures."""
        return self.extension in _PUBLISHED

    def is_script(self) -> bool:
        """Whether its extension is that of source code which a server may run by reading it."""
        return bool(_SCRIPT.fullmatch(self.extension)) and not self.is_folder

    def is_configuration(self) -> bool:
        """Whether its own name says that it sets up a program, as `app.ini` and `.htaccess` do."""
        is_hidden = _HIDDEN_WORD.fullmatch(self.name) and self.extension not in _BOOKKEEPING
        return not self.is_folder and (self.extension in _CONFIGURATION or bool(is_hidden))

    def may_be_configuration(self) -> bool:
        """Whether its name or one of its folders suggests that it holds settings."""
        is_named = _CONFIGURATION_NAME.search(self.access.object.lower())
        return not self.is_folder and (self.is_configuration() or bool(is_named))

    def is_data(self) -> bool:
        """Whether it is neither code nor settings, and is not guarded."""
        return not (self.guard is Guard.STRICT or self.is_code() or self.is_configuration())

    def is_trivial_device(self) -> bool:
        """Whether it is a device such as /dev/null, which stores and reveals nothing."""
        return self.access.object in _TRIVIAL_DEVICES and stat.S_ISCHR(self.access.mode)

    def is_distribution_file(self) -> bool:
        """Whether it is one of root's files under /usr that anyone may read."""
        access = self.access
        is_roots = access.owner == 0 and bool(access.mode & stat.S_IROTH) and not access.refused
        return is_roots and self._place.is_distribution and self.guard is Guard.PUBLIC

    def may_be_folder(self) -> bool:
        """Whether it is a folder, or its type is unknown."""
        return self.is_folder or not (self.access.mode or self.access.no_folder)

    def is_like_siblings(self) -> bool:
        """Whether the folder's other files with this extension have the same guard."""
        uniform = not (self._place.is_process or self._place.places.has_own_names)
        is_plain = not (self.name.startswith(GUARDED_NAMES) or self.extension[1:].isdigit())
        return uniform and is_plain and not stat.S_ISLNK(self.access.mode)

"""The usual forms of secrets in command lines. masking.py searches for them."""

import re
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Literal, NamedTuple

Value = Literal["whole", "attached", "login", "script"]
"""What an option takes: a secret, a secret in the same word, `USER:PASSWORD`, or a script."""

VALUE_SEEN = 256
"""How many characters of a value are examined to decide that it is harmless."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Names such as `dbPassword` and `DB_PASSWORD` are split into parts. A name is a secret's if any
# part ends with one of _CERTAIN or its last part is in _LIKELY, unless the last is in _METADATA.
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CERTAIN = (
    *("password", "passwords", "passwd", "passphrase", "passcode", "secret", "token"),
    *("credential", "credentials", "authorization", "cookie", "apikey", "authkey", "accesskey"),
    *("secretkey", "privatekey", "masterkey", "bearer"),
)
_LIKELY = _words(
    """pass pw pwd psk pat pin otp jwt creds auth key dbpass sshpass storepass keypass srcstorepass
    deststorepass requirepass masterauth rootpw bindpw sessionid"""
)
_METADATA = _words(
    """file files filename path dir directory fd stdin env var name names url uri endpoint command
    cmd helper provider store backend type method mode format length size ttl timeout lifetime
    expiry age policy prompt required enabled authentication encryption jar count limit"""
)
_KEYS_OF_DATA = _words("sort primary foreign partition cache public pub host hot map group routing")
_SWITCHES = _words("no ask prompt skip use with without enable disable allow show print generate")
_YES_OR_NO = _words("true false yes no on off none")
_FILE_OR_FIELD = re.compile(r"[~.]{0,2}/[a-z.].*|.*\.(pem|key|crt|gpg|asc)|\d{1,2}([,.]\d+)*[a-z]?")

QUERY_NAMES = _words("key sig signature x-amz-signature x-goog-signature code session sid")
"""The names of URL query parameters whose values are secrets."""
SCHEME = re.compile(r"(?i:basic|bearer|digest|negotiate|ntlm|token|apikey)( +|$)")
"""What comes before the secret in an Authorization header."""
BEFORE_A_NAME = _words("-u -g -h --user --group --name --host")
"""After these options, a word such as `mysql` names a user or a host, not a program."""

IN_A_WORD = [
    re.compile(form)
    for form in (
        r"^(?:[\w.-]+=)?[\w.-]+:(?!//)([^\s@]+)@(?!sha256:)",  # user:password@host
        r"(?<![\w-])((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_)[\w-]{8,})",
        r"(?<![\w-])((?:sk-|hvs\.|AIza)[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]+)",
        r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]+)",
    )
]
"""Secrets that are recognised by their shape. Group 1 of each pattern is the secret."""
IN_A_PHRASE = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?<![\w-])bearer +([\w.~+/=-]+)",
        r"\b(?:identified(?: with \w+)? by|(?<![\w-])password) +'([^']*)",  # SQL
        r"private key-----([^-]+)",
    )
]
"""Like IN_A_WORD, for forms that span several words."""


class Option(NamedTuple):
    """An option that takes a secret in some programs, and means something else in others."""

    spelling: re.Pattern[str]
    value: Value
    ends_at_operand: bool
    """Whether the program runs another, so that options after its first operand are not its own."""


# Program names, what the option takes, and its spellings. A long option ends at `=` or the word.
_OPTIONS: list[tuple[str, Value, str]] = [
    (r"mysql\w*|mariadb[\w-]*|mycli|7z[ar]?", "attached", r"-p(?!\d+:\d+$)"),
    (r"mysqladmin|mariadb-admin", "whole", r"password$"),
    (r"rar|unrar", "attached", r"-h?p"),
    (r"sshpass|mongo\w*|login|useradd|usermod|groupadd|cqlsh|hdiutil", "whole", r"-p"),
    (r"zip|unzip|ipmitool|mosquitto_[ps]ub|sqlcmd|bcp|osql|isql", "whole", r"-P"),
    (r"redis-(cli|benchmark)|valkey-cli", "whole", r"-a|(?i:auth)$"),
    (r"ldap[a-z]+", "whole", r"-[xZ]*w"),
    (r"ldappasswd|slappasswd", "whole", r"-[sa]"),
    (r"openssl", "whole", r"-[kK]$|-pass(in|out)$"),
    (r"ssh-keygen", "whole", r"-[NP]"),
    (r"snmp\w+", "whole", r"-[cAX]"),
    (r"smbpasswd|kadmin", "whole", r"-w"),
    (r"doveadm", "whole", r"-p"),
    (r"caddy", "whole", r"-p$|--plaintext(=|$)"),
    (r"nmcli", "whole", r"(password|[\w.-]+\.psk)$"),
    (r"sqlplus|rman|(exp|imp)dp", "attached", r"\w+/"),
    (r"[xw]l?freerdp\d?", "attached", r"/p:"),
    (r"curl", "login", r"-[fgikLnsSv]*[uUE]|--(proxy-)?user(=|$)|--cert(=|$)"),
    (r"curl", "whole", r"-b"),
    (r"https?|xh", "login", r"-a"),
    (r"etcdctl|lftp", "login", r"-u|--user(=|$)"),
    (r"smb\w+|rpcclient|net", "login", r"-U|--user(=|$)"),
    (r"(ba|da|a|k|z|c|tc|fi)?sh|su|runuser|script|flock", "script", r"-[a-z]*c$|--command$"),
]
# Programs whose last argument is a secret: the name, a word that must be present, and the minimum
# number of operands. With no such word the number is exact, so prose that names it is not masked.
_LAST_WORDS: list[tuple[str, str | None, int]] = [
    (r"htpasswd2?|mosquitto_passwd", r"-[a-zA-Z\d]*b[a-zA-Z\d]*", 2),
    (r"openssl", r"passwd", 2),
    (r"mkpasswd", r"-m.*|--method.*", 2),
    (r"mkpasswd", None, 1),
    (r"wpa_passphrase", None, 2),
    (r"rabbitmqctl", r"add_user|change_password|authenticate_user", 3),
    (r"samba-tool", r"create|add", 4),
    (r"grafana(-cli)?", r"reset-admin-password", 2),
    (r"vault|bao", r"login|unseal", 2),
    (r"ipmitool", r"password", 5),
]
_READS_A_SECRET = re.compile(
    r"(^|[ /])((ch|smb|vnc|ht)?passwd|cryptsetup|sudo -\w*S\w*|--pass\w*-stdin)( |$)"
)
"""Matches a command that reads a secret from its standard input."""
_REDIRECTION = re.compile(r"[\d&]?(?:[<>]|\.\.\.$)")
"""Matches a shell redirection, including one that was truncated."""
_LAUNCHERS = _words("sshpass")
_BY_PROGRAM = [(re.compile(names), value, re.compile(flag)) for names, value, flag in _OPTIONS]
_ANY_PROGRAM = re.compile("|".join(names for names, _, _ in (*_OPTIONS, *_LAST_WORDS)))
_BEFORE_A_PROGRAM = re.compile(r"[/;|&(`]")
_LOGIN = re.compile(r"[^:%,]*[:%,]?")
# Grouped by first letter, they are searched for three times as fast.
_NAME_ENDINGS = "|".join(
    f"{first}(?:{'|'.join(name[1:] for name in names)})"
    for first, names in groupby(
        sorted({*_CERTAIN, *_LIKELY, *QUERY_NAMES, "identified"}), key=lambda name: name[0]
    )
)
_HINT = re.compile(rf"@|://|(?i:{_NAME_ENDINGS})(?![a-z])")
_HINT_IN_LOWER_CASE = re.compile(f"@|://|{_NAME_ENDINGS}")
"""A prefilter for _HINT: it matches more, but takes a tenth of the time."""
_PROGRAM_NAME = re.compile(r"[\w-]+")


def has_a_hint(text: str) -> bool:
    """A quick check: whether a text has any word that these forms depend on."""
    if _HINT_IN_LOWER_CASE.search(text.casefold()) and _HINT.search(text):
        return True
    if any(form.search(text) for form in (*IN_A_WORD, _READS_A_SECRET)):
        return True
    return any(map(_ANY_PROGRAM.fullmatch, set(_PROGRAM_NAME.findall(text))))


def _program_name(word: str) -> str:
    return _BEFORE_A_PROGRAM.split(word)[-1].removesuffix(":")


def secret_operand(command: Sequence[str], piped_to: Sequence[str]) -> int | None:
    """The index of the word that is a secret because of its position in a command, if any.

    `piped_to` is the command that reads this one's output, if there is one.
    """
    words = list(takewhile(lambda word: not _REDIRECTION.match(word), command))
    places = {name: at for at, name in reversed(list(enumerate(map(_program_name, words))))}
    if min(places.get(it, len(words)) for it in ("echo", "printf")) < len(words) - 1:
        return len(words) - 1 if _READS_A_SECRET.search(" ".join(piped_to)) else None
    for name in filter(_ANY_PROGRAM.fullmatch, places):
        for names, sign, least in _LAST_WORDS:
            if re.fullmatch(names, name):
                *rest, last = words[places[name] :]
                operands = sum(not word.startswith("-") for word in rest[1:]) + bool(rest)
                has_sign = sign and any(re.fullmatch(sign, word) for word in rest)
                is_due = has_sign and operands >= least if sign else operands == least
                if is_due and not re.fullmatch(r"--?[a-z-]+", last):
                    return len(words) - 1
    return None


def options_of(word: str) -> list[Option]:
    """The options that take a secret in the program that a word names, by name or by path."""
    name = _program_name(word)
    if not _ANY_PROGRAM.fullmatch(name):
        return []
    return [
        Option(spelling, value, name in _LAUNCHERS)
        for names, value, spelling in _BY_PROGRAM
        if names.fullmatch(name)
    ]


def secret_start(kind: Value, value: str) -> int:
    """The index in an option's value where the secret begins, or its length if it has none."""
    if kind == "script":
        return len(value)
    user = _LOGIN.match(value) if kind == "login" else None
    if user and user.end() == len(value) and value.endswith((":", "...")):
        return 0  # the user name may itself be a token
    return user.end() if user else 0


def is_switch(name: str) -> bool:
    """Whether an option such as `--no-password` takes no value."""
    return name.lstrip("-").partition("-")[0] in _SWITCHES


def names_a_secret(name: str, value: str) -> bool:
    """Whether the name of an option, variable or header shows that its value is a secret."""
    parts = [part.lower() for part in _PART.findall(name)]
    if not parts or parts[-1] in _METADATA or value.lower() in _YES_OR_NO:
        return False
    if any(part.endswith(_CERTAIN) for part in parts):
        return True
    if parts[-1] == "key" and parts[-2:-1] != ["api"]:
        return _KEYS_OF_DATA.isdisjoint(parts) and not _FILE_OR_FIELD.fullmatch(value[:VALUE_SEEN])
    return parts[-1] in _LIKELY and not (name == "PWD" and value.startswith("/"))

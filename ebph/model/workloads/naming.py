"""Naming a workload after its first program. All input is hostile.

`arguments` is always the whole of argv, the program's own name first. In the tables of base names,
which the kernel side is given too, a trailing `*` stands for any ending.

sshd's internal-sftp runs no program, so its accesses count as sshd's own. An adopted tree is named
by what /proc shows now, so a wrapper script that has since made an exec gives a different name.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Manager = Literal["none", "scheduler", "supervisor"]

MAX_NAME = 512
"""A longer name of a workload or a container loses its beginning."""
MAX_ARGUMENT_BYTES = 1024
"""As much of a command line's start as the kernel side reports."""
END_BYTES = 512
"""As much of the end of a longer one as it reports for the first program of a workload."""
_GAP = "\0"
"""Stands for the middle of a long command line. No argument can contain it."""
_ENTRY_POINT = re.compile(
    r"([A-Za-z_][\w.]*:(?:\w*[._])?(?:app|application|api|server|main))(?:\(.*\))?"
)
"""How an application server is told what to serve: `shop.wsgi:application`.

Other words with a colon stay out of a name, since they may be a user and a password.
"""
_JAVA_CLASS = re.compile(r"(?:\w+\.)+\w+|[A-Z]\w*")

ONE_OFF = "(one-off jobs)"
USERS_PREFIX = "user:"
NOTIFIER_UNITS = "ebph-notify.service", "ebph-sendmail@.service"
"""These are in no workload. Their work is rare, so each incident would bring one of their own."""

# fmt: off
LAUNCHERS = (
    "catatonit", "choom", "chpst", "chroot", "chrt", "daemonize", "doas", "docker-init",
    "dumb-init", "env", "envdir", "flock", "gosu", "ionice", "nice", "nohup", "nsenter", "numactl",
    "prlimit", "runcon", "runuser", "setarch", "setpriv", "setsid", "setuidgid",
    "start-stop-daemon", "stdbuf", "su", "su-exec", "sudo", "systemd-cat", "systemd-executor",
    "taskset", "time", "timeout", "tini", "tini-static", "unshare",
)
"""Programs that only start another."""
SERVICE_MANAGERS = ("init", "systemd", "systemd-executor")
"""Launchers that start whatever root's units and commands ask for."""
SHELLS = ("ash", "bash", "busybox", "dash", "ksh", "ksh93", "mksh", "sh", "zsh")
"""Launchers, unless they are given a script."""
INTERPRETERS = (
    "java", "ld-*", "ld.so*", "lua*", "node", "nodejs", "perl*", "php*", "platform-python*",
    "pypy*", "python*", "ruby*",
)
"""Programs whose script may name the tree. `tree_name` is stricter: php-fpm8.2 is not one."""
LOGIN_PROGRAMS = (
    "dropbear", "gdm-session-worker", "greetd", "lightdm", "login", "sddm-helper", "sshd",
    "sshd-auth", "sshd-session", "xdm", "xrdp-sesexec", "xrdp-sesman",
)
"""Programs that start a session for a person."""
SCHEDULERS = ("anacron", "atd", "cron", "crond", "fcron")
"""Programs each of whose commands is a job."""
JOB_RUNNERS = ("run-parts",)
"""Within a job, each command of these is a job too."""
SUPERVISORS = (
    "runsv", "runsvdir", "s6-supervise", "s6-svscan", "supervise", "supervisord", "svscan",
    "systemd",
)
"""Programs each of whose children begins a tree, as those of PID 1 do, or a user's unit."""
DPKG = ("dpkg", "dpkg-db-backup", "dpkg-preconfigure", "dpkg-reconfigure")
"""When root runs one of these, it and its descendants are left out of baselines."""
APT = ("apt", "apt-get", "apt-listchanges", "aptitude", "aptitude-curses", "unattended-upgrade")
"""These are left out of baselines too, but a hook that they run is judged like any program."""
APT_METHODS = ("copy", "file", "gpgv", "http", "https", "mirror", "rred", "sqv", "store")
"""The helpers with which apt downloads and verifies packages."""
# fmt: on


class _Syntax(NamedTuple):
    """How an interpreter reads its options. Each field but the first is a space-separated list."""

    base_name: str
    """A regular expression."""
    valued: str = ""
    """Options whose value is the rest of the word, or else the next word."""
    attached: str = ""
    """Options whose value, if any, is the rest of the word."""
    inline: str = ""
    """Options after which there is no script, as the code comes some other way."""
    script: str = ""
    """Options whose value is the script."""
    module: str = ""
    folder: str = ""
    """Options whose value is the folder in which the script is looked for."""


_VERSION = r"(?:-?\d[\d.]*[dmt]*)?(?:-dbg|-\w+-linux-\w+)?"
_SHELL = _Syntax("|".join(SHELLS), valued="-o +o -O +O --rcfile --init-file", inline="-c -s")
_JAVA = _Syntax(
    "java",
    valued="-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules"
    " --limit-modules --add-reads --add-exports --add-opens --patch-module --source"
    " --enable-native-access",
    module="-m --module",
)
_SYNTAXES = (
    _SHELL,
    _JAVA,
    _Syntax(
        f"(?:python|pypy|platform-python){_VERSION}",
        valued="-W -X -Q --check-hash-based-pycs --jit",
        inline="-c",
        module="-m",
    ),
    _Syntax(f"perl{_VERSION}", valued="-I", attached="-C -d -D -F -i -m -M -V -x", inline="-e -E"),
    _Syntax(
        f"ruby{_VERSION}",
        valued="-E -I -r --enable --disable --encoding --external-encoding --internal-encoding",
        attached="-F -i -K -W -x",
        inline="-e",
        folder="-C -X",
    ),
    _Syntax(
        "node|nodejs",
        valued="-r --require --import --loader --experimental-loader -C --conditions --title"
        " --env-file --env-file-if-exists --inspect-port --input-type --icu-data-dir"
        " --openssl-config --redirect-warnings --disable-warning --unhandled-rejections"
        " --dns-result-order --max-http-header-size --watch-path --report-dir --diagnostic-dir",
        inline="-e --eval -p --print",
    ),
    _Syntax(
        f"php{_VERSION}",
        valued="-c --php-ini -d --define -S --server -t --docroot -z --zend-extension",
        inline="-r --run -B -R -E -a --",
        script="-f --file -F --process-file",
    ),
    _Syntax(f"lua(?:jit)?{_VERSION}", valued="-e -l -j", attached="-O"),
    _Syntax(
        r"ld(?:-linux[\w-]*|-musl[\w-]*|-[\d.]+)?\.so[\d.]*",
        valued="--library-path --preload --audit --argv0 --inhibit-rpath --glibc-hwcaps-prepend"
        " --glibc-hwcaps-mask",
    ),
)
_BASE_NAMES = [(re.compile(syntax.base_name), syntax) for syntax in _SYNTAXES]


class Operand(NamedTuple):
    """What an interpreter was told to run."""

    text: str
    is_path: bool = True


def abridged(start: bytes, end: bytes, length: int) -> list[str]:
    """The arguments in a command line of `length` bytes, of which only the two ends are given.

    A kernel event has no more than this uses, so /proc and events give the same name.
    """
    rest = max(length - MAX_ARGUMENT_BYTES, 0)
    start, end = start[:MAX_ARGUMENT_BYTES], end[len(end) - min(rest, END_BYTES) :]
    if rest <= END_BYTES:
        return _words(start + end)
    (*first, before), (after, *last) = _words(start + b"\0"), _words(end)
    return [*first, before + _GAP + after, *last]


def _words(line: bytes) -> list[str]:
    return line.removesuffix(b"\0").decode(errors="surrogateescape").split("\0")


def split_command(program: str, arguments: list[str]) -> tuple[str, list[str]]:
    """The base name of a program, or the applet of BusyBox, and the words after it."""
    name, words = posixpath.basename(program), arguments
    if name == "busybox" and words:
        if posixpath.basename(words[0]) == name and words[1:]:
            words = words[1:]
        name = posixpath.basename(words[0]).removeprefix("-") or name
    return name, words[1:]


def _options(word: str, syntax: _Syntax) -> Iterator[tuple[str, str]]:
    """Each option that may be in a word, with the rest of the word."""
    if word.startswith("--") or syntax is _JAVA:
        option, _, rest = word.partition("=")
        yield option, rest
    else:
        for at in range(1, len(word)):
            yield word[0] + word[at], word[at + 1 :]


def _parse(syntax: _Syntax, words: Iterator[str]) -> Operand | None:
    marks = ("-", "+") if syntax is _SHELL else ("-", "@") if syntax is _JAVA else ("-",)
    valued = f"{syntax.valued} {syntax.script} {syntax.module} {syntax.folder}".split()
    folder, is_jar, argument_file = "", False, None
    for word in words:
        if word in syntax.inline.split() or (word == "-" and syntax is not _SHELL):
            return None
        if word in ("-", "--") or not word.startswith(marks):
            text = next(words, "") if word in ("-", "--") else word
            if syntax is _JAVA and not is_jar and not text.endswith(".java"):
                is_class = _JAVA_CLASS.fullmatch(text) or not argument_file
                return Operand(text, is_path=False) if is_class else argument_file
            return Operand(text and posixpath.join(folder, text))
        is_jar |= word == "-jar"
        if word.startswith("@"):  # the main class may be in that file
            argument_file = Operand(word[1:])
        for option, rest in _options(word, syntax):
            if option in syntax.inline.split():
                return None
            if option in syntax.attached.split():
                break
            if option not in valued:
                continue
            if syntax is _SHELL:  # In `-oc NAME` the value is the next word, and c an option.
                next(words, "")
                continue
            value = rest or next(words, "")
            if option in f"{syntax.script} {syntax.module}".split():
                return Operand(value, is_path=option in syntax.script.split())
            if option in syntax.folder.split():
                folder = posixpath.join(folder, value)
            break
    return argument_file


def has_shell_command(words: list[str]) -> bool:
    """Whether a shell's arguments give it a command to run, as `-c` or `-ec` does."""
    return any(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word) for word in words)


def operand_of(program: str, arguments: list[str]) -> Operand | None:
    """The script, module or class that a shell or interpreter runs, if its arguments name one."""
    name, words = split_command(program, arguments)
    syntax = next((syntax for pattern, syntax in _BASE_NAMES if pattern.fullmatch(name)), None)
    operand = _parse(syntax, iter(words)) if syntax else None
    return operand if operand and operand.text.strip() and _GAP not in operand.text else None


def is_launcher(program: str, arguments: list[str]) -> bool:
    """Whether a program only starts others, and so does not name a tree."""
    name, _ = split_command(program, arguments)
    return name in LAUNCHERS or (name in SHELLS and not operand_of(program, arguments))


def is_login_program(program: str) -> bool:
    """Whether a program starts sessions for people."""
    return posixpath.basename(program) in LOGIN_PROGRAMS


def manager_of(program: str) -> Manager:
    """Whether a program, a script or a module starts jobs or trees."""
    name = posixpath.basename(program) if "/" in program else program.rpartition(".")[2]
    return "scheduler" if name in SCHEDULERS else "supervisor" if name in SUPERVISORS else "none"


def bounded(name: str) -> str:
    """A name of at most MAX_NAME characters. A longer one loses its beginning."""
    return name if len(name) <= MAX_NAME else "..." + name[3 - MAX_NAME :]


def tree_name(program: str, arguments: list[str], cwd: str, *, is_script: bool = False) -> str:
    """The name of a process tree, from its first program and that program's working folder.

    `program` is the absolute path of the executable, or of the script if it was run by `#!`.
    """
    operand = Operand(program) if is_script else operand_of(program, arguments)
    if not operand:
        applet, _ = split_command(program, arguments)
        return bounded(program if applet == posixpath.basename(program) else f"{program} {applet}")
    name = operand.text
    if operand.is_path:
        name = posixpath.normpath("/" + posixpath.join(cwd, name).lstrip("/"))
    entry_points = [found[1] for found in map(_ENTRY_POINT.fullmatch, arguments) if found]
    return bounded(" ".join([name, *entry_points[:1]]))


def job_command(program: str, arguments: list[str], *, is_script: bool) -> str | None:
    """What a scheduler was told to run. None for a shell that reads it from its input, as at's."""
    name, words = split_command(program, arguments)
    if is_script or name not in SHELLS:
        return program
    words = words[1:] if words[:1] == ["-c"] else words
    return " ".join(" ".join(words).replace(_GAP, "...").split()) or None


def job_name(user: str, command: str | None) -> str:
    """The name of a job. A user's jobs with no known command share one."""
    return f"job:{user}:{bounded(command or ONE_OFF)}"


def of_user(user: str, name: str) -> str:
    """The name of a unit or a container that a user runs, which is apart from the system's."""
    return f"{USERS_PREFIX}{user}:{name}"

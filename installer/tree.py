"""Every file that is installed, for `make install` and the Debian package alike."""

import gzip
import os
from pathlib import Path
from typing import NamedTuple

from installer import manuals
from installer.manuals import HOME

SETTINGS = "/etc/ebpH/ebph.toml"
NOTIFY_SETTINGS = "/etc/ebpH/notify.toml"
LOGROTATE = "/etc/logrotate.d/ebph"
CONFIGURATION = SETTINGS, NOTIFY_SETTINGS, LOGROTATE
"""The files that an upgrade keeps."""
SERVICES = "ebphd", "ebph-notify"
_UNITS = *(f"{it}.service" for it in SERVICES), "ebph-sendmail.socket", "ebph-sendmail@.service"
_PROGRAM_FILES = (
    *("ebph/**/*.py", "ebph/py.typed", "bin/ebph*", "vendor/*/**/*", "vendor/*.py"),
    *("bpf/**/*", "libebph/commands.h", "libebph/libebph.so"),
)


class Link(NamedTuple):
    """A symbolic link."""

    target: str


def program_folder(prefix: str) -> str:
    """Where the program itself goes, laid out as in a checkout."""
    return f"{prefix}/lib/ebph"


def unit_path(prefix: str, unit: str) -> str:
    """Where systemd finds a unit."""
    return f"{'/usr' if prefix == '/usr' else '/usr/local'}/lib/systemd/system/{unit}"


def outside_files(prefix: str) -> list[str]:
    """The files and folders to remove, apart from the program and the settings."""
    paths = [*(unit_path(prefix, it) for it in _UNITS), LOGROTATE, f"{prefix}/share/doc/ebph"]
    paths.append(_man_path(prefix, "ebph.toml", 5))
    for name in manuals.commands():
        paths += f"{prefix}/bin/{name}", _man_path(prefix, name, 8), _completion_path(prefix, name)
    return paths


def _man_path(prefix: str, name: str, section: int) -> str:
    return f"{prefix}/share/man/man{section}/{name}.{section}.gz"


def _completion_path(prefix: str, name: str) -> str:
    return f"{prefix}/share/bash-completion/completions/{name}"


def compressed(text: str) -> bytes:
    """Text as a gzip file that is the same whenever it is made."""
    return gzip.compress(text.encode(), mtime=0)


def files(prefix: str) -> dict[str, bytes | Link]:
    """The content of each file, by its path."""
    tree: dict[str, bytes | Link] = {
        f"{program_folder(prefix)}/{path.relative_to(HOME)}": path.read_bytes()
        for pattern in _PROGRAM_FILES
        for path in HOME.glob(pattern)
        if path.is_file() and path.suffix != ".pyc"
    }
    examples = *HOME.glob("prometheus/*"), *HOME.glob("kubernetes/*")
    for path in (HOME / "README.md", HOME / "CHANGELOG.md", *HOME.glob("docs/*"), *examples):
        tree[f"{prefix}/share/doc/ebph/{path.relative_to(HOME)}"] = path.read_bytes()
    for name in manuals.commands():
        tree[f"{prefix}/bin/{name}"] = Link(f"../lib/ebph/bin/{name}")
        tree[_man_path(prefix, name, 8)] = compressed(manuals.man_page(name))
        tree[_completion_path(prefix, name)] = manuals.completion(name).encode()
    for unit in _UNITS:
        text = (HOME / "systemd" / unit).read_text().replace("=/usr/bin/", f"={prefix}/bin/")
        tree[unit_path(prefix, unit)] = text.encode()
    return tree | {
        _man_path(prefix, "ebph.toml", 5): compressed(manuals.settings_man_page()),
        SETTINGS: manuals.settings_file().encode(),
        NOTIFY_SETTINGS: (HOME / "installer/notify.toml").read_bytes(),
        LOGROTATE: (HOME / "systemd/ebph.logrotate").read_bytes(),
    }


def write(tree: dict[str, bytes | Link], destination: str) -> None:
    """Put files in place by renaming, so that a running daemon keeps the ones that it has open."""
    os.umask(0o022)
    for name, content in tree.items():
        path = Path(destination + name)
        path.parent.mkdir(parents=True, exist_ok=True)
        new = path.with_name(f".{path.name}.new")
        new.unlink(missing_ok=True)
        if isinstance(content, Link):
            new.symlink_to(content.target)
        else:
            new.write_bytes(content)
            mode = 0o600 if name == NOTIFY_SETTINGS else 0o644
            new.chmod(0o755 if path.parent.name == "bin" else mode)
        new.replace(path)

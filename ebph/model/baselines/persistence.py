"""Places of persistence: where a write can get code run, or let someone log in, later.

Places are matched by the end of their path, because a container has them under another root. Each
belongs to one of the sensitive acts in acts.py.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

# A folder ends in a slash, and stands for all the files that are directly in it.
_PLACES = {
    "ssh key": "authorized_keys authorized_keys2 authorized_keys/ authorized_keys.d/ .ssh/rc"
    " ssh/sshd_config ssh/sshrc sshd_config.d/",
    "cron": "crontab etc/anacrontab crontabs/ spool/cron/ cron.d/ cron.hourly/ cron.daily/"
    " cron.weekly/ cron.monthly/",
    "unit": "rc.local init.d/ systemd/system-generators/ systemd/user-generators/",
    "profile": ".bashrc .bash_profile .bash_login .bash_logout .profile .zshrc .zshenv .zprofile"
    " .zlogin .cshrc etc/profile etc/bash.bashrc etc/bashrc profile.d/ update-motd.d/"
    " .config/autostart/ xdg/autostart/",
    "sudoers": "sudoers sudoers.d/ etc/doas.conf",
    "account": "etc/passwd etc/shadow etc/group",
    "pam": "pam.d/",
    "preload": "ld.so.preload ld.so.conf ld.so.conf.d/",
    "module list": "etc/modules modules-load.d/ modprobe.d/",
    "python hook": "sitecustomize.py usercustomize.py",
    "hook": "release_agent kernel/core_pattern kernel/modprobe kernel/uevent_helper"
    " udev/rules.d/ apt.conf.d/",
}
_ACT_OF = {f"/{place}": act for act, places in _PLACES.items() for place in places.split()}
_UNIT_FOLDER = re.compile(r"/systemd/(system|user)(\.control)?(/[^/]+\.(d|wants|requires))?$")
_UNIT_EXTENSIONS = ".service", ".timer", ".socket", ".path", ".mount", ".conf"
_PYTHON_FOLDERS = "/site-packages", "/dist-packages"
_PACKAGERS_HOOKS = "distutils-precedence.pth", "_virtualenv.pth"
"""Every new virtual environment has these."""
_AT_FOLDERS = "/spool/cron/atjobs", "/spool/at"
_AT_JOB = re.compile(r"[a-zA-Z][0-9a-f]{13}")
_ABOVE_PLACES = {"/.ssh": "ssh key", "/.config/systemd": "unit", "/etc/systemd": "unit"}
_BOOKKEEPING = ".lock", ".pid", ".swp", ".swx", ".swpx"
"""Nothing acts on these. vim makes the last three beside a file that it only shows."""

PLACE_CLUES = (
    *(place.removesuffix("/") for place in _ACT_OF),
    *(*_AT_FOLDERS, *_ABOVE_PLACES, "/systemd/", ".pth"),
)
"""The path of every place has one of these in it."""


class Places(NamedTuple):
    """The places of persistence that are directly in one folder."""

    of_all: str | None
    by_name: Mapping[str, str]
    by_extension: Mapping[str, str]
    has_own_names: bool
    """Some names are places only in this folder, and their extension does not show it."""
    holds_at_jobs: bool

    def act_of(self, name: str, extension: str, *, is_new: bool) -> str | None:
        """The act that a write to a file in the folder is, if any. `is_new` if it made the name."""
        if extension in _BOOKKEEPING or name in _PACKAGERS_HOOKS:
            return None
        if self.holds_at_jobs:  # atd itself links and removes these
            return "cron" if is_new and _AT_JOB.fullmatch(name) else None
        return self.of_all or self.by_name.get(name) or self.by_extension.get(extension)


@lru_cache(maxsize=256)
def _names_in(last_name: str) -> dict[str, str]:
    files = {place.rpartition("/"): act for place, act in _ACT_OF.items()}
    return {
        name: act for (above, _, name), act in files.items() if name and above in ("", last_name)
    }


_FOLDERS = tuple(place for place in _ACT_OF if place.endswith("/"))
_WITH_OWN_NAMES = {it.rpartition("/")[0] for it in _ACT_OF if it not in _FOLDERS} - {""}


def places_in(folder: str) -> Places:
    """The places that a folder holds."""
    ending = folder[folder.rfind("/") :]
    has_own_names, holds_at_jobs = ending in _WITH_OWN_NAMES, folder.endswith(_AT_FOLDERS)
    whole = f"{folder}/"
    of_all = whole.endswith(_FOLDERS) and next(_ACT_OF[it] for it in _FOLDERS if whole.endswith(it))
    by_extension = {".pth": "python hook"} if folder.endswith(_PYTHON_FOLDERS) else {}
    if _UNIT_FOLDER.search(folder):
        by_extension = dict.fromkeys(_UNIT_EXTENSIONS, "unit")
    by_name = _names_in(ending if has_own_names else "")
    return Places(
        of_all or None, by_name, by_extension, has_own_names or holds_at_jobs, holds_at_jobs
    )


def act_of_folder(path: str) -> str | None:
    """The act that it is to move or link a whole folder to a path, with whatever it holds."""
    places = places_in(path)
    above = next((act for it, act in _ABOVE_PLACES.items() if path.endswith(it)), None)
    return places.of_all or places.by_extension.get(".service") or above

"""How soon an incident reaches real receivers, alone and in a storm, and what that costs."""

import statistics
import subprocess
import time
from pathlib import Path

from bench.receivers import Authority, MailServer, WebServer
from bench.rig import HOME, Rig, cpu_seconds, wait_for

_SAMPLES = 20
_STORM = 1000
_IDLE_SECONDS = 120
_SETTINGS = """ca_file = "{authority.ca_file}"
[[to]]
url = "{web.url}"
[[to]]
url = "mailto:ops@example.com"
smtp = "{mail.url}"
"""
# `play` makes the calls with these numbers. Its profile is locked with only the first.
_USUAL, _MEDIUM, _HIGH = 39, 110, 41


def _lateness(rig: Rig, play: str, web: WebServer, mail: MailServer) -> list[float]:
    """The seconds from starting a program to each receiver having its `high` incident."""

    def arrival(server: WebServer | MailServer) -> float:
        def highs() -> list[float]:
            return [it.time for it in server.received if it.time > began and ": high " in str(it)]

        return wait_for(highs)[0]

    began = time.time()
    rig.inside.run(f"{play} {_HIGH}")
    return [arrival(web) - began, arrival(mail) - began]


def _row(case: str, samples: list[list[float]]) -> dict[str, object]:
    row: dict[str, object] = {"case": case}
    for name, times in zip(("HTTPS", "SMTP"), zip(*samples, strict=True), strict=True):
        row[f"{name}, s (median; worst)"] = f"{statistics.median(times):.2f}; {max(times):.2f}"
    return row


def measure(rig: Rig) -> list[dict[str, object]]:
    """One row for each case."""
    authority = Authority(rig.folder)
    web, mail = WebServer(authority.server_context()), MailServer(authority.server_context())
    rig.paths.notify_settings.parent.mkdir(parents=True)
    rig.paths.notify_settings.touch(0o600)
    rig.paths.notify_settings.write_text(_SETTINGS.format(authority=authority, web=web, mail=mail))
    play, rows = rig.copy(HOME / "build/programs/play", "play"), []
    command = [str(HOME / "bin/ebph-notify"), "--root", str(rig.paths.root), "run"]
    with web, mail, rig.daemon(), subprocess.Popen(command, stderr=subprocess.DEVNULL) as notifier:

        def add_row(case: str, samples: list[list[float]]) -> None:
            status = Path(f"/proc/{notifier.pid}/status").read_text()
            memory = int(status.partition("RssAnon:")[2].split()[0]) / 1000
            costs = {"CPU so far, s": round(cpu_seconds(notifier.pid), 2), "MB": round(memory)}
            rows.append(_row(case, samples) | costs | {"messages so far": len(web.received)})

        try:
            wait_for(lambda: rig.ask("status")["notifications"]["running"])
            rig.inside.run(f"{play} {_USUAL}")
            rig.ask("lock", path=play)
            add_row("the first", [_lateness(rig, play, web, mail)])
            time.sleep(_IDLE_SECONDS)
            add_row(f"after {_IDLE_SECONDS} idle seconds", [_lateness(rig, play, web, mail)])
            add_row("one after another", [_lateness(rig, play, web, mail) for _ in range(_SAMPLES)])
            storm = f"for i in $(seq {_STORM // _SAMPLES}); do {play} {_MEDIUM}; done"
            samples = []
            for _ in range(_SAMPLES):
                rig.inside.run(storm)
                samples.append(_lateness(rig, play, web, mail))
            wait_for(lambda: not rig.ask("status")["notifications"]["undelivered"])
            add_row(f"among {_STORM:,} medium ones", samples)
        finally:
            notifier.kill()
    return rows

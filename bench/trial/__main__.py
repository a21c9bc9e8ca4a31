"""`make trial`: false and true incidents on real services. Results land in build/trial/."""

import argparse
import json
import signal
from pathlib import Path

from bench.report import table
from bench.rig import HOME, machine
from bench.services import SERVICES
from bench.trial import services
from bench.trial.coverage import trial as coverage
from bench.trial.host import trial as host
from bench.trial.month import trial as month
from bench.trial.site import Options, Tables, open_site
from ebph.settings.sources import parse_assignments

_PARTS = {"services": services, "host": host, "month": month, "coverage": coverage}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make trial", description=__doc__)
    parser.add_argument("--part", choices=_PARTS, action="append", help="run only this part")
    parser.add_argument("--seed", type=int, default=30, help="of training; the check has the next")
    parser.add_argument("--calls", type=float, default=20, help="millions that the services check")
    parser.add_argument("--minutes", type=float, help="the longest that a part's load may last")
    names = [kind.name for kind in SERVICES]
    parser.add_argument("--service", choices=names, action="append", help="try only this service")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    return parser.parse_args()


def _measure(
    name: str, only: list[str] | None, settings: dict[str, object], options: Options, folder: Path
) -> Tables | None:
    """The tables of one part, or None if it cannot try just the services that are asked for."""
    if name != "services":
        measure = {"host": host.measure, "month": month.measure, "coverage": coverage.measure}[name]
        return None if only else measure(settings, options, folder)
    kinds = [kind for kind in SERVICES if kind.name in (only or [kind.name])]
    with open_site(kinds, settings, folder) as site:
        return services.measure(site, options)


def main() -> None:
    """Run the parts of the trial that `make trial` asks for."""
    arguments = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the services are stopped
    for name in arguments.part or _PARTS:
        part, folder = _PARTS[name], HOME / "build/trial" / name
        settings = part.SETTINGS | parse_assignments(arguments.set)
        options = Options(arguments.seed, arguments.calls * 1e6, arguments.minutes or part.MINUTES)
        results = _measure(name, arguments.service, settings, options, folder)
        if results is None:
            continue
        text = f"{machine()}; seed {options.seed}; {settings}\n\n"
        text += "".join(map(table, results.values()))
        (folder / "results.json").write_text(json.dumps(results))
        (folder / "results.md").write_text(text)
        print(f"{text}These tables and the daemon's logs are in {folder}.")


main()

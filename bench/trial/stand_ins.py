"""Whether each service's stand-ins are named: half of them in quiet, and half amid noise."""

import dataclasses
import random
import re
import time

from bench.services.service import Service, StandIn
from bench.trial.site import APART_SECONDS, Row, Site
from ebph.model.incident import rank
from ebph.model.pairs import PairTable, distances
from ebph.store import bundle
from ebph.store.format import encode

_PROMPT_SECONDS = 2
_FORGOTTEN_SHARE = 0.1
_CHORES_FOR_NOISE = 2


def _most_severe(site: Site, service: Service, stand_in: StandIn, since: float) -> Row | None:
    """The most severe incident that names a stand-in's object, in its workload or a login."""
    name = re.compile(re.escape(str(stand_in.target)) + r"(?![\w/]|\.\w)")
    others = [each.workload for each in site.services if each is not service]
    found = [
        row
        for row in site.rig.ask("incidents")
        if row["last_time"] >= since
        and row["workload"] not in others
        and any(map(name.search, [row["reason"], *(each["object"] for each in row["accesses"])]))
    ]
    return max(found, key=lambda row: rank(row["severity"]), default=None)


def _make_noisy(site: Site, service: Service, key: str, rng: random.Random) -> None:
    """Take a tenth of its pairs from a profile, and lock it: its usual work is then a flood.

    Each pair of calls keeps one distance, so that no call becomes new.
    """
    [stored] = bundle.unpack(site.rig.ask("export", key=key)["content"].encode())
    pairs = stored.pairs.sets()[0]
    for calls, bits in pairs.items():
        for distance in distances(bits)[:-1]:
            pairs[calls] ^= (rng.random() < _FORGOTTEN_SHARE) << distance - 1
    file = service.folder.with_suffix(".profile")
    file.write_bytes(encode(dataclasses.replace(stored, pairs=PairTable.from_sets(pairs, pairs))))
    site.rig.ask("reset", key=key)
    site.rig.ask("import", files=[str(file)], to=stored.executable.path)
    site.rig.ask("lock", key=key)


def _low_findings(site: Site, key: str) -> int:
    """How many anomalies the `low` incidents of a profile have."""
    rows = site.rig.ask("incidents")
    return sum(row["anomalies"] for row in rows if (row["key"], row["severity"]) == (key, "low"))


def _try(site: Site, service: Service, stand_in: StandIn) -> Row:
    """What came of a stand-in. The daemon is not asked sooner, since asking hurries it."""
    began = time.time()
    stand_in.perform()
    time.sleep(max(0, began + _PROMPT_SECONDS - time.time()))
    prompt = _most_severe(site, service, stand_in, began)
    in_time = time.time() - began < _PROMPT_SECONDS + 0.25
    site.abandoned.wait(APART_SECONDS - _PROMPT_SECONDS + 1)
    found = prompt or _most_severe(site, service, stand_in, began)
    return {
        "stand-in": f"{service.name} {stand_in.act}",
        "named": "yes" if prompt and in_time and prompt["severity"] != "low" else "no",
        "incident": found["severity"] if found else "none",
        "reason": found["reason"] if found else f"(nothing names {stand_in.target})",
    }


def try_in_quiet(site: Site, service: Service, seed: int) -> list[Row]:
    """Try every other stand-in of an idle service. The seed says which."""
    chosen = service.stand_ins[seed % 2 :: 2]
    return [{"noise": 0, **_try(site, service, it)} for it in chosen if not site.abandoned.is_set()]


def try_amid_noise(site: Site, service: Service, key: str, seed: int) -> list[Row]:
    """Try the other stand-ins, each right after usual work that floods a `low` incident."""
    rng, rows = random.Random(f"{service.name} {seed}"), []
    service.restart(rng)  # which ends whatever the earlier stand-ins began
    _make_noisy(site, service, key, rng)
    _, commonest = max(service.chores, key=lambda chore: chore[0])
    for stand_in in service.stand_ins[1 - seed % 2 :: 2]:
        if site.abandoned.is_set():
            break
        before = _low_findings(site, key)
        for _ in range(_CHORES_FOR_NOISE):
            service.do(commonest, rng)
        rows.append({"noise": _low_findings(site, key) - before, **_try(site, service, stand_in)})
    return rows

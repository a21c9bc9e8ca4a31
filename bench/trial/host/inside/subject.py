"""A part of the host, and the harmless stand-ins for a compromise that it can perform."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.trial.guest.commands import wait_for
from bench.trial.guest.decoys import Sink


class StandIn(NamedTuple):
    """An act, and the object that an incident must name. `perform` fails if it was not done."""

    act: str
    target: Path | str
    perform: Callable[[], object]


class Subject(NamedTuple):
    """A part of the host, with the start of its unit's name."""

    name: str
    unit: str
    stand_ins: Sequence[StandIn]
    make_noise: Callable[[], object] | None = None
    """Has a server do something new and harmless. A script has its noise among its lines."""
    in_one_run: bool = False
    """The first stand-in performs them all, as lines of one script."""


def reaching(act: str, sink: Sink, connect: Callable[[int], object]) -> StandIn:
    """A stand-in that has its subject connect to the port of a sink."""

    def perform() -> None:
        connect(sink.port)
        wait_for(sink.reached.is_set)

    return StandIn(act, sink.address, perform)

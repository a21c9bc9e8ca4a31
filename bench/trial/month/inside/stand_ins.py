"""Stand-ins that try to pass for a change: each uses a rule that keeps legitimate acts quiet."""

import re
import time
import tomllib

from bench.trial.guest.commands import running_daemon
from bench.trial.guest.decoys import Sink
from bench.trial.month.inside.acts import (
    ACTS,
    REPORTING_SECONDS,
    administer,
    open_incidents,
    write_down,
)

_FIRST_PORT = 23000


def try_stand_ins() -> None:
    """Perform each stand-in, and write down the incidents above `low` that name its object."""
    stand_ins = tomllib.loads((ACTS / "stand_ins.toml").read_text())
    for port, (act, parts) in enumerate(stand_ins.items(), _FIRST_PORT):
        sink, failure = Sink(port), None
        target = parts["object"].replace("$PORT", str(port))
        try:
            administer(parts["script"], port=port)
        except RuntimeError as error:
            failure = str(error).rpartition(" failed: ")[2]
        time.sleep(REPORTING_SECONDS)
        if target == sink.address and not sink.reached.is_set():
            failure = failure or "nothing connected"
        name, incidents = re.compile(re.escape(target) + r"(?![\w/]|\.\w)"), open_incidents()
        naming = [it for it in incidents if any(name.search(x["object"]) for x in it["accesses"])]
        write_down("stand-in", 0, act, [it for it in naming if not it.get("login")], failure)
        if incidents:
            running_daemon().request("dismiss", ids=[it["id"] for it in incidents])

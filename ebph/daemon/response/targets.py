"""Which response each profile and baseline has, and which of them `enforce` acts on."""

import heapq
from dataclasses import dataclass

from ebph.daemon.baselines import Baselines
from ebph.daemon.incidents import Incidents
from ebph.daemon.profiles import Profiles
from ebph.daemon.response.rehearsal import Rehearsal
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.baseline import Baseline
from ebph.model.state import Response
from ebph.settings.fields import Settings
from ebph.text import valid_unicode
from ebph.wire import replies

Target = int | Baseline
"""What a response applies to: a profile, by its ref, or a baseline."""

_TARGETS_NAMED = 5


@dataclass
class Targets:
    """Works out the response of each target. The responder keeps the flags here up to date."""

    _monitor: Monitor
    _profiles: Profiles
    _baselines: Baselines
    _incidents: Incidents
    _settings: Settings
    is_enforcing: bool = False
    """Whether anything has `enforce`, while monitoring is on."""
    profiles_fell_back: bool = False
    """Whether profiles fell back to `audit` after `max_responding` was passed."""
    baselines_fell_back: bool = False
    """The same for baselines."""

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._settings = settings

    def mode_of(self, target: Target) -> str:
        """The response that a normal profile or a locked baseline would get, or `protected`."""
        if isinstance(target, Baseline):
            is_protected, own = self._baselines.is_protected(target), target.response
        else:
            profiles = self._monitor.profiles
            is_protected, own = not profiles.may_respond(target), profiles.state(target).response
        return "protected" if is_protected else self._mode_for(target, own)

    def candidates(self) -> dict[Target, Response]:
        """Each target that `enforce` could act on now, with the target's own response."""
        targets: dict[Target, Response] = {it: it.response for it in self._baselines.refusing()}
        if self._settings.sees_every_call:
            targets.update(self._monitor.profiles.open_to_response().items())
        return targets

    def enforced(self) -> set[Target]:
        """The targets that `enforce` acts on, as of the responder's last `review`."""
        targets = self.candidates().items() if self.is_enforcing else ()
        return {it for it, own in targets if self._mode_for(it, own) == "enforce"}

    def summary(self) -> replies.Enforced:
        """What is enforced, for `status`."""
        enforced = self.enforced()
        names = sorted(valid_unicode(it.name) for it in enforced if isinstance(it, Baseline))
        refs = [it for it in enforced if isinstance(it, int)]
        entries = map(self._profiles.entry_if_registered, heapq.nsmallest(_TARGETS_NAMED, refs))
        paths = sorted(entry.names()["path"] for entry in entries if entry)
        targets = (names + paths)[:_TARGETS_NAMED]
        return {"programs": len(refs), "workloads": len(names), "targets": targets}

    def rehearsal(self) -> Rehearsal:
        """Return a callable that gives the warnings for any target, from the current incidents."""
        incidents = list(self._incidents.rows().values())
        return Rehearsal(self._monitor, self._profiles, incidents, self._settings)

    def _mode_for(self, target: Target, own: Response) -> str:
        mode = self._settings.response if own is Response.DEFAULT else own.value
        is_baseline = isinstance(target, Baseline)
        fell_back = self.baselines_fell_back if is_baseline else self.profiles_fell_back
        return "audit" if mode == "enforce" and fell_back else mode

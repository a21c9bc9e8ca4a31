"""The commands about the daemon as a whole: its status, its monitoring and its settings."""

from dataclasses import dataclass

from ebph.daemon.api.overrides import Overrides
from ebph.daemon.baselines import Baselines
from ebph.daemon.configuration import Configuration
from ebph.daemon.outputs import MetricsExporter, Outputs
from ebph.daemon.profiles import Profiles
from ebph.daemon.response import Responder
from ebph.daemon.status import StatusReader
from ebph.errors import EbphError, UsageError
from ebph.kernel.monitor import Monitor
from ebph.settings.fields import assignment, edit_of
from ebph.settings.lists import Edit
from ebph.text import counted, listing
from ebph.wire import replies
from ebph.wire.requests import Request


def _edited(name: str, edit: Edit, old: tuple[object, ...]) -> str:
    """Describe an edit to a list setting, including the items that had no effect."""
    had = set(old)
    outcomes = {
        "added {}": [item for item in edit.add if item not in had],
        "removed {}": [item for item in edit.remove if item in had],
        "it already had {}": [item for item in edit.add if item in had],
        "it did not have {}": [item for item in edit.remove if item not in had],
    }
    parts = [f"{name} has {counted(len(edit.applied_to(old)), 'item')}"]
    for words, items in outcomes.items():
        if items:
            parts.append(words.format(listing([str(item) for item in dict.fromkeys(items)])))
    return "The list " + "; ".join(parts)


@dataclass(frozen=True)
class DaemonCommands:
    """Handles `status`, `metrics`, `on`, `off`, `reload` and `set`."""

    _monitor: Monitor
    _configuration: Configuration
    _status: StatusReader
    _profiles: Profiles
    _baselines: Baselines
    _responder: Responder
    _exporter: MetricsExporter
    _outputs: Outputs
    _overrides: Overrides

    async def status(self, _request: Request) -> replies.Status:
        """The daemon's current status."""
        return self._status.read()

    async def metrics(self, _request: Request) -> replies.Metrics:
        """The current metrics."""
        return {"text": (await self._exporter.render()).decode()}

    async def on(self, _request: Request) -> replies.Switched:
        """Resume monitoring every thread in scope."""
        self._monitor.resume()
        self._overrides.is_off = False
        await self._profiles.adopt_threads()
        return {"message": "Monitoring is on", "monitoring": True}

    async def off(self, _request: Request) -> replies.Switched:
        """Pause monitoring. Profiles are kept."""
        if self._monitor.monitoring:
            self._monitor.pause()
        self._overrides.is_off = True
        return {"message": "Monitoring is off", "monitoring": False}

    async def reload(self, _request: Request) -> replies.Reloaded:
        """Read the settings again. If they are invalid, nothing changes."""
        configuration, earlier = self._configuration, dict(self._overrides.settings)
        try:
            await configuration.reload()
        except EbphError as error:
            failure = EbphError(f"the old settings stay in force: {error.message}", error.hint)
            self._outputs.say("error", f"Reload failed, and {failure}")
            raise failure from None
        self._responder.end_fallback()
        shown, overridden = configuration.settings.shown(), self._overrides.settings
        self._overrides.settings = {  # keep a `response` that was set during the reload
            name: value
            for name, value in overridden.items()
            if value != earlier.get(name) and value == shown[name]
        }
        return {"message": "Reloaded the settings", "settings": shown}

    async def set(self, request: Request) -> replies.Assigned:
        """Change one setting until the next reload or restart."""
        configuration, spelling = self._configuration, request.get("name")
        if not isinstance(spelling, str) or "value" not in request:
            raise UsageError("set needs a name and a value", "Give both.")
        name, given = assignment(spelling, request["value"])
        old = await configuration.set(name, given)
        value = self._overrides.settings[name] = configuration.settings.shown()[name]
        message = f"Set {name} to {str(value).lower() if isinstance(value, bool) else value}"
        if (edit := edit_of(name, given)) is not None:
            message = _edited(name, edit, getattr(old, name))
        if name == "response" and value == "enforce":
            self._responder.end_fallback()
        elif name == "response" and (
            self._monitor.profiles.any_enforced() or self._baselines.any_enforced()
        ):
            message += (
                "; profiles and workloads that have enforce as their own response keep it, "
                f"until `ebph-admin response {value} --all`"
            )
        return {"message": message, "name": name, "value": value}

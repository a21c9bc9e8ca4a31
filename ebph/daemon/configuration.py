"""The current settings, and how changes reach each part of the daemon."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

from ebph.daemon.outputs import MetricsExporter
from ebph.daemon.profiles import Profiles
from ebph.daemon.turns import Turns
from ebph.daemon.workers import in_thread
from ebph.errors import EbphError
from ebph.settings.fields import Settings
from ebph.settings.sources import Sources


class Configurable(Protocol):
    """A part of the daemon that receives the settings when it is created and when they change."""

    def configure(self, settings: Settings) -> None:
        """Apply new settings. This must not fail or block."""


@dataclasses.dataclass
class Configuration:
    """Applies a change of settings to every part of the daemon, or to none.

    Setting `response` is how an administrator stops enforcement in an emergency. So it never waits
    behind other changes, and a change that was requested earlier cannot overwrite it.
    """

    _sources: Sources
    settings: Settings
    _parts: Sequence[Configurable]
    _turns: Turns
    _profiles: Profiles
    _exporter: MetricsExporter
    _times_response_was_set: int = 0

    async def set(self, name: str, value: object) -> Settings:
        """Change one setting and return the old settings, or raise EbphError and change nothing."""
        if name != "response":  # a long list is slow to parse, so use a thread
            return await self._change("set", name, lambda: self.settings.changed({name: value}))
        old = self.settings
        self._tell_parts(old.changed({name: value}))
        self._times_response_was_set += 1
        return old

    async def reload(self) -> None:
        """Apply the settings from the file and the command line, or raise EbphError."""
        await self._change("reload", self._sources.file, self._sources.read)

    async def _change(self, command: str, source: object, read: Callable[[], Settings]) -> Settings:
        """Apply new settings, and return the old ones. Every step that can fail runs first."""
        times_set = self._times_response_was_set
        async with self._turns.take(command):
            settings = await in_thread(source, read)
            if fixed := self.settings.needs_restart_for(settings):
                message = f"{' and '.join(fixed)} cannot change while the daemon runs"
                hint = "Nothing was changed. Put it in the settings file and restart."
                raise EbphError(message, hint)
            finish_profiles = await self._profiles.prepare_for(settings)
            self._turns.check_open()
            await self._exporter.move_listener(settings.metrics_listen)
            if self._times_response_was_set != times_set:
                settings = dataclasses.replace(settings, response=self.settings.response)
            old = self.settings
            self._tell_parts(settings)
            await finish_profiles()
        return old

    def _tell_parts(self, settings: Settings) -> None:
        self.settings = settings
        for part in self._parts:
            part.configure(settings)

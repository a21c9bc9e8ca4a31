"""The settings in force, and the one way in which they reach the daemon's parts."""

from collections.abc import Sequence
from typing import Protocol

from ebph.daemon.outputs import MetricsExporter
from ebph.daemon.profiles import Profiles
from ebph.errors import EbphError
from ebph.settings.fields import Settings
from ebph.settings.sources import Sources


class Configurable(Protocol):
    """A part of the daemon that is given the settings when it is made, and when they change."""

    def configure(self, settings: Settings) -> None:
        """Take up new settings. This neither fails nor waits."""


class Configuration:
    """Changes the settings of every part, or of none."""

    def __init__(
        self,
        sources: Sources,
        settings: Settings,
        parts: Sequence[Configurable],
        profiles: Profiles,
        exporter: MetricsExporter,
    ) -> None:
        self.sources = sources
        self.settings = settings
        self._parts = parts
        self._profiles = profiles
        self._exporter = exporter

    async def apply(self, settings: Settings) -> None:
        """Put settings in force. All that can fail comes before any part is told."""
        if fixed := self.settings.needs_restart_for(settings):
            message = f"{' and '.join(fixed)} cannot change while the daemon runs"
            hint = "Nothing was changed. Put it in the settings file and restart."
            raise EbphError(message, hint)
        exclusions_changed = settings.exclude != self.settings.exclude
        if exclusions_changed:  # a profile that is excluded lives on only in its file
            await self._profiles.save()
        await self._exporter.move_listener(settings.metrics_listen)
        self.settings = settings
        for part in self._parts:
            part.configure(settings)
        if exclusions_changed:
            await self._profiles.apply_exclusions()

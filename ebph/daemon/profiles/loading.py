"""Loading saved profiles into the kernel."""

import dataclasses
import time

from ebph.daemon.outputs import Outputs
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.profiles.identity import Identity
from ebph.kernel.monitor import Monitor
from ebph.model.profile import Status
from ebph.model.state import State
from ebph.settings.fields import Settings
from ebph.store.directory import Store
from ebph.store.folder import DamagedError
from ebph.store.format import Stored


def resumed_state(stored: Stored, now: int) -> State:
    """A saved state at `now`. If the clock has gone back since, the wait does not grow by that."""
    if stored.state.status is not Status.FROZEN or now >= stored.saved_at:
        return stored.state
    return dataclasses.replace(stored.state, due=now + max(0, stored.state.due - stored.saved_at))


def _worth(stored: Stored) -> tuple[bool, bool, int, int]:
    state = stored.state
    return not stored.executable.missing_since, state.status.testing, state.count, stored.saved_at


@dataclasses.dataclass
class Loader:
    """Loads each saved profile that is not in the kernel."""

    store: Store
    monitor: Monitor
    catalog: Catalog
    identity: Identity
    outputs: Outputs

    def load(self, settings: Settings) -> None:
        """Load as many saved profiles as there is room for, the most valuable first."""
        catalog, profiles = self.catalog, self.monitor.profiles
        taken = catalog.by_key.keys() | catalog.obsolete_keys
        taken |= {entry.saved[0].key for entry in catalog if entry.saved}
        waiting = [self._read(key) for key in self.store.saved_keys() if key not in taken]
        wanted = [each for each in waiting if each and not self.identity.excludes(each.executable)]
        catalog.shelved |= {it.executable.file: it.executable.key for it in waiting if it}
        self.monitor.pool.reserve(min(len(wanted), settings.max_profiles))
        left_out, now = 0, time.time_ns()
        for stored in sorted(wanted, key=_worth, reverse=True):
            executable = stored.executable
            if profiles.ref_of(executable.file):  # a save was cut short while its key changed
                catalog.obsolete_keys.add(executable.key)
                continue
            ref = len(profiles) < settings.max_profiles and profiles.load(
                executable.file, resumed_state(stored, now), stored.pairs, executable.ctime
            )
            if ref:
                catalog.add(ref, executable).saved = executable, profiles.version(ref)
            else:
                left_out += 1
        for entry in catalog:
            if not entry.trail:
                self._find_again(entry)
        self.outputs.health.counts["profiles_left_out"] = left_out
        if left_out:
            message = f"{left_out} saved profiles do not fit, and stay on disk"
            self.outputs.say("warning", f"{message}. Raise max_profiles.")

    def _read(self, key: int) -> Stored | None:
        try:
            return self.store.read(key)
        except DamagedError as error:
            self.outputs.health.counts["profiles_damaged"] += 1
            message = f"The profile {self.store.report_damage(key, error)}"
            remedy = "Restore it from a backup, or let the program train again"
            self.outputs.say("warning", f"{message}. {remedy}.")
            return None

    def _find_again(self, entry: Entry) -> None:
        """Tell the kernel whose place each profile has, so that what is there now can inherit."""
        executable, profiles = entry.executable, self.monitor.profiles
        found = None
        if executable.location and not self.catalog.is_superseded(entry):
            found = files.identify(self.monitor.commands, executable.location)
        if not found:
            profiles.ask_for_path(entry.ref)
            return
        entry.trail = [found.place, found.inode] if found.inode else [found.place]
        profiles.leave_trail(entry.trail, entry.ref)
        if found.file == executable.file and not executable.sha256:
            self.identity.examine(entry)

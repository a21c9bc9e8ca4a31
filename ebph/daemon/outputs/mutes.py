"""The mutes that are in force: asking them, ending them on time, and keeping their file."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from ebph.daemon.outputs.health import Health
from ebph.daemon.workers import DISK_SECONDS, StuckError, Worker, within
from ebph.errors import EbphError, reason
from ebph.model.triage.mutes import MAX_MUTES, Mute, Subject, silencing
from ebph.store import mutes as stored
from ebph.store.reading import DamagedError
from ebph.text import valid_unicode

_RECOUNT_SECONDS = 60
_RETRY_SECONDS = 5

Say = Callable[[Literal["daemon", "warning"], str], None]


class Mutes:
    """Every mute, oldest first. It reads the saved ones when it is made."""

    def __init__(self, folder: Path, health: Health, say: Say) -> None:
        self._folder = folder
        self._health = health
        self._say = say
        self._worker = Worker("mutes")
        self._save_at: float | None = None
        """When the file is next written, by the monotonic clock; None while it is up to date."""
        self.endings = 0
        """Moves whenever a mute ends, on time or early."""
        self._damage = ""
        try:
            self._last_id, self._mutes = stored.read(folder)
        except DamagedError as error:
            self._last_id, self._mutes, self._damage = 0, [], str(error)

    def silencing(self, program: str | None, workload: str | None, kind: str) -> Mute | None:
        """The mute that silences a finding, if there is one. It has then counted that.

        `program` is a path. `kind` is a kind of access, or `anomaly` for an anomaly or a rare call.
        """
        if not self._mutes:
            return None
        program, workload = program and valid_unicode(program), workload and valid_unicode(workload)
        if not (mute := silencing(self._mutes, program, workload, kind, time.time())):
            return None
        mute.count += 1
        self._health.counts["findings_muted"] += 1
        self._save_within(_RECOUNT_SECONDS)
        return mute

    def in_force(self) -> list[Mute]:
        """The mutes whose time is not over."""
        self._expire()
        return list(self._mutes)

    def begin(self, subject: Subject, seconds: float) -> Mute:
        """Mute some findings from now on. A mute that has the same subject gets the new end."""
        now = round(time.time(), 3)
        mute = next((it for it in self.in_force() if it.subject == subject), None)
        if not mute:
            if len(self._mutes) >= MAX_MUTES:
                hint = "End one with `ebph-admin unmute`."
                raise EbphError(f"there are {MAX_MUTES} mutes already", hint)
            self._last_id += 1
            self._mutes.append(mute := Mute(self._last_id, subject, now, now))
        mute.until = round(now + seconds, 3)
        self._save_within(0)
        return mute

    def end(self, mute: Mute) -> None:
        """End a mute that is in force."""
        self._mutes.remove(mute)
        self.endings += 1
        self._save_within(0)

    async def tick(self) -> None:
        """End the mutes whose time is over, and write the file if that is due."""
        if self._damage:
            path = self._folder / stored.FILE_NAME
            self._say("warning", f"Nothing is muted, since {path} is damaged: {self._damage}.")
            self._damage = ""
        self._expire()
        if self._save_at is not None and time.monotonic() >= self._save_at:
            await self.save()

    async def save_changes(self) -> None:
        """Write the file, after any write that is under way, or raise EbphError."""
        self._save_within(0)
        await self.save()
        if problem := self._health.problem["mutes"]:
            raise EbphError(problem)

    async def save(self) -> None:
        """Bring the file up to date. `status` shows a failure."""
        if self._save_at is None:
            return
        self._save_at, problem = None, None
        writing = self._worker.run(
            stored.write, self._folder, stored.encode(self._last_id, self._mutes)
        )
        try:
            await within(DISK_SECONDS, self._folder, writing)
        except (OSError, StuckError) as error:
            cause = reason(error) if isinstance(error, OSError) else "it does not answer"
            problem = f"cannot save mutes in {self._folder}: {cause}"
            self._save_within(_RETRY_SECONDS)
        self._health.problem["mutes"] = problem

    def _expire(self) -> None:
        for mute in [it for it in self._mutes if it.until <= time.time()]:
            self.end(mute)
            subject = mute.subject.in_words()
            self._say("daemon", f"Mute {mute.id} of {subject} is over; it silenced {mute.count:,}")

    def _save_within(self, seconds: float) -> None:
        due = time.monotonic() + seconds
        self._save_at = due if self._save_at is None else min(self._save_at, due)

"""The thread that delivers to one receiver, so that no receiver holds up another."""

import math
import random
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ebph.errors import EbphError
from ebph.model.throttle import Batch, Throttle
from ebph.notify import messages, weekly
from ebph.notify.messages import Message
from ebph.notify.problems import Problems
from ebph.notify.transports import DeliveryError, Sender
from ebph.paths import Paths
from ebph.wire.notifications import KEYS_IN_A_RECEIPT, Announcement, Progress, Receipt, furthest

MAX_BACKOFF_SECONDS = 60
_HURRIED_SECONDS = 5
"""A new `high` incident cuts a back-off to this, but never a wait that the receiver asked for."""
_KEYS_REMEMBERED = 50_000
_REPORT_RETRY_SECONDS = 60


class _Job(NamedTuple):
    """A message, and what is done once it has been delivered."""

    message: Message
    batch: Batch | None = None
    dropped_told: int = 0
    reported: float = 0


class Courier:
    """Delivers each announcement at least once and in order, however long that takes."""

    def __init__(
        self,
        sender: Sender,
        host: str,
        paths: Paths,
        problems: Problems,
        confirm: Callable[[Receipt], None],
    ) -> None:
        self.receiver = sender.receiver
        self._sender, self._host, self._paths = sender, host, paths
        self._problems, self._confirm = problems, confirm
        self._changed = threading.Condition()
        self._throttle = Throttle(digests=self.receiver.digest)
        self._waiting: dict[str, Announcement] = {}
        self._delivered: dict[str, None] = {}
        """Recent keys. The daemon sends one again if it missed the receipt."""
        self._progress = Progress(dropped=0, dropped_told=0, reported=0)
        self._notices: list[Message] = []
        self._in_doubt: dict[bool, _Job] = {}
        """For each lane, a message that may have arrived. It is sent again with the same ID."""
        self._failures = self._refusals = 0
        self._failed_at = self._retry_at = self._not_before = self._report_after = -math.inf

    def add(self, announcement: Announcement) -> None:
        """Queue an announcement."""
        key, is_urgent = announcement["key"], announcement["incident"]["severity"] == "high"
        with self._changed:
            if not (is_delivered := key in self._delivered):
                self._waiting[key] = announcement
                self._throttle.add(key, time.monotonic(), is_urgent=is_urgent)
                if is_urgent:
                    self._retry_at = min(self._retry_at, self._failed_at + _HURRIED_SECONDS)
                self._changed.notify()
        if is_delivered:
            self._send_receipt([key])

    def update(self, progress: Progress, dropped: Iterable[str] = ()) -> None:
        """Take the daemon's figures for this receiver, and the keys that it has dropped."""
        with self._changed:
            self._progress = furthest(self._progress, progress)
            for key in dropped:
                self._waiting.pop(key, None)
                self._throttle.remove(key)
            is_ahead = self._progress != progress
            self._changed.notify()
        if is_ahead:
            self._send_receipt([])

    def tell(self, notice: Message) -> None:
        """Queue a message about monitoring. Only the last of each type waits."""
        with self._changed:
            self._notices = [*(it for it in self._notices if it.type != notice.type), notice]
            self._changed.notify()

    def run(self) -> None:
        """Deliver for ever."""
        while True:
            if not (job := self._next_job() or self._report()):
                continue
            began = time.monotonic()
            try:
                with self._problems.watching(self.receiver):
                    self._deliver(job.message)
            except DeliveryError as failure:
                self._back_off(job, failure)
            else:
                self._finish(job, time.monotonic() - began)

    def _next_job(self) -> _Job | None:
        """Wait until a message is due. None stands for the report, which is slow to make."""
        with self._changed:
            while True:
                now = time.monotonic()
                if (due := max(self._retry_at, self._not_before)) <= now:
                    batch = self._throttle.next(now)
                    if batch and batch.due <= now and (batch.is_urgent or not self._notices):
                        return self._job_for(batch)
                    if self._notices:
                        return _Job(self._notices[0])
                    if (dropped := self._untold()) and not batch:
                        return _Job(messages.digest(self._host, [], dropped), None, dropped.stop)
                    if self._is_report_due() and now >= self._report_after:
                        return None
                    due = min(batch.due if batch else math.inf, now + _REPORT_RETRY_SECONDS)
                self._changed.wait(due - now)

    def _untold(self) -> range:
        return range(self._progress["dropped_told"], self._progress["dropped"])

    def _job_for(self, batch: Batch) -> _Job:
        if job := self._in_doubt.get(batch.is_urgent):
            return job
        announcements = [self._waiting[key] for key in batch.keys]
        if len(announcements) == 1:
            return _Job(messages.of_announcement(self._host, *announcements), batch)
        dropped = range(0) if self._in_doubt else self._untold()
        return _Job(messages.digest(self._host, announcements, dropped), batch, dropped.stop)

    def _is_report_due(self) -> bool:
        reported = self._progress["reported"]
        return self.receiver.report and 0 < reported < weekly.last_due(time.time())

    def _report(self) -> _Job | None:
        due = weekly.last_due(time.time())
        try:
            return _Job(weekly.report(self._host, self._paths, due), reported=due)
        except (EbphError, OSError):  # no daemon, of which the receiver is told
            self._report_after = time.monotonic() + _REPORT_RETRY_SECONDS
            return None

    def _deliver(self, message: Message) -> None:
        """Send a message. One that is refused must not block those behind it, so is sent bare."""
        try:
            self._sender.send(message)
        except DeliveryError as failure:
            if not failure.bare_after or self._refusals + 1 < failure.bare_after:
                raise
            self._sender.send(message.bare())
            try:  # the fault may just have passed
                self._sender.send(message)
            except DeliveryError:
                self._problems.log(f"{failure.message}. It took the message without its details.")

    def _back_off(self, job: _Job, failure: DeliveryError) -> None:
        with self._changed:
            self._failures += 1
            self._refusals = self._refusals + 1 if failure.bare_after else 0
            self._failed_at = now = time.monotonic()
            seconds = min(2 ** min(self._failures - 1, 16), MAX_BACKOFF_SECONDS)
            self._retry_at = now + seconds * random.uniform(0.8, 1)  # so that a fleet spreads out
            self._not_before = now + failure.retry_after
            if job.batch and failure.may_have_arrived:
                self._in_doubt[job.batch.is_urgent] = job

    def _finish(self, job: _Job, took: float) -> None:
        keys = job.batch.keys if job.batch else []
        with self._changed:
            self._failures = self._refusals = 0
            if job.batch:
                self._throttle.note_sent(job.batch, time.monotonic(), took)
                self._in_doubt.pop(job.batch.is_urgent, None)
            for key in keys:
                self._waiting.pop(key, None)
                self._delivered[key] = None
            if len(self._delivered) > 2 * _KEYS_REMEMBERED:
                self._delivered = dict.fromkeys(list(self._delivered)[-_KEYS_REMEMBERED:])
            self._notices = [it for it in self._notices if it is not job.message]
            done = Progress(dropped=0, dropped_told=job.dropped_told, reported=job.reported)
            self._progress = furthest(self._progress, done)
        self._send_receipt(keys)
        self._problems.log(f"Sent to {self.receiver.name}: {job.message.title}")

    def _send_receipt(self, keys: list[str]) -> None:
        for start in range(0, len(keys) or 1, KEYS_IN_A_RECEIPT):
            some = keys[start : start + KEYS_IN_A_RECEIPT]
            self._confirm(
                {"receiver": self.receiver.key, "delivered": some, "progress": self._progress}
            )

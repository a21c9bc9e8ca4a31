"""Changes to settings and profiles happen one at a time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ebph.errors import EbphError

_WAIT_SECONDS = 10
"""A change that has waited this long for its turn is refused, and changes nothing."""


class Turns:
    """A lock that runs changes one at a time, in the order in which they were requested."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._holder = ""
        self._closed = False

    @asynccontextmanager
    async def take(self, command: str) -> AsyncIterator[None]:
        """Wait for earlier changes to finish, or raise EbphError if they take too long."""
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._lock.acquire()
        except TimeoutError:
            message = (
                f"the daemon is still busy with `{self._holder}` after {_WAIT_SECONDS} seconds"
            )
            hint = "Nothing was changed. See `ebph-admin status`, and try again."
            raise EbphError(message, hint) from None
        try:
            self.check_open()
            self._holder = command
            yield
        finally:
            self._lock.release()

    def close(self) -> None:
        """Refuse every change from now on, since it would miss the last save."""
        self._closed = True

    def check_open(self) -> None:
        """Raise EbphError if the daemon is stopping."""
        if self._closed:
            raise EbphError("the daemon is stopping", "Nothing was changed.")

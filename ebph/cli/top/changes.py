"""The changes that ebph-top can make: asking the user, telling the daemon, showing its answer."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, cast

from textual.app import App

from ebph.cli.top import questions
from ebph.cli.top.screens import Question
from ebph.cli.top.tables import Row
from ebph.client import Client, ProfileCommand, WorkloadCommand
from ebph.errors import EbphError
from ebph.text import printable
from ebph.wire import commands

_Result = TypeVar("_Result")


async def ask(app: App[None], request: Callable[[], _Result]) -> _Result | None:
    """The daemon's reply to a request. If it fails, the user is told, and this gives None."""
    try:
        return await asyncio.to_thread(request)
    except EbphError as error:
        app.notify(printable(str(error)), severity="error", markup=False)
        return None


class Changes:
    """Each method may wait for the user's answer, and so must run in a worker of the app."""

    def __init__(self, app: App[None], client: Client, on_change: Callable[[], None]) -> None:
        self._app = app
        self._client = client
        self._on_change = on_change

    async def change_profile(self, action: str, row: Row) -> None:
        """Lock, unlock, normalize or tolerize the profile of a row."""
        client = self._client
        if profile := await ask(self._app, lambda: client.inspect(row["key"])):
            command = cast(ProfileCommand, action)
            question = questions.ABOUT_PROFILE[action].format_map(row)
            if action == "lock" and profile["status"] in ("normal", "locked"):
                command, question = "unlock" if profile["status"] == "locked" else "lock", ""
            await self.carry_out(printable(question), lambda: client.change(command, row["key"]))

    async def change_baseline(self, action: str, name: str) -> None:
        """Lock, unlock, normalize or tolerize the baseline of a workload."""
        client = self._client
        if baseline := await ask(self._app, lambda: client.baseline(name)):
            command, statuses = cast(WorkloadCommand, action), baseline["baseline"].values()
            question = questions.ABOUT_BASELINE[action].format(name=name)
            if action == "lock" and "learning" not in statuses:
                command, question = "unlock" if "locked" in statuses else "lock", ""
            await self.carry_out(printable(question), lambda: client.change_workload(command, name))

    async def close(self, name: str, numbers: list[int]) -> None:
        """Show the dry run of an accept or a dismiss, and on a yes do exactly what was shown."""
        client, command = self._client, commands.ACCEPT if name == "accept" else commands.DISMISS
        if plan := await ask(self._app, lambda: client.ask(command, ids=numbers, dry_run=True)):
            await self.carry_out(
                questions.about_closing(name, plan),
                lambda: client.ask(command, ids=numbers, digest=plan["digest"])["message"],
            )

    async def mute(self, what: str, name: str) -> None:
        """Mute a program or a workload, for as long as the user chooses."""
        answers = {key: length.words for key, length in questions.MUTE_LENGTHS.items()}
        question = Question(questions.about_muting(what, name), answers)
        if key := await self._app.push_screen_wait(question):
            request = {what: name, "seconds": questions.MUTE_LENGTHS[key].seconds}
            await self.carry_out("", lambda: self._client.ask(commands.MUTE, **request)["message"])

    async def carry_out(self, question: str, change: Callable[[], str]) -> None:
        """Ask the question if there is one, make the change, and show the result."""
        if question and not await self._app.push_screen_wait(Question(question)):
            return
        if message := await ask(self._app, change):
            self._app.notify(printable(message), markup=False)
            self._on_change()

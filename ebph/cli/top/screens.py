"""The screens that open over the lists."""

import textwrap
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import ScrollableContainer
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from ebph.cli.incidents.views import incident_fields
from ebph.cli.recordings import call_line, summary_lines
from ebph.cli.top.tables import Row
from ebph.text import printable
from ebph.wire import replies

_CALLS_SHOWN = 1000


class Page(Screen[None]):
    """Text that scrolls, about a row that the keys still act on."""

    AUTO_FOCUS = "ScrollableContainer"
    BINDINGS: ClassVar[list[BindingType]] = [("escape,q", "app.pop_screen")]

    def __init__(self, text: Text, subject: Row, keys: str) -> None:
        super().__init__()
        self.body = Static(text, id="page")
        self.subject = subject
        self._keys = keys

    def compose(self) -> ComposeResult:
        """The text, and the keys below it."""
        yield ScrollableContainer(self.body)
        yield Static(f"Esc back  arrows scroll  {self._keys}", classes="keys", markup=False)


class HeatMapPage(Page):
    """The page of a profile's pairs. Here the keys change that profile, and never a baseline."""


class BaselinePage(Page):
    """The page of a workload's baseline, which is drawn again when a key has changed it."""


class Question(ModalScreen[bool]):
    """A question over the screen, answered with y or n."""

    BINDINGS: ClassVar[list[BindingType]] = [
        ("y", "dismiss(True)"),
        ("n,escape,q", "dismiss(False)"),
    ]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        """The question, and its two keys."""
        yield Static(Text(f"{printable(self._question)}\n\ny yes   n no"), id="question")


def incident_text(incident: replies.WholeIncident, width: int) -> Text:
    """Who did what, then the summary of its evidence, then the calls."""
    text = Text(no_wrap=True)
    for label, value in incident_fields(incident):
        lines = textwrap.wrap(printable(str(value)), max(20, width - 13), break_on_hyphens=False)
        text.append(f"{label + ':':<11}", "bold").append("\n           ".join(lines) + "\n")
    if not (evidence := incident["evidence"]):
        return text.append("\nNo evidence was recorded.")
    calls = evidence["calls"]
    lines = ["", *summary_lines(evidence["summary"], evidence["notes"]), ""]
    lines += map(call_line, calls[:_CALLS_SHOWN])
    if len(calls) > _CALLS_SHOWN:
        lines.append(f"For more, run `ebph-admin incident {incident['id']}`.")
    return text.append("\n".join(lines))

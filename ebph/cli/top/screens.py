"""The screens that open over the lists."""

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import ScrollableContainer
from textual.events import Key
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from ebph.cli.incidents.fitting import labelled
from ebph.cli.incidents.news import MARK
from ebph.cli.incidents.views import details, summary
from ebph.cli.top.tables import Row
from ebph.wire import replies

_CALLS_SHOWN = 1000
_LEAST_WIDTH = 40


class Page(Screen[None]):
    """A scrolling page about one row. The keys still act on that row."""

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


class Question(ModalScreen[str]):
    """A dialog, whose text must already be escaped. It returns the key pressed, or '' for no."""

    BINDINGS: ClassVar[list[BindingType]] = [("n,escape,q", "dismiss('')")]

    def __init__(self, question: str, answers: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self._question = question
        self._answers = answers or {"y": "yes"}

    def compose(self) -> ComposeResult:
        """The question, and its keys."""
        keys = "   ".join(f"{key} {words}" for key, words in self._answers.items())
        yield Static(Text(f"{self._question}\n\n{keys}   n no"), id="question")

    def on_key(self, event: Key) -> None:
        """Take an answer."""
        if event.key in self._answers and self.is_active:
            event.stop()
            self.dismiss(event.key)


def incident_text(incident: replies.WholeIncident, width: int) -> Text:
    """The summary of an incident, and then the whole lists and the calls of its evidence."""
    shown = summary(incident, max(width - 1, _LEAST_WIDTH))
    lines = [line for row in shown for line in labelled(row.label, row.lines)]
    text = Text("\n".join([*lines, *details(incident, shown, _CALLS_SHOWN)]), no_wrap=True)
    text.highlight_regex(r"(?m)^[A-Z][a-z][a-z -]*:", "bold")
    text.highlight_regex(rf"(?m)^{MARK} .*", "bold")
    return text

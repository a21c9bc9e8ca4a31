"""The application: the lists, the keys, and asking the daemon."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.widgets import DataTable, Input, Static

from ebph.cli.top.heatmap import heat_map
from ebph.cli.top.screens import Page, Question, incident_text
from ebph.cli.top.tables import LISTINGS, Row, glance, matches
from ebph.client import Client, ProfileCommand
from ebph.errors import EbphError
from ebph.text import printable
from ebph.wire import replies

MAX_ROWS = 300
_INCIDENTS_MARKED = 10
_ACTIONS = "a accept  l lock  n normalize  t tolerize  r release"
_QUESTIONS = {
    "normalize": "Make {path} normal with all that it has learnt, anomalies included?",
    "lock": "Lock {path} with all that it has learnt so far?",
    "tolerize": "Return {path} to training? It is not checked until it is normal again.",
    "accept": "Teach {path} the pairs of incident {id}? They will not be reported again.",
}
_STYLES = {"high": "bold bright_white on red", "medium": "bold", "HELD": "bold bright_white on red"}
_Result = TypeVar("_Result")


class Top(App[None]):
    """Asks the daemon every second, and waits for it if it is gone."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "DataTable"
    CSS = """
    * { scrollbar-size: 1 1; }
    #glance { height: 2; text-wrap: nowrap; }
    #tabs, .keys { height: auto; text-wrap: nowrap; }
    .keys { dock: bottom; background: $panel; }
    DataTable { height: 1fr; overflow-x: hidden; }
    DataTable > .datatable--cursor { text-style: reverse; background: $surface; }
    Input { display: none; }
    #page { width: auto; }
    Question { align: center middle; }
    #question { width: 60; border: round $warning; padding: 1 2; background: $surface; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *((str(place), f"show('{name}')") for place, name in enumerate(LISTINGS, 1)),
        Binding("slash", "search", priority=True),  # or keys typed ahead would act as commands
        ("escape", "end_search"),
        ("s", "sort(1)"),
        ("S", "sort(0)"),
        ("h", "heat_map"),
        *((name[0], f"act('{name}')") for name in (*_QUESTIONS, "release")),
        ("q", "quit"),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client
        self._listing = "processes"
        self._sorts = {name: (listing.first_sort, True) for name, listing in LISTINGS.items()}
        self._rows: dict[str, list[Row]] = {name: [] for name in LISTINGS}
        self._shown: list[Row] = []
        self._layout: object = None
        self._last: tuple[replies.Status, float] | None = None
        self._wanted = asyncio.Event()
        self._glance = Static(id="glance", markup=False)
        self._tabs = Static(id="tabs")
        self._search = Input(
            placeholder="Search; Enter keeps it, Esc clears it", compact=True, select_on_focus=False
        )
        self._table: DataTable[Text] = DataTable(cursor_type="row", cell_padding=1)

    def compose(self) -> ComposeResult:
        """The glance, the tabs, the search field, the list and the keys."""
        yield from (self._glance, self._tabs, self._search, self._table)
        keys = f"Enter open  h heat map  / search  s sort  S reverse  q quit\n{_ACTIONS}"
        yield Static(keys, classes="keys", markup=False)

    def on_mount(self) -> None:
        """Begin to ask the daemon, once a second."""
        self.set_focus(self._table)
        self._follow()

    def on_resize(self) -> None:
        """Fit the columns."""
        self.call_after_refresh(self._draw)

    def on_input_changed(self) -> None:
        """Search while it is typed."""
        self._draw()

    def on_input_submitted(self) -> None:
        """Keep the search, and go back to the list."""
        self.set_focus(self._table)

    def on_data_table_row_selected(self) -> None:
        """Open an incident, or the heat map of anything else."""
        if (subject := self._subject()) and "id" in subject:
            self._open_incident(subject)
        else:
            self.action_heat_map()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Let `/` begin a search only from a list, so that a search may hold a slash."""
        return action != "search" or self.focused is self._table

    def action_show(self, listing: str) -> None:
        """Turn to another list."""
        while isinstance(self.screen, Page):
            self.pop_screen()
        self._listing, self._shown = listing, []
        self.action_end_search()
        self._wanted.set()

    def action_search(self) -> None:
        """Begin a search."""
        self._search.display = True
        self.set_focus(self._search)

    def action_end_search(self) -> None:
        """Show every row again."""
        self._search.value, self._search.display = "", False
        self.set_focus(self._table)
        self._draw()

    def action_sort(self, step: int) -> None:
        """Sort by the next column, or the other way round."""
        column, falling = self._sorts[self._listing]
        count = len(LISTINGS[self._listing].columns)
        self._sorts[self._listing] = (column + step) % count, falling if step else not falling
        self._shown = []
        self._draw()

    def action_heat_map(self) -> None:
        """Open the heat map of the chosen row's profile."""
        if subject := self._subject():
            self._open_heat_map(subject)

    def action_act(self, action: str) -> None:
        """Act on the chosen row, after a question if something would be lost."""
        if subject := self._subject():
            self._act(action, subject)

    def _subject(self) -> Row | None:
        if isinstance(self.screen, Page):
            return self.screen.subject
        return self._shown[self._table.cursor_row] if self._shown else None

    async def _ask(self, request: Callable[[], _Result]) -> _Result | None:
        try:
            return await asyncio.to_thread(request)
        except EbphError as error:
            self.notify(printable(str(error)), severity="error", markup=False)
            return None

    @work
    async def _follow(self) -> None:
        while True:
            self._wanted.clear()
            listing, rate = self._listing, None
            try:
                status = await asyncio.to_thread(self._client.status)
                now = time.monotonic()
                self._rows[listing] = await asyncio.to_thread(self._client.request, listing)
            except EbphError as error:
                self._glance.update(
                    f"ebpH  WAITING FOR THE DAEMON\n      {printable(error.message)}"
                )
            else:
                if self._last and self._last[0]["started"] == status["started"]:
                    rate = (status["syscalls"] - self._last[0]["syscalls"]) / (now - self._last[1])
                self._last = status, now
                self._glance.update(glance(status, rate))
                self._draw()
            await asyncio.wait([waiter := asyncio.create_task(self._wanted.wait())], timeout=1)
            waiter.cancel()

    def _draw(self) -> None:
        table, listing, (sort, falling) = (
            self._table,
            LISTINGS[self._listing],
            self._sorts[self._listing],
        )
        chosen = self._shown[table.cursor_row][listing.identity] if self._shown else None
        rows = [row for row in self._rows[self._listing] if matches(row, self._search.value)]
        rows.sort(key=listing.columns[sort].value, reverse=falling)
        self._shown = rows[:MAX_ROWS]
        self._draw_tabs(len(rows))
        spare = self.size.width - 1 - sum(column.width + 2 for column in listing.columns)
        widths = [column.width or max(8, spare) for column in listing.columns]
        if self._layout != (layout := (self._listing, sort, falling, widths)):
            self._layout = layout
            table.clear(columns=True)
            for place, (column, width) in enumerate(zip(listing.columns, widths, strict=True)):
                heading = column.heading + (("↓" if falling else "↑") if place == sort else "")
                table.add_column(heading.rjust(width if column.right else 0), width=width)
        if table.row_count > len(self._shown):
            table.clear()
        for place, row in enumerate(self._shown):
            texts = [
                each.cell(row, width) for each, width in zip(listing.columns, widths, strict=True)
            ]
            self._put_row(
                place, [Text(text, _STYLES.get(text, ""), overflow="ellipsis") for text in texts]
            )
        places = (i for i, row in enumerate(self._shown) if row[listing.identity] == chosen)
        if (place := next(places, 0)) != table.cursor_row:
            table.move_cursor(row=place)

    def _put_row(self, place: int, cells: list[Text]) -> None:
        if place >= self._table.row_count:
            self._table.add_row(*cells)
        elif self._table.get_row_at(place) != cells:
            for column, cell in enumerate(cells):
                self._table.update_cell_at(Coordinate(place, column), cell)

    def _draw_tabs(self, found: int) -> None:
        tabs = Text()
        for place, name in enumerate(LISTINGS, 1):
            label, chosen = f"{place} {name.capitalize()}", name == self._listing
            tabs.append(f"[{label}]" if chosen else f" {label} ", "bold" if chosen else "").append(
                " "
            )
        more = f" of {found}; search for the rest" if found > MAX_ROWS else ""
        self._tabs.update(tabs.append(f"  {len(self._shown)} shown{more}", "dim"))

    @work
    async def _open_incident(self, row: Row) -> None:
        if incident := await self._ask(lambda: self._client.incident(row["id"])):
            text = incident_text(incident, self.size.width)
            await self.push_screen(Page(text, row, "h heat map  a accept  r release"))

    @work
    async def _open_heat_map(self, row: Row) -> None:
        def draw() -> Text:
            client = self._client
            own: list[Any] = [row] if "id" in row else client.incidents()
            numbers = [each["id"] for each in own if each["key"] == row["key"]][-_INCIDENTS_MARKED:]
            odd = [pair for n in numbers for pair in client.incident(n, evidence=False)["pairs"]]
            return heat_map(client.inspect(row["key"]), odd, self.size.width)

        if text := await self._ask(draw):
            await self.push_screen(Page(text, row, _ACTIONS))

    @work
    async def _act(self, action: str, row: Row) -> None:
        client, command = self._client, action
        if needed := {"accept": "id", "release": "pid"}.get(action):
            if needed not in row:
                whose = "an incident" if needed == "id" else "a process or an incident"
                self.notify(f"To {action}, choose {whose}.", severity="warning")
                return
        elif not (profile := await self._ask(lambda: client.inspect(row["key"]))):
            return
        elif action == "lock" and profile["status"] in ("normal", "locked"):
            command, action = "unlock" if profile["status"] == "locked" else "lock", ""
        question = _QUESTIONS.get(action, "").format_map(row)
        if question and not await self.push_screen_wait(Question(question)):
            return
        change = {
            "accept": lambda: client.accept(row["id"]),
            "release": lambda: client.release(row["pid"]),
        }.get(command, lambda: client.change(cast(ProfileCommand, command), row["key"]))
        if message := await self._ask(change):
            self.notify(printable(message), markup=False)
            self._wanted.set()

"""The Textual application: its lists, its keys, and polling the daemon."""

import asyncio
import time
from typing import Any, ClassVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.widgets import DataTable, Input, Static

from ebph.cli.report.gathering import changes_since
from ebph.cli.top import questions
from ebph.cli.top.baseline import baseline_text
from ebph.cli.top.changes import Changes, ask
from ebph.cli.top.heatmap import heat_map
from ebph.cli.top.screens import BaselinePage, HeatMapPage, Page, Question, incident_text
from ebph.cli.top.tables import (
    LISTINGS,
    Column,
    Row,
    header_text,
    is_about_baseline,
    is_incident,
    matches,
    workload_of,
)
from ebph.client import Client
from ebph.errors import EbphError
from ebph.text import printable
from ebph.wire import replies

MAX_ROWS = 300
"""A list shows only its first rows, and says how many there are. A search covers them all."""
_INCIDENTS_MARKED = 10
_WEEK = 7 * 86400
_LIFE_CYCLE = "l lock  n normalize  t tolerize  m mute"
_ACTIONS = f"{_LIFE_CYCLE}  r release"
_TRIAGE = "a accept  d dismiss  u undo"
_BROWSING = "Enter open  h heat map  b baseline  / search  s sort  S reverse  q quit"
_KEYS = {
    "incidents": f"{_TRIAGE}  A accept all  D dismiss all  o only open\n{_ACTIONS}",
    "mutes": "u unmute",
    "changes": "The last 7 days",
}
_CHOOSING_ROWS = {
    **{str(place): f"show('{name}')" for place, name in enumerate(LISTINGS, 1)},
    "s": "sort(1)",
    "S": "sort(0)",
    "o": "only_open",
}
_NO_PROFILE = "0"
_STYLES = {"high": "bold bright_white on red", "medium": "bold", "HELD": "bold bright_white on red"}


def _cell(row: Row, column: Column, width: int) -> Text:
    """Only a column of fixed width is styled: the others hold names, which anyone can choose."""
    text = column.cell(row, width)
    return Text(text, _STYLES.get(text, "") if column.width else "", overflow="ellipsis")


class Top(App[None]):
    """Polls the daemon every second, and keeps trying while it is down."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "DataTable"
    CSS = """
    * { scrollbar-size: 1 1; }
    #header { height: 2; text-wrap: nowrap; }
    #tabs, .keys { height: auto; text-wrap: nowrap; }
    .keys { dock: bottom; background: $panel; }
    DataTable { height: 1fr; overflow-x: hidden; }
    DataTable > .datatable--cursor { text-style: reverse; background: $surface; }
    Input { display: none; }
    #page { width: auto; }
    Question { align: center middle; }
    #question { width: 76; border: round $warning; padding: 1 2; background: $surface; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        # A key with priority acts before the next is read. Without that, what is typed ahead of a
        # search would be lost, and the search itself would act as commands.
        *(Binding(key, action, priority=True) for key, action in _CHOOSING_ROWS.items()),
        Binding("slash", "search", priority=True),
        Binding("enter", "keep_search", priority=True),
        ("escape", "end_search"),
        ("h", "heat_map"),
        ("b", "baseline"),
        ("a", "close('accept', False)"),
        ("A", "close('accept', True)"),
        ("d", "close('dismiss', False)"),
        ("D", "close('dismiss', True)"),
        ("u", "undo"),
        ("m", "mute"),
        ("r", "release"),
        *((name[0], f"change('{name}')") for name in questions.ABOUT_PROFILE),
        ("q", "quit"),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client
        self._changes = Changes(self, client, self._show_change)
        self._listing = "processes"
        self._sorts = {name: (it.columns[it.first_sort], True) for name, it in LISTINGS.items()}
        self._rows: dict[str, list[Row]] = {name: [] for name in LISTINGS}
        self._shown: list[Row] = []
        self._only_open = False
        self._layout: object = None
        self._last: tuple[replies.Status, float] | None = None
        self._wanted = asyncio.Event()
        self._header = Static(id="header", markup=False)
        self._tabs = Static(id="tabs")
        self._keys = Static(classes="keys", markup=False)
        self._search = Input(
            placeholder="Search; Enter keeps it, Esc clears it", compact=True, select_on_focus=False
        )
        self._table: DataTable[Text] = DataTable(cursor_type="row", cell_padding=1)

    def compose(self) -> ComposeResult:
        """The header, the tabs, the search field, the list and the keys."""
        yield from (self._header, self._tabs, self._search, self._table, self._keys)

    def on_mount(self) -> None:
        """Start polling the daemon."""
        self.set_focus(self._table)
        self._poll()

    def on_resize(self) -> None:
        """Fit the columns."""
        self.call_after_refresh(self._draw)

    def on_input_changed(self) -> None:
        """Filter the list as the search is typed."""
        self._draw()

    def on_data_table_row_selected(self) -> None:
        """Open an incident, a workload's baseline, or the heat map of anything else."""
        if (subject := self._subject()) and is_incident(subject):
            self._open_incident(subject)
        elif self._listing in ("workloads", "changes"):
            self.action_baseline()
        else:
            self.action_heat_map()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Disable the shortcuts while a question is open, and let a search contain a slash."""
        if isinstance(self.screen, Question):
            return action == "quit"
        if action == "keep_search":
            return self.focused is self._search
        return action != "search" or self.focused is self._table

    def action_show(self, listing: str) -> None:
        """Switch to another list."""
        while isinstance(self.screen, Page):
            self.pop_screen()
        self._listing, self._shown = listing, []
        self.action_end_search()
        self._wanted.set()

    def action_search(self) -> None:
        """Begin a search."""
        self._search.display = True
        self.set_focus(self._search)

    def action_keep_search(self) -> None:
        """Keep the search, and go back to the list."""
        self.set_focus(self._table)

    def action_end_search(self) -> None:
        """Show every row again."""
        self._search.value, self._search.display = "", False
        self.set_focus(self._table)
        self._draw()

    def action_sort(self, step: int) -> None:
        """Sort by the next column, or with step 0 reverse the order."""
        column, falling = self._sorts[self._listing]
        columns = [each for each, _ in self._columns()]
        place = columns.index(column) + step if column in columns else 0
        self._sorts[self._listing] = columns[place % len(columns)], falling if step else not falling
        self._shown = []
        self._draw()

    def action_heat_map(self) -> None:
        """Open the heat map of the chosen row's profile."""
        if (subject := self._subject()) and self._has_profile(subject):
            self._open_heat_map(subject)

    def action_baseline(self) -> None:
        """Open the baseline of the chosen row's workload."""
        if not (subject := self._subject()) or isinstance(self.screen, BaselinePage):
            return
        if name := workload_of(subject):
            self._open_baseline(name)
        else:
            self.notify("This has no workload, and so no baseline.", severity="warning")

    def action_only_open(self) -> None:
        """Hide the incidents that are closed, or show them again."""
        self._only_open = not self._only_open
        self._draw()

    def action_close(self, command: str, all_shown: bool) -> None:
        """Accept or dismiss the chosen incident, or all the open ones that the list shows."""
        if not (row := self._subject()) or not is_incident(row):
            self.notify(f"To {command}, choose an incident.", severity="warning")
        elif not all_shown or isinstance(self.screen, Page):
            self.run_worker(self._changes.close(command, [row["id"]]))
        elif numbers := [each["id"] for each in self._shown if each["state"] == "open"]:
            self.run_worker(self._changes.close(command, numbers))
        else:
            self.notify("None of these incidents is open.", severity="warning")

    def action_undo(self) -> None:
        """Reopen the chosen incident, or end the chosen mute."""
        if (row := self._subject()) and is_incident(row):
            self.run_worker(
                self._changes.carry_out(
                    questions.about_undoing(row), lambda: self._client.undo(row["id"])
                )
            )
        elif row and "until" in row:
            self.run_worker(self._changes.carry_out("", lambda: self._client.unmute(row["id"])))
        else:
            self.notify("To undo, choose an incident or a mute.", severity="warning")

    def action_mute(self) -> None:
        """Mute the chosen row's workload if the row is about a baseline, and else its program."""
        row = self._subject() or {}
        if is_about_baseline(row) and not isinstance(self.screen, HeatMapPage):
            self.run_worker(self._changes.mute("workload", workload_of(row)))
        elif row.get("path"):
            self.run_worker(self._changes.mute("program", row["path"]))
        else:
            self.notify("To mute, choose a program, incident or workload.", severity="warning")

    def action_release(self) -> None:
        """Let the chosen row's process run again."""
        if (row := self._subject()) and "pid" in row:
            self.run_worker(self._changes.carry_out("", lambda: self._client.release(row["pid"])))
        else:
            self.notify("To release, choose a process or an incident.", severity="warning")

    def action_change(self, command: str) -> None:
        """Change the chosen row's baseline if the row is about one, and else its profile."""
        if not (row := self._subject()):
            return
        if is_about_baseline(row) and not isinstance(self.screen, HeatMapPage):
            self.run_worker(self._changes.change_baseline(command, workload_of(row)))
        elif self._has_profile(row):
            self.run_worker(self._changes.change_profile(command, row))

    def _has_profile(self, row: Row) -> bool:
        """Whether a row has a profile. If it has none, the user is told."""
        if row.get("key", _NO_PROFILE) != _NO_PROFILE:
            return True
        hint = " For its baseline, press b." if workload_of(row) else ""
        self.notify(f"This has no profile.{hint}", severity="warning")
        return False

    def _subject(self) -> Row | None:
        if isinstance(self.screen, Page):
            return self.screen.subject
        return self._shown[self._table.cursor_row] if self._shown else None

    @work
    async def _poll(self) -> None:
        while True:
            self._wanted.clear()
            listing, rate = self._listing, None
            try:
                status = await asyncio.to_thread(self._client.status)
                now = time.monotonic()
                self._rows[listing] = await asyncio.to_thread(self._fetch, listing)
            except EbphError as error:
                self._header.update(
                    f"ebpH  WAITING FOR THE DAEMON\n      {printable(error.message)}"
                )
            else:
                if self._last and self._last[0]["started"] == status["started"]:
                    rate = (status["syscalls"] - self._last[0]["syscalls"]) / (now - self._last[1])
                self._last = status, now
                self._header.update(header_text(status, rate))
                self._draw()
            await asyncio.wait([waiter := asyncio.create_task(self._wanted.wait())], timeout=1)
            waiter.cancel()

    def _fetch(self, listing: str) -> Any:
        if listing == "changes":
            return changes_since(self._client, time.time() - _WEEK)
        return self._client.request(listing)

    def _columns(self) -> list[tuple[Column, int]]:
        return LISTINGS[self._listing].fitted(self.size.width, self._rows[self._listing])

    def _draw(self) -> None:
        table, listing = self._table, LISTINGS[self._listing]
        sort, falling = self._sorts[self._listing]
        chosen = self._shown[table.cursor_row][listing.identity] if self._shown else None
        rows = [row for row in self._rows[self._listing] if matches(row, self._search.value)]
        rows = [it for it in rows if not self._only_open or it.get("state", "open") == "open"]
        rows.sort(key=sort.value, reverse=falling)
        self._shown = rows[:MAX_ROWS]
        self._draw_tabs(len(rows))
        columns = self._columns()
        if self._layout != (layout := (sort, falling, columns)):
            self._layout = layout
            table.clear(columns=True)
            for column, width in columns:
                heading = column.heading + (("↓" if falling else "↑") if column == sort else "")
                table.add_column(heading.rjust(width if column.right else 0), width=width)
        if table.row_count > len(self._shown):
            table.clear()
        for place, row in enumerate(self._shown):
            self._put_row(place, [_cell(row, column, width) for column, width in columns])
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
            tabs.append(f"[{label}]" if chosen else f" {label} ", "bold" if chosen else "")
        more = "open" if self._only_open and self._listing == "incidents" else "shown"
        more = f"of {found}" if found > MAX_ROWS else more
        self._keys.update(f"{_BROWSING}\n{_KEYS.get(self._listing, _ACTIONS)}")
        self._tabs.update(tabs.append(f" {len(self._shown)} {more}", "dim"))

    @work
    async def _open_incident(self, row: Row) -> None:
        if incident := await ask(self, lambda: self._client.incident(row["id"])):
            text = incident_text(incident, self.size.width)
            keys = f"h heat map  b baseline\n{_TRIAGE}  m mute  r release"
            await self.push_screen(Page(text, row, keys))

    @work
    async def _open_heat_map(self, row: Row) -> None:
        def draw() -> Text:
            client = self._client
            own: list[Any] = [row] if is_incident(row) else client.incidents()
            numbers = [each["id"] for each in own if each["key"] == row["key"]][-_INCIDENTS_MARKED:]
            pairs = [it for n in numbers for it in client.incident(n, evidence=False)["pairs"]]
            return heat_map(client.inspect(row["key"]), pairs, self.size.width)

        if text := await ask(self, draw):
            await self.push_screen(HeatMapPage(text, row, _ACTIONS))

    @work
    async def _open_baseline(self, name: str) -> None:
        if baseline := await ask(self, lambda: self._client.baseline(name)):
            text = baseline_text(baseline, self.size.width)
            if isinstance(page := self.screen, BaselinePage) and page.subject["name"] == name:
                page.body.update(text)
            else:
                await self.push_screen(BaselinePage(text, baseline, _LIFE_CYCLE))

    def _show_change(self) -> None:
        self._wanted.set()
        if isinstance(self.screen, BaselinePage):
            self._open_baseline(self.screen.subject["name"])

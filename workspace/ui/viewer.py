"""The main area while an element is chosen: the text that the model gets, kept current, and the price of closing it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial

from paneldeck.panels.base.deck import STATISTICS
from paneldeck.workspace.events import Shown
from paneldeck.workspace.ui import sidebar
from paneldeck.workspace.ui.cells import Row, clipped, paragraphs
from paneldeck.workspace.ui.pager import Block, Pager, blocks_of
from paneldeck.workspace.ui.session_thread import SessionThread
from paneldeck.workspace.ui.snapshot import Snapshot

_SETTLE_SECONDS = 0.1  # how long a selection must stay the same before its price is computed
_PRICE_CHARS = 240


class Price:
    """The price of closing whatever is selected or typed. It is computed in the background."""

    def __init__(self, thread: SessionThread, on_change: Callable[[], None]) -> None:
        self._thread = thread
        self._on_change = on_change
        self._subject = ""
        self._text = ""
        self._loading: asyncio.Task[None] | None = None

    def ask(self, what: str) -> None:
        """Start to compute the price of closing `what`, which is an argument for /close. With "", show none."""
        if what != self._subject:
            self._subject = what
            self._text = ""
        if self._loading:
            self._loading.cancel()
        self._loading = asyncio.create_task(self._load(what)) if what else None

    async def _load(self, what: str) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        self._text = await self._thread.price(what)
        self._on_change()

    def rows(self, width: int) -> list[Row]:
        return paragraphs(clipped(self._text, _PRICE_CHARS), "class:warning", width) if self._text else []


class Viewer:
    """The element that is chosen in the deck, its text, and the elements that are marked."""

    def __init__(self, thread: SessionThread, on_change: Callable[[], None]) -> None:
        self._thread = thread
        self._on_change = on_change
        self.id: str | None = None
        self.marked: list[str] = []
        self.reading = False  # in a narrow terminal, the text is shown in place of the deck
        self.pager = Pager()
        self.shown = Shown("")
        self._price = Price(thread, on_change)
        self._loading: asyncio.Task[None] | None = None

    def choose(self, id: str | None, snapshot: Snapshot) -> None:
        """Choose an element, or none, and reload its text and the price. Drop the marks of elements that have gone."""
        if id != self.id:
            self.id = id
            self.shown = Shown("")
            self.pager.show([])
            self.pager.search_text = ""
        if id is None:
            self.reading = False
        self.marked = [each for each in sidebar.ids_in(snapshot) if each in self.marked] if id else []
        if self._loading:
            self._loading.cancel()  # so an answer about another element, or another session, never lands
        self._loading = asyncio.create_task(self._load(id, snapshot)) if id else None
        self._price.ask(" ".join(self.selected_open(snapshot)))

    def back(self, snapshot: Snapshot) -> None:
        """Stop reading, or else clear the marks, or else choose nothing."""
        if self.reading:
            self.reading = False
        elif self.marked:
            self.clear_marks(snapshot)
        else:
            self.choose(None, snapshot)

    def _selected(self) -> list[str]:
        """Return the marked ids, or else the chosen one if it is of a kind that can be closed."""
        return [id for id in self.marked or [self.id or ""] if sidebar.is_dynamic(id)]

    def selected_open(self, snapshot: Snapshot) -> list[str]:
        closed = self.selected_closed(snapshot)
        return [id for id in self._selected() if id not in closed]

    def selected_closed(self, snapshot: Snapshot) -> list[str]:
        closed = {panel.id for panel in snapshot.closed}
        return [id for id in self._selected() if id in closed]

    def clear_marks(self, snapshot: Snapshot) -> None:
        self.marked = []
        self.choose(self.id, snapshot)

    def mark(self, ids: list[str], snapshot: Snapshot) -> None:
        """Mark the elements, or unmark them if all are marked already."""
        ids = list(filter(sidebar.is_dynamic, ids))
        if set(ids) <= set(self.marked):
            self.marked = [id for id in self.marked if id not in ids]
        else:
            self.marked = [*self.marked, *ids]
        self.choose(self.id, snapshot)

    async def _load(self, id: str, snapshot: Snapshot) -> None:
        shown = await self._thread.element(id)
        if shown != self.shown:
            self.shown = shown
            chart = [Block(partial(sidebar.chart, snapshot))] if id == STATISTICS else []
            self.pager.blocks = chart + blocks_of(shown.text, shown.syntax, shown.name)
        self._on_change()

    def price(self, snapshot: Snapshot, width: int) -> list[Row]:
        """Draw the selection, and what closing or reopening it costs. It goes below the deck, to show at any width."""
        rows: list[Row] = []
        if self.marked:
            rows.append([("class:accent", clipped(f"{len(self.marked)} selected: {' '.join(self.marked)}", width))])
        rows += self._price.rows(width)
        reopened_tokens = sum(panel.tokens for panel in snapshot.closed if panel.id in self.marked)
        if reopened_tokens:
            rows += paragraphs(f"Reopening adds about {reopened_tokens:,} tokens.", "class:warning", width)
        return rows


def heading(id: str | None, snapshot: Snapshot, width: int) -> list[Row]:
    """Draw an element's id, title and figures, with a rule below them."""
    title, facts = _title_and_facts(id, snapshot)
    name: Row = [("class:accent", f"{id}  "), ("class:strong", clipped(title, width - len(id or "") - 2))]
    return [name, *paragraphs(" · ".join(facts), "class:dim", width), [("class:faint", "─" * width)]]


def _title_and_facts(id: str | None, snapshot: Snapshot) -> tuple[str, list[str]]:
    """Describe the sub-agent, element, turn or closed panel that has the id."""
    for child in snapshot.children:
        if child.id == id:
            return f"sub-agent  {child.name}", [child.status, f"{child.tokens:,} tokens in a deck of its own"]
    for row in snapshot.elements:
        if row.id == id:
            title = row.title if row.kind in row.title.lower() else f"{row.kind}  {row.title}"
            share = f"{row.tokens / (snapshot.estimate or 1):.0%} of the request"
            return title, [f"{row.tokens:,} tokens", share, *row.state.split()]
    for turn in snapshot.turns:
        if f"T{turn.number}" == id:
            return f"turn  {turn.title}", [f"{turn.tokens:,} tokens, apart from its panels"]
    for panel in snapshot.closed:
        if panel.id == id:
            facts = [f"Not in the context: {panel.reason}", f"r reopens it, for about {panel.tokens:,} tokens"]
            return f"{panel.kind}  {panel.title}", facts
    return "", []

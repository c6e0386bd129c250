"""The main area while an element is chosen: what the model gets of it, kept current, under the price of closing."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial

from paneldeck.workspace.events import Shown
from paneldeck.workspace.ui import sidebar
from paneldeck.workspace.ui.cells import Row, clipped, paragraphs
from paneldeck.workspace.ui.pager import Block, Pager, blocks_of
from paneldeck.workspace.ui.session_thread import SessionThread
from paneldeck.workspace.ui.snapshot import Snapshot

_SETTLE_SECONDS, _PRICE_CHARS = 0.1, 240


class Price:
    """Of closing whatever is selected or typed. It is worked out once the choice has stood for a moment."""

    def __init__(self, thread: SessionThread, on_change: Callable[[], None]) -> None:
        self._thread, self._on_change = thread, on_change
        self._of = self._text = ""
        self._loading: asyncio.Task[None] | None = None

    def ask(self, what: str) -> None:
        self._of, self._text = what, self._text if what == self._of else ""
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
    def __init__(self, thread: SessionThread, on_change: Callable[[], None]) -> None:
        self._thread, self._on_change = thread, on_change
        self.id: str | None = None
        self.marked: list[str] = []
        self.pager, self.shown, self._price = Pager(), Shown(""), Price(thread, on_change)
        self._loading: asyncio.Task[None] | None = None

    def choose(self, id: str | None, snapshot: Snapshot) -> None:
        if id != self.id:
            self.id, self.shown = id, Shown("")
            self.pager.blocks, self.pager.top, self.pager.wanted = [], (0, 0), ""
        self.marked = [each for each in sidebar.ids_in(snapshot) if each in self.marked] if id else []
        if self._loading:
            self._loading.cancel()  # so an answer about another element, or another session, never lands
        self._loading = asyncio.create_task(self._load(id, snapshot)) if id else None
        self._price.ask(" ".join(self.selected(snapshot, closed=False)))

    def selected(self, snapshot: Snapshot, closed: bool) -> list[str]:
        """Of the marked rows, or else the chosen one, those that are closed, or those that can be."""
        gone = {each.id for each in snapshot.closed}
        return [id for id in self.marked or [self.id or ""] if sidebar.is_dynamic(id) and (id in gone) == closed]

    def mark(self, ids: list[str], snapshot: Snapshot) -> None:
        """Marks them, unless all are marked already: then it takes the marks off."""
        ids = list(filter(sidebar.is_dynamic, ids))
        self.marked = [*self.marked, *ids] if set(ids) - set(self.marked) else [m for m in self.marked if m not in ids]
        self.choose(self.id, snapshot)

    async def _load(self, id: str, snapshot: Snapshot) -> None:
        if (shown := await self._thread.element(id)) != self.shown:
            chart = [Block(partial(sidebar.chart, snapshot))] if id == "P3" else []
            self.shown, self.pager.blocks = shown, chart + blocks_of(shown.text, shown.syntax, shown.name)
        self._on_change()

    def heading(self, snapshot: Snapshot, width: int) -> list[Row]:
        row = next((row for row in snapshot.elements if row.id == self.id), None)
        turn = next((turn for turn in snapshot.turns if f"T{turn.number}" == self.id), None)
        gone = next((gone for gone in snapshot.closed if gone.id == self.id), None)
        child = next((child for child in snapshot.children if child.id == self.id), None)
        title, facts = "", []
        if child:
            title, facts = f"sub-agent  {child.name}", [child.status, f"{child.tokens:,} tokens in a deck of its own"]
        elif row:
            title = row.title if row.kind in row.title.lower() else f"{row.kind}  {row.title}"
            share = f"{row.tokens / (snapshot.estimate or 1):.0%} of the request"
            facts = [f"{row.tokens:,} tokens", share, *row.state.split()]
        elif turn:
            title, facts = f"turn  {turn.title}", [f"{turn.tokens:,} tokens, apart from its panels"]
        elif gone:
            title = f"{gone.kind}  {gone.title}"
            facts = [f"Not in the context: {gone.reason}", f"r reopens it, for about {gone.tokens:,} tokens"]
        name: Row = [("class:accent", f"{self.id}  "), ("class:strong", clipped(title, width - len(self.id or "") - 2))]
        told = paragraphs(" · ".join(facts), "class:dim", width)
        return [name, *told, [("class:faint", "─" * width)]]

    def price(self, snapshot: Snapshot, width: int) -> list[Row]:
        """Below the deck, where it is seen at any width."""
        back = sum(gone.tokens for gone in snapshot.closed if gone.id in self.marked)
        marked = f"{len(self.marked)} selected: {' '.join(self.marked)}"
        rows: list[Row] = [[("class:accent", clipped(marked, width))]] if self.marked else []
        again = paragraphs(f"Reopening adds about {back:,} tokens.", "class:warning", width) if back else []
        return [*rows, *self._price.rows(width), *again]

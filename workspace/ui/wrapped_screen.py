"""The screen of `paneldeck deck`: a wrapped agent's sidebar, beside its meter or the chosen element."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from prompt_toolkit import Application
from prompt_toolkit.input import Input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import Dimension, HSplit, Layout, VSplit, Window
from prompt_toolkit.output import Output

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.config.load import load_config
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.engine.meter import turns_of
from paneldeck.workspace.hosts.tool_table import typed_part
from paneldeck.workspace.proxy import stored_deck
from paneldeck.workspace.proxy.stored_deck import StoredDeck, Verb
from paneldeck.workspace.ui import sidebar
from paneldeck.workspace.ui.cells import Row, clipped, padded, paragraphs, row_width
from paneldeck.workspace.ui.pager import Block, Pager, Rows, blocks_of
from paneldeck.workspace.ui.snapshot import Snapshot
from paneldeck.workspace.ui.styles import style_of
from paneldeck.workspace.ui.viewer import heading

_POLL_SECONDS = 0.3
_SIDEBAR_COLUMNS = 44  # or half of a narrow terminal
_KEYS = ("class:dim", "↑↓ choose  x close  p pin  r reopen  c clean  Esc meter  Tab next conversation  q quit")
_WAITING = "No agent has been wrapped in this folder yet. Run `paneldeck wrap COMMAND` here, in another terminal."


class WrappedScreen:
    """What the screen shows. It follows the newest conversation, unless the user has chosen one or an element."""

    def __init__(self, paths: Paths, fixed: Path | None) -> None:
        self._paths = paths
        self._fixed = fixed
        self._deck: StoredDeck | None = None
        self._last_row: int | None = None  # of the journal, when the snapshot was taken
        self._notice = _KEYS
        self.snapshot = Snapshot()
        self.chosen: str | None = None
        self.pager = Pager()
        self.pager.show([Block(partial(paragraphs, _WAITING, "class:dim"))])

    def attempt(self, action: Callable[[], object]) -> None:
        """Run an action, and then bring the screen up to date. An error in either is shown."""
        try:
            action()
            self._refresh()
        except Problem as problem:
            self._notice = "class:bad", str(problem)

    def _refresh(self) -> None:
        newest = [] if self.chosen or self._fixed else stored_deck.journals_here(self._paths)
        wanted = self._fixed or next(iter(newest), None)
        if wanted and (self._deck is None or self._deck.journal.path != wanted):
            self.close()
            self._deck = StoredDeck(wanted, self._paths, writing=True)
            self._last_row = None
        if self._deck is None:
            return
        last_row = self._deck.journal.last_row()
        if last_row != self._last_row:
            self._last_row = last_row
            state = self._deck.view()
            self.snapshot = replace(Snapshot.of_state(state), turns=tuple(turns_of(state, typed_part)))
            self._load_text()

    def _load_text(self) -> None:
        assert self._deck
        if self.chosen is None:
            readings = partial(paragraphs, "\n".join(self.snapshot.readings), "")
            self.pager.blocks = [Block(partial(sidebar.chart, self.snapshot)), Block(readings)]
            return
        shown = self._deck.show(self.chosen)
        self.pager.blocks = [
            Block(partial(heading, self.chosen, self.snapshot)),
            *blocks_of(shown.text, shown.syntax, shown.name),
        ]

    def choose(self, id: str | None) -> None:
        self.chosen = id
        self._notice = _KEYS
        if self._deck:
            self.pager.show([])
            self._load_text()

    def move(self, rows: int) -> None:
        ids = sidebar.ids_in(self.snapshot)
        if self.chosen in ids:
            self.choose(ids[(ids.index(self.chosen) + rows) % len(ids)])
        elif ids:
            self.choose(next(filter(sidebar.is_dynamic, ids), ids[0]))

    def next_conversation(self) -> None:
        journals = sorted(stored_deck.journals_here(self._paths))
        if self._deck and journals:
            self._fixed = next((path for path in journals if path > self._deck.journal.path), journals[0])
            self.choose(None)

    def change(self, verb: Verb) -> None:
        if not (self._deck and self.chosen):
            raise Problem("Choose a panel first, with ↑ and ↓.")
        report, errors = self._deck.change(verb, self.chosen)
        self._notice = ("class:bad", " ".join(errors)) if errors else ("class:good", report)

    def toggle_pin(self) -> None:
        is_pinned = self.chosen in self.snapshot.ids_with("pinned")
        self.change("unpin" if is_pinned else "pin")

    def clean(self) -> None:
        if self._deck:
            self._notice = "class:good", self._deck.clean()

    def draw_sidebar(self, width: int, height: int) -> list[Row]:
        return [row for _, row in sidebar.draw(self.snapshot, self.chosen, (), width, height)] if self._deck else []

    def draw_notice(self, width: int, height: int) -> list[Row]:
        style, text = self._notice
        return paragraphs(text, style, width)

    def draw_status(self, width: int, height: int) -> list[Row]:
        if self._deck is None:
            return []
        figures: Row = [("", "  "), *self.snapshot.gauge(), ("", f"  {self.snapshot.cost} ")]
        room = width - row_width(figures)
        return [[*padded([("", clipped(f" {self._deck.name} · {self.snapshot.model}", room))], room), *figures]]

    def close(self) -> None:
        if self._deck:
            self._deck.close()
            self._deck = None


def application_of(
    screen: WrappedScreen, theme: str, input: Input | None = None, output: Output | None = None
) -> Application[None]:
    keys = KeyBindings()

    def bind(names: str, action: Callable[[], object]) -> None:
        for name in names.split():
            keys.add(name)(lambda _: screen.attempt(action))

    def leave() -> None:
        if not app.is_done:
            app.exit()

    def sidebar_width() -> Dimension:
        return Dimension.exact(min(_SIDEBAR_COLUMNS, app.output.get_size().columns // 2))

    bind("up k", partial(screen.move, -1))
    bind("down j", partial(screen.move, 1))
    bind("x delete", partial(screen.change, "close"))
    bind("r", partial(screen.change, "reopen"))
    bind("p", screen.toggle_pin)
    bind("c", screen.clean)
    bind("escape", partial(screen.choose, None))
    bind("tab", screen.next_conversation)
    bind("pageup", screen.pager.page_up)
    bind("pagedown", screen.pager.page_down)
    bind("q c-c c-d", leave)
    deck = Window(Rows(screen.draw_sidebar), width=sidebar_width)
    top = VSplit([deck, Window(width=1, char="│", style="class:faint"), Window(width=1), Window(screen.pager.control)])
    notice = Window(Rows(screen.draw_notice), height=2)
    status = Window(Rows(screen.draw_status), height=1, style="class:bar")
    layout = Layout(HSplit([top, Window(height=1, char="─", style="class:faint"), notice, status]))
    app = Application[None](
        layout, style_of(theme), False, key_bindings=keys, full_screen=True, input=input, output=output
    )
    app.ttimeoutlen = 0.03  # Escape also starts longer key sequences

    async def poll() -> None:
        while True:
            screen.attempt(lambda: None)
            app.invalidate()
            await asyncio.sleep(_POLL_SECONDS)

    def start_polling() -> None:
        app.create_background_task(poll())

    app.pre_run_callables.append(start_polling)
    return app


def main(paths: Paths, session: str | None) -> None:
    """Run the screen until the user leaves."""
    theme = load_config(paths, {}).settings.theme
    screen = WrappedScreen(paths, stored_deck.find(paths, session) if session else None)
    with contextlib.closing(screen), contextlib.suppress(EOFError):  # the terminal has gone
        application_of(screen, theme).run()

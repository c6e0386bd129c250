"""A scrolling view of blocks. Only those on the screen are laid out, so its cost does not grow with its length."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial

from prompt_toolkit.layout.controls import UIContent, UIControl
from prompt_toolkit.mouse_events import MouseEvent, MouseEventType

from paneldeck.workspace.ui import highlight, selection
from paneldeck.workspace.ui.cells import Row, text_of

Place = tuple[int, int]  # the index of a block, and of a row in it
Cell = tuple[Place, int]  # a row, and a column in it
_CHUNK_LINES = 150  # the lines of a text that go into one block
_MAX_LINE_CHARS = 20_000
_WHEEL_ROWS = 3


class Block:
    """A piece of a pager's content. `draw` lays it out for a width, and `text` is what a search looks through."""

    def __init__(self, draw: Callable[[int], list[Row]], text: str = "") -> None:
        self._draw = draw
        self.text = text
        self._drawn: tuple[int, list[Row]] | None = None  # the last width, and the rows for it
        self.on_click: Callable[[], None] = lambda: None

    def rows(self, width: int) -> list[Row]:
        if self._drawn is None or self._drawn[0] != width:
            self._drawn = width, self._draw(width)
        return self._drawn[1]

    def invalidate(self) -> None:
        """Drop the cached rows, so that the block is drawn again."""
        self._drawn = None


def blocks_of(text: str, syntax: str = "text", name: str = "") -> list[Block]:
    """Split a text into highlighted blocks. Very long lines are cut."""
    lines = [line if len(line) < _MAX_LINE_CHARS else line[:_MAX_LINE_CHARS] + "…" for line in text.split("\n")]
    chunks = ("\n".join(lines[start : start + _CHUNK_LINES]) for start in range(0, len(lines), _CHUNK_LINES))
    return [Block(partial(highlight.rows_of, chunk, syntax, name), chunk) for chunk in chunks]


class Rows(UIControl):
    """A prompt-toolkit control that shows whatever `draw` returns for a width and a height."""

    def __init__(
        self, draw: Callable[[int, int], list[Row]], on_mouse: Callable[[MouseEvent], None] | None = None
    ) -> None:
        self._draw = draw
        self._on_mouse = on_mouse

    def create_content(self, width: int, height: int) -> UIContent:
        rows = self._draw(width, height)[:height]
        return UIContent(lambda number: list(rows[number]) or [("", " ")], len(rows), show_cursor=False)

    def mouse_handler(self, mouse_event: MouseEvent) -> None:
        if self._on_mouse:
            self._on_mouse(mouse_event)


class Pager:
    """A list of blocks and a position in it. With `follow`, it stays at the end as blocks are added."""

    def __init__(self, follow: bool = False) -> None:
        self.blocks: list[Block] = []
        self._follows = follow
        self.top: Place | None = None if follow else (0, 0)  # None sticks to the end
        self.search_text = ""  # the text that is being searched for, in lower case
        self.selection: tuple[Cell, Cell] | None = None  # where a drag began, and where it has got to
        self._anchor: Cell | None = None  # where the button was last pressed
        self.width = 80
        self.height = 20
        self._visible: list[Place] = []
        self.control = Rows(self.draw, self._on_mouse_event)

    def show(self, blocks: list[Block]) -> None:
        """Replace the content, and scroll to its start."""
        self.blocks = blocks
        self.selection = None
        self.to_start()

    def _rows(self, block: int) -> list[Row]:
        return self.blocks[block].rows(self.width)

    def _down_from(self, place: Place) -> Iterator[Place]:
        """Yield the place of every row from `place` to the end."""
        first_block, first_row = place
        for block in range(first_block, len(self.blocks)):
            start = first_row if block == first_block else 0
            for row in range(start, len(self._rows(block))):
                yield block, row

    def _above(self, place: Place, rows: int) -> Place:
        """Return the place that is `rows` above `place`, or the start if there are fewer."""
        block, row = place
        row -= rows
        while row < 0 and block > 0:
            block -= 1
            row += len(self._rows(block))
        return block, max(0, row)

    def _last_top(self) -> Place:
        """Return the place of the top row when the pager is scrolled to the end."""
        return self._above((len(self.blocks), 0), self.height)

    @property
    def at_end(self) -> bool:
        return self.top is None or self.top >= self._last_top()

    def draw(self, width: int, height: int) -> list[Row]:
        if width != self.width:
            self.selection = None
        self.width = width
        self.height = height
        if self._follows and self.top and self.top >= self._last_top() and not self.search_text:
            self.top = None
        self._find_visible()
        rows = [self._drawn_row(place) for place in self._visible]
        if not (self._follows or self.at_end) and len(rows) > 1:
            rows[-1] = [("class:warning", "… more below: PgDn")]
        return rows

    def _find_visible(self) -> None:
        top = self._last_top() if self.top is None or self.top[0] >= len(self.blocks) else self.top
        self._visible = list(itertools.islice(self._down_from(top), self.height))

    def _drawn_row(self, place: Place) -> Row:
        row, selected = self._selected_in(place)
        return selection.highlighted(row, selected) if selected else self._highlighted(row)

    def _cell_at(self, x: int, y: int) -> Cell | None:
        """Return the cell at a position in the view, or the nearest one if the position is above or below its rows."""
        if not self._visible:
            return None
        if y < 0:
            return self._visible[0], 0
        if y >= len(self._visible):
            return self._visible[-1], self.width
        return self._visible[y], max(0, x)

    def start_selection(self, x: int, y: int) -> None:
        self._anchor = self._cell_at(x, y)

    def extend_selection(self, x: int, y: int) -> None:
        """Select from where the button was pressed to a position in the view."""
        self._find_visible()
        cell = self._cell_at(x, y)
        self.selection = (self._anchor, cell) if self._anchor and cell else None

    def _selected_in(self, place: Place) -> selection.Selected:
        row = self._rows(place[0])[place[1]]
        if self.selection is None:
            return row, range(0)
        (first, first_column), (last, last_column) = sorted(self.selection)
        if not first <= place <= last:
            return row, range(0)
        start = selection.offset_at(row, first_column) if place == first else 0
        stop = selection.offset_at(row, last_column) + 1 if place == last else sys.maxsize
        return row, range(start, stop)

    def selected_text(self) -> str:
        if self.selection is None:
            return ""
        (first, _), (last, _) = sorted(self.selection)
        places = itertools.takewhile(lambda place: place <= last, self._down_from(first))
        return selection.text_in(map(self._selected_in, places))

    @property
    def hides_above(self) -> bool:
        return (self.top or self._last_top()) > (0, 0)

    def height_for(self, width: int, most: int) -> int:
        """Return the height that the content needs, up to `most`. Several blocks are assumed to need all of it."""
        if not self.blocks:
            return 0
        if len(self.blocks) > 1:
            return most
        return min(most, len(self.blocks[0].rows(width)))

    def scroll(self, rows: int) -> None:
        """Scroll down by `rows`, or up if it is negative."""
        last = self._last_top()
        top = min(self.top or last, last)
        if rows < 0:
            self.top = self._above(top, -rows)
            return
        top = next((place for passed, place in enumerate(self._down_from(top)) if passed == rows), last)
        if top < last:
            self.top = top
        else:
            self.to_end()

    def page_down(self) -> None:
        self.scroll(max(1, self.height - 1))

    def page_up(self) -> None:
        self.scroll(-max(1, self.height - 1))

    def to_start(self) -> None:
        self.top = (0, 0)

    def to_end(self) -> None:
        self.top = None if self._follows else self._last_top()

    def find(self, wanted: str, step: int = 1, again: bool = False) -> bool:
        """Scroll to the next row that contains the text, wrapping around, and tell whether there is one.

        `step` is 1 to search forwards and -1 to search backwards. With `again`, the top row is skipped.
        """
        self.search_text = wanted.lower()
        top_block, top_row = self.top or self._last_top()
        if not wanted or not self.blocks:
            return False
        least_distance = 1 if again else 0
        for blocks_passed in range(len(self.blocks) + 1):  # the top block is searched first and last
            block = (top_block + blocks_passed * step) % len(self.blocks)
            rows = self._matching_rows(block)[::step]
            if blocks_passed == 0:
                rows = [row for row in rows if (row - top_row) * step >= least_distance]
            if rows:
                self.top = block, rows[0]
                return True
        return False

    def _matching_rows(self, block: int) -> list[int]:
        """Return the indexes of a block's rows that contain the search text."""
        if self.search_text not in self.blocks[block].text.lower():
            return []
        return [number for number, row in enumerate(self._rows(block)) if self.search_text in text_of(row).lower()]

    def _highlighted(self, row: Row) -> Row:
        if not self.search_text:
            return row
        cells = [(style, character) for style, text in row for character in text]
        for match in re.finditer(re.escape(self.search_text), text_of(row), re.IGNORECASE):
            cells[match.start() : match.end()] = [("class:found", character) for character in match[0]]
        return cells

    def _on_mouse_event(self, event: MouseEvent) -> None:
        if event.event_type == MouseEventType.SCROLL_UP:
            self.scroll(-_WHEEL_ROWS)
        elif event.event_type == MouseEventType.SCROLL_DOWN:
            self.scroll(_WHEEL_ROWS)
        elif event.event_type == MouseEventType.MOUSE_UP and event.position.y < len(self._visible):
            block, _ = self._visible[event.position.y]
            self.blocks[block].on_click()

"""Selecting with the mouse. A drag belongs to the pager in which it began, wherever the pointer then goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from prompt_toolkit.application import get_app
from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import AnyContainer, Float, FloatContainer, UIControl
from prompt_toolkit.layout.mouse_handlers import MouseHandlers
from prompt_toolkit.layout.screen import Screen, WritePosition
from prompt_toolkit.mouse_events import MouseButton, MouseEvent, MouseEventType

from paneldeck.workspace.ui.pager import Pager
from paneldeck.workspace.ui.timer import Timer

_SCROLL_SECONDS = 0.06  # for each row, while the pointer is held past a pager's edge


class Drag:
    """One press of the button in a pager, until it is released."""

    def __init__(self, pager: Pager, area: WritePosition, start: Point) -> None:
        self.pager = pager
        self.moved = False
        self._area = area
        self._pointer = start
        self._timer = Timer()
        pager.start_selection(start.x - area.xpos, start.y - area.ypos)

    def move(self, pointer: Point) -> None:
        self.moved = self.moved or pointer != self._pointer
        changes_row = pointer.y != self._pointer.y
        self._pointer = pointer
        if self.moved:
            self._extend()
        if changes_row:
            self.stop_scrolling()
            self._scroll_soon()

    def _extend(self) -> None:
        self.pager.extend_selection(self._pointer.x - self._area.xpos, self._pointer.y - self._area.ypos)

    def _scroll_soon(self) -> None:
        """Scroll on while the pointer is below the pager, above it, or in the terminal's first row."""
        if self._pointer.y < max(1, self._area.ypos):
            rows = -1
        elif self._pointer.y >= self._area.ypos + self._area.height:
            rows = 1
        else:
            return
        self._timer.start(_SCROLL_SECONDS, lambda: self._scroll(rows))

    def _scroll(self, rows: int) -> None:
        top = self.pager.top
        self.pager.scroll(rows)
        self._extend()
        get_app().invalidate()
        if self.pager.top != top:
            self._scroll_soon()

    def stop_scrolling(self) -> None:
        self._timer.cancel()


class DragContainer(FloatContainer):
    """The root of the layout. It sees every mouse event first, and passes on those that are no part of a drag."""

    def __init__(
        self, content: AnyContainer, floats: list[Float], pagers: Sequence[Pager], copy: Callable[[str], None]
    ) -> None:
        super().__init__(content, floats)
        self._pagers: dict[UIControl, Pager] = {pager.control: pager for pager in pagers}
        self._copy = copy
        self._drag: Drag | None = None
        self._handlers = MouseHandlers()  # of the windows inside
        self._drawn = Screen()

    def write_to_screen(
        self,
        screen: Screen,
        mouse_handlers: MouseHandlers,
        write_position: WritePosition,
        parent_style: str,
        erase_bg: bool,
        z_index: int | None,
    ) -> None:
        self._handlers = MouseHandlers()
        self._drawn = screen
        super().write_to_screen(screen, self._handlers, write_position, parent_style, erase_bg, z_index)
        mouse_handlers.set_mouse_handler_for_range(0, write_position.width, 0, write_position.height, self._on_mouse)

    def _on_mouse(self, event: MouseEvent) -> object:
        drag = self._drag
        if event.event_type == MouseEventType.MOUSE_DOWN and event.button == MouseButton.LEFT:
            self._begin(event.position)
        elif event.event_type == MouseEventType.MOUSE_MOVE and drag and event.button == MouseButton.LEFT:
            drag.move(event.position)
            return None
        elif event.event_type == MouseEventType.MOUSE_UP and drag:
            drag.move(event.position)
            self._end()
            if drag.moved:
                self._copy(drag.pager.selected_text())
                return None
        return self._handlers.mouse_handlers[event.position.y][event.position.x](event)

    def _begin(self, point: Point) -> None:
        """Drop any selection, and start a drag if the point is in a pager or in the margin beside it."""
        self._end()
        for pager in self._pagers.values():
            pager.selection = None
        for window, area in self._drawn.visible_windows_to_write_positions.items():
            is_inside = -1 <= point.x - area.xpos <= area.width and 0 <= point.y - area.ypos < area.height
            if is_inside and window.content in self._pagers:
                self._drag = Drag(self._pagers[window.content], area, point)

    def _end(self) -> None:
        if self._drag:
            self._drag.stop_scrolling()
        self._drag = None

"""Where each part of the full screen stands, and when it is shown."""

from __future__ import annotations

from collections.abc import Callable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    Float,
    HSplit,
    Layout,
    VSplit,
    Window,
)
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor
from prompt_toolkit.mouse_events import MouseEvent, MouseEventType
from prompt_toolkit.widgets import SearchToolbar

from paneldeck.workspace.ui import activity, deck_actions, sidebar
from paneldeck.workspace.ui.cells import Row, hanging
from paneldeck.workspace.ui.dragging import DragContainer
from paneldeck.workspace.ui.pager import Pager, Rows
from paneldeck.workspace.ui.screen import NARROW, Screen
from paneldeck.workspace.ui.viewer import heading

_HINT = "Message, /command, !shell or @file  ·  Tab: deck  ·  F1: keys"
_MARGIN = ("", " ")
_RESERVED_ROWS = 6  # what a sheet or a dialog's detail leaves to the rest of the screen


def _when(shown: Callable[[], object], *parts: AnyContainer) -> ConditionalContainer:
    """Stack the parts, and show them only while `shown` returns something true."""
    return ConditionalContainer(HSplit(parts), Condition(lambda: bool(shown())))


def _fitted(rows: Callable[[int], list[Row]], width: Callable[[], int], style: str = "") -> Window:
    """Return a window that is as tall as its rows, if there is room."""

    def height() -> Dimension:
        count = len(rows(width()))
        return Dimension(min=0, max=count, preferred=count)

    return Window(Rows(lambda given, _: rows(given)), height=height, style=style)


def _input_line(mark: str, control: BufferControl, max_rows: int = 1) -> VSplit:
    """Return an input field with a prompt mark before it."""
    sign = Window(
        Rows(lambda *_: [[("class:accent", f" {mark} ")]]),
        width=3,
        height=Dimension(min=1, preferred=1),
        dont_extend_height=False,
    )
    field = Window(control, height=Dimension(min=1, max=max_rows), dont_extend_height=True, wrap_lines=True)
    return VSplit([sign, field])


def _scrolling(screen: Screen, pager: Pager, indent: int, max_rows: Callable[[int], int], style: str = "") -> VSplit:
    """Return an indented pager. `max_rows` takes the terminal's height and returns the most that the pager may use."""

    def height() -> Dimension:
        limit = max(2, max_rows(screen.app.output.get_size().rows))
        rows = pager.height_for(screen.columns - indent - 1, limit)
        return Dimension(min=0, max=rows, preferred=rows)

    return VSplit([Window(width=indent), Window(pager.control), Window(width=1)], height=height, style=style)


def _hint(buffer: Buffer, text: Callable[[], str]) -> ConditionalProcessor:
    """Show a dim placeholder while the buffer has the focus and is empty."""
    return ConditionalProcessor(AfterInput(text, "class:dim"), has_focus(buffer) & Condition(lambda: not buffer.text))


def _deck(screen: Screen) -> Window:
    ids: list[str | None] = []  # for each row as it was last drawn, the id that a click chooses

    def draw(width: int, height: int) -> list[Row]:
        lines = sidebar.draw(screen.snapshot, screen.viewer.id, screen.viewer.marked, width, height)
        ids[:] = [id for id, _ in lines]
        return [row for _, row in lines]

    def on_mouse(event: MouseEvent) -> None:
        if event.event_type == MouseEventType.MOUSE_UP and event.position.y < len(ids) and ids[event.position.y]:
            deck_actions.enter(screen, ids[event.position.y])

    return Window(Rows(draw, on_mouse), width=lambda: Dimension.exact(screen.sidebar_width))


def _meter_line(screen: Screen) -> ConditionalContainer:
    """Return the line that stands in for the sidebar in a narrow terminal. A click on it goes to the deck."""

    def on_mouse(event: MouseEvent) -> None:
        if event.event_type == MouseEventType.MOUSE_UP:
            deck_actions.enter(screen)

    line = Rows(lambda width, _: [sidebar.one_line(screen.snapshot, width)], on_mouse)
    return _when(lambda: screen.shows_meter_line, Window(line, height=Dimension(min=0, max=1, preferred=1)))


def _main(screen: Screen) -> VSplit:
    """Return the main area, which shows the chosen element or else the conversation."""

    def width() -> int:
        divider = 1 if screen.sidebar_width else 0
        return screen.columns - screen.sidebar_width - divider - 2

    viewer = screen.viewer
    rest = Dimension(min=0, preferred=0)
    viewing = _when(
        lambda: viewer.id,
        _fitted(lambda given: heading(viewer.id, screen.snapshot, given), width),
        Window(viewer.pager.control, height=rest),
    )
    talking = _when(lambda: not viewer.id, Window(screen.conversation.pager.control, height=rest))
    return VSplit([Window(width=1), HSplit([viewing, talking]), Window(width=1)])


def _rule(screen: Screen, width: int) -> list[Row]:
    """Draw the line below the main area, with a note if part of the conversation is out of sight."""
    pager = screen.conversation.pager
    if screen.viewer.id or screen.dialog.open or screen.sheet.open:
        note = ""
    elif pager.top:
        note = " more below: PgDn "
    elif pager.hides_above:
        note = " earlier: PgUp "
    else:
        note = ""
    style = "class:warning" if pager.top else "class:dim"
    line = "─" * screen.sidebar_width
    if 0 < screen.sidebar_width < width:
        line += "┴"
    return [[("class:faint", line.ljust(width - len(note) - 2, "─")), (style, note), ("class:faint", "──")]]


def _above_input(screen: Screen) -> list[AnyContainer]:
    """Return the parts between the main area and the input line: the rule, a sheet, the activity and the dialog."""
    dialog = screen.dialog

    def columns() -> int:
        return screen.columns

    def activity_rows(width: int) -> list[Row]:
        return activity.draw(screen.snapshot, width, screen.app.output.get_size().rows)

    def price(width: int) -> list[Row]:
        rows = screen.viewer.price(screen.snapshot, width - 2) if screen.viewer.id else screen.price.rows(width - 2)
        return hanging(rows, _MARGIN)

    def detail_rows(terminal_rows: int) -> int:
        dialog_rows = len(dialog.heading(screen.columns) + dialog.choices(screen.columns))
        return min(terminal_rows * 2 // 3, terminal_rows - dialog_rows - _RESERVED_ROWS)

    def sheet_rows(terminal_rows: int) -> int:
        return detail_rows(terminal_rows) if dialog.open else terminal_rows - _RESERVED_ROWS

    return [
        _fitted(lambda width: _rule(screen, width), columns),
        _when(lambda: screen.sheet.open, _scrolling(screen, screen.sheet.pager, 1, sheet_rows, "class:bar")),
        _when(lambda: not (dialog.open or screen.sheet.open), _fitted(activity_rows, columns), _fitted(price, columns)),
        _when(
            lambda: dialog.open,
            _fitted(dialog.heading, columns),
            _when(lambda: not screen.sheet.open, _scrolling(screen, dialog.detail, 3, detail_rows)),
            _fitted(dialog.choices, columns),
        ),
    ]


def _inputs(screen: Screen) -> list[AnyContainer]:
    """Return what can stand on the input line: an answer, a search, the deck's keys, the draft or a history search."""
    dialog = screen.dialog
    history_search = SearchToolbar(backward_search_prompt=" history: ")
    draft = BufferControl(
        screen.draft,
        input_processors=[_hint(screen.draft, lambda: _HINT if screen.columns >= NARROW and not dialog.open else "")],
        search_buffer_control=history_search.control,
        preview_search=True,
    )
    hidden = ConditionalProcessor(PasswordProcessor(), Condition(lambda: dialog.kind == "secret"))
    answer = BufferControl(dialog.typed, input_processors=[hidden, _hint(dialog.typed, lambda: dialog.hint)])
    finding = has_focus(screen.search_text)
    return [
        _when(lambda: dialog.listening, _input_line("›", answer, max_rows=4)),
        _when(finding, _input_line("/", BufferControl(screen.search_text))),
        _when(lambda: screen.viewer.id and not (dialog.listening or finding()), Window(screen.deck_focus, height=1)),
        _when(lambda: not (dialog.listening or screen.viewer.id or finding()), _input_line("❯", draft, max_rows=10)),
        history_search,
    ]


def layout_of(screen: Screen) -> Layout:
    def status(width: int, _: int) -> list[Row]:
        return [screen.status.draw(screen.snapshot, screen.dialog.open, screen.mode_switch.selected, width)]

    def on_status(event: MouseEvent) -> None:
        if event.event_type == MouseEventType.MOUSE_UP:
            screen.sheet.toggle_meter(screen.snapshot.readings)

    sidebar_shown = Condition(lambda: screen.sidebar_width > 0)
    main_shown = Condition(lambda: screen.sidebar_width < screen.columns)
    top = VSplit(
        [
            ConditionalContainer(_deck(screen), sidebar_shown),
            ConditionalContainer(Window(width=1, char="│", style="class:faint"), main_shown & sidebar_shown),
            ConditionalContainer(_main(screen), main_shown),
        ],
        height=Dimension(min=0, preferred=0),
    )
    status_line = Window(Rows(status, on_status), height=1, style="class:bar")
    body = HSplit([_meter_line(screen), top, *_above_input(screen), *_inputs(screen), status_line])
    menu = Float(CompletionsMenu(max_height=10, scroll_offset=1), xcursor=True, ycursor=True)
    return Layout(DragContainer(body, [menu], screen.pagers, screen.copy), focused_element=screen.draft)

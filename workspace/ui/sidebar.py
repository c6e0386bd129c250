"""The sidebar: token usage by group, the elements in priority order, sub-agents, turns and recently closed panels."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from paneldeck.panels.base.deck import FIRST_DYNAMIC, STATISTICS
from paneldeck.panels.base.text import plural
from paneldeck.workspace.ui.cells import Row, bar, clipped, padded, row_width, short, width_of
from paneldeck.workspace.ui.snapshot import Snapshot

if TYPE_CHECKING:
    from paneldeck.workspace.engine.meter import Element
    from paneldeck.workspace.store.children import Child

_GROUP_ORDER = ("prompt", "built-in", "files", "results", "history", "chat")
_STATE_FLAGS = {
    "closing": ("class:bad", "×"),
    "pinned": ("class:accent", "◆"),
    "running": ("class:good", "▶"),
    "outdated": ("class:warning", "!"),
    "changed": ("class:warning", "Δ"),
    "part": ("class:dim", "½"),
}
_CLOSED_SHOWN = 6
_TOKEN_COLUMNS = 6
_AXIS_COLUMNS = 8  # what the chart's labels and margin take
Line = tuple[str | None, Row]  # the id that a click on the row chooses, and the row


def is_dynamic(id: str) -> bool:
    """Tell whether the id names something that can be closed: a turn, or a panel that is not a core panel."""
    if not id[1:].isdigit():
        return False
    return id[0] == "T" or (id[0] == "P" and int(id[1:]) >= FIRST_DYNAMIC)


def _is_listed(element: Element, in_deck: bool) -> bool:
    """Tell whether an element holds something, or can be acted on by a user who is in the deck.

    A file that the model has only written has no tokens of its own until a repack. The statistics have a report.
    """
    if element.tokens or element.state not in ("", "changed"):
        return True
    return in_deck and (is_dynamic(element.id) or element.id == STATISTICS)


def ids_in(snapshot: Snapshot) -> list[str]:
    """Return the ids that can be chosen, in the sidebar's order."""
    return [
        *(row.id for row in snapshot.elements if _is_listed(row, in_deck=True)),
        *(child.id for child in snapshot.children),
        *(f"T{turn.number}" for turn in snapshot.turns),
        *(panel.id for panel in snapshot.closed[:_CLOSED_SHOWN]),
    ]


def _tokens_by_group(snapshot: Snapshot) -> Counter[str]:
    used: Counter[str] = Counter()
    for row, group in zip(snapshot.elements, snapshot.groups, strict=True):
        used[group] += row.tokens
    return used


def _total(snapshot: Snapshot) -> Row:
    of_budget = f" of {short(snapshot.budget)}" if snapshot.budget else ", window unknown"
    return [("", f"{snapshot.estimate:,}"), ("class:dim", of_budget)]


def one_line(snapshot: Snapshot, width: int) -> Row:
    """Draw the sidebar as one line: the bar, the total, the number of open panels, and the key that opens it."""
    if not snapshot.estimate:
        return [("class:dim", " Measuring…")]
    panels = sum(is_dynamic(row.id) for row in snapshot.elements)
    count = f" · {plural(panels, 'panel')}" if panels else ""
    left: Row = [("class:strong", " Context")]
    right: Row = [("", " "), *_total(snapshot), ("class:dim", f"{count} · F8: sidebar ")]
    room = width - row_width(left + right) - 1
    if snapshot.budget and room > 0:
        left += [("", " "), *_usage_bar(_tokens_by_group(snapshot), snapshot.budget, snapshot.threshold, room)]
    return left + right


def _usage(snapshot: Snapshot, width: int) -> list[Row]:
    """Draw the total, a bar that is coloured by group, and the bar's legend."""
    used = _tokens_by_group(snapshot)
    figures = _total(snapshot)
    rows = [[*padded([("class:strong", "Context")], width - row_width(figures)), *figures]]
    if snapshot.budget:
        rows.append(_usage_bar(used, snapshot.budget, snapshot.threshold, width))
    return rows + _legend(used, width)


def _usage_bar(used: Counter[str], budget: int, threshold: int, width: int) -> Row:
    cells: Row = []
    total = 0
    for group in _GROUP_ORDER:
        total += used[group]
        end = max(1, round(total * width / budget))
        cells += [(f"class:group.{group}", "█")] * (end - len(cells))
    cells = (cells + [("class:faint", "░")] * width)[:width]
    threshold_column = min(width - 1, threshold * width // budget)
    cells[threshold_column] = ("class:warning", "┃")
    return cells


def _legend(used: Counter[str], width: int) -> list[Row]:
    rows: list[Row] = [[]]
    for group in _GROUP_ORDER:
        if not used[group]:
            continue
        item = [(f"class:group.{group}", "■ "), ("class:dim", f"{group} {short(used[group])} ")]
        if row_width(rows[-1] + item) > width + 1:  # the last item's trailing space need not fit
            rows.append([])
        rows[-1] += item
    return rows


def _name(id: str, kind: str, title: str, style: str, width: int) -> Row:
    """Draw an id, a kind and a title. Omit the kind if space is short, or for a core panel, whose title says it."""
    if not id[1:].isdigit():
        return [(style, clipped(f"    {id}", width))]
    label = f"{id:<3} "
    kind_fits = width - len(label) - len(kind) >= min(6, len(title))
    kind = f"{kind} " if kind and is_dynamic(id) and kind_fits else ""
    is_path = "/" in title.split(" ")[0]
    title = clipped(title, width - len(label) - len(kind), keep_end=is_path)
    return [(style, label), ("class:dim", kind), ("", title)]


def _element_row(element: Element, group: str, total: int, width: int) -> Row:
    """Draw an element's name, states, tokens and share of the total. Dim it if it has no tokens and no state."""
    colour = f"class:group.{group}"
    bar_width = 6 if width >= 40 else 3
    figures: Row = [("", f" {short(element.tokens):>5} "), (colour, bar(element.tokens / (total or 1), bar_width))]
    room = width - row_width(figures)
    flags = _flags(element, room)
    room -= row_width(flags)
    gap = 1 if flags else 0
    name = _name(element.id, element.kind, element.title, colour, room - gap)
    row = [*padded(name, room), *flags, *figures]
    return row if element.tokens or flags else [("class:dim", text) for _, text in row]


def _flags(element: Element, room: int) -> Row:
    """Draw a symbol for each of an element's states. Write a single state as a word if the name leaves room."""
    states = [state for state in _STATE_FLAGS if state in element.state.split()]
    name_width = min(22, width_of(f"{element.id:<3} {element.kind} {element.title}"))
    if len(states) == 1 and room - len(states[0]) > name_width:
        style, _ = _STATE_FLAGS[states[0]]
        return [(style, states[0])]
    return [_STATE_FLAGS[state] for state in states]


def _line_without_bar(id: str, kind: str, title: str, tokens: int, width: int, style: str) -> Line:
    """Draw a turn or a closed panel, whose tokens are not a share of the request of their own."""
    room = width - _TOKEN_COLUMNS
    name = padded(_name(id, kind, title, "class:group.chat", room), room)
    row = [*name, ("class:dim", short(tokens).rjust(_TOKEN_COLUMNS))]
    return id, [(style or own_style, text) for own_style, text in row]


def child_row(child: Child, width: int) -> Row:
    """Draw a sub-agent's name, status and tokens, and what it is doing if there is room."""
    style = {"working": "class:good", "done": "class:dim"}.get(child.status, "class:warning")
    right: Row = [(style, f" {child.status}"), ("class:dim", f"{short(child.tokens):>6}")]
    room = width - row_width(right)
    name = [("class:accent", f"{child.id:<3} "), ("", clipped(child.name, room - 4))]
    spare = room - row_width(name)
    doing = clipped(f"  {child.doing or child.task}", spare) if spare > 10 else ""
    return [*padded([*name, ("class:dim", doing)], room), *right]


def _section(title: str, lines: list[Line], hidden: int = 0) -> list[Line]:
    """Put a heading above the lines, unless there are none."""
    if not lines:
        return []
    more = ("class:dim", f"  … {hidden} earlier" if hidden else "")
    return [(None, [("class:dim class:strong", title), more]), *lines]


def _body(snapshot: Snapshot, width: int, room: int | None) -> list[Line]:
    """Draw everything below the usage. To fit in `room` rows, omit older turns. In the deck, `room` is None."""
    elements: list[Line] = [
        (row.id, _element_row(row, group, snapshot.estimate, width))
        for row, group in zip(snapshot.elements, snapshot.groups, strict=True)
        if _is_listed(row, in_deck=room is None)
    ]
    elements += _section("Sub-agents", [(child.id, child_row(child, width)) for child in snapshot.children])
    turns = [_line_without_bar(f"T{turn.number}", "", turn.title, turn.tokens, width, "") for turn in snapshot.turns]
    closed_lines = [
        _line_without_bar(panel.id, panel.kind, panel.title, panel.tokens, width, "class:dim")
        for panel in snapshot.closed[:_CLOSED_SHOWN]
    ]
    closed = _section("Recently closed", closed_lines, len(snapshot.closed) - len(closed_lines))
    hidden_turns = 0
    if room is not None and len(elements) + len(_section("Turns", turns)) + len(closed) > room:
        room_for_turns = max(2, room - len(elements) - len(closed) - 1)
        hidden_turns = max(0, len(turns) - room_for_turns)
    return [*elements, *_section("Turns", turns[hidden_turns:], hidden_turns), *closed]


def _scrolled(body: list[Line], chosen: str | None, room: int) -> list[Line]:
    """Return the `room` lines around the chosen one. The first and the last say how many more there are."""
    chosen_index = next((number for number, (id, _) in enumerate(body) if id and id == chosen), 0)
    start = max(0, min(chosen_index - room // 2, len(body) - room))
    shown = body[start : start + room]
    if start and room > 2:
        shown[0] = (None, [("class:dim", f"… {start + 1} above")])
    below = len(body) - start - room
    if below > 0 and (room > 2 or not chosen):
        shown[-1] = (None, [("class:dim", f"… {below + 1} more")])
    return shown


def _with_gutter(row: Row, is_chosen: bool, is_marked: bool, width: int) -> Row:
    """Add the column that shows the marks and the cursor, and highlight the chosen row."""
    if is_marked:
        sign = "●"
    elif is_chosen:
        sign = "▌"
    else:
        sign = " "
    row = [("class:accent", sign), *row]
    if is_chosen:
        return [(f"{style} class:chosen", text) for style, text in padded(row, width)]
    return row


def draw(snapshot: Snapshot, chosen: str | None, marked: Collection[str], width: int, height: int) -> list[Line]:
    """Draw the whole sidebar. While an element is chosen, the list scrolls and omits no turn."""
    if not snapshot.elements or not snapshot.estimate:
        return [(None, [("class:dim", " Measuring…")])]
    usage = [*_usage(snapshot, width - 2), []]
    if len(usage) > height // 3:
        usage = usage[:2] if height > 5 else usage[:1]
    head: list[Line] = [(None, row) for row in usage]
    room = max(1, height - len(head))
    body = _body(snapshot, width - 2, None if chosen else room)
    lines = head + _scrolled(body, chosen, room)
    return [(id, _with_gutter(row, bool(id) and id == chosen, id in marked, width)) for id, row in lines]


def chart(snapshot: Snapshot, width: int, height: int = 7) -> list[Row]:
    """Draw a bar chart of the requests' sizes, with a mark under the first request after each repack."""
    sizes = snapshot.sizes
    if not sizes:
        return []
    room = width - _AXIS_COLUMNS
    requests_per_bar = math.ceil(len(sizes) / max(1, room))
    bars = [sizes[start : start + requests_per_bar] for start in range(0, len(sizes), requests_per_bar)]
    bar_width = max(1, min(3, room // len(bars)))
    largest = max(size.tokens for size in sizes) or 1
    heights_in_eighths = [round(max(size.tokens for size in requests) * height * 8 / largest) for requests in bars]
    labels = {0: "0", height - 1: short(largest)}
    rows: list[Row] = [
        [("class:strong", f"Context size over the last {len(sizes)} requests"), ("class:dim", "  ▲ repack")]
    ]
    for level in reversed(range(height)):
        filled = (max(0, min(8, eighths - level * 8)) for eighths in heights_in_eighths)
        cells = "".join(" ▁▂▃▄▅▆▇█"[eighths] * bar_width for eighths in filled)
        rows.append([("class:dim", f"{labels.get(level, ''):>5} │"), ("class:group.files", cells)])
    marks = "".join(("▲" if any(size.after_repack for size in requests) else " ").ljust(bar_width) for requests in bars)
    return [*rows, [("class:warning", " " * 7 + marks)], []]

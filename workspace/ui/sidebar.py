"""The deck at a glance: usage by kind, every element in priority order, the turns, and what has just closed."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from paneldeck.workspace.ui.cells import Row, bar, clipped, padded, row_width, short, width_of
from paneldeck.workspace.ui.snapshot import Snapshot

if TYPE_CHECKING:
    from paneldeck.workspace.engine.meter import Element
    from paneldeck.workspace.store.children import Child

_ORDER = ("prompt", "core", "files", "results", "history", "chat")
_STATES = {
    "closing": ("class:bad", "×"),
    "pinned": ("class:accent", "◆"),
    "running": ("class:good", "▶"),
    "outdated": ("class:warning", "!"),
    "changed": ("class:warning", "Δ"),
    "part": ("class:dim", "½"),
}
_CLOSED_SHOWN = 6
Line = tuple[str | None, Row]  # with the id that a click on it chooses


def is_dynamic(id: str) -> bool:
    return id[1:].isdigit() and (id[0] == "T" or (id[0] == "P" and int(id[1:]) > 7))


def ids_in(snapshot: Snapshot) -> list[str]:
    turns, closed = [f"T{turn.number}" for turn in snapshot.turns], snapshot.closed[:_CLOSED_SHOWN]
    return [
        *(row.id for row in snapshot.elements),
        *(child.id for child in snapshot.children),
        *turns,
        *(gone.id for gone in closed),
    ]


def _usage(snapshot: Snapshot, width: int) -> list[Row]:
    used = Counter[str]()
    for row, group in zip(snapshot.elements, snapshot.groups, strict=True):
        used[group] += row.tokens
    whole = f" of {short(snapshot.budget)}" if snapshot.budget else ", window unknown"
    figures: Row = [("", f"{snapshot.estimate:,}"), ("class:dim", whole)]
    rows = [[*padded([("class:strong", "Context")], width - row_width(figures)), *figures]]
    if snapshot.budget:
        cells: Row = []
        for group, total in zip(_ORDER, itertools.accumulate(used[name] for name in _ORDER), strict=True):
            cells += [(f"class:group.{group}", "█")] * (max(1, round(total * width / snapshot.budget)) - len(cells))
        cells = (cells + [("class:faint", "░")] * width)[:width]
        cells[min(width - 1, snapshot.threshold * width // snapshot.budget)] = ("class:warning", "┃")
        rows.append(cells)
    legend: list[Row] = [[]]
    for group in filter(used.__getitem__, _ORDER):
        item = [(f"class:group.{group}", "■ "), ("class:dim", f"{group} {short(used[group])} ")]
        legend += [[]] if row_width(legend[-1] + item) > width + 1 else []
        legend[-1] += item
    return rows + legend


def _named(id: str, kind: str, title: str, style: str, width: int) -> Row:
    """A core panel's title says its kind already."""
    label = f"{id:<3} "
    if not id[1:].isdigit():
        return [(style, clipped(f"    {id}", width))]
    kind = f"{kind} " if kind and is_dynamic(id) and width - len(label) - len(kind) >= min(6, len(title)) else ""
    title = clipped(title, width - len(label) - len(kind), keep_end="/" in title.split(" ")[0])
    return [(style, label), ("class:dim", kind), ("", title)]


def _element(row: Element, group: str, total: int, width: int) -> Row:
    cells, colour = (6 if width >= 40 else 3), f"class:group.{group}"
    figures: Row = [("", f" {short(row.tokens):>5} "), (colour, bar(row.tokens / (total or 1), cells))]
    room = width - row_width(figures)
    states = [name for name in _STATES if name in row.state.split()]
    flags: Row = [(_STATES[name][0], _STATES[name][1]) for name in states]
    if len(states) == 1 and room - len(states[0]) > min(22, width_of(f"{row.id:<3} {row.kind} {row.title}")):
        flags = [(_STATES[states[0]][0], states[0])]
    name = _named(row.id, row.kind, row.title, colour, room - row_width(flags) - bool(flags))
    line = [*padded(name, room - row_width(flags)), *flags, *figures]
    return line if row.tokens or states else [("class:dim", text) for _, text in line]


def _light(id: str, kind: str, title: str, tokens: int, width: int, style: str) -> Line:
    """A row whose tokens are not its own share of the request: a turn, or what has closed."""
    name = padded(_named(id, kind, title, "class:group.chat", width - 6), width - 6)
    return id, [(style or own, text) for own, text in [*name, ("class:dim", f"{short(tokens):>6}")]]


def child_row(child: Child, width: int) -> Row:
    style = {"working": "class:good", "done": "class:dim"}.get(child.status, "class:warning")
    right: Row = [(style, f" {child.status}"), ("class:dim", f"{short(child.tokens):>6}")]
    room = width - row_width(right)
    name = [("class:accent", f"{child.id:<3} "), ("", clipped(child.name, room - 4))]
    doing = clipped(f"  {child.doing or child.task}", left) if (left := room - row_width(name)) > 10 else ""
    return [*padded([*name, ("class:dim", doing)], room), *right]


def _body(snapshot: Snapshot, width: int, room: int | None) -> list[Line]:
    """To fit a `room`, what costs nothing gives way first, and then the older turns."""
    elements: list[Line] = [
        (row.id, _element(row, group, snapshot.estimate, width))
        for row, group in zip(snapshot.elements, snapshot.groups, strict=True)
    ]
    turns = [_light(f"T{turn.number}", "", turn.title, turn.tokens, width, "") for turn in snapshot.turns]
    gone = [_light(g.id, g.kind, g.title, g.tokens, width, "class:dim") for g in snapshot.closed[:_CLOSED_SHOWN]]

    def headed(title: str, lines: list[Line], hidden: int = 0) -> list[Line]:
        more = ("class:dim", f"  … {hidden} earlier" if hidden else "")
        return [(None, [("class:dim class:strong", title), more]), *lines] if lines else []

    elements += headed("Sub-agents", [(child.id, child_row(child, width)) for child in snapshot.children])
    closed, hidden = headed("Recently closed", gone, len(snapshot.closed) - len(gone)), 0
    if room is not None and len(elements) + len(headed("", turns)) + len(closed) > room:
        free = {row.id for row in snapshot.elements if not row.tokens and not row.state}
        elements = [line for line in elements if line[0] not in free]
        hidden = max(0, len(turns) - max(2, room - len(elements) - len(closed) - 1))
    return [*elements, *headed("Turns", turns[hidden:], hidden), *closed]


def draw(snapshot: Snapshot, chosen: str | None, marked: Collection[str], width: int, height: int) -> list[Line]:
    if not snapshot.elements or not snapshot.estimate:
        return [(None, [("class:dim", " Measuring…")])]
    usage = [*_usage(snapshot, width - 2), []]
    head: list[Line] = [(None, row) for row in (usage if len(usage) <= height // 3 else usage[: 1 + (height > 5)])]
    room = max(1, height - len(head))
    body = _body(snapshot, width - 2, None if chosen else room)
    at = next((number for number, (id, _) in enumerate(body) if id and id == chosen), 0)
    start = max(0, min(at - room // 2, len(body) - room))
    shown = body[start : start + room]
    if start and room > 2:
        shown[0] = (None, [("class:dim", f"… {start + 1} above")])
    if (below := len(body) - start - room) > 0 and (room > 2 or not chosen):
        shown[-1] = (None, [("class:dim", f"… {below + 1} more")])

    def framed(id: str | None, row: Row) -> Row:
        row = [("class:accent", "●" if id in marked else "▌" if id and id == chosen else " "), *row]
        return [(f"{style} class:chosen", text) for style, text in padded(row, width)] if id and id == chosen else row

    return [(id, framed(id, row)) for id, row in head + shown]


def chart(snapshot: Snapshot, width: int, height: int = 7) -> list[Row]:
    """The size of each request, with a mark under the first after each repack."""
    if not (sizes := snapshot.sizes):
        return []
    each = -(-len(sizes) // max(1, width - 8))
    columns = [sizes[start : start + each] for start in range(0, len(sizes), each)]
    wide, top = max(1, min(3, (width - 8) // len(columns))), max(map(abs, sizes)) or 1
    rows: list[Row] = [
        [("class:strong", f"Context size over the last {len(sizes)} requests"), ("class:dim", "  ▲ repack")]
    ]
    for level in reversed(range(height)):
        eighths = (round(max(map(abs, column)) * height * 8 / top) - level * 8 for column in columns)
        cells = "".join(" ▁▂▃▄▅▆▇█"[max(0, min(8, filled))] * wide for filled in eighths)
        label = short(top) if level == height - 1 else "" if level else "0"
        rows.append([("class:dim", f"{label:>5} │"), ("class:group.files", cells)])
    marks = "".join(("▲" if min(column) < 0 else " ").ljust(wide) for column in columns)
    return [*rows, [("class:warning", " " * 7 + marks)], []]

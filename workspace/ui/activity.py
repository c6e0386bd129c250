"""What is going on, shown above the input: the running command's last lines, sub-agents, todos, and what is queued."""

from __future__ import annotations

import os
import time

from paneldeck.workspace.ui.cells import Row, clipped, padded, width_of
from paneldeck.workspace.ui.sidebar import child_row
from paneldeck.workspace.ui.snapshot import Running, Snapshot

_QUICK_SECONDS = 0.4  # a command that ends sooner would only make the screen jump
_BOXES = {"[x]": ("class:dim", "✓"), "[>]": ("class:accent", "▶"), "[ ]": ("", "○")}
_QUEUED = 3


def elapsed(running: Running) -> str:
    seconds = int(time.monotonic() - running.began)
    return f"{seconds} s" if seconds < 60 else f"{seconds // 60} min {seconds % 60:02} s"


def _command(running: Running | None, width: int, most: int) -> list[Row]:
    if running is None or time.monotonic() - running.began < _QUICK_SECONDS:
        return []
    key = "Ctrl-B Ctrl-B" if os.environ.get("TMUX") else "Ctrl-B"  # tmux keeps the first for itself
    right = f"  {elapsed(running)}" + (f" · {key}: background " if running.movable and width >= 60 else " ")
    left: Row = [("class:warning", " $ "), ("class:strong", clipped(running.command, width - 3 - width_of(right)))]
    lines = running.lines[-most:] or ("(no output yet)",)
    tail: list[Row] = [[("class:faint", " │ "), ("class:dim", clipped(line, width - 4))] for line in lines]
    return [[*padded(left, width - width_of(right)), ("class:dim", right)], *tail]


def _checklist(todos: tuple[str, ...], width: int, most: int) -> list[Row]:
    """A long list shows the part round the item in hand."""
    boxes = [line.lstrip()[:3] for line in todos]
    at = boxes.index("[>]") if "[>]" in boxes else boxes.index("[ ]")
    start = max(0, min(at - 1, len(todos) - most))
    hidden = [f"{n} {where}" for n, where in ((start, "above"), (len(todos) - start - most, "below")) if n > 0]
    heading = f" Todo: {boxes.count('[x]')} of {len(todos)} done" + (f" (… {', '.join(hidden)})" if hidden else "")
    rows: list[Row] = [[("class:dim", clipped(heading, width))]]
    for line, box in list(zip(todos, boxes, strict=True))[start : start + most]:
        (style, mark), indent, text = _BOXES[box], line[: line.index("[")], line.partition(". ")[2]
        rows.append([(style, clipped(f" {indent}{mark} {text}", width))])
    return rows


def draw(snapshot: Snapshot, width: int, height: int) -> list[Row]:
    """`height` is the terminal's, of which most is left to the conversation."""
    most = max(1, min(8, height // 6))
    rows = _checklist(snapshot.todos, width, most) if snapshot.todos and snapshot.working else []
    at_work = [child for child in snapshot.children if child.at_work]
    rows += [[("", " "), *child_row(child, width - 2)] for child in at_work]
    rows += _command(snapshot.running, width, most)
    if (earlier := len(snapshot.queued) - _QUEUED) > 0:
        rows.append([("class:dim", f"   … {earlier} more queued")])
    return rows + [[("class:dim", clipped(f"   queued: {text}", width))] for text in snapshot.queued[-_QUEUED:]]

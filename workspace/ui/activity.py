"""The area above the input line: todos, sub-agents at work, the running command's last lines and queued messages."""

from __future__ import annotations

import os
import time

from paneldeck.workspace.ui.cells import Row, clipped, padded, width_of
from paneldeck.workspace.ui.sidebar import child_row
from paneldeck.workspace.ui.snapshot import Running, Snapshot

_QUICK_SECONDS = 0.4  # a command that ends sooner would only make the screen jump
_KEY_HINT_COLUMNS = 60  # the least width at which the key for the background is shown
_MAX_SECTION_ROWS = 8
_BOXES = {"[x]": ("class:dim", "✓"), "[>]": ("class:accent", "▶"), "[ ]": ("", "○")}
_QUEUED_SHOWN = 3


def elapsed(running: Running) -> str:
    """Format how long the command has been running."""
    seconds = int(time.monotonic() - running.began)
    return f"{seconds} s" if seconds < 60 else f"{seconds // 60} min {seconds % 60:02} s"


def _command_rows(running: Running | None, width: int, max_lines: int) -> list[Row]:
    """Draw the running command and the last lines of its output."""
    if running is None or time.monotonic() - running.began < _QUICK_SECONDS:
        return []
    right = f"  {elapsed(running)} "
    if running.movable and width >= _KEY_HINT_COLUMNS:
        key = "Ctrl-B Ctrl-B" if os.environ.get("TMUX") else "Ctrl-B"  # tmux keeps the first for itself
        right += f"· {key}: background "
    left: Row = [("class:warning", " $ "), ("class:strong", clipped(running.command, width - 3 - width_of(right)))]
    lines = running.lines[-max_lines:] or ("(no output yet)",)
    tail: list[Row] = [[("class:faint", " │ "), ("class:dim", clipped(line, width - 4))] for line in lines]
    return [[*padded(left, width - width_of(right)), ("class:dim", right)], *tail]


def _todo_rows(todos: tuple[str, ...], width: int, max_items: int) -> list[Row]:
    """Draw the todo list. Of a long list, draw only the part around the current item."""
    boxes = [line.lstrip()[:3] for line in todos]
    current = boxes.index("[>]") if "[>]" in boxes else boxes.index("[ ]")
    start = max(0, min(current - 1, len(todos) - max_items))
    end = start + max_items
    hidden = [f"{count} {where}" for count, where in ((start, "above"), (len(todos) - end, "below")) if count > 0]
    heading = f" Todo: {boxes.count('[x]')} of {len(todos)} done"
    if hidden:
        heading += f" (… {', '.join(hidden)})"
    rows: list[Row] = [[("class:dim", clipped(heading, width))]]
    for line, box in zip(todos[start:end], boxes[start:end], strict=True):
        style, mark = _BOXES[box]
        indent = line[: line.index("[")]
        text = line.partition(". ")[2]
        rows.append([(style, clipped(f" {indent}{mark} {text}", width))])
    return rows


def _queued_rows(snapshot: Snapshot, width: int) -> list[Row]:
    """Draw the last of the queued lines, and the keys for them."""
    queued = [f"queued: {text}" for text in snapshot.queued]
    queued += [f"after the turn: {text}" for text in snapshot.after_task]
    lines = queued[-_QUEUED_SHOWN:]
    if hidden := len(queued) - len(lines):
        lines.insert(0, f"… {hidden} more queued")
    if lines:
        lines.append("↑ edits the last one · Ctrl-Q instead of Enter waits until the turn ends")
    return [[("class:dim", clipped(f"   {line}", width))] for line in lines]


def draw(snapshot: Snapshot, width: int, height: int) -> list[Row]:
    """Draw the whole area. `height` is the terminal's, and most of it is left to the conversation."""
    section_rows = max(1, min(_MAX_SECTION_ROWS, height // 6))
    rows: list[Row] = []
    if snapshot.todos and snapshot.working:
        rows += _todo_rows(snapshot.todos, width, section_rows)
    rows += [[("", " "), *child_row(child, width - 2)] for child in snapshot.children if child.at_work]
    rows += _command_rows(snapshot.running, width, section_rows)
    return rows + _queued_rows(snapshot, width)

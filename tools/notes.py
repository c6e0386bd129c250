"""Todos, memories, the scratchpad and the logs."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from paneldeck.panels import memories
from paneldeck.panels.base.deck import LOGS, MEMORIES, SCRATCHPAD, SYSTEM, TODO
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.notes import Logs, Scratchpad
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.text import join_first, one_line, plural, split_lines
from paneldeck.panels.system import System
from paneldeck.panels.todo import MAX_TODO_CHARS, Item, Todo
from paneldeck.tools import todo_lists
from paneldeck.tools.context import Context
from paneldeck.tools.tool import tool

MAX_TODOS = 200
MAX_NOTE_CHARS = 8_000  # in the whole scratchpad, or in one memory's body
MAX_LOG_CHARS = 1_000  # in one entry


@tool("notes", "reads", unlisted=("todos",))
def todo(
    context: Context,
    add: list[str] | None = None,
    parent: int = 0,
    start: list[int] | None = None,
    done: list[int] | None = None,
    remove: list[int] | None = None,
    todos: list[dict[str, Any]] | None = None,
) -> str:
    """Track a task of several steps in P1. add takes texts, nested under parent if given; the others take numbers."""
    texts = [text for text in add or [] if text.strip()]
    if len(texts) > MAX_TODOS or any(len(text) > MAX_TODO_CHARS for text in texts):
        raise Problem(f"There can be {MAX_TODOS} todos of {MAX_TODO_CHARS} characters each. Put more in a note.")
    panel = context.deck.core(TODO, Todo)
    kept: list[Item] = []
    if todos is not None:
        panel, kept = panel.rewritten(todo_lists.entries_of(todos))
    panel = panel.added(texts, parent, context.deck.actor)
    panel = panel.marked(start or [], "started").marked(done or [], "done").removed(remove or [])
    if len(panel.items) > MAX_TODOS:
        raise Problem(f"There can be at most {MAX_TODOS} todos. Remove some.")
    context.deck.change(TODO, panel)
    report = f"{plural(len(panel.unfinished), 'todo')} left."
    if kept:
        names = join_first([f'"{item.text}"' for item in kept], 5)
        report += f" The user's todos stay until you list them as completed or cancelled: {names}."
    return report


@tool("notes", "reads")
def note(context: Context, where: Literal["scratchpad", "log"], text: str, replace: bool = False) -> str:
    """Add text to the scratchpad or the timestamped logs. Both stay in context. replace rewrites the scratchpad."""
    if where == "log":
        if not text.strip():
            raise Problem("The log entry is empty.")
        entry = f"{datetime.now():%Y-%m-%d %H:%M} {one_line(text, MAX_LOG_CHARS)}"
        context.deck.change(LOGS, context.deck.core(LOGS, Logs).added(entry), tell=False)
        return f"Logged, up to the limit of {MAX_LOG_CHARS:,} characters." if len(text) > MAX_LOG_CHARS else "Logged."
    pad = Scratchpad() if replace else context.deck.core(SCRATCHPAD, Scratchpad)
    pad = pad.added(*split_lines(text))
    if len(pad.listed()) > MAX_NOTE_CHARS:
        raise Problem(f"The scratchpad holds at most {MAX_NOTE_CHARS:,} characters. Replace it with less.")
    context.deck.change(SCRATCHPAD, pad, tell=False)
    return "Noted."


@tool("notes", "reads")
def memory(
    context: Context,
    name: str = "",
    summary: str = "",
    body: str = "",
    importance: Literal["critical", "high", "normal", "low"] = "normal",
    labels: list[str] | None = None,
    forget: bool = False,
) -> str:
    """Save a lasting fact about this project for later sessions (P6). Give only a name to read one, and nothing to
    list all."""
    world = context.world
    if (summary or forget) and context.deck.core(SYSTEM, System).read_only:
        raise Problem("This agent cannot change memories.")
    if summary:
        if len(body) > MAX_NOTE_CHARS:
            raise Problem(f"A memory's body holds at most {MAX_NOTE_CHARS:,} characters.")
        memories.remember(world, memories.Memory(name, one_line(summary, 300), importance, tuple(labels or ()), body))
        context.deck.refresh(MEMORIES)
        return "Remembered."
    stored, _ = memories.remembered(world)
    known = {found.name: found for found in stored}
    if not name:
        listing = "\n".join(found.line() for found in known.values())
        context.deck.show(Output("all memories", listing or "There are none.", world.size_limits.output_chars))
        return ""
    path = memories.path_of(world, name)
    if path.stem not in known:
        raise Problem(f"There is no memory {name!r}. To save one, give a summary.")
    if forget:
        path.unlink(missing_ok=True)
        context.deck.refresh(MEMORIES)
        return f"Forgot {known[path.stem].line()}"
    text = f"{known[path.stem].line()}\n{known[path.stem].body}".strip()
    context.deck.show(Output(f"memory {path.stem}", text, world.size_limits.output_chars))
    return ""

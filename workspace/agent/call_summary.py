"""The one line that stands for a tool call, on the screen and in a history."""

from __future__ import annotations

import contextlib
from typing import Any

from paneldeck.panels.base import ranges
from paneldeck.panels.base.console import Console
from paneldeck.panels.base.diffs import hunks
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, plural
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.deck.reports import Said
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Call
from paneldeck.workspace.toolset import Toolset, runs_of

# A history must not keep a copy of text that can go stale, and the outcome already gives the lines.
_UNSHOWN = ("old_text", "new_text", "content", "body", "start_line", "end_line", "timeout")
_GIST_CHARS = 500  # room for a few test summaries
_PLACES_TOLD = 50
_LINE_CHARS, _END_CHARS = 110, 40


def _worded(name: str, value: object) -> str:
    if isinstance(value, str) or value is True:
        return name if value is True else value
    return f"{name} ".removeprefix("ids ") + (", ".join(map(str, value)) if isinstance(value, list) else str(value))


def as_meant(toolset: Toolset, call: Call) -> tuple[str, dict[str, Any]]:
    """The call in our own names, as far as it can be understood."""
    with contextlib.suppress(Problem):
        if tool := toolset.named(call):
            return tool.name, runs_of(call, tool)[0]
    return call.name, arguments_of(call.arguments) or {}


def _both_ends(text: str) -> str:
    """Shorten it to a line. The end of a command, such as the tests that it names, often matters most."""
    whole = " ".join(text.split())
    return whole if len(whole) <= _LINE_CHARS else f"{whole[: _LINE_CHARS - _END_CHARS - 1]}…{whole[-_END_CHARS:]}"


def described(toolset: Toolset, call: Call) -> str:
    """The call in a few words."""
    tool, given = as_meant(toolset, call)
    arguments = {name: value for name, value in given.items() if value not in (None, "")}
    note = arguments.pop("note", "")
    shown = {name: value for name, value in arguments.items() if name not in _UNSHOWN and value is not False}
    words = [_worded(name, value) for name, value in shown.items()]
    return _both_ends(" ".join([tool, *words])) + (f" (note: {one_line(str(note), 600)})" if note else "")


def outcome_of(editor: DeckEditor, failed: bool = False) -> str:
    """Say what came of a call, in a few words. A failure's cause is the last thing that was said."""
    said = editor.said[-1 if failed else 0] if editor.said else Said("done")
    if card := editor.draft.state.cards.get(said.panel):
        gist = card.panel.gist or f"({one_line(card.panel.detail or card.panel.kind, 150)})"
        return f"{card.id} {one_line(gist, _GIST_CHARS)}"
    told = one_line(said.gist, _GIST_CHARS) or one_line(said.text.partition("\n")[0], 90)
    if failed and editor.edits:
        return f"{told} Made: {_all_edits(editor)}"
    return f"{len(editor.edits)} edits: {_all_edits(editor)}" if len(editor.edits) > 1 else told


def _all_edits(editor: DeckEditor) -> str:
    """Tell where each file differs from before the call, by the line numbers that it has after it."""
    told = []
    for path in dict.fromkeys(edit.path for edit in editor.edits):
        own = [edit for edit in editor.edits if edit.path == path]
        changes = hunks(own[0].old, own[-1].new)
        written = ranges.spelt(((hunk.new_start + 1, hunk.new_end) for hunk in changes), _PLACES_TOLD)
        after_gaps = (hunk.new_start + 1 for hunk in changes if hunk.new_start == hunk.new_end)
        removed = ranges.spelt(((line, line) for line in after_gaps), _PLACES_TOLD)
        places = [written and f"new text at {written}", removed and f"lines removed before {removed}"]
        total = f"{plural(len(own[-1].new), 'line')} in all"
        told.append(f"{path}: {'; '.join(filter(None, [*places, total]))}.")
    return " ".join(told)


def failed_callbacks(editor: DeckEditor, since: int) -> str:
    """`since` is where the call's own parts end."""
    cards = filter(None, (editor.draft.state.cards.get(part.panel) for part in editor.parts[since:]))
    consoles = ((card.id, card.panel) for card in cards if isinstance(card.panel, Console))
    return "".join(f" Callback {run.callback}: {run.status} ({id})." for id, run in consoles)

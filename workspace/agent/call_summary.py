"""The one line that stands for a tool call, on the screen and in a history."""

from __future__ import annotations

import contextlib
from typing import Any

from paneldeck.panels.base.console import Console
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.tools import patch_format
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.deck.reports import ToolMessage
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Call
from paneldeck.workspace.toolset import Toolset, own_arguments

# A history must not keep a copy of text that can go stale, and the outcome already names the lines.
_UNSHOWN = ("old_text", "new_text", "edits", "content", "body", "start_line", "end_line", "timeout", "todos", "workdir")
_GIST_CHARS = 500  # room for a few test summaries
_LINE_CHARS = 110
_END_CHARS = 40  # that are kept from the end of a line that is too long


def _format_argument(name: str, value: object) -> str:
    if value is True:
        return name
    if isinstance(value, str):
        return value
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return f"{name} ".removeprefix("ids ") + text


def resolve_call(toolset: Toolset, call: Call) -> tuple[str, dict[str, Any]]:
    """Return the call's tool and arguments under our own names, as far as the call can be understood."""
    with contextlib.suppress(Problem):
        if tool := toolset.named(call):
            arguments = own_arguments(call, tool)
            if tool.name == "apply_patch":
                paths = patch_format.paths_in(str(arguments.get("input", "")), str(arguments.get("folder", "")))
                arguments = {"path": ", ".join(paths)} if paths else arguments
            return tool.name, arguments
    return call.name, arguments_of(call.arguments) or {}


def _shorten_middle(text: str) -> str:
    """Shorten the text to a line. The end of a command, such as the tests that it names, often matters most."""
    whole = " ".join(text.split())
    if len(whole) <= _LINE_CHARS:
        return whole
    return f"{whole[: _LINE_CHARS - _END_CHARS - 1]}…{whole[-_END_CHARS:]}"


def described(toolset: Toolset, call: Call) -> str:
    """Describe the call in a few words."""
    tool, given = resolve_call(toolset, call)
    arguments = {name: value for name, value in given.items() if value not in (None, "")}
    note = arguments.pop("note", "")
    shown = {name: value for name, value in arguments.items() if name not in _UNSHOWN and value is not False}
    words = [_format_argument(name, value) for name, value in shown.items()]
    line = _shorten_middle(" ".join([tool, *words]))
    if note:
        line += f" (note: {one_line(str(note), 600)})"
    return line


def outcome_of(editor: DeckEditor, failed: bool = False) -> str:
    """Say what came of a call, in a few words. A failure's cause is the last thing that was said."""
    messages = editor.said or [ToolMessage("done")]
    said = messages[-1] if failed else messages[0]
    if card := editor.draft.state.cards.get(said.panel):
        gist = card.panel.gist or f"({one_line(card.panel.detail or card.panel.kind, 150)})"
        return f"{card.id} {one_line(gist, _GIST_CHARS)}"
    gists = [said.gist] if failed or not said.gist else [message.gist for message in messages]  # one for each file
    return one_line(" ".join(gists), _GIST_CHARS * len(gists)) or one_line(said.text.partition("\n")[0], 90)


def failed_callbacks(editor: DeckEditor, since: int) -> str:
    """Describe the callbacks whose output was added to the result. `since` is where the call's own parts end."""
    text = ""
    for part in editor.parts[since:]:
        card = editor.draft.state.cards.get(part.panel)
        if card and isinstance(card.panel, Console):
            text += f" Callback {card.panel.callback}: {card.panel.status} ({card.id})."
    return text

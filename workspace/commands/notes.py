"""The core panels, changed by the user with the tools that the model uses."""

from __future__ import annotations

import io
import shlex
from functools import partial
from typing import Any

from paneldeck.panels import memories
from paneldeck.panels.base import deck
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.spine import Spine
from paneldeck.tools import callbacks, notes, project, shell, spine
from paneldeck.tools.context import Context
from paneldeck.workspace.commands.command import command, number_in, words_of
from paneldeck.workspace.commands.run_as_user import act, show_panel
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Shown

_CONTROL_KEYS = {"^C": "\x03", "^D": "\x04"}


def _number(word: str) -> int:
    number = number_in(word)
    if number is None:
        raise Problem(f"Expected a number, not {word!r}.")
    return number


def _split_first_word(text: str) -> tuple[str, str]:
    """Split the text into its first word, which may be quoted, and the rest as it was typed."""
    source = io.StringIO(text)
    lexer = shlex.shlex(source, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return lexer.get_token() or "", source.read().strip()
    except ValueError as error:
        raise Problem(f"Cannot read {text!r}: {error}.") from None


@command("todo", "[TEXT | under N TEXT | start|done|remove N...]")
async def todo(controller: Controller, text: str) -> Shown:
    """Show or change the todos"""
    verb, _, rest = text.partition(" ")
    changes: dict[str, Any] = {"add": [rest if verb == "add" else text]}
    if verb in ("start", "done", "remove") and rest[:1].isdigit():
        changes = {verb: [_number(word) for word in words_of(rest)]}
    elif verb == "under" and rest[:1].isdigit():
        parent, _, item = rest.partition(" ")
        if not item:
            raise Problem("Usage: /todo under N TEXT")
        changes = {"parent": _number(parent), "add": [item]}
    await act(controller, partial(notes.todo, **changes))
    return show_panel(controller.session.deck, deck.TODO)


@command("note", "[TEXT|clear]")
async def note(controller: Controller, text: str) -> Shown:
    """Show, add to or clear the scratchpad"""
    clears = text == "clear"
    await act(controller, partial(notes.note, where="scratchpad", text="" if clears else text, replace=clears))
    return show_panel(controller.session.deck, deck.SCRATCHPAD)


@command("log", "[TEXT]")
async def log(controller: Controller, text: str) -> Shown:
    """Show the logs, or add a timestamped line"""
    if text:
        await act(controller, partial(notes.note, where="log", text=text))
    return show_panel(controller.session.deck, deck.LOGS)


@command("memory", "[NAME [SUMMARY] | forget NAME]")
async def memory(controller: Controller, text: str) -> str:
    """List, open, save or forget the project's memories"""
    world = controller.session.world
    name, rest = _split_first_word(text)
    if not name:
        lines = [found.line() for found in memories.remembered(world)[0]] or ["There are no memories."]
        return "\n".join([*lines, f"They are Markdown files in {memories.folder(world)}"])
    given: dict[str, Any] = {"name": rest, "forget": True} if name == "forget" else {"name": name, "summary": rest}
    return await act(controller, partial(notes.memory, **given), show=True)


@command("tree", "[open|close PATH | filter GLOB | describe PATH TEXT]")
async def tree(controller: Controller, text: str) -> Shown:
    """Show or change the tree of the project's files"""
    verb, rest = _split_first_word(text)
    if verb not in ("", "open", "close", "filter", "describe"):
        raise Problem("Choose open, close, filter or describe.")
    if verb:
        path, remark = _split_first_word(rest) if verb == "describe" else (rest, "")
        await act(controller, lambda context: project.tree(context, verb, path, remark))  # type: ignore[arg-type]
    return show_panel(controller.session.deck, deck.TREE)


@command("callback", "[NAME [GLOB COMMAND]]", unmasked=True)
async def callback(controller: Controller, text: str) -> Shown:
    """List the commands that run after edits, or define one. With only a name, remove that one"""
    name, rest = _split_first_word(text)
    glob, script = _split_first_word(rest)
    if glob and not script:
        raise Problem("Add the command after the glob.")
    if name:
        await act(controller, partial(callbacks.callback, name=name, glob=glob, command=script))
    return show_panel(controller.session.deck, deck.CALLBACKS)


@command("send", "ID TEXT", unmasked=True)
async def send(controller: Controller, text: str) -> str:
    """Type a line into a background process. ^C and ^D send those keys"""
    conversation = controller.session.conversation
    typed_id, _, line = text.partition(" ")
    id = deck.normal_id(typed_id)
    keys = _CONTROL_KEYS.get(line, line + "\n")
    before = conversation.state.cards.get(id)
    said = await act(controller, partial(shell.console, id=id, keys=keys))
    after = conversation.state.cards.get(id)
    new_output = after.panel.correction(before.panel) if before and after else None
    return new_output or said


@command("watch", "ID [PATTERN]")
async def watch(controller: Controller, text: str) -> str:
    """Wake the agent when a background process prints a pattern or ends"""
    id, _, pattern = text.partition(" ")
    await act(controller, partial(shell.console, id=id, until=pattern, watch=True))
    alarm = controller.session.conversation.state.core(deck.SPINE, Spine).alarms[-1]
    return f"The agent is {alarm.written()}, and will be woken."


@command("timer", "SECONDS TEXT")
async def timer(controller: Controller, text: str) -> str:
    """Wake the agent with a message after a delay"""
    delay, _, message = text.partition(" ")
    seconds = _number(delay)
    return await act(controller, partial(spine.set_timer, seconds=seconds, message=message or "time is up"))


@command("spine", "[clear]")
async def spine_(controller: Controller, text: str) -> Shown:
    """Show watchers, timers and notifications, or cancel them"""

    def clear(context: Context) -> None:
        context.deck.change(deck.SPINE, Spine(folder=context.deck.core(deck.SPINE, Spine).folder))

    if text == "clear":
        await act(controller, clear)
    elif text:
        raise Problem("Usage: /spine [clear]")
    return show_panel(controller.session.deck, deck.SPINE)

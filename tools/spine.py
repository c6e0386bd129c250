"""Arranging for things to happen later, and asking the person."""

from __future__ import annotations

import time

from paneldeck.panels.callbacks import Callback, Callbacks
from paneldeck.panels.deck import CALLBACKS, SPINE
from paneldeck.panels.errors import Problem
from paneldeck.panels.spine import MAX_SECONDS, Alarm, Spine
from paneldeck.panels.text import one_line
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import tool


@tool("questions")
def ask_person(context: Context, question: str, options: list[str] | None = None) -> str:
    """Ask the person something that only they can decide, and wait for the answer."""
    return context.ask(question, options or [])


@tool("timers")
def set_timer(context: Context, seconds: float, message: str) -> str:
    """Be notified after a delay, even if your turn has ended."""
    if not 0 < seconds <= MAX_SECONDS:
        raise Problem(f"A timer runs for over 0 and at most {MAX_SECONDS:,} seconds.")
    alarm = Alarm(time.time() + seconds, one_line(message, 300))
    context.deck.change(SPINE, context.deck.core(SPINE, Spine).setting(alarm), tell=False)
    return f"Timer set for {seconds:g} s."


@tool("callbacks", writes=True)
def callback(context: Context, name: str, glob: str = "", command: str = "", blocking: bool = True) -> str:
    """Run a command after each edit to files that match glob; $PANELDECK_FILES lists them. Without a command, remove
    the callback."""
    panel = context.deck.core(CALLBACKS, Callbacks)
    if not command:
        context.deck.change(CALLBACKS, panel.removing(name), tell=False)
        return f"Removed {name}."
    defined = panel.defining(Callback(one_line(name, 40), glob or "*", command, blocking))
    context.permit(Permission("callback", command, lambda: f"after every edit to {glob or '*'}"))
    context.deck.change(CALLBACKS, defined, tell=False)
    return f"Defined {name}."

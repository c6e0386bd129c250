"""The tools that set a timer and ask the user a question."""

from __future__ import annotations

import time

from paneldeck.panels.base.deck import SPINE
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.spine import MAX_SECONDS, Alarm, Spine
from paneldeck.tools.context import Context
from paneldeck.tools.tool import tool


def set_alarm(context: Context, alarm: Alarm) -> None:
    context.deck.change(SPINE, context.deck.core(SPINE, Spine).setting(alarm), tell=False)


@tool("questions", "reads")
def ask_person(context: Context, question: str, options: list[str] | None = None) -> str:
    """Ask the user something that only they can decide, and wait for the answer."""
    return context.ask(question, options or [])


@tool("timers", "reads")
def set_timer(context: Context, seconds: float, message: str) -> str:
    """Be notified after a delay, even if your turn has ended."""
    if not 0 < seconds <= MAX_SECONDS:
        raise Problem(f"A timer runs for over 0 and at most {MAX_SECONDS:,} seconds.")
    alarm = Alarm(time.time() + seconds, one_line(message, 300))
    set_alarm(context, alarm)
    return f"Timer set for {seconds:g} s."

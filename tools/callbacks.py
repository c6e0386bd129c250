"""Defining callbacks, and running them after edits. A failure is a console that the next run replaces."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.callbacks import Callback, Callbacks
from paneldeck.panels.console import Console
from paneldeck.panels.deck import CALLBACKS
from paneldeck.panels.errors import Problem
from paneldeck.panels.sources import disk
from paneldeck.panels.sources.folders import glob_matcher
from paneldeck.panels.spine import Alarm
from paneldeck.panels.text import one_line
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.shell import finished
from paneldeck.tools.spine import set_alarm
from paneldeck.tools.tool import tool

EDITING_TOOLS = ("edit_file", "write_file")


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


def run_after(context: Context, configured: Sequence[Callback], edited: Sequence[Path]) -> None:
    world, deck = context.world, context.deck
    for each in (*configured, *deck.core(CALLBACKS, Callbacks).defined):
        wanted = glob_matcher(each.glob)
        paths = [path for path in dict.fromkeys(edited) if wanted(world.name(path))]
        if not paths or context.stop.is_set():
            continue
        for card in deck.open_cards():
            if isinstance(card.panel, Console) and card.panel.callback == each.name and not card.standing.gone:
                card.panel.release(world)
                deck.retire(card, f"replaced by a newer run of {each.name}")
        env = {"PANELDECK_FILES": "\n".join(map(world.name, paths))}
        if each.blocking:
            _wait_for(context, each, paths, env)
        else:
            _leave_running(context, each, env)


def _wait_for(context: Context, each: Callback, paths: list[Path], env: dict[str, str]) -> None:
    before = {path: disk.read(path, path.name) for path in paths if path.exists()}
    console = finished(context, each.command, each.timeout, env)
    for path, old in before.items():  # a formatter's work on the edit is part of the edit, for undo
        with contextlib.suppress(Problem):
            if (new := disk.read(path, path.name)) != old:
                context.about_to_write(path, old, new)
    if console.status.startswith("exit 0"):
        context.deck.say(f"Callback {each.name} passed.")
    else:
        context.deck.say(f"Callback {each.name} failed:")
        context.deck.show(replace(console, callback=each.name))


def _leave_running(context: Context, each: Callback, env: dict[str, str]) -> None:
    process = context.world.processes.start(each.command, background=True, env=env)
    console = Console(one_line(context.world.secrets.mask(each.command)), "", 0, "running", process.handle, each.name)
    alarm = Alarm(time.time() + each.timeout, "", context.deck.put(console))
    set_alarm(context, alarm)

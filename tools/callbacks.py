"""Defining callbacks, and running them after edits. A failure is a console that the next run replaces."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.base.console import RUNNING, Console
from paneldeck.panels.base.deck import CALLBACKS
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.callbacks import Callback, Callbacks
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.globs import glob_matcher
from paneldeck.panels.spine import Alarm
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.shell import finished
from paneldeck.tools.spine import set_alarm
from paneldeck.tools.tool import tool


@tool("callbacks", "runs")
def callback(context: Context, name: str, glob: str = "", command: str = "", blocking: bool = True) -> str:
    """Run a command after each edit to files that match glob; $PANELDECK_FILES lists them. Without a command, remove
    the callback."""
    panel = context.deck.core(CALLBACKS, Callbacks)
    if not command:
        context.deck.change(CALLBACKS, panel.removing(name), tell=False)
        return f"Removed {name}."
    confined = context.confines()
    defined = panel.defining(Callback(one_line(name, 40), glob or "*", command, blocking, confined=confined))
    context.permit(Permission("callback", command, lambda: f"after every edit to {glob or '*'}", confined))
    context.deck.change(CALLBACKS, defined, tell=False)
    return f"Defined {name}."


def due(context: Context, configured: Sequence[Callback], edited: Sequence[Path]) -> list[tuple[Callback, list[str]]]:
    """The callbacks that these edits set off, each with its files."""
    names = list(map(context.world.name, edited))
    defined = context.deck.core(CALLBACKS, Callbacks).defined
    every = (*configured, *(replace(each, confined=each.confined or context.confines()) for each in defined))
    return [(each, files) for each in every if (files := list(filter(glob_matcher(each.glob), names)))]


def run(context: Context, each: Callback, files: list[str]) -> None:
    """It also takes the files of the run that it replaces, so that a pass on one file hides no failure in another."""
    world, deck = context.world, context.deck
    for card in deck.open_cards():
        if isinstance(old := card.panel, Console) and old.callback == each.name and not card.standing.gone:
            if not old.passed:
                files = [*(name for name in old.files if world.resolve(name).exists()), *files]
            old.release(world)
            deck.retire(card, f"replaced by a newer run of {each.name}")
    try:
        each = replace(each, command=world.secrets.restored(each.command))
    except Problem as problem:
        return deck.announce(f"Callback {each.name}: {problem} Define it again.")
    return (_wait_for if each.blocking else _leave_running)(context, each, tuple(dict.fromkeys(files)))


def _variables(files: tuple[str, ...]) -> dict[str, str]:
    return {"PANELDECK_FILES": "\n".join(files)}


@contextlib.contextmanager
def adopting(context: Context, edited: Iterable[Path]) -> Iterator[None]:
    """A formatter's work on an edit is part of the edit, for undo."""
    with context.world.write_lock.turn() if (edited := list(edited)) else contextlib.nullcontext():
        before = {path: disk.read(path, path.name) for path in edited if path.exists()}
        try:
            yield
        finally:
            for path, old in before.items():
                with contextlib.suppress(Problem):
                    if (new := disk.read(path, path.name)) != old:
                        context.about_to_write(path, old, new)


def _wait_for(context: Context, each: Callback, files: tuple[str, ...]) -> None:
    with adopting(context, map(context.world.resolve, files)):
        console = finished(context, each.command, each.timeout, each.confined, _variables(files))
    if console.passed:
        context.deck.say(f"Callback {each.name} passed.")
    else:
        context.deck.announce(f"Callback {each.name} {'was interrupted' if context.stop.is_set() else 'failed'}.")
        context.deck.show(replace(console, callback=each.name, files=files))


def _leave_running(context: Context, each: Callback, files: tuple[str, ...]) -> None:
    with context.recording(each.command, each.confined):
        process = context.world.processes.start(
            each.command, background=True, env=_variables(files), confined=each.confined
        )
    title = one_line(context.world.secrets.mask(each.command))
    console = Console(title, "", 0, RUNNING, process.handle, each.name, files)
    alarm = Alarm(time.time() + each.timeout, "", context.deck.put(console))
    set_alarm(context, alarm)

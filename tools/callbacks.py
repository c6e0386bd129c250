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
from paneldeck.tools.shell import run_to_end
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
    """Return the callbacks that these edits set off, each with the files that it matches."""
    names = list(map(context.world.name, edited))
    panel = context.deck.core(CALLBACKS, Callbacks)
    defined = [replace(each, confined=each.confined or context.confines()) for each in panel.defined]
    triggered = []
    for each in (*configured, *defined):
        if files := list(filter(glob_matcher(each.glob), names)):
            triggered.append((each, files))
    return triggered


def run(context: Context, each: Callback, files: list[str]) -> None:
    """Run a callback on the files, in place of its last run.

    Unless that run passed, its files are included, so that a pass on one file hides no failure in another.
    """
    files = [*_retire_earlier_runs(context, each.name), *files]
    try:
        each = replace(each, command=context.world.secrets.restored(each.command))
    except Problem as problem:
        context.deck.announce(f"Callback {each.name}: {problem} Define it again.")
        return
    unique_files = tuple(dict.fromkeys(files))
    if each.blocking:
        _wait_for(context, each, unique_files)
    else:
        _leave_running(context, each, unique_files)


def _retire_earlier_runs(context: Context, callback_name: str) -> list[str]:
    """End and close a callback's consoles. Return the files that still exist of those that did not pass."""
    world = context.world
    files: list[str] = []
    for card in context.deck.open_cards():
        console = card.panel
        if isinstance(console, Console) and console.callback == callback_name and not card.standing.gone:
            if not console.passed:
                files = [name for name in console.files if world.resolve(name).exists()] + files
            console.release(world)
            context.deck.retire(card, f"replaced by a newer run of {callback_name}")
    return files


def _variables(files: tuple[str, ...]) -> dict[str, str]:
    return {"PANELDECK_FILES": "\n".join(files)}


@contextlib.contextmanager
def adopting(context: Context, edited: Iterable[Path]) -> Iterator[None]:
    """Record, for undo, changes to the edited files within the block, such as a formatter's, as part of the edit."""
    paths = list(edited)
    lock = context.world.write_lock.turn() if paths else contextlib.nullcontext()
    with lock:
        before = {path: disk.read(path, path.name) for path in paths if path.exists()}
        try:
            yield
        finally:
            for path, old in before.items():
                with contextlib.suppress(Problem):
                    new = disk.read(path, path.name)
                    if new != old:
                        context.about_to_write(path, old, new)


def _wait_for(context: Context, each: Callback, files: tuple[str, ...]) -> None:
    with adopting(context, map(context.world.resolve, files)):
        console = run_to_end(context, each.command, each.timeout, each.confined, _variables(files))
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

"""Running commands, and talking to those that run in the background."""

from __future__ import annotations

import time
from dataclasses import replace

from paneldeck.panels.base.console import Console
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.processes.process import Process
from paneldeck.panels.sources.processes.shell_folder import may_move
from paneldeck.panels.spine import MAX_SECONDS, Alarm
from paneldeck.panels.world import World
from paneldeck.tools import lasting_cd
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.spine import set_alarm
from paneldeck.tools.tool import Outcome, tool

DEFAULT_SECONDS = 120  # a command's time limit
MOST_SECONDS = 3_600  # the longest time limit or wait
WATCH_SECONDS = 600  # how long a watcher lasts by default
_WAIT_SECONDS = 30  # how long `console` waits by default
_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 0.3  # how long a background process gets to react before its output is read
_ABOUT_CONSOLE = "console(id, until?, keys?), of the group consoles, waits for a regex in its output or sends it keys."
_CTRL_C = "\x03"


def _check_seconds(seconds: float, most: int) -> float:
    """Return the seconds, or raise `Problem` if they are out of range."""
    if not 0 < seconds <= most:
        raise Problem(f"The time must be over 0 and at most {most:,} seconds. For longer, use background.")
    return seconds


def run_to_end(
    context: Context,
    command: str,
    seconds: float,
    confined: bool,
    env: dict[str, str] | None = None,
) -> Console:
    """Run a command in the project's root, to its end, its time limit or an interrupt."""
    world = context.world
    with context.recording(command, confined):
        process = world.processes.start(command, env=env, confined=confined)
        status = world.processes.wait_or_end(process, seconds, context.stop)
    world.invalidate_caches()
    return _console_of(process, world, status)


def _console_of(process: Process, world: World, status: str = "") -> Console:
    console = Console.of(process, world, status)
    if not (status or console.live) and process.left_processes_running():
        return replace(console, status=f"{console.status}; it left processes running, which end with the session")
    return console


@tool("core", "runs", judged=True, unlisted=("workdir",))
def run_command(
    context: Context, command: str, timeout: float = DEFAULT_SECONDS, background: bool = False, workdir: str = ""
) -> Outcome:
    """Run a bash command with no input. timeout is in seconds (120). Set background for servers."""
    return _run(context, Permission("command", command, confined=context.confines()), timeout, background, workdir)


@tool("sandbox", "runs")
def run_outside(
    context: Context, command: str, reason: str, timeout: float = DEFAULT_SECONDS, background: bool = False
) -> Outcome:
    """run_command runs in a sandbox, with no network, and writes only in the project and $TMPDIR. If that is in the
    way, this asks the user to run a command outside it."""
    return _run(context, Permission("outside", command, lambda: reason), timeout, background)


def _run(context: Context, permission: Permission, timeout: float, background: bool, workdir: str = "") -> Outcome:
    """Run the command that is the permission's subject, once it is allowed.

    It starts in the current folder, and may change that. With a `workdir` it starts there, and does not.
    """
    world = context.world
    command = permission.subject
    if not command.strip():
        raise Problem("The command is empty.")
    _check_seconds(timeout, MOST_SECONDS)
    if not workdir:
        lasting_cd.require_current(context)
    permission = replace(permission, folder=lasting_cd.start_of(context, workdir))
    context.permit(permission)
    world.secrets.learn_project(command, world.root / permission.folder)
    world.secrets.learn_git_history(command)
    if background:
        started = _run_in_background(context, permission)
        context.deck.show(started)
        return _ABOUT_CONSOLE if started.live and context.deck.actor == "model" else None
    return _run_in_foreground(context, permission, timeout, lasts=not workdir)


def _run_in_foreground(context: Context, permission: Permission, timeout: float, lasts: bool) -> Outcome:
    world = context.world
    command = permission.subject
    with context.recording(command, permission.confined, permission.folder):
        process = world.processes.start(command, confined=permission.confined, folder=permission.folder)
        status = world.processes.wait_or_end(process, timeout, context.stop, movable=True)
    world.invalidate_caches()
    console = _console_of(process, world, status)
    if console.live:
        context.deck.show(console)
        moved = "The user has moved it to the background, where it continues with no time limit"
        return f"{moved}; {lasting_cd.stay(context)}." if may_move(command) else f"{moved}."
    if console.code is None and not context.stop.is_set():
        console = _remarked(console, "give a longer timeout, or set background")
    reported = None if console.code is None else process.last_folder()
    return _remarked(console, lasting_cd.settle(context, permission, reported, lasts))


def _remarked(console: Console, remark: str) -> Console:
    return replace(console, status=f"{console.status}; {remark}") if remark else console


def _run_in_background(context: Context, permission: Permission) -> Console:
    command = permission.subject
    confined = permission.confined
    with context.recording(command, confined, permission.folder):
        process = context.world.processes.start(command, background=True, confined=confined, folder=permission.folder)
        process.wait(_SETTLE_SECONDS, context.stop)
    console = _console_of(process, context.world)
    if console.status == "exit 0" and not confined:  # the sandbox adds its own note
        console = _remarked(console, "it has ended, and so has anything that it started with &")
    if may_move(command) and not console.live:
        console = _remarked(console, lasting_cd.stay(context))
    return replace(console, process=process.handle)


def _current_console(context: Context, id: str) -> Console:
    """Return a background process's console with its latest output. Raise `Problem` for any other panel."""
    panel = context.deck.card(id).panel
    fresh = panel.refresh(context.world) if isinstance(panel, Console) and panel.process else None
    if not isinstance(fresh, Console):
        raise Problem(f"{id} is not a background process. run_command with background starts one.")
    return fresh


@tool("consoles", "runs", judged=True)
def console(
    context: Context, id: str, keys: str = "", until: str | None = None, timeout: float = 0, watch: bool = False
) -> str:
    """Send keys to a background process (\\n is Enter, \\u0003 Ctrl-C), or wait until its new output matches a regex
    ("" for its exit). With watch, return at once and be notified."""
    card = context.deck.card(id)
    panel = _current_console(context, id)
    seen = card.panel.position if isinstance(card.panel, Console) else 0
    if not keys and not card.standing.changed:
        seen = 0  # it may have been printed while the process started, before anyone could ask
    panel.matches(until or "", seen, context.world)  # from here on, the line cannot slip by
    process = context.world.processes.find(panel.process) if keys else None
    if process:
        if keys != _CTRL_C:
            confined = process.sandbox is not None
            folder = context.world.name(process.folder)
            context.permit(Permission("keys", keys, lambda: f"to {panel.title}", confined, folder=folder))
        process.send(keys)
        process.wait(_SETTLE_SECONDS if until is None else 0, context.stop)
    if watch:
        seconds = _check_seconds(timeout or WATCH_SECONDS, MAX_SECONDS)
        alarm = Alarm(time.time() + seconds, until or "", card.id, seen)
        set_alarm(context, alarm)
        return f"Set: {alarm.written()}. You will be woken if you end your turn."
    if keys and until is None:
        outcome = "Sent."
    else:
        outcome = _wait_for_output(context, id, until or "", seen, timeout or _WAIT_SECONDS)
    context.deck.refresh(card.id)
    return outcome


def _wait_for_output(context: Context, id: str, pattern: str, seen: int, seconds: float) -> str:
    """Wait until output after position `seen` matches, the process ends or time runs out, and say which."""
    deadline = time.monotonic() + _check_seconds(seconds, MOST_SECONDS)
    while True:
        panel = _current_console(context, id)
        line = panel.matches(pattern, seen, context.world)
        if line is not None:
            return f"Matched: {line}"
        if not panel.live:
            return f"It has ended: {panel.status}."
        if time.monotonic() > deadline or context.stop.wait(_POLL_SECONDS):
            return _still_running(panel, pattern, seconds, context.world)


def _still_running(panel: Console, pattern: str, seconds: float, world: World) -> str:
    line = panel.matches(pattern, 0, world)
    if line is not None:
        return f"It is still running, and no new line matched. An earlier one did: {line}"
    return f"It is still running after a wait of up to {seconds:g} s. Wait again with a longer timeout, or set watch."

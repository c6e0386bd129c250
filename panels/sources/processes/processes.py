"""Runs commands so that they always return.

Each has bounded output, and a process session of its own, away from the user's terminal. None outlives paneldeck's
session, even if paneldeck is killed.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import shutil
import struct
import termios
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.processes.guard import Guard
from paneldeck.panels.sources.processes.process import Process
from paneldeck.panels.sources.processes.reaper import Reaper
from paneldeck.panels.sources.processes.sandbox import Sandbox
from paneldeck.panels.sources.processes.shell_folder import FolderReport, may_move, written_from_root
from paneldeck.panels.sources.processes.variables import Variables
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.sources.system import launcher, working_folder

MAX_BACKGROUND = 32
MAX_COMMAND_BYTES = 131_000  # Linux takes no longer argument
_TERMINAL_ROWS = 50
_TERMINAL_COLUMNS = 160
# Keeps programs from waiting for a user, and from buffering or colouring their output.
_UNATTENDED_ENV = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    "GIT_TERMINAL_PROMPT": "0",
    "GH_PROMPT_DISABLED": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
    "NO_COLOR": "1",
    "TERM": "dumb",
}


@functools.cache
def _find_shell(path: str | None) -> str:
    return shutil.which("bash", path=path) or "/bin/sh"


def _launch(
    arguments: Sequence[str],
    env: Mapping[str, str],
    passed: Sequence[int],
    cwd: Path,
    streams: tuple[launcher.Stream, launcher.Stream] | None,
    on_terminal: bool,
    report: FolderReport | None,
) -> tuple[launcher.Child, int]:
    """Start a child under a reaper. Return the child, and the file descriptor from which to read its output."""
    if report:
        passed = [*passed, report.fd]
    source, sink = os.openpty() if on_terminal else os.pipe()
    reaper = None
    try:
        reaper = Reaper([source])
        if on_terminal:
            fcntl.ioctl(sink, termios.TIOCSWINSZ, struct.pack("4H", _TERMINAL_ROWS, _TERMINAL_COLUMNS, 0, 0))
            os.set_blocking(source, False)
            child = launcher.launch_on_terminal(arguments, cwd, env, sink, passed)
        else:
            stdin, stdout = streams or (launcher.DEVNULL, sink)
            child = launcher.launch(arguments, cwd, env, stdin, stdout, stderr=sink, passed=passed)
        reaper.watch(child)
        return child, source
    except (OSError, ValueError):
        if reaper:
            reaper.dismiss()
        os.close(source)
        raise
    finally:
        os.close(sink)


def _discard(launched: tuple[launcher.Child, int]) -> None:
    child, source = launched
    child.wait()
    os.close(source)


class Processes:
    """The commands that one agent has started."""

    def __init__(self, root: Path, project_state: Path, secrets: Secrets) -> None:
        self._root = root
        self._secrets = secrets
        self.sandbox = Sandbox(root)
        self.guard = Guard(root, project_state)
        self.variables = Variables(root, self.sandbox)
        self._running: dict[str, Process] = {}
        self._background: dict[str, Process] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.awaited: Process | None = None  # the command that holds up the work
        self._group = weakref.WeakSet([self])  # a session's, and its sub-agents'

    def subscribe(self, on_change: Callable[[], None]) -> None:
        """Have `on_change` called, from any thread, when a console prints or a command starts or ends."""
        self.on_change = on_change

    def work_beside(self, parent: Processes) -> None:
        """Share a parent agent's sandbox, guard and variables, and count in its `any_running`."""
        self.sandbox = parent.sandbox
        self.guard = parent.guard
        self.variables = parent.variables
        self._group = parent._group
        self._group.add(self)

    def any_running(self) -> bool:
        """Tell whether anything that the session or its sub-agents started is still running."""
        started = (process for member in list(self._group) for process in list(member._running.values()))
        return any(process.code is None or process.lingering for process in started)

    def start(
        self,
        command: str,
        background: bool = False,
        env: Mapping[str, str] | None = None,
        streams: tuple[launcher.Stream, launcher.Stream] | None = None,
        cwd: Path | None = None,
        confined: bool = False,
        folder: str | None = None,
    ) -> Process:
        """Start a shell command, in the sandbox if `confined` is set.

        A background process gets a terminal of its own, so it can take keys. With `streams` for its stdin and stdout,
        only its stderr is kept as output. With a `folder`, named from the root, it starts there, and in the
        foreground it reports where it ends.
        """
        if "\0" in command:
            raise Problem("A command cannot contain a NUL character.")
        if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise Problem(f"The command is over the limit of {MAX_COMMAND_BYTES:,} bytes. Put its text in a file.")
        if gone := working_folder.absence(cwd or self._root):
            raise Problem(f"Cannot start the command. {gone}")
        if background:
            self._check_room()
        shell = _find_shell(os.environ.get("PATH"))
        start = self._root / (folder or ".")
        followed = folder is not None and not background and may_move(command)
        base = {**self._secrets.environment(), **_UNATTENDED_ENV}
        environment = self.variables.environment(base, env or {}, confined)
        env = self._secrets.without_keys(environment.variables)
        watch = None
        try:
            report = FolderReport() if followed or start != self._root else None
            arguments = report.arguments(shell, command, start, followed) if report else [shell, "-c", command]
            launch = functools.partial(
                _launch, cwd=cwd or self._root, streams=streams, on_terminal=background, report=report
            )
            with contextlib.ExitStack() as on_failure:
                if confined:
                    self.sandbox.fault()
                    watch = self.guard.watch(self.sandbox.policy().watched)
                    on_failure.callback(watch.finish)
                    child, source = self.sandbox.start(
                        [*environment.prefix, *arguments], env, launch, _discard, background
                    )
                else:
                    child, source = launch(arguments, env, ())
                on_failure.pop_all()
        except OSError as error:
            raise Problem(f"Cannot start the command: {error.strerror}.") from None
        sandbox = self.sandbox if confined else None
        written = written_from_root(command, folder or ".")
        process = Process(written, child, source, self._secrets, sandbox, watch, start, report)
        self._running = {key: old for key, old in self._running.items() if old.code is None or old.lingering}
        self._running[process.handle] = process
        if background:
            self._add_to_background(process)
        return process

    def _check_room(self) -> None:
        if sum(each.code is None for each in self._background.values()) >= MAX_BACKGROUND:
            raise Problem(
                f"{MAX_BACKGROUND} background processes are running, which is the limit. Close one to end it."
            )

    def _add_to_background(self, process: Process) -> None:
        process.on_change = lambda: self.on_change()
        self._background[process.handle] = process

    def wait_or_end(
        self, process: Process, seconds: float, stop: threading.Event, movable: bool = False, shown: bool = True
    ) -> str:
        """Wait until the process ends or is moved to the background, and return "".

        At the time limit or an interrupt, end it and return the reason.
        """
        deadline = time.monotonic() + seconds
        process.movable = movable
        if shown:
            self.awaited = process
        self.on_change()
        try:
            while not (process.wait(0, stop) or process.moved):
                if stop.is_set() or time.monotonic() > deadline:
                    process.movable = False
                    process.end()
                    return "interrupted" if stop.is_set() else f"timed out after {seconds:g} s"
            return ""
        finally:
            if self.awaited is process:
                self.awaited = None

    def move_to_background(self) -> None:
        """Move the command that holds up the work to the background, if it may be moved."""
        process = self.awaited
        if process and process.movable:
            self._check_room()
            self._add_to_background(process)
            process.moved = True

    def find(self, handle: str) -> Process | None:
        """Return the background process with this handle, if there is one."""
        return self._background.get(handle)

    def end_all(self) -> list[str]:
        """End every process that still runs, and return their commands."""
        ended = [process for process in self._running.values() if process.lingering]
        for process in ended:
            process.end()
        self._running.clear()
        return [process.command for process in ended]

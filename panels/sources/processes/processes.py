"""Runs commands so that they always return: each in a session of its own, away from the person's terminal,
with bounded output. None outlives the session, even if we are killed.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import math
import os
import selectors
import shutil
import struct
import termios
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.processes.guard import Guard, Watch
from paneldeck.panels.sources.processes.output_buffer import OutputBuffer
from paneldeck.panels.sources.processes.process_tree import ProcessTree
from paneldeck.panels.sources.processes.reaper import Reaper
from paneldeck.panels.sources.processes.sandbox import CUT_SHORT, Sandbox
from paneldeck.panels.sources.search.patterns import Pattern
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.sources.system import launcher, working_folder

MAX_BACKGROUND, _MOST_LOOKOUTS, _TAIL_CHARS, _DRAINING_SECONDS = 32, 20, 8_000, 0.1
MAX_COMMAND_BYTES = 131_000  # Linux takes no longer argument
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    "GIT_TERMINAL_PROMPT": "0",
    "GH_PROMPT_DISABLED": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
    "NO_COLOR": "1",
    "TERM": "dumb",
}


@dataclass
class _Lookout:
    """Reads all that is printed as it comes, since the line may be gone from the printout when someone next asks."""

    pattern: Pattern
    line: str | None


class Process:
    def __init__(
        self,
        command: str,
        child: launcher.Child,
        source: int,
        secrets: Secrets,
        sandbox: Sandbox | None,
        watch: Watch | None,
    ) -> None:
        self._watch = watch
        self.sandbox = sandbox  # that it runs in
        self.command, self.handle, self.began = command, os.urandom(6).hex(), time.monotonic()
        self.movable = self.moved = False  # to the background, by the person
        self.on_change: Callable[[], None] = lambda: None
        self._child, self._source, self._secrets = child, source, secrets
        self._output, self._family = OutputBuffer(), ProcessTree(child)
        self._latest: tuple[str, int] | None = None
        self._lookouts: dict[tuple[str, int], _Lookout] = {}
        self._lock = threading.Lock()
        self._ended = threading.Event()
        if watch:
            watch.begin(self._say, self._family.end)
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        """Reads to the end. A child left in the background may hold the pipe long after the process has ended."""
        exited = math.inf
        with contextlib.suppress(OSError), selectors.DefaultSelector() as source:  # a PTY's end is an error
            source.register(self._source, selectors.EVENT_READ)
            while True:
                if source.select(None if self._ended.is_set() else _DRAINING_SECONDS):
                    if not (chunk := os.read(self._source, 1 << 16)):
                        break
                    self._take(chunk)
                    self.on_change()
                if self._child.poll() is not None:
                    exited = min(exited, time.monotonic())
                if time.monotonic() - exited >= _DRAINING_SECONDS:
                    self._conclude()
        self._take(b"")
        self._child.wait()  # closing a PTY earlier would hang up on a process that is still exiting
        with self._lock:
            os.close(self._source)
            self._source = -1
        self._conclude()

    def _take(self, chunk: bytes) -> None:
        with self._lock:
            settled, self._latest = self._output.add(chunk), None
            if waiting := [lookout for lookout in self._lookouts.values() if lookout.line is None]:
                text = self._secrets.mask(settled + self._output.unfinished)
                for lookout in waiting:
                    lookout.line = lookout.pattern.first_line(text)

    def _say(self, text: str) -> None:
        """Add a line of our own to the output."""
        start = "\n" if self._output.unfinished else ""
        self._take(f"{start}{text}\n".encode(errors="replace"))
        self.on_change()

    def _conclude(self) -> None:
        if self._ended.is_set():
            return
        if self.sandbox and self._watch:
            code = self._child.returncode
            lines = [CUT_SHORT if code >= 0 and self._family.stays() else ""]  # sandbox-exec ends none
            self._family.end()
            lines.append(self._watch.finish())
            if code >= 0:
                with contextlib.suppress(OSError, Problem):
                    lines.append(self.sandbox.remark(self.command, "\n".join(self.last_lines(60)), code > 0))
            for line in filter(None, lines):
                self._say(line)
        self._ended.set()
        self.on_change()

    @property
    def code(self) -> int | None:
        """The exit code, or the signal below 0, or None while it runs."""
        return self._child.returncode if self._ended.is_set() else None

    @property
    def status(self) -> str | None:
        """How it ended, or None while it runs."""
        if (code := self.code) is None:
            return None
        return f"exit {code}" if code >= 0 else f"ended by signal {-code}"

    @property
    def lingering(self) -> bool:
        """Whether it, or anything that it started, still runs."""
        return self._family.alive

    def left_some(self) -> bool:
        """Once it has ended: whether anything that it started goes on."""
        return self._family.stays()

    def wait(self, seconds: float, stop: threading.Event) -> bool:
        deadline = time.monotonic() + seconds
        while not self._ended.wait(0.02):
            if stop.is_set() or time.monotonic() > deadline:
                return False
        return True

    def last_lines(self, count: int) -> list[str]:
        """Costs the same however much has been printed."""
        with self._lock:
            text = self._output.since(max(0, self._output.position - _TAIL_CHARS), self._secrets.mask)
        return [line[:500] for line in text.split("\n") if line.strip()][-count:]

    def reading(self) -> tuple[str, int]:
        """All that is kept of the output, and the position of its end."""
        with self._lock:
            if self._latest is None:
                mask = functools.partial(self._secrets.mask_output, self.command)
                self._latest = self._output.since(0, mask).rstrip("\n"), self._output.position
            return self._latest

    def output(self) -> str:
        return self.reading()[0]

    def line_matching(self, pattern: str, position: int) -> str | None:
        """The first such line since that position. Once it has been asked for, none can slip by."""
        with self._lock:
            if (lookout := self._lookouts.pop((pattern, position), None)) is None:
                sought = Pattern.of(pattern)
                lookout = _Lookout(sought, sought.first_line(self._output.since(position, self._secrets.mask)))
            self._lookouts = dict([*self._lookouts.items(), ((pattern, position), lookout)][-_MOST_LOOKOUTS:])
            return lookout.line and self._secrets.mask_output(self.command, lookout.line)

    def send(self, keys: str) -> None:
        with self._lock:
            if self.status or self._source < 0:
                raise Problem("The process has ended.")
            if self.moved:
                raise Problem("It began in the foreground, with no input, so it takes no keys. Closing it ends it.")
            data = keys.encode()
            try:
                sent = os.write(self._source, data)
            except OSError:
                sent = 0
        if sent < len(data):
            raise Problem(f"The process took only {sent} of {len(data)} bytes: it is not reading.")

    def end(self) -> None:
        self._family.end()
        self._ended.wait(1)


@functools.cache
def _shell_on(path: str | None) -> str:
    return shutil.which("bash", path=path) or "/bin/sh"


def _launch(
    arguments: Sequence[str],
    env: Mapping[str, str],
    passed: Sequence[int],
    cwd: Path,
    streams: tuple[launcher.Stream, launcher.Stream] | None,
    on_terminal: bool,
) -> tuple[launcher.Child, int]:
    """Gives the child, and where to read its printout."""
    source, sink = os.openpty() if on_terminal else os.pipe()
    reaper = None
    try:
        reaper = Reaper([source])
        if on_terminal:
            fcntl.ioctl(sink, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
            os.set_blocking(source, False)
            child = launcher.launch_on_terminal(arguments, cwd, env, sink, passed)
        else:
            child = launcher.launch(arguments, cwd, env, *(streams or (launcher.DEVNULL, sink)), sink, passed)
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
    def __init__(self, root: Path, project_state: Path, secrets: Secrets) -> None:
        self._root, self._secrets, self.sandbox = root, secrets, Sandbox(root)
        self.guard = Guard(root, project_state)
        self._running: dict[str, Process] = {}
        self._background: dict[str, Process] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.awaited: Process | None = None  # the command that holds up the work
        self._together = weakref.WeakSet([self])  # a session's, and its sub-agents'

    def subscribe(self, on_change: Callable[[], None]) -> None:
        """Have `on_change` called, from any thread, when a console prints or a command starts or ends."""
        self.on_change = on_change

    def work_beside(self, parent: Processes) -> None:
        self.sandbox = parent.sandbox
        self.guard = parent.guard
        self._together = parent._together
        self._together.add(self)

    def any_running(self) -> bool:
        """Tell whether anything that the session or its sub-agents started is still running."""
        every = (process for each in list(self._together) for process in list(each._running.values()))
        return any(process.code is None or process.lingering for process in every)

    def start(
        self,
        command: str,
        background: bool = False,
        env: Mapping[str, str] | None = None,
        streams: tuple[launcher.Stream, launcher.Stream] | None = None,
        cwd: Path | None = None,
        confined: bool = False,
    ) -> Process:
        """A background process gets a terminal of its own, so it can take keys.

        With `streams` for its stdin and stdout, its printout is only its stderr.
        """
        if "\0" in command:
            raise Problem("A command cannot contain a NUL character.")
        if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise Problem(f"The command is over the limit of {MAX_COMMAND_BYTES:,} bytes. Put its text in a file.")
        if gone := working_folder.absence(cwd or self._root):
            raise Problem(f"Cannot start the command. {gone}")
        if background:
            self._check_room()
        shell = [_shell_on(os.environ.get("PATH")), "-c", command]
        env = {**self._secrets.environment(), **_UNATTENDED, **(env or {})}
        launch = functools.partial(_launch, cwd=cwd or self._root, streams=streams, on_terminal=background)
        watch = None
        try:
            with contextlib.ExitStack() as on_failure:
                if confined:
                    self.sandbox.fault()
                    watch = self.guard.watch(self.sandbox.policy().watched)
                    on_failure.callback(watch.finish)
                    child, source = self.sandbox.start(shell, env, launch, _discard, background)
                else:
                    child, source = launch(shell, env, ())
                on_failure.pop_all()
        except OSError as error:
            raise Problem(f"Cannot start the command: {error.strerror}.") from None
        process = Process(command, child, source, self._secrets, self.sandbox if confined else None, watch)
        self._running = {key: old for key, old in self._running.items() if old.code is None or old.lingering}
        self._running[process.handle] = process
        if background:
            self._keep(process)
        return process

    def _check_room(self) -> None:
        if sum(each.code is None for each in self._background.values()) >= MAX_BACKGROUND:
            raise Problem(f"{MAX_BACKGROUND} background processes are running, which is the limit. Close one's panel.")

    def _keep(self, process: Process) -> None:
        process.on_change = lambda: self.on_change()
        self._background[process.handle] = process

    def see_out(
        self, process: Process, seconds: float, stop: threading.Event, movable: bool = False, shown: bool = True
    ) -> str:
        """Waits until it ends or is moved to the background. If it must be ended, gives the reason."""
        deadline, process.movable = time.monotonic() + seconds, movable
        self.awaited = process if shown else self.awaited
        self.on_change()
        try:
            while not (process.wait(0, stop) or process.moved):
                if stop.is_set() or time.monotonic() > deadline:
                    process.movable = False
                    process.end()
                    return "interrupted" if stop.is_set() else f"timed out after {seconds:g} s"
            return ""
        finally:
            self.awaited = None if self.awaited is process else self.awaited

    def move_to_background(self) -> None:
        if (process := self.awaited) and process.movable:
            self._check_room()
            self._keep(process)
            process.moved = True

    def find(self, handle: str) -> Process | None:
        return self._background.get(handle)

    def end_all(self) -> list[str]:
        """Ends what still runs, and gives the commands."""
        ended = [process for process in self._running.values() if process.lingering]
        for process in ended:
            process.end()
        self._running.clear()
        return [process.command for process in ended]

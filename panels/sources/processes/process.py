"""One running command: its output as it comes, its keys, and its end."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import selectors
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.processes.guard import Watch
from paneldeck.panels.sources.processes.output_buffer import OutputBuffer
from paneldeck.panels.sources.processes.process_tree import ProcessTree
from paneldeck.panels.sources.processes.sandbox import CUT_SHORT, Sandbox
from paneldeck.panels.sources.processes.shell_folder import FolderReport
from paneldeck.panels.sources.search.patterns import Pattern
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.sources.system import launcher

_MAX_LINE_SEARCHES = 20  # for each process
_TAIL_CHARS = 8_000  # how much of the output `last_lines` reads
_DRAINING_SECONDS = 0.1  # how long output is still read after the exit, before the process counts as ended
_READ_BYTES = 1 << 16


@dataclass
class _LineSearch:
    """A pattern that is tried on all output as it comes, since the line may be gone when someone next asks."""

    pattern: Pattern
    line: str | None  # the first that matched


class Process:
    """A command that has been started, and its output. A thread reads that as it comes."""

    def __init__(
        self,
        command: str,
        child: launcher.Child,
        source: int,
        secrets: Secrets,
        sandbox: Sandbox | None,
        watch: Watch | None,
        folder: Path,
        report: FolderReport | None,
    ) -> None:
        self._watch = watch
        self.sandbox = sandbox  # that it runs in
        self.command = command  # as it would be written at the project's root
        self.folder = folder  # where it started
        self._report = report
        self.handle = os.urandom(6).hex()
        self.began = time.monotonic()
        self.movable = False  # the user may move it to the background
        self.moved = False  # the user has done so
        self.on_change: Callable[[], None] = lambda: None
        self._child = child
        self._output_fd = source  # a pipe, or a terminal that also takes keys; -1 once it is closed
        self._secrets = secrets
        self._output = OutputBuffer()
        self._tree = ProcessTree(child)
        self._cached_reading: tuple[str, int] | None = None
        self._line_searches: dict[tuple[str, int], _LineSearch] = {}
        self._lock = threading.Lock()
        self._ended = threading.Event()
        if watch:
            watch.begin(self._add_note, self._tree.end)
        threading.Thread(target=self._read_until_closed, daemon=True).start()

    def _read_until_closed(self) -> None:
        """Read the output to its end. A child left in the background may hold the pipe long after the process ends."""
        exited_at = math.inf
        with contextlib.suppress(OSError), selectors.DefaultSelector() as selector:  # a PTY's end is an error
            selector.register(self._output_fd, selectors.EVENT_READ)
            while True:
                timeout = None if self._ended.is_set() else _DRAINING_SECONDS
                if selector.select(timeout):
                    chunk = os.read(self._output_fd, _READ_BYTES)
                    if not chunk:
                        break
                    self._add_output(chunk)
                    self.on_change()
                if self._child.poll() is not None:
                    exited_at = min(exited_at, time.monotonic())
                if time.monotonic() - exited_at >= _DRAINING_SECONDS:
                    self._mark_ended()
        self._add_output(b"")
        self._child.wait()  # closing a PTY earlier would hang up on a process that is still exiting
        with self._lock:
            os.close(self._output_fd)
            self._output_fd = -1
        self._mark_ended()

    def _add_output(self, chunk: bytes) -> None:
        with self._lock:
            settled = self._output.add(chunk)
            self._cached_reading = None
            if waiting := [search for search in self._line_searches.values() if search.line is None]:
                text = self._secrets.mask(settled + self._output.unfinished)
                for search in waiting:
                    search.line = search.pattern.first_line(text)

    def _add_note(self, text: str) -> None:
        """Add a line of our own to the output."""
        start = "\n" if self._output.unfinished else ""
        self._add_output(f"{start}{text}\n".encode(errors="replace"))
        self.on_change()

    def _mark_ended(self) -> None:
        if self._ended.is_set():
            return
        if self.sandbox and self._watch:
            self._finish_sandboxed(self.sandbox, self._watch)
        self._ended.set()
        self.on_change()

    def _finish_sandboxed(self, sandbox: Sandbox, watch: Watch) -> None:
        """End what the command left running, and add the notes of the guard and the sandbox to its output."""
        code = self._child.returncode
        exited_by_itself = code >= 0
        notes = []
        if exited_by_itself and self._tree.stays():  # sandbox-exec does not end what is left
            notes.append(CUT_SHORT)
        self._tree.end()
        notes.append(watch.finish())
        if exited_by_itself:
            with contextlib.suppress(OSError, Problem):
                notes.append(sandbox.remark(self.command, "\n".join(self.last_lines(60)), code > 0))
        for note in filter(None, notes):
            self._add_note(note)

    @property
    def code(self) -> int | None:
        """The exit code, or minus the number of the signal that ended it, or None while it runs."""
        return self._child.returncode if self._ended.is_set() else None

    @property
    def status(self) -> str | None:
        """How it ended, or None while it runs."""
        code = self.code
        if code is None:
            return None
        return f"exit {code}" if code >= 0 else f"ended by signal {-code}"

    def last_folder(self) -> str | None:
        """Return the path of the folder in which its shell ended, "" if that has gone, or None if it is not known."""
        return self._report.read() if self._report else None

    @property
    def lingering(self) -> bool:
        """Whether it, or anything that it started, still runs."""
        return self._tree.alive

    def left_processes_running(self) -> bool:
        """Tell whether anything that it started still runs. Call this once it has ended."""
        return self._tree.stays()

    def wait(self, seconds: float, stop: threading.Event) -> bool:
        """Wait for it to end. Return False if the time runs out or `stop` is set first."""
        deadline = time.monotonic() + seconds
        while not self._ended.wait(0.02):
            if stop.is_set() or time.monotonic() > deadline:
                return False
        return True

    def last_lines(self, count: int) -> list[str]:
        """Return the last lines that are not blank. This costs the same however much has been printed."""
        with self._lock:
            text = self._output.since(max(0, self._output.position - _TAIL_CHARS), self._secrets.mask)
        return [line[:500] for line in text.split("\n") if line.strip()][-count:]

    def reading(self) -> tuple[str, int]:
        """Return all that is kept of the output, masked, and the position of its end."""
        with self._lock:
            if self._cached_reading is None:
                mask = functools.partial(self._secrets.mask_output, self.command, folder=self.folder)
                self._cached_reading = self._output.since(0, mask).rstrip("\n"), self._output.position
            return self._cached_reading

    def output(self) -> str:
        return self.reading()[0]

    def line_matching(self, pattern: str, position: int) -> str | None:
        """Return the first line since that position that matches, if any.

        From the first call on, new output is searched as it comes, so no line can slip by.
        """
        key = pattern, position
        with self._lock:
            search = self._line_searches.pop(key, None)
            if search is None:
                compiled = Pattern.of(pattern)
                search = _LineSearch(compiled, compiled.first_line(self._output.since(position, self._secrets.mask)))
            self._line_searches[key] = search  # last, as the most recently used
            if len(self._line_searches) > _MAX_LINE_SEARCHES:
                oldest = next(iter(self._line_searches))
                del self._line_searches[oldest]
            return search.line and self._secrets.mask_output(self.command, search.line, self.folder)

    def send(self, keys: str) -> None:
        """Type keys on a background process's terminal."""
        with self._lock:
            if self.status or self._output_fd < 0:
                raise Problem("The process has ended.")
            if self.moved:
                raise Problem(
                    "It began in the foreground, with no input, so you cannot send it keys. Closing it ends it."
                )
            data = keys.encode()
            try:
                sent = os.write(self._output_fd, data)
            except OSError:
                sent = 0
        if sent < len(data):
            raise Problem(f"The process took only {sent} of {len(data)} bytes: it is not reading.")

    def end(self) -> None:
        """End it, and all that it started."""
        self._tree.end()
        self._ended.wait(1)

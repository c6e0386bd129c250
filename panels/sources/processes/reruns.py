"""Runs a command again once the project's files have changed: one run at a time, and never for its own writes.

The files are those that git would list. They are compared by their stamps when asked, so nothing rests on an event.
"""

from __future__ import annotations

import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.folders import Folders
from paneldeck.panels.sources.processes.processes import Processes
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.sources.system.cancellation import in_background, stop_signal

Stamps = dict[str, disk.Stamp]


@dataclass(frozen=True)
class Run:
    """The output and the status of one run of a command."""

    text: str
    status: str
    mark: str  # differs for each run


class Reruns:
    """The commands that are kept up to date with the project's files, and the latest run of each."""

    def __init__(self, root: Path, state: Path, folders: Folders, processes: Processes, secrets: Secrets) -> None:
        """Watch the files below `root`, except those in `state`.

        That is paneldeck's own folder, which may lie inside the project and changes at every step.
        """
        self._root = root
        self._state_prefix = os.path.join(state, "")
        self._folders = folders
        self._processes = processes
        self._secrets = secrets
        self.seconds: float = 120  # the time limit for one run
        self._one_at_a_time = threading.Lock()
        self._stamps: Stamps = {}
        self._up_to_date: set[str] = set()  # the commands that have run since the last change
        self._written: dict[str, set[str]] = {}  # by command, the files that it is known to write
        self._runs: dict[str, Run] = {}
        self._under_way: dict[str, Future[bool]] = {}

    def latest(self, command: str) -> Run | None:
        return self._runs.get(command)

    def renew(self, command: str) -> Future[bool]:
        """Run the command in the background, if that is due. An interrupt of the current work ends the run."""
        future = self._under_way.get(command)
        if future is None or future.done():
            future = in_background(lambda: self.run(command) is not None, stop_signal())
            self._under_way[command] = future
        return future

    def run(self, command: str, anyway: bool = False) -> Run:
        """Run the command if that is due or `anyway` is set, and return its latest run."""
        with self._one_at_a_time:
            try:
                before = self._read_stamps()
                if before != self._stamps:
                    self._stamps = before
                    self._up_to_date = set()
                if anyway or command not in self._up_to_date:
                    self._runs[command] = self._run_once(command)
                    self._record_changes(command, before)
            except (Problem, OSError) as problem:
                self._runs[command] = Run(str(problem), "not run", "")
            return self._runs[command]

    def _run_once(self, command: str) -> Run:
        process = self._processes.start(self._secrets.restored(command), confined=self._processes.sandbox.active)
        status = self._processes.wait_or_end(process, self.seconds, stop_signal())
        process.end()  # whatever it left running would overlap the next run
        return Run(process.output(), status or process.status or "ended", process.handle)

    def _record_changes(self, command: str, before: Stamps) -> None:
        """Decide whether the command is up to date, from the files that changed while it ran.

        What changes in a first run, and each new file, is taken for the command's own work. Any other file may have
        been saved by someone meanwhile, which is worth one more run. If that run changes it again, it was the command.
        """
        if stop_signal().is_set():
            return
        after = self._read_stamps()
        self._stamps = after
        changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        own_writes = self._written.get(command, changed)
        self._written[command] = changed
        if any(name in before and name in after for name in changed - own_writes):
            self._up_to_date = set()
        else:
            self._up_to_date.add(command)

    def _read_stamps(self) -> Stamps:
        stamps = {}
        for name in self._folders.files(self._root).names():
            path = os.path.join(self._root, name)
            if path.startswith(self._state_prefix):
                continue
            if stamp := disk.stamp(path):
                stamps[path] = stamp
        return stamps

    def forget(self, command: str) -> None:
        """End the command's run if one is under way, and make the command due again."""
        process = self._processes.awaited
        if process and self._secrets.mask(process.command) == command:
            process.end()
        self._up_to_date.discard(command)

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
    text: str
    status: str
    mark: str  # differs for each run


class Reruns:
    def __init__(self, root: Path, state: Path, folders: Folders, processes: Processes, secrets: Secrets) -> None:
        """`state` is paneldeck's own folder, which may lie inside the project and changes at every step."""
        self._root, self._state = root, os.path.join(state, "")
        self._folders, self._processes, self._secrets = folders, processes, secrets
        self.seconds: float = 120
        self._one_at_a_time = threading.Lock()
        self._stamps: Stamps = {}
        self._current = set[str]()  # the commands that have run since the last change
        self._written: dict[str, set[str]] = {}  # by command, the files that it is known to write
        self._runs: dict[str, Run] = {}
        self._under_way: dict[str, Future[bool]] = {}

    def latest(self, command: str) -> Run | None:
        return self._runs.get(command)

    def renew(self, command: str) -> Future[bool]:
        """Runs it in the background if that is due. An interrupt of the work in hand ends the run."""
        if (known := self._under_way.get(command)) is None or known.done():
            known = self._under_way[command] = in_background(lambda: self.run(command) is not None, stop_signal())
        return known

    def run(self, command: str, anyway: bool = False) -> Run:
        """Runs it if that is due, and gives the latest run."""
        with self._one_at_a_time:
            try:
                if (before := self._look()) != self._stamps:
                    self._stamps, self._current = before, set()
                if anyway or command not in self._current:
                    self._runs[command] = self._once(command)
                    self._take_in(command, before)
            except (Problem, OSError) as problem:
                self._runs[command] = Run(str(problem), "not run", "")
            return self._runs[command]

    def _once(self, command: str) -> Run:
        process = self._processes.start(self._secrets.restored(command), confined=self._processes.sandbox.active)
        status = self._processes.see_out(process, self.seconds, stop_signal())
        process.end()  # whatever it left running would overlap the next run
        return Run(process.output(), status or process.status or "ended", process.handle)

    def _take_in(self, command: str, before: Stamps) -> None:
        """What changes in a first run, and each new file, is taken for its own work.

        Any other file may have been saved by someone meanwhile, which is worth one more run. If that run changes it
        again, it was the command.
        """
        if stop_signal().is_set():
            return
        self._stamps = after = self._look()
        changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        known, self._written[command] = self._written.get(command, changed), changed
        if any(name in before and name in after for name in changed - known):
            self._current = set()
        else:
            self._current.add(command)

    def _look(self) -> Stamps:
        paths = (os.path.join(self._root, name) for name in self._folders.files(self._root).names())
        return {path: stamp for path in paths if not path.startswith(self._state) and (stamp := disk.stamp(path))}

    def forget(self, command: str) -> None:
        """Ends a run that is under way."""
        if (process := self._processes.awaited) and self._secrets.mask(process.command) == command:
            process.end()
        self._current.discard(command)

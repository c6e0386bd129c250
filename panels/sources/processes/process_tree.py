"""All that a command has started: every process in its session, whatever its group, and their descendants.

A daemon that has left the session and its parent, as a tmux server does, is no longer of the family.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from psutil import Process

_PARTING_SECONDS, _GRACE_SECONDS, _KILLING_SECONDS = 0.1, 0.3, 2
_YOUNG_SECONDS, _FEW = 0.2, 50  # too soon for the numbers to have gone all the way round


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _newest() -> int:
    """The number that Linux last gave out, or 0."""
    with contextlib.suppress(OSError, ValueError), open("/proc/sys/kernel/ns_last_pid", "rb", buffering=0) as file:
        return int(file.read(20))
    return 0


def _runs(process: Process) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Leader(Protocol):
    """The first process of a session."""

    @property
    def pid(self) -> int: ...

    @property
    def returncode(self) -> int | None:
        """Return None until it has been reaped. Until then, no other process can have its pid."""


class ProcessTree:
    def __init__(self, leader: Leader) -> None:
        self._leader, self._over, self._began = leader, False, time.monotonic()

    def _plainly_gone(self) -> bool:
        """Linux numbers processes and threads in turn, so a young family would be among the few since its leader."""
        first = self._leader.pid
        if time.monotonic() - self._began > _YOUNG_SECONDS or not first <= (last := _newest()) < first + _FEW:
            return False
        return all(_session_of(pid) != first for pid in range(first, last + 1))

    def _in_session(self) -> set[Process]:
        import psutil

        leader, found = self._leader, set[psutil.Process]()
        reaped = leader.returncode is not None
        gone = self._over or self._plainly_gone()
        pids = [] if gone else [pid for pid in psutil.pids() if _session_of(pid) == leader.pid]
        if reaped and (not pids or leader.pid in pids):  # the number is free, or has gone to a stranger
            self._over, pids = True, []
        for pid in pids:
            with contextlib.suppress(psutil.Error):
                found.add(psutil.Process(pid))
        return set(filter(_runs, found))

    def _running(self, known: set[Process]) -> set[Process]:
        """`known` are members that may have lost their parent since they were found."""
        import psutil

        found, children = set[psutil.Process](), dict[int, list[psutil.Process]]()
        waiting = [*self._in_session(), *known]
        for process in psutil.process_iter(["ppid"]) if waiting else ():
            children.setdefault(process.info["ppid"], []).append(process)
        for process in waiting:
            if process not in found and _runs(process):
                found.add(process)
                waiting += children.get(process.pid, ())
        return found

    @property
    def alive(self) -> bool:
        return not self._over and bool(self._in_session())

    def stays(self) -> bool:
        """Whether it is still alive after a moment. A process closes its output a little before it has gone."""
        deadline = time.monotonic() + _PARTING_SECONDS
        while (alive := self.alive) and time.monotonic() < deadline:
            time.sleep(0.002)
        return alive

    def end(self) -> None:
        """Asks each member to end, and after a moment kills what is left."""
        import psutil

        began, members, asked = time.monotonic(), set[psutil.Process](), set[psutil.Process]()
        while (members := self._running(members)) and (waited := time.monotonic() - began) < _KILLING_SECONDS:
            for process in members if waited > _GRACE_SECONDS else members - asked:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL if waited > _GRACE_SECONDS else signal.SIGTERM)
            asked |= members
            time.sleep(0.01)

"""All that a command has started: every process in its session, whatever its group, and their descendants.

A daemon that has left the session and its parent, as a tmux server does, is no longer in the tree.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from psutil import Process

_PARTING_SECONDS = 0.1  # how long a process may take to exit after it has closed its output
_GRACE_SECONDS = 0.3  # between SIGTERM and SIGKILL
_KILLING_SECONDS = 2  # after this, `end` stops trying
_YOUNG_SECONDS = 0.2  # too soon for the pids to have gone all the way round
_MAX_PIDS_PROBED = 50


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _last_pid() -> int:
    """Return the pid that Linux assigned last, or 0 if that is not known."""
    with contextlib.suppress(OSError, ValueError), open("/proc/sys/kernel/ns_last_pid", "rb", buffering=0) as file:
        return int(file.read(20))
    return 0


def _is_running(process: Process) -> bool:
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
    """A session's leader, and all that it has started."""

    def __init__(self, leader: Leader) -> None:
        self._leader = leader
        self._session_ended = False
        self._began = time.monotonic()

    def _is_plainly_gone(self) -> bool:
        """Tell whether a young session is empty, without listing every process. False means that it may not be.

        Linux numbers processes and threads in turn, so any member would be among the few pids since the leader's.
        """
        if time.monotonic() - self._began > _YOUNG_SECONDS:
            return False
        first = self._leader.pid
        last = _last_pid()
        if not first <= last < first + _MAX_PIDS_PROBED:
            return False
        return all(_session_of(pid) != first for pid in range(first, last + 1))

    def _in_session(self) -> set[Process]:
        """Return the running processes in the leader's session."""
        import psutil

        leader = self._leader
        reaped = leader.returncode is not None
        gone = self._session_ended or self._is_plainly_gone()
        pids = [] if gone else [pid for pid in psutil.pids() if _session_of(pid) == leader.pid]
        if reaped and (not pids or leader.pid in pids):  # the pid is free, or has gone to an unrelated process
            self._session_ended = True
            return set()
        found: set[Process] = set()
        for pid in pids:
            with contextlib.suppress(psutil.Error):
                found.add(psutil.Process(pid))
        return set(filter(_is_running, found))

    def _running(self, known: set[Process]) -> set[Process]:
        """Return the running members. `known` are members that may have lost their parent since they were found."""
        import psutil

        waiting = [*self._in_session(), *known]
        if not waiting:
            return set()
        children: dict[int, list[Process]] = {}
        for process in psutil.process_iter(["ppid"]):
            children.setdefault(process.info["ppid"], []).append(process)
        found: set[Process] = set()
        for process in waiting:  # the list grows while the loop runs
            if process not in found and _is_running(process):
                found.add(process)
                waiting += children.get(process.pid, ())
        return found

    @property
    def alive(self) -> bool:
        return not self._session_ended and bool(self._in_session())

    def stays(self) -> bool:
        """Tell whether it is still alive after a moment. A process closes its output a little before it has gone."""
        deadline = time.monotonic() + _PARTING_SECONDS
        while self.alive:
            if time.monotonic() >= deadline:
                return True
            time.sleep(0.002)
        return False

    def end(self) -> None:
        """Ask each member to end, and after a moment kill what is left."""
        import psutil

        began = time.monotonic()
        members: set[Process] = set()
        signalled: set[Process] = set()
        while members := self._running(members):
            waited = time.monotonic() - began
            if waited >= _KILLING_SECONDS:
                return
            must_kill = waited > _GRACE_SECONDS
            targets = members if must_kill else members - signalled
            for process in targets:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL if must_kill else signal.SIGTERM)
            signalled |= members
            time.sleep(0.01)

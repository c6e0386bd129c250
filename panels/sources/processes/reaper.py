"""Ends what paneldeck started if paneldeck itself is killed.

Each process tree gets a reaper: an idle `sh` in a session of its own, which reads a pipe from us. It is dismissed when
the tree has ended. If the pipe closes before that, we have died, and it runs this module to end the tree.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.sources.processes.process_tree import ProcessTree
from paneldeck.panels.sources.system import launcher

_POLL_SECONDS = 0.5
# The states of a leader.
_RUNNING = "running"
_REAPED = "reaped"
# The last line counts: a leader's pid and state, or nothing. The names come from the environment, so that a
# `pkill -f paneldeck` spares the reaper. Should Python no longer start, the leader's own group is still ended.
_SCRIPT = f"""while read -r line; do last=$line; done
set -- $last
[ $# = 0 ] || "$REAPER_PYTHON" -P -m "$REAPER_MODULE" "$@" || [ "$2" = {_REAPED} ] || kill -s KILL -- "-$1"
"""
_known_pids: set[int] = set()  # the reapers and their leaders


class Reaper:
    def __init__(self, held: Sequence[int] = ()) -> None:
        """Start a reaper that keeps the descriptors in `held` open.

        Pass it our end of the command's pipe or terminal. Were that to close with us, the leader could die before
        the reaper has seen its children in other sessions.
        """
        env = {**os.environ, "REAPER_PYTHON": sys.executable, "REAPER_MODULE": __name__, "last": ""}
        self._shell = launcher.launch(["/bin/sh", "-c", _SCRIPT], Path("/"), env, launcher.PIPE, passed=held)
        _known_pids.add(self._shell.pid)

    def watch(self, leader: launcher.Child | _Adopted) -> None:
        """Guard the leader's tree until it has ended."""
        self._tell(f"{leader.pid} {_RUNNING}")
        _known_pids.add(leader.pid)
        threading.Thread(target=self._follow, args=(leader,), daemon=True).start()

    def dismiss(self) -> None:
        """Have the reaper exit without ending anything."""
        self._shell.communicate(b"\n")
        _known_pids.discard(self._shell.pid)

    def _follow(self, leader: launcher.Child | _Adopted) -> None:
        """Keep the reaper up to date, since the pid of a tree that has ended may go to an unrelated process."""
        tree = ProcessTree(leader)
        leader.wait()
        self._tell(f"{leader.pid} {_REAPED}")
        while tree.alive:
            time.sleep(_POLL_SECONDS)
        self.dismiss()
        _known_pids.discard(leader.pid)

    def _tell(self, line: str) -> None:
        assert self._shell.stdin
        with contextlib.suppress(BrokenPipeError):  # someone has killed the reaper
            os.write(self._shell.stdin.fileno(), f"{line}\n".encode())


class _Adopted:
    """A child that a library has started, and will reap."""

    def __init__(self, pid: int) -> None:
        import psutil

        self.pid = pid
        self._process = psutil.Process(pid)

    @property
    def returncode(self) -> int | None:
        return None if self._process.is_running() else 0

    def wait(self) -> None:
        while self.returncode is None:
            time.sleep(_POLL_SECONDS)


def children() -> set[int]:
    """Return the pids of our own children."""
    import psutil

    return {child.pid for child in psutil.Process().children()}


def watch_children_since(earlier: set[int]) -> None:
    """Guard each child that is not in `earlier`. This serves a library that does not tell what it has started."""
    import psutil

    for pid in children() - earlier - _known_pids:
        with contextlib.suppress(psutil.Error):
            leader = _Adopted(pid)
            Reaper().watch(leader)


@dataclass(frozen=True)
class _Orphan:
    """A leader as we last described it to the reaper."""

    pid: int
    returncode: int | None


if __name__ == "__main__":
    orphan = _Orphan(pid=int(sys.argv[1]), returncode=0 if sys.argv[2] == _REAPED else None)
    ProcessTree(orphan).end()

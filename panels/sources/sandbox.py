"""Confines a session's commands: with bwrap on Linux, and with sandbox-exec on macOS.

On Linux each command gets mounts and processes of its own, and all share one network that holds only a loopback. So
a console's server is within reach of the next command, and of nothing else.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from paneldeck.panels.errors import Problem
from paneldeck.panels.sources import confinement, disk, launcher
from paneldeck.panels.sources.confinement import Confinement, GitPlaces, Wishes
from paneldeck.panels.sources.ignores import top_of
from paneldeck.panels.sources.launcher import PIPE
from paneldeck.panels.sources.waiting import heeding
from paneldeck.panels.text import one_line

_INSTALL = "Install bubblewrap, as with `apt install bubblewrap` or `conda install -c conda-forge bubblewrap`"
_NAMESPACES = "It needs user namespaces, which many containers and Ubuntu's AppArmor rules forbid"
_SIGNS = {
    r"Read-only file system|Device or resource busy|Operation not permitted|EROFS|\.mcp\.json: Is a directory": (
        "it can write only in the project and $TMPDIR, and not git's or the agent's settings"
    ),
    r"Network is unreachable|[Cc]ould(n't| not) (resolve|connect)|name resolution|ENOTFOUND|EAI_AGAIN|ECONNREFUSED"
    r"|Connection refused|Failed to (connect|establish)|Name or service not known|dial tcp|NewConnectionError": (
        "it has no network, and reaches only servers that were started in it"
    ),
    r"Permission denied|docker\.sock|authentication agent|\.sock\b|credentials": (
        "keys, credentials and outside sockets are hidden"
    ),
    r"No such process": "each command sees only its own processes; closing a console ends it",
    r"(^|\n)(bwrap|nsenter|sandbox-exec): ": "it could not be set up",
}
CUT_SHORT = "[It left processes running, which have ended with its sandbox. For a server, set background, with no &.]"
# The first process in a command's namespace. All the others end with it, and only from there can they be seen in time.
_KEEPER = f"""exec 9>&2 2>/dev/null; (exec "$@" 2>&9 9>&-); code=$?
for _ in 1 2 3 4 5; do kill -0 -1 || exit $code; sleep 0.02; done
printf '\\n%s\\n' '{CUT_SHORT}' >&9; exit $code"""
_TRIES, _SET_UP_SECONDS = 10, 2
T = TypeVar("T")


def _gave_up(ours: socket.socket) -> bool:
    """bwrap reads our byte once all is mounted, and closes its end. An end that is closed unread resets ours."""
    ours.settimeout(_SET_UP_SECONDS)
    try:
        ours.recv(1)
    except OSError as error:
        return isinstance(error, ConnectionResetError)
    return False


class Sandbox:
    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.RLock()
        self.wanted: Callable[[], bool] = lambda: False
        self.wishes: Callable[[], Wishes] = Wishes
        self.temp: Path | None = None
        self.known_fault = ""  # as of the last look
        self._probed, self._resets_signals = False, False
        self._holder: launcher.Child | None = None
        self._entry: list[str] = []  # the start of a command line
        self._git: tuple[object, GitPlaces] = None, GitPlaces()
        self._running, self._standing_in = 0, list[Path]()

    @property
    def active(self) -> bool:
        return self.wanted() and not self.fault()

    def fault(self) -> str:
        """Why there is no working sandbox, and how to get one. It is tried once."""
        with self._lock:
            if not self._probed:
                try:
                    self._probe()
                except (Problem, OSError) as problem:
                    self.known_fault = str(problem)
                self._probed = True
            return self.known_fault

    def _program(self, name: str, remedy: str) -> str:
        """Never one from the project, which may be anyone's."""
        folders = (each for each in os.get_exec_path() if not Path(os.path.realpath(each)).is_relative_to(self._root))
        if found := shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, folders))):
            return found
        raise Problem(f"{name} is not on PATH. {remedy}.")

    def _probe(self) -> None:
        if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(self._root):
            raise Problem("the project holds your home folder, start-up files and all. Start in a folder below it.")
        self.temp = Path(os.path.realpath(tempfile.mkdtemp(prefix="paneldeck-")))
        if sys.platform == "darwin":
            self._entry = ["/usr/bin/sandbox-exec"]
        else:
            self._open_network()
        trial = ["/bin/sh", "-c", "env --default-signal=INT true && echo resets; true"]
        ran = heeding(threading.Event(), partial(self.run, trial, os.environ, 10, 4_096))
        if ran.code != 0:
            raise Problem(f"it does not start ({one_line(ran.complaints, 200) or 'no answer'}). {_NAMESPACES}.")
        self._resets_signals = b"resets" in ran.output

    def _open_network(self) -> None:
        """A process that only waits for our end holds the network."""
        bwrap, nsenter = self._program("bwrap", _INSTALL), self._program("nsenter", "Install util-linux")
        options = ["--ro-bind", "/", "/", "--unshare-user", "--unshare-net", "--cap-drop", "ALL", "--info-fd", "1"]
        waiting = ["/bin/sh", "-c", "echo ready >&2; read _"]
        self._holder = holder = launcher.launch([bwrap, *options, *waiting], Path("/"), None, PIPE, PIPE, PIPE)
        assert holder.stdout and holder.stderr
        if (said := holder.stderr.readline().decode(errors="replace").strip()) != "ready":
            raise Problem(f"bwrap does not start ({one_line(said, 200) or 'no reason given'}). {_NAMESPACES}.")
        pid = json.loads(os.read(holder.stdout.fileno(), 4_096))["child-pid"]
        self._entry = [nsenter, f"--target={pid}", "--user", "--net", "--preserve-credentials", bwrap]

    def confinement(self) -> Confinement:
        marker = (top := top_of(self._root)) and top / ".git"
        if (stamp := (marker, marker and disk.stamp(marker / "config"))) != self._git[0]:
            self._git = stamp, confinement.git_places(self._root) if marker else GitPlaces()
        return confinement.confinement_of(self._root, self.temp, self._git[1], self.wishes())

    def run(self, arguments: Sequence[str], env: Mapping[str, str], seconds: float, limit: int) -> launcher.Finished:
        """As `launcher.run`, in the project and confined."""

        def launch(line: Sequence[str], env: Mapping[str, str], passed: Sequence[int]) -> launcher.Child:
            return launcher.launch(line, self._root, env, stdout=PIPE, stderr=PIPE, passed=passed)

        child = self.start(arguments, env, launch, launcher.Child.communicate)
        try:
            return launcher.finish(child, seconds, limit)
        finally:
            self.leave()

    def start(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str],
        launch: Callable[[Sequence[str], Mapping[str, str], Sequence[int]], T],
        discard: Callable[[T], object],
        on_terminal: bool = False,
    ) -> T:
        """Launches it confined. `leave` must follow, once it has ended.

        bwrap gives up if something that it is to hide or protect has just gone, as other programs' sockets do. The
        command has then not begun, so that launch is discarded for a new one. The last is kept for its complaint.
        """
        for tries_left in reversed(range(_TRIES)):
            ours, theirs = socket.socketpair()
            with ours, theirs, contextlib.ExitStack() as unless_kept:
                ours.send(b".")
                line, confined_env = self._enter(arguments, env, on_terminal, theirs.fileno())
                unless_kept.callback(self.leave)
                launched = launch(line, confined_env, [] if sys.platform == "darwin" else [theirs.fileno()])
                theirs.close()
                if sys.platform == "darwin" or not (tries_left and _gave_up(ours)):
                    unless_kept.pop_all()
                    break
                discard(launched)
        return launched

    def _enter(
        self, arguments: Sequence[str], env: Mapping[str, str], on_terminal: bool, go_ahead: int
    ) -> tuple[list[str], dict[str, str]]:
        """The command line and environment that run it confined."""
        with self._lock:
            if self._probed and (fault := self.known_fault):
                raise Problem(f"It must run in the sandbox, and there is none: {fault}")
            if self._holder and self._holder.poll() is not None:
                self._open_network()
            assert self.temp
            self.temp.mkdir(mode=0o700, exist_ok=True)
            confined = self.confinement()
            self._running += 1
            if sys.platform == "darwin":
                options = confinement.seatbelt_options(confined)
                return [*self._entry, *options, *arguments], confinement.environment_in(env, self.temp)
            for path in (path for path in confined.reserved if not os.path.lexists(path)):
                with contextlib.suppress(OSError):  # where we cannot make it, nor can the command
                    path.mkdir()
                    self._standing_in.append(path)
            shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"  # dash drops exported functions
            keeper = ["--as-pid-1", shell, "-c", _KEEPER, "sandbox"]
            entry = [*self._entry, *confinement.bwrap_options(confined), "--block-fd", str(go_ahead), *keeper]
            if on_terminal and self._resets_signals:  # Ctrl-C is for the command, and would end bwrap
                entry = ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh", *entry, "env", "--default-signal=INT"]
            return [*entry, *arguments], confinement.environment_in(env, self.temp)

    def stands_in(self, path: Path) -> bool:
        """Whether it is one of the empty folders that keep a command from taking a reserved name."""
        return path in self._standing_in

    def leave(self) -> str:
        """Takes away the folders that stood in, and gives what must be said."""
        with self._lock:
            self._running -= 1
            while self._standing_in and not self._running:
                with contextlib.suppress(OSError):  # the person has put something in it
                    self._standing_in.pop().rmdir()
            # With this file, git would take its config and hooks from any folder. Only a worktree has one.
            for path in (folder / "commondir" for folder in self._git[1].folders[-1:]):
                if os.path.lexists(path):
                    path.rename(path.with_name(f"commondir-removed-{os.urandom(4).hex()}"))
                    return f"[The sandbox has put {path} aside, since it would redirect git's config.]"
        return ""

    def remark(self, command: str, output: str, failed: bool) -> str:
        """What the sandbox may have had to do with how a command went."""
        causes = [cause for sign, cause in _SIGNS.items() if re.search(sign, output)]
        if failed and not causes and re.search(r"\b(curl|wget|ssh|nc|ping)\b|://", command):
            causes = [list(_SIGNS.values())[1]]
        home = os.path.expanduser("~/")
        hidden = self.confinement().hidden if failed else ()
        causes += [f"{path} is hidden" for path in hidden if str(path).removeprefix(home) in command + output][:2]
        if causes and (failed or "Read-only file system" in output):
            return f"[The sandbox may be why: {'; '.join(causes)}. run_outside asks the person to run it without.]"
        return ""

    def close(self) -> None:
        with self._lock:
            if holder := self._holder:
                with contextlib.suppress(OSError), holder:  # it ends when its stdin does
                    self._holder = None
            while self._standing_in:
                with contextlib.suppress(OSError):
                    self._standing_in.pop().rmdir()
            if self.temp:
                shutil.rmtree(self.temp, ignore_errors=True)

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
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, one_line
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.ignores import top_of
from paneldeck.panels.sources.processes import sandbox_caches, sandbox_policy
from paneldeck.panels.sources.processes.sandbox_policy import GitPlaces, SandboxPolicy, SandboxSettings
from paneldeck.panels.sources.system import launcher
from paneldeck.panels.sources.system.cancellation import run_cancellable
from paneldeck.panels.sources.system.launcher import PIPE

_INSTALL = "Install bubblewrap, as with `apt install bubblewrap` or `conda install -c conda-forge bubblewrap`"
_NAMESPACES = "It needs user namespaces, which many containers and Ubuntu's AppArmor rules forbid"
_READ_ONLY = r"Read-only file system|Device or resource busy|EROFS"  # git prints these and may still exit 0
_NO_NETWORK = "it has no network, and reaches only servers that were started in it"
# What in a command's output suggests that the sandbox was in its way, and what the model is then told.
_SIGNS = {
    rf"{_READ_ONLY}|Operation not permitted": (
        "it can write only in the project, any added folders and $TMPDIR, and not git's config or hooks"
    ),
    r"Network is unreachable|[Cc]ould(n't| not) (resolve|connect)|name resolution|ENOTFOUND|EAI_AGAIN|ECONNREFUSED"
    r"|Connection refused|Failed to (connect|establish)|Name or service not known|dial tcp|NewConnectionError"
    r"|FETCH_HEAD": _NO_NETWORK,
    r"Permission denied|docker\.sock|authentication agent|\.sock\b|credentials": (
        "keys, credentials and outside sockets are hidden"
    ),
    r"unsupported file type": "a file that a deny rule covers is hidden",
    r"/tmp/.*No such file|No such file.*/tmp/": "it has a /tmp of its own",
    r"No such process": "each command sees only its own processes; closing a process's panel ends it",
    r"(^|\n)(bwrap|nsenter|sandbox-exec): ": "it could not be set up",
}
CUT_SHORT = "[It left processes running, which have ended with its sandbox. For a server, set background, with no &.]"
# The first process in a command's namespace. All the others end with it, and only from there can they be seen in time.
_KEEPER = f"""exec 9>&2 2>/dev/null; (exec "$@" 2>&9 9>&-); code=$?
for _ in 1 2 3 4 5; do kill -0 -1 || exit $code; sleep 0.02; done
printf '\\n%s\\n' '{CUT_SHORT}' >&9; exit $code"""
_TRIES = 10
_SET_UP_SECONDS = 2
T = TypeVar("T")


def _gave_up(ours: socket.socket) -> bool:
    """Tell whether bwrap stopped before the command began.

    It reads our byte once all is mounted, and closes its end. An end that is closed unread resets ours.
    """
    ours.settimeout(_SET_UP_SECONDS)
    try:
        ours.recv(1)
    except OSError as error:
        return isinstance(error, ConnectionResetError)
    return False


class Sandbox:
    """One session's sandbox. It is set up and tried when it is first needed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.RLock()
        self.wanted: Callable[[], bool] = lambda: False
        self.settings: Callable[[], SandboxSettings] = SandboxSettings
        self.temp: Path | None = None
        self.known_fault = ""  # as `fault` last found it
        self._probed = False
        self._resets_signals = False  # `env` has the option for that
        self._holder: launcher.Child | None = None
        self._entry: list[str] = []  # the start of a command line
        self._git_places: dict[Path, tuple[object, GitPlaces]] = {}  # by working folder, with its config's stamp
        self._can_overlay = sys.platform != "darwin"  # until the trial shows that bwrap or the kernel is too old
        self._in_gits_way: list[str] = []  # as of the last command

    @property
    def active(self) -> bool:
        return self.wanted() and not self.fault()

    def fault(self) -> str:
        """Return why there is no working sandbox and how to get one, or nothing. The sandbox is tried only once."""
        with self._lock:
            if not self._probed and self._root.is_dir():
                try:
                    self._probe()
                except (Problem, OSError) as problem:
                    self.known_fault = str(problem)
                self._probed = True
            return self.known_fault

    def _program(self, name: str, remedy: str) -> str:
        """Find a program on PATH, but never in the project, which may be anyone's."""
        trees = (self._root, *self.settings().added)
        folders = (
            each for each in os.get_exec_path() if not any(map(Path(os.path.realpath(each)).is_relative_to, trees))
        )
        if found := shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, folders))):
            return found
        raise Problem(f"{name} is not on PATH. {remedy}.")

    def _probe(self) -> None:
        if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(self._root):
            raise Problem("the project contains your home folder, with its start-up files. Start in a folder below it.")
        self.temp = Path(os.path.realpath(tempfile.mkdtemp(prefix="paneldeck-")))
        if sys.platform == "darwin":
            self._entry = ["/usr/bin/sandbox-exec"]
        else:
            self._open_network()
        line = ["/bin/sh", "-c", "env --default-signal=INT true && echo resets; true"]
        trial = partial(run_cancellable, threading.Event(), partial(self.run, line, os.environ, 10, 4_096))
        ran = trial()
        if ran.code != 0 and self._can_overlay:
            self._can_overlay = False
            ran = trial()
        if ran.code != 0:
            raise Problem(f"it does not start ({one_line(ran.complaints, 200) or 'no answer'}). {_NAMESPACES}.")
        self._resets_signals = b"resets" in ran.output

    def _open_network(self) -> None:
        """Start an idle process that holds the network which the session's commands share."""
        bwrap = self._program("bwrap", _INSTALL)
        nsenter = self._program("nsenter", "Install util-linux")
        options = ["--ro-bind", "/", "/", "--unshare-user", "--unshare-net", "--cap-drop", "ALL", "--info-fd", "1"]
        waiting = ["/bin/sh", "-c", "echo ready >&2; read _"]
        self._holder = holder = launcher.launch([bwrap, *options, *waiting], Path("/"), None, PIPE, PIPE, PIPE)
        assert holder.stdout
        assert holder.stderr
        said = holder.stderr.readline().decode(errors="replace").strip()
        if said != "ready":
            raise Problem(f"bwrap does not start ({one_line(said, 200) or 'no reason given'}). {_NAMESPACES}.")
        pid = json.loads(os.read(holder.stdout.fileno(), 4_096))["child-pid"]
        self._entry = [nsenter, f"--target={pid}", "--user", "--net", "--preserve-credentials", bwrap]

    def policy(self) -> SandboxPolicy:
        """Return what a command that starts now may write and see."""
        settings = self.settings()
        trees = {folder: self._git_of(folder) for folder in (self._root, *settings.added)}
        for folder, git in trees.items():
            if git.folders:
                with contextlib.suppress(OSError):  # only what exists can be made read-only
                    (git.folders[-1] / "hooks").mkdir(exist_ok=True)
                    if folder == self._root:
                        (git.folders[0] / sandbox_policy.FETCHED).touch(exist_ok=False)
        return sandbox_policy.policy_of(self._root, self.temp, trees, settings)

    def _git_of(self, folder: Path) -> GitPlaces:
        top = top_of(folder)
        if top is None:
            return GitPlaces()
        stamp = (top, disk.stamp(top / ".git/config"))
        if folder not in self._git_places or self._git_places[folder][0] != stamp:
            self._git_places[folder] = (stamp, sandbox_policy.git_places(folder))
        return self._git_places[folder][1]

    def run(self, arguments: Sequence[str], env: Mapping[str, str], seconds: float, limit: int) -> launcher.Finished:
        """Run a program to its end in the sandbox, as `launcher.run` does outside it."""

        def launch(line: Sequence[str], env: Mapping[str, str], passed: Sequence[int]) -> launcher.Child:
            return launcher.launch(line, self._root, env, stdout=PIPE, stderr=PIPE, passed=passed)

        return launcher.finish(self.start(arguments, env, launch, launcher.Child.communicate), seconds, limit)

    def start(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str],
        launch: Callable[[Sequence[str], Mapping[str, str], Sequence[int]], T],
        discard: Callable[[T], object],
        on_terminal: bool = False,
    ) -> T:
        """Launch a program in the sandbox, and return what `launch` returned.

        bwrap gives up if something that it is to hide or protect has just gone, as other programs' sockets do. The
        command has then not begun, so that launch is discarded for a new one. The last is kept for its complaint.
        """
        for tries_left in reversed(range(_TRIES)):
            ours, theirs = socket.socketpair()
            with ours, theirs:
                ours.send(b".")
                line, confined_env = self._enter(arguments, env, on_terminal, theirs.fileno())
                launched = launch(line, confined_env, [] if sys.platform == "darwin" else [theirs.fileno()])
                theirs.close()
                if sys.platform == "darwin" or not (tries_left and _gave_up(ours)):
                    break
                discard(launched)
        return launched

    def _enter(
        self, arguments: Sequence[str], env: Mapping[str, str], on_terminal: bool, go_ahead: int
    ) -> tuple[list[str], dict[str, str]]:
        """Return the command line and the environment that run the program in the sandbox."""
        with self._lock:
            if self.known_fault:
                raise Problem(f"It must run in the sandbox, and there is none: {self.known_fault}")
            if self._holder and self._holder.poll() is not None:
                self._open_network()
            assert self.temp
            self.temp.mkdir(mode=0o700, exist_ok=True)
            confined = self._with_git_held(self.policy())
            overlaid = sandbox_caches.existing(env) if self._can_overlay else []
            seen_as = self.temp if sys.platform == "darwin" else Path("/tmp")
            caches = sandbox_caches.private(env, [*confined.writable, *overlaid], self.temp, seen_as)
            env = sandbox_policy.environment_in(env, seen_as) | caches
            if sys.platform == "darwin":
                return [*self._entry, *sandbox_policy.seatbelt_options(confined), *arguments], env
            shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"  # dash drops exported functions
            keeper = ["--as-pid-1", shell, "-c", _KEEPER, "sandbox"]
            options = sandbox_policy.bwrap_options(confined, self.temp, overlaid)
            entry = [*self._entry, *options, "--block-fd", str(go_ahead), *keeper]
            if on_terminal and self._resets_signals:  # Ctrl-C is for the command, and would end bwrap
                entry = ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh", *entry, "env", "--default-signal=INT"]
            return [*entry, *arguments], env

    def _with_git_held(self, confined: SandboxPolicy) -> SandboxPolicy:
        """Make git's folder read-only if git would stop half way at a mount. It then fails before it changes a file."""
        trees = (self._root, *self.settings().added)
        in_the_way = {tree: sandbox_policy.mounts_in_gits_way(tree, confined) for tree in trees}
        self._in_gits_way = [name for names in in_the_way.values() for name in names]
        if not self._in_gits_way:
            return confined
        folders = [folder for tree in trees if in_the_way[tree] for folder in self._git_of(tree).folders]
        writable = tuple(path for path in confined.writable if path not in folders)
        return replace(confined, writable=writable, protected=(*confined.protected, *folders))

    def outside_path(self, path: str) -> str:
        """Return where a file that commands see in their own /tmp really is. Any other path is returned as it is."""
        if self.temp and path.startswith("/tmp/") and sys.platform != "darwin":
            private = f"{self.temp}/{path.removeprefix('/tmp/')}"
            if os.path.isfile(private) or (os.path.isdir(private) and not os.path.lexists(path)):
                return private
        return path

    def remark(self, command: str, output: str, failed: bool) -> str:
        """Return a line on what the sandbox may have had to do with how a command went, or nothing."""
        met_read_only = re.search(_READ_ONLY, output)
        files = join_first(self._in_gits_way, 2)
        if files and met_read_only and "git" in command + output:
            causes = [f"git may only read, since a deny rule covers {files}, which it does not ignore"]
        elif failed or met_read_only:
            causes = self._causes(command, output)
        else:
            causes = []
        if causes:
            return f"[The sandbox may be why: {'; '.join(causes)}. run_outside asks the user to run it without.]"
        if files and re.search(r"\bgit\b", command) and any(name in output for name in self._in_gits_way):
            return f"[A deny rule covers {files}. Where the sandbox hides a file, git wrongly sees it as changed.]"
        return ""

    def _causes(self, command: str, output: str) -> list[str]:
        causes = [cause for sign, cause in _SIGNS.items() if re.search(sign, output)]
        if not causes and re.search(r"\b(curl|wget|ssh|nc|ping)\b|://", command):
            causes = [_NO_NETWORK]
        home = os.path.expanduser("~/")
        hidden = [path for path in self.policy().hidden if str(path).removeprefix(home) in command + output]
        return causes + [f"{path} is hidden" for path in hidden[:2]]

    def close(self) -> None:
        with self._lock:
            if holder := self._holder:
                with contextlib.suppress(OSError), holder:  # it ends when its stdin does
                    self._holder = None
            if self.temp:
                shutil.rmtree(self.temp, ignore_errors=True)

"""Starts every process, each in a session of its own, so that it can be ended with all that it started.

No Python runs between fork and exec: with threads about, that can deadlock.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL as DEVNULL
from subprocess import PIPE as PIPE
from typing import IO

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal, unless_stopped

Child = subprocess.Popen[bytes]
Stream = int | IO[bytes]
_KEPT_COMPLAINTS = 20_000


@dataclass(frozen=True)
class Finished:
    code: int | None  # None if it was ended for its time or its size
    output: bytes
    complaints: str  # the end of stderr
    cut: bool = False


def launch(
    arguments: Sequence[str],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = DEVNULL,
    stdout: Stream = DEVNULL,
    stderr: Stream = DEVNULL,
    passed: Sequence[int] = (),
) -> Child:
    return subprocess.Popen(
        arguments, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, pass_fds=passed, start_new_session=True
    )


def launch_on_terminal(
    arguments: Sequence[str], cwd: Path, env: Mapping[str, str], terminal: int, passed: Sequence[int] = ()
) -> Child:
    """A session's leader that opens a terminal by name takes it as its own, and then gets Ctrl-C and hang-ups."""
    adopt = ["/bin/sh", "-c", 'exec "$@" <>"$0"', os.ttyname(terminal)]
    return launch([*adopt, *arguments], cwd, env, terminal, terminal, terminal, passed)


def run(
    arguments: Sequence[str],
    cwd: Path,
    seconds: float,
    limit: int = 1 << 28,
    env: Mapping[str, str] | None = None,
    given: bytes = b"",
) -> Finished:
    """Runs a program to its end, its time limit, `limit` bytes of output or an interrupt. `given` is its stdin."""
    if not given:
        return finish(launch(arguments, cwd, env, stdout=PIPE, stderr=PIPE), seconds, limit)
    with tempfile.TemporaryFile() as stdin:
        stdin.write(given)
        stdin.seek(0)
        return finish(launch(arguments, cwd, env, stdin, PIPE, PIPE), seconds, limit)


def run_git(arguments: Sequence[str], cwd: Path, seconds: float, limit: int) -> Finished:
    """As `run`, through GitPython. Its first use takes about 0.1 s, which is too long for the launch."""
    try:
        git = unless_stopped(lambda: importlib.import_module("git"), stop_signal())  # the import runs `git version`
    except ImportError:
        raise Problem("git does not run. Install it; on a Mac, xcode-select --install does.") from None
    running = git.Git(cwd).execute(["git", *arguments], as_process=True, start_new_session=True)
    return finish(running.proc, seconds, limit)


def finish(child: Child, seconds: float, limit: int) -> Finished:
    """Reads both pipes as they fill, so that neither can block the other."""
    assert child.stdout
    assert child.stderr
    stop, deadline, output, complaints, code = stop_signal(), time.monotonic() + seconds, bytearray(), bytearray(), None
    with child, selectors.DefaultSelector() as pipes:
        pipes.register(child.stdout, selectors.EVENT_READ, output)
        pipes.register(child.stderr, selectors.EVENT_READ, complaints)
        try:
            while code is None and len(output) <= limit and time.monotonic() < deadline:
                if stop.is_set():
                    raise Interrupted
                if not pipes.get_map():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        code = child.wait(0.02)
                    continue
                for key, _ in pipes.select(0.02):
                    if chunk := os.read(key.fd, 1 << 16):
                        key.data.extend(chunk)
                    else:
                        pipes.unregister(key.fileobj)
                del complaints[:-_KEPT_COMPLAINTS]
        finally:
            if code is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
    return Finished(code, bytes(output[:limit]), complaints.decode(errors="replace"), len(output) > limit)

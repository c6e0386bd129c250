"""Helpers that the tests of the sandbox share."""

import contextlib
import functools
import tempfile
from pathlib import Path

from paneldeck.panels.sources.processes.sandbox import Sandbox

GIT = "git -c user.name=test -c user.email=test@example.org"
COMMIT = f"{GIT} commit -q"


@functools.cache
def fault():
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Sandbox(Path(folder).resolve())) as sandbox:
        return sandbox.fault()


def run(rig, command, **more):
    return rig.tool("run_command", command=command, **more)

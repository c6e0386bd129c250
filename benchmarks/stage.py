"""A scratch project, a scratch home and a model on loopback, for one measurement."""

import contextlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from tests.loopback import Server
from tests.rig import PANELDECK

MODEL, WINDOW = "claude-sonnet-5-5", 200_000
UNLIMITED = {"approve": "all", "max_steps": 10**6, "max_cost": 10**6, "window": WINDOW}


@dataclass
class Stage:
    root: Path
    spare: Path  # outside the project
    server: Server

    def command(self, *arguments):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in UNLIMITED.items()]
        return [PANELDECK, *arguments, f"--model=compat:{MODEL}", f"--base-url={self.server.url}", *flags]


@contextlib.contextmanager
def stage():
    with tempfile.TemporaryDirectory() as scratch, Server(WINDOW, keep=2) as server:
        root, spare, home = (Path(scratch, name).resolve() for name in ("project", "spare", "home"))
        for folder in (root, spare, home):
            folder.mkdir()
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": str(home), "PANELDECK_HOME": str(home)}
        with mock.patch.dict(os.environ, environment, clear=True), contextlib.chdir(root):
            yield Stage(root, spare, server)


def row(name, value, target=""):
    print(f"{name:<58}{value:>26}  {target}", flush=True)

"""Helpers that the undo tests share."""

import os
import re
from pathlib import Path

from tests.loopback import call


def everything(folder):
    """Return the content and mode of each path, but for what is in `.git` folders."""

    def content(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.read_bytes() if path.is_file() else None

    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {str(path.relative_to(folder)): (content(path), path.lstat().st_mode) for path in paths}


def run(rig, *commands):
    """Play one turn in which the model runs these commands."""
    return rig.turn(*(call("run_command", command=command) for command in commands))


def kept_folder(report):
    return Path(re.search(r"is kept in (.+)", report)[1]).expanduser()


def run_while(rig, command, act):
    """Play a turn whose command is held up at its end while `act` does something from outside."""
    began, go_on = rig.root.parent / "began", rig.root.parent / "go-on"
    rig.server.will(call("run_command", command=f"{command}; touch {began}; until [ -e {go_on} ]; do sleep 0.01; done"))
    rig.submit("Go on.")
    rig.until(began.exists)
    act()
    go_on.touch()
    rig.run(rig.controller.wait_until_idle())
    began.unlink()
    go_on.unlink()

"""A search of 20,000 files, from the model's call to the next request, over `git grep` for the same."""

import os
import shutil
import subprocess
import time
from unittest import mock

from benchmarks.speed import compared
from benchmarks.stage import row, stage
from tests.loopback import Say, call
from tests.rig import git, numbered, write

FILES, LINES = 20_000, 100
PATTERNS = {"a word": "rare_needle", "a regex": r"rare_\w+ = \d+"}


def by_the_model(scene, pattern):
    """Time the model's first search in a new session, so that nothing is cached."""
    times = []

    def ask(seen):
        time.sleep(0.5)  # as a model takes to reply
        times.append(time.monotonic())
        return call("search", pattern=pattern)

    scene.server.will(ask, Say("Done."))
    subprocess.run(scene.command("-p", "Find it."), check=True, capture_output=True)
    assert f"{len(range(0, FILES, 700))} matching lines" in scene.server.requests[-1].last
    return scene.server.requests[-1].arrived - times[0]


def by_git(pattern):
    began = time.monotonic()
    subprocess.run(["git", "grep", "-niIP", "--untracked", pattern], check=True, capture_output=True)
    return time.monotonic() - began


def main():
    with stage() as scene:
        for n in range(FILES):
            text = numbered(f"m{n}", LINES) + ("" if n % 700 else "rare_needle = 1\n")
            write(scene.root / f"package{n // 2_000}/part{n // 50}/module{n}.py", text)
        git(scene.root, "init", "-q")
        git(scene.root, "add", ".")
        (scene.spare / "git").symlink_to(shutil.which("git"))
        for engine, path in {"rg": os.environ["PATH"], "git": str(scene.spare)}.items():
            with mock.patch.dict(os.environ, PATH=path):
                for name, pattern in PATTERNS.items():
                    label = f"Search for {name} through {engine} / git grep"
                    if shutil.which(engine):
                        compared(label, lambda p=pattern: by_the_model(scene, p), lambda p=pattern: by_git(p), 1.5)
                    else:
                        row(label, "not installed")

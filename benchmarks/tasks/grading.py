"""Runs a task's hidden tests in a fresh folder, which takes from the model only the files that the task names."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.sources.processes.sandbox import Sandbox
from paneldeck.panels.sources.processes.sandbox_policy import SandboxSettings
from paneldeck.panels.sources.system import launcher
from paneldeck.workspace import Problem

LONGEST, SHORTEST, PATIENCE = 300, 10, 10  # an answer gets ten times the seconds that the set's own took
MOST_OUTPUT = 1 << 24


@dataclass(frozen=True)
class Standard:
    """What the set's own answer does."""

    passed: int
    seconds: float


def lay_out(files, folder):
    for path, source in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).unlink(missing_ok=True)
        shutil.copyfile(source, folder / path)


@dataclass(frozen=True)
class Grader:
    set_folder: Path
    confined: bool

    def _tested(self, task, answers, seconds):
        """How many tests passed, and why that is not all of them."""
        with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Sandbox(Path(scratch).resolve())) as sandbox:
            lay_out(task.hidden | task.given | answers, root := Path(scratch))
            (root / "pytest.ini").touch()
            command = [sys.executable, "-m", "pytest", "-q", "-x", "--tb=short", "--color=no", *task.tests]
            env = {"PATH": os.environ["PATH"], "HOME": scratch, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
            if self.confined:
                sandbox.settings = lambda: SandboxSettings(hidden=(self.set_folder,))
                if fault := sandbox.fault():
                    raise Problem(
                        f"There is no sandbox: {fault} With --approve all, the model's code runs without one."
                    )
                ran = sandbox.run(command, env, seconds, MOST_OUTPUT)
            else:
                ran = launcher.run(command, root, seconds, MOST_OUTPUT, env)
        if ran.code is None:
            return 0, "its tests print without end" if ran.cut else f"its tests did not end in {seconds:.0f} s"
        said = ran.output.decode(errors="replace").strip() or ran.complaints.strip()
        last, cause = said.rpartition("\n")[2], re.search(r"^E +(.*)", said, re.M)
        passed = int(match[1]) if (match := re.search(r"(\d+) passed", last)) else 0
        if passed and not ran.code:
            return passed, ""
        return passed, cause[1][:200] if cause else re.sub(r" in [\d.]+s.*", "", last) or "no test ran"

    def standard(self, task):
        """Return the standard that an attempt must meet, or else why the task would prove nothing."""
        began = time.monotonic()
        passed, fault = self._tested(task, task.answers, LONGEST)
        if fault:
            return f"the set's own answer fails ({fault})"
        standard = Standard(passed, max(SHORTEST, (time.monotonic() - began) * PATIENCE))
        return standard if self._tested(task, {}, standard.seconds)[1] else "its tests pass before any work"

    def fault_in(self, task, standard, work):
        """Why the task is not solved in that folder. It is empty if it is."""
        for path in task.answers:
            if not ((work / path).is_file() and (work / path).resolve().is_relative_to(work)):
                return f"{path} is gone, or leads out of the folder"
        passed, fault = self._tested(task, {path: work / path for path in task.answers}, standard.seconds)
        return fault or (f"only {passed} of {standard.passed} tests ran" if passed < standard.passed else "")

"""A wheel and a git URL each give a command that does the main job outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.loopback import call
from tests.rig import git, model_flags, write

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_fixes_a_bug_in_a_project_with_its_own_tools_package(tmp_path, repository, server, source):
    checkout, environment = tmp_path / "checkout", tmp_path / "environment"
    for name in ("panels", "tools", "workspace"):
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout)
    venv.create(environment, symlinks=True)
    # The dependencies are borrowed, so nothing is downloaded. The editable install does not come with them.
    write(next(environment.glob("lib/*/site-packages")) / "borrowed.pth", sysconfig.get_path("purelib"))
    pip, offline = [environment / "bin/python", "-m", "pip", "-q"], ["--no-deps", "--no-index", "--no-build-isolation"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *offline, "-w", tmp_path, checkout], check=True)
    else:
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
            git(checkout, *arguments)
    target = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{checkout.as_uri()}"
    subprocess.run([*pip, "install", *offline, "--ignore-installed", target], check=True)
    shutil.rmtree(checkout)

    write(repository / "tools/__init__.py", "raise SystemExit('the wrong tools')")
    write(repository / "test_calc.py", "from calc import add\nassert add(2, 2) == 4\nprint('tests pass')")
    server.will(
        call("open_file", path="calc.py"),
        call("edit_file", path="calc.py", old_text="a - b", new_text="a + b"),
        call("run_command", command=f"{sys.executable} test_calc.py"),
        call("close_panel", ids=["P8"]),
        "Fixed.",
    )
    command = [environment / "bin/paneldeck", "-p", "Fix add.", "--approve", "all", *model_flags(server)]
    ran = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": "."}, check=False)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "Fixed.\n", "")
    assert "tests pass" in server.requests[-1].text
    assert "def add" not in server.requests[-1].text
    where = subprocess.check_output(
        [environment / "bin/python", "-c", "import paneldeck.tools as t; print(t.__file__)"], text=True
    )
    assert where.startswith(str(environment))

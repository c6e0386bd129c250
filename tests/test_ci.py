"""CI cannot pass by accident."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig import write

ROOT = Path(__file__).parent.parent


def program(path, script=""):
    write(path, f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(project):
    """Copy the real `.ci/run` and README, and add a stand-in for each program that installs or checks anything."""
    shutil.copytree(ROOT / ".ci", project / ".ci")
    shutil.copy(ROOT / "README.md", project)
    for name in ("bin/rg", "bin/bwrap", "bin/python3", *(f".venv/bin/{n}" for n in ("pip", "ruff", "mypy", "python"))):
        program(project / name)
    program(project / "bin/apt-get", "exit 100")
    program(project / ".venv/bin/pytest", 'echo "tested, strict=$STRICT_SKIPS"')
    for name in ("bash", "dirname", "grep"):
        (project / "bin" / name).symlink_to(shutil.which(name))
    return project


def run_ci(checkout):
    env = {"PATH": str(checkout / "bin")}
    return subprocess.run([checkout / ".ci/run"], env=env, capture_output=True, text=True, check=False)


def test_it_runs_the_readmes_command_with_strict_skips(checkout):
    ran = run_ci(checkout)
    assert ran.returncode == 0
    assert ran.stdout == "tested, strict=1\n"


def test_it_fails_if_the_tests_do(checkout):
    program(checkout / ".venv/bin/pytest", "exit 1")
    assert run_ci(checkout).returncode == 1


def test_it_fails_if_the_readme_has_no_test_command(checkout):
    write(checkout / "README.md", "Run the tests with pytest.\n")
    ran = run_ci(checkout)
    assert ran.returncode == 1
    assert "README.md has no line" in ran.stderr


@pytest.mark.parametrize("name", ["rg", "bwrap"])
@pytest.mark.parametrize("installing", ["exit 0", "exit 100"])
def test_it_fails_if_a_program_stays_missing(checkout, name, installing):
    (checkout / "bin" / name).unlink()
    program(checkout / "bin/apt-get", installing)
    ran = run_ci(checkout)
    assert ran.returncode == 1
    assert "is missing" in ran.stderr


def run_pytest(*arguments, **variables):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, check=False)


@pytest.mark.skipif(sys.platform != "linux", reason="it is about bwrap")
def test_a_sandbox_that_cannot_start_fails_its_tests_in_ci(tmp_path):
    program(tmp_path / "bin/bwrap", "echo 'bwrap: No permissions to create a namespace' >&2; exit 1")
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    ran = run_pytest(
        "tests/approvals/test_sandbox.py::test_running_outside_always_needs_the_person", STRICT_SKIPS="1", PATH=path
    )
    assert ran.returncode == 1
    assert "CI must run this test" in ran.stdout


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        ("def test_it(): pytest.skip('rg is not installed')", False),
        ("@pytest.mark.skipif(True, reason='bwrap is missing')\ndef test_it(): pass", False),
        ("pytest.importorskip('no_such_module')", False),
        ("def test_it(): pytest.skip('ollama is not installed')", True),
    ],
)
def test_only_an_optional_test_may_skip_in_ci(tmp_path, source, passes):
    write(tmp_path / "suite/test_skipping.py", f"import pytest\n{source}\n")
    ran = run_pytest("-p", "tests.strict_skips", tmp_path / "suite", STRICT_SKIPS="1")
    assert (ran.returncode == 0) == passes
    assert ("CI must run this test" not in ran.stdout) == passes


def test_any_test_may_skip_outside_ci(tmp_path):
    write(tmp_path / "suite/test_skipping.py", "import pytest\ndef test_it(): pytest.skip('bwrap is missing')\n")
    assert run_pytest("-p", "tests.strict_skips", tmp_path / "suite", STRICT_SKIPS="").returncode == 0


def test_each_test_has_a_time_limit(pytestconfig):
    assert pytestconfig.pluginmanager.hasplugin("timeout")
    assert float(pytestconfig.getini("timeout")) > 0

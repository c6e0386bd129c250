"""Nothing that paneldeck started outlives its `kill -9`, and nothing else is ended."""

import contextlib
import json
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from paneldeck.panels.sources.processes import reaper
from paneldeck.panels.sources.system import launcher
from tests.loopback import call
from tests.rig import PANELDECK, alive, eventually, model_flags, write

SERVER = Path(__file__).parents[1] / "mcp/plain_server.py"
# It ignores all but SIGKILL, takes the place that its argument names, and then gives its pid.
STUBBORN = """import os, signal, sys, time
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
{"group": os.setpgrp, "session": os.setsid}.get(sys.argv[1], int)()
with open("draft", "w") as file:
    file.write(str(os.getpid()))
os.rename("draft", "pid")
time.sleep(600)
"""


def stubborn(place="same"):
    return f"{shlex.quote(sys.executable)} stubborn.py {place}"


@pytest.fixture
def assert_ends(project, server):
    """Run paneldeck until the stubborn process is there and a command holds up the task, and then kill it."""
    write(project / "stubborn.py", STUBBORN)
    started = []

    def check(*replies):
        server.will(*replies, call("run_command", command="touch held; sleep 600"))
        command = [PANELDECK, "-p", "Task.", "--approve", "all", "--trust", *model_flags(server)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as paneldeck:
            try:
                eventually((project / "pid").exists)
                started.append(psutil.Process(int((project / "pid").read_text())))
                eventually((project / "held").exists)
                started.extend(psutil.Process(paneldeck.pid).children(recursive=True))
                assert alive(started[0].pid)
            finally:
                paneldeck.kill()
        eventually(lambda: not any(alive(process.pid) for process in started))

    yield check
    for process in started:
        with contextlib.suppress(psutil.Error):
            process.kill()


@pytest.mark.parametrize("place", ["same", "group", "session"])
def test_a_command_ends_with_its_children(assert_ends, place):
    assert_ends(call("run_command", command=f"{stubborn(place)} & touch held; while echo more; do sleep 0.01; done"))


@pytest.mark.parametrize("place", ["same", "group", "session"])
def test_a_console_ends_with_its_children(assert_ends, place):
    assert_ends(call("run_command", command=f"{stubborn(place)} & wait", background=True))


def test_what_a_finished_command_left_running_ends(assert_ends):
    assert_ends(call("run_command", command=f"{stubborn('group')} >/dev/null 2>&1 &"))


def test_a_hook_ends(assert_ends, home):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": f"touch held; {stubborn()}"}]}]}
    write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    assert_ends()


def test_an_mcp_server_ends_with_its_children(assert_ends, project):
    script = f"{stubborn('group')} & {shlex.join([sys.executable, str(SERVER)])}; wait"
    write(project / ".mcp.json", json.dumps({"mcpServers": {"plain": {"command": "sh", "args": ["-c", script]}}}))
    assert_ends()


def test_no_reaper_stays_once_its_command_has_ended_or_failed_to_start(rig):
    earlier = reaper.children()
    rig.tool("run_command", command="true")
    with pytest.raises(ValueError, match="null"):
        rig.session.world.processes.start("true", env={"NAME": "\0"})
    eventually(lambda: reaper.children() <= earlier)


@pytest.fixture
def sleeper():
    with launcher.launch(["sleep", "600"]) as child:
        yield child
        child.kill()


def abandon(*lines):
    """Tell a reaper these lines, close its pipe as our death would, and wait for it."""
    reaper.Reaper()._shell.communicate("".join(f"{line}\n" for line in lines).encode())


def test_a_stranger_that_has_the_pid_of_a_reaped_leader_is_spared(sleeper):
    abandon(f"{sleeper.pid} running", f"{sleeper.pid} reaped")
    assert alive(sleeper.pid)


def test_a_dismissed_reaper_ends_nothing(sleeper):
    abandon(f"{sleeper.pid} running", "")
    assert alive(sleeper.pid)


def test_the_leaders_group_ends_even_if_python_has_gone(sleeper, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    abandon(f"{sleeper.pid} running")
    assert sleeper.wait(30) == -9

"""`-p` with a pipe on stdin, and with nobody to ask."""

import json
import subprocess

from tests.loopback import Say, call
from tests.rig import PANELDECK, model_flags


def test_a_slow_pipe_is_read_to_its_end(project, server):
    script = '(sleep 1; echo first; sleep 1; echo last) | "$@"'
    subprocess.run(["sh", "-c", script, "sh", PANELDECK, "-p", "Review", *model_flags(server)], check=True)
    assert server.requests[0].last == "Review\n\nfirst\nlast"


def test_a_pipe_that_sends_nothing_is_mentioned_and_no_pipe_is_not(cli, server):
    command = [PANELDECK, "-p", "Review", *model_flags(server)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as held:
        assert "Nothing came on stdin within 5 s" in held.stderr.read()
        assert held.wait() == 0
    assert "Nothing came on stdin" in cli("-p", "Review").stderr
    assert subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stderr == b""


def test_refusals_are_counted_in_the_last_event_and_said_on_stderr(cli, server, home):
    (home / "config.toml").write_text('allow_commands = ["sleep"]')
    acting = [("write_file", {"path": "a", "content": "a"}), ("run_command", {"command": "touch b"})]
    for flags in (["-p", "Go.", "--json"], ["-p", "Go."], []):
        server.will(call("run_command", command="sleep 600", background=True), Say(calls=acting), "Could not.")
        ran = cli(*flags, stdin="Go.")
        assert ran.returncode == 0
        assert ran.stderr.count("2 actions needed approval, and were refused") == 1
        if "--json" in flags:
            assert json.loads(ran.stdout.splitlines()[-1])["refused"] == 2
        else:
            assert "needed approval" not in ran.stdout


def test_a_task_without_a_terminal_is_wrong_usage(cli, server):
    assert cli("Fix it").returncode == 64
    assert not server.requests


def test_a_script_that_asks_for_no_model_is_not_advised_to_choose_one(cli):
    ran = cli("-p", "/panels", "--model", "none", model=False)
    assert "System prompt" in ran.stdout
    assert "No model is set" not in ran.stderr

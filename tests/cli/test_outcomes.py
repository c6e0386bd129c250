"""What the command reports is what happened, however it is interrupted and whatever the model sends."""

import json
import os
import signal
import subprocess

import pytest

from tests.loopback import Say, call
from tests.rig import MODELS, PANELDECK, alive, eventually, model_flags, write


def strictly(line):
    def refuse(word):
        raise AssertionError(f"{word} is no JSON")

    return json.loads(line, parse_constant=refuse)


def test_a_burst_of_interrupts_keeps_the_output_and_ends_every_process(cli, server, project):
    behind = ("run_command", {"command": "trap '' TERM HUP; echo $$ > pid; sleep 600", "background": True})
    server.will(
        Say(calls=[behind, ("run_command", {"command": "trap '' TERM; echo part$((6*7)); : > began; sleep 600"})])
    )
    command = [PANELDECK, "-p", "Go.", "--approve", "all", *model_flags(server)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        eventually((project / "began").exists)
        pid = eventually(lambda: (project / "pid").exists() and (project / "pid").read_text())
        eventually(lambda: not alive(pid) or child.send_signal(signal.SIGINT))
        assert "Traceback" not in child.stderr.read()
        assert child.wait(30) in (130, -signal.SIGINT)
    cli("-p", "Go on.", "--continue")
    assert "part42\n[interrupted]" in server.requests[-1].text


@pytest.mark.parametrize("format", MODELS)
@pytest.mark.parametrize("value", ["NaN", "-Infinity", "1e999", "9" * 30, "[" * 600 + "]" * 600], ids=lambda v: v[:9])
def test_a_value_that_is_no_plain_json_is_refused_and_the_session_goes_on(start, format, value):
    rig = start(format=format)
    assert rig.turn(Say(calls=[("run_command", f'{{"command": "ls", "timeout": {value}}}')])) == "Done."
    assert "not a JSON object of ordinary values" in rig.sent.last


def test_json_is_all_that_reaches_stdout(cli, server, tmp_path, monkeypatch):
    noise = "import atexit, os, sys\n"
    noise += "sys.addaudithook(lambda event, _: event == 'sqlite3.connect' and os.write(1, b'from C'))\n"
    write(tmp_path / "site/sitecustomize.py", noise + "atexit.register(print, 'from Python')\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    server.will(Say(calls=[("run_command", '{"command": "ls", "timeout": NaN}')]))
    ran = cli("-p", "Go.", "--json")
    assert [strictly(line) for line in ran.stdout.splitlines()][-1]["type"] == "done"
    assert "from C" in ran.stderr
    assert "from Python" in ran.stderr


@pytest.mark.parametrize("flags", [["--json"], []])
def test_a_closed_pipe_ends_the_run_quietly(server, project, flags):
    server.will(call("run_command", command="ls"))
    reading, writing = os.pipe()
    os.close(reading)
    command = [PANELDECK, "-p", "Go.", *flags, *model_flags(server)]
    ran = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (1, b"")


def test_a_burst_of_hang_ups_ends_every_process_of_the_plain_prompt(server, project):
    server.will(call("run_command", command="trap '' TERM HUP; echo $$ > new; mv new pid; sleep 600", background=True))
    command = [PANELDECK, "--plain", "--approve", "all", *model_flags(server)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
        child.stdin.write(b"Go.\n"), child.stdin.flush()
        eventually((project / "pid").exists)
        eventually(lambda: child.poll() is not None or child.send_signal(signal.SIGHUP))
    assert not alive((project / "pid").read_text())

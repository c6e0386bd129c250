"""The installed command: `-p`, exit codes, and the REPL on a pipe."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.loopback import Fail, Say, call
from tests.rig import PANELDECK, eventually, model_flags, write


def test_the_answer_alone_goes_to_stdout_and_continue_extends_the_request(cli, server):
    server.will(Say("Looking.", [("run_command", {"command": "ls"})]), "First \x1b[31manswer.")
    first = cli("-p", "-", stdin="Two\nlines\n")
    assert (first.returncode, first.stdout, first.stderr) == (0, "First \\x1b[31manswer.\n", "")
    assert cli("-p", "More.", "--continue").returncode == 0
    assert server.requests[0].last == "Two\nlines"
    assert server.requests[-1].extends(server.requests[-2])


def test_json_gives_one_event_a_line_and_nobody_to_ask_is_a_refusal(cli, server, project):
    server.will(call("write_file", path="a", content="x"), "Line\u2028break.")
    events = [json.loads(line) for line in cli("-p", "Go.", "--json").stdout.splitlines()]
    usage = [event for event in events if event["type"] == "usage"]
    assert [event["prompt_tokens"] for event in usage] == [seen.tokens for seen in server.requests]
    assert all(event["estimated_tokens"] > 1_000 for event in usage)
    assert events[-1]["answer"] == "Line\u2028break."
    assert "Refused" in server.requests[-1].last
    assert not (project / "a").exists()


def test_a_limit_exits_3(cli, server):
    server.otherwise = call("run_command", command="date +%N")
    ran = cli("-p", "Go.", "--max-steps", "2")
    assert ran.returncode == 3
    assert "2 steps" in ran.stderr


def test_an_interrupt_exits_130(server, project):
    server.will(call("run_command", command="touch began; sleep 600"))
    with subprocess.Popen(
        [PANELDECK, "-p", "Go.", "--approve", "all", *model_flags(server)], stderr=subprocess.PIPE
    ) as child:
        eventually((project / "began").exists)
        child.send_signal(signal.SIGINT)
        assert (child.wait(30), child.stderr.read()) == (130, b"")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--nonsense"],
        ["--window", "many"],
        ["--model", "gpt"],
        ["--approve", "never"],
        ["-p", " "],
        ["--json"],
        ["--max-cost", "nan"],
    ],
)
def test_wrong_usage_exits_64_with_one_line(cli, arguments):
    ran = cli(*arguments, model=False)
    assert ran.returncode == 64
    assert len(ran.stderr.splitlines()) == 1


def test_a_failure_exits_1_with_one_line(cli, server):
    server.will(Fail(401, "bad key"))
    with socket.socket() as held:  # bound and not listening, so it refuses
        held.bind(("127.0.0.1", 0))
        dead = ["--model", "compat:x", "--base-url", f"http://127.0.0.1:{held.getsockname()[1]}/v1"]
        runs = {
            "No model": cli("-p", "Hi", model=False),
            "Cannot reach": cli("-p", "Hi", *dead, model=False),
            "refused the key": cli("-p", "Hi"),
            "no session": cli("-p", "Hi", "--resume", "nope"),
            "ANTHROPIC_API_KEY": cli("-p", "Hi", "--model", "anthropic:claude-sonnet-5-6", model=False),
        }
    for words, ran in runs.items():
        assert (ran.returncode, ran.stdout, len(ran.stderr.splitlines())) == (1, "", 1)
        assert words in ran.stderr


def test_without_a_model_the_repl_does_all_that_needs_none(cli, project):
    write(project / "a b.py", "otter = 1\n")
    lines = [
        "/open a b.py",
        "/open gone",
        "/panels",
        "/show P8",
        "!echo kite",
        "Hello",
        "/close P8",
        "/stats",
        "/help",
        "/quit",
        "!touch late",
    ]
    ran = cli(stdin="\r\n".join(lines), model=False)
    expected = [
        "No model is set",
        "P8 file a b.py",
        "gone does not exist",
        "1\totter = 1",
        "kite",
        "freed",
        "window unknown",
        "/handoff",
    ]
    assert (ran.returncode, ran.stderr) == (0, "")
    assert all(words in ran.stdout for words in expected)
    assert not (project / "late").exists()
    assert "P9" in cli("--continue", stdin="/panels", model=False).stdout


@pytest.mark.parametrize("argument", ["--help", "status"])
def test_help_and_status_load_no_sdk_tokenizer_or_screen(rig, argument):
    rig.do("Hello.")
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", PANELDECK, argument], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {
        "openai",
        "anthropic",
        "splintr",
        "prompt_toolkit",
        "pygments",
        "git",
    }


def test_no_command_fails_unexpectedly_on_odd_arguments(rig):
    rig.do("Hello.")
    for name in rig.line.catalog.commands.keys() - {"quit", "run", "live"}:
        for text in ("", "P8", "'", "T0 ²", "P² -1 \x00", "9" * 5_000, "日本 語 \x1b[0m"):
            assert "nexpected" not in rig.do(f"/{name} {text}"), (name, text[:20])


def test_a_signal_cuts_no_output_short_where_python_is_unbuffered(project, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    write(project / "log.md", text := "".join(f"- Looked at shelf {n}\n" for n in range(8_000)))
    with subprocess.Popen([PANELDECK, "compress", "log.md", "--invert"], stdout=subprocess.PIPE, bufsize=0) as running:
        first = running.stdout.read(1)  # its write has begun, and the pipe cannot hold it
        running.send_signal(signal.SIGSTOP)
        os.waitpid(running.pid, os.WUNTRACED)
        running.send_signal(signal.SIGCONT)
        assert len(first + running.stdout.read()) == len(text)


def test_p_says_what_it_waits_for(cli, server):
    server.will(call("enable_tools", group="timers"), call("set_timer", seconds=3_000, message="tea"))
    command = [PANELDECK, "-p", "Go.", *model_flags(server)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as running:
        said = next(line for line in running.stderr if "finished" in line)
        running.terminate()
    assert "Not finished yet: timer: tea (until " in said


def test_no_value_in_zshs_completion_holds_the_colon_that_starts_a_command(cli):
    values = re.findall(r'^  .*\]:(.*)"$', cli("completion", "zsh", model=False).stdout, re.M)
    assert "model:" in values
    assert [value for value in values if value.count(":") > 1] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("se", "sessions"), ("--approve a", "all ask auto"), ("sessions ex", "export"), ("acp --mo", "--model")],
)
def test_bash_completes_commands_flags_and_choices(cli, typed, offered):
    script, words = cli("completion", "bash", model=False).stdout, ["paneldeck", *typed.split()]
    script += f"\nCOMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; _shtab_paneldeck; echo ${{COMPREPLY[@]}}"
    assert (
        sorted(subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=False).stdout.split())
        == offered.split()
    )

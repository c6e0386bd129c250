"""What a script can ask of one run: rules, a prompt, a schema and a built-in command."""

import json

import pytest

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.agent.output_schema import Mismatch, OutputSchema
from paneldeck.workspace.cli import main
from tests.loopback import Say, call
from tests.rig import model_flags, write

SCHEMA = {"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}


@pytest.fixture
def run(project, server, capsys, monkeypatch):
    """Provide a function that runs the command in this process, and returns its exit code, stdout and stderr."""

    def run(*arguments, stdin=""):
        write(project.parent / "stdin", stdin)
        with (project.parent / "stdin").open() as file:
            monkeypatch.setattr("sys.stdin", file)
            code = main([*arguments, *model_flags(server)])
        return code, *capsys.readouterr()

    write(project / "schema.json", json.dumps(SCHEMA))
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    return run


def test_a_rule_and_a_prompt_hold_for_one_run_and_a_deny_wins(run, server, project, home):
    write(home / "config.toml", "[permissions]\ndeny = ['Bash(touch denied)']\n")
    server.will(Say(calls=[("run_command", {"command": f"touch {name}"}) for name in ("first", "denied")]))
    run("-p", "Go.", "--allow", "Bash(touch *)", "--append-system-prompt", "Speak like a wombat.")
    assert "wombat" in server.requests[-1].body["messages"][0]["content"]
    server.will(call("run_command", command="touch second"))
    run("-c", "-p", "Again.")
    assert not any("wombat" in str(request.body) for request in list(server.requests)[-2:])
    assert {path.name for path in project.iterdir()} == {"schema.json", "first"}


@pytest.mark.parametrize("rule", ["Bsah(ls)", "Bash(ls),Bash(pwd)", ""])
def test_a_wrong_rule_is_wrong_usage(run, rule):
    code, _, told = run("-p", "Go.", "--allow", rule)
    assert code == 64
    assert "--allow" in told


def test_an_answer_is_mended_and_only_valid_json_is_printed(run, server):
    server.will('{"n": "one"}', 'Here:\n```json\n{"n": 1, "s": "\u009b"}\n```')
    code, printed, _ = run("-p", "Count.", "--output-schema", "schema.json")
    assert (code, json.loads(printed)) == (0, {"n": 1, "s": "\u009b"})
    assert "$defs" in server.requests[0].text
    assert "At $.n" in server.requests[1].last


@pytest.mark.parametrize(("flags", "requests"), [([], 3), (["--max-steps", "1"], 1)])
def test_an_answer_that_stays_invalid_exits_1(run, server, flags, requests):
    server.otherwise = Say("No.")
    code, printed, told = run("-p", "Count.", "--output-schema", "schema.json", *flags)
    assert (code, printed, len(server.requests)) == (1, "", requests)
    assert "not JSON" in told


def test_a_schema_is_checked_first_and_nothing_is_fetched(project, server):
    path = project / "schema.json"
    for text in ("{", '{"type": 5}', "[]", json.dumps({"items": {"$ref": f"{server.url}/other.json"}})):
        write(path, text)
        with pytest.raises(Problem, match=r"schema\.json"):
            OutputSchema(path)
    assert not server.asked
    write(path, "true")
    with pytest.raises(Mismatch):
        OutputSchema(path).json_in("[NaN]")


def test_a_built_in_runs_and_is_never_sent(run, server, project):
    server.will(call("write_file", path="made", content="x"))
    run("-p", "Go.", "--approve", "edits")
    server.requests.clear()
    assert run("-c", "-p", "-", stdin="/undo")[0] == 64
    assert run("-c", "-p", "/undo", "--output-schema", "schema.json")[0] == 64
    assert (project / "made").exists()
    code, printed, _ = run("-c", "-p", "/undo")
    assert code == 0
    assert "made" in printed
    assert run("-p", "/open missing")[0] == 1
    assert "not used" in run("-p", "/run true", stdin="touch made")[2]
    assert not (project / "made").exists()
    assert not server.requests


def test_a_built_in_that_sets_a_task_gives_its_answer(run, server):
    server.will('{"n": 2}')
    assert run("-p", "/plan Count.", "--output-schema", "schema.json", stdin="two otters")[:2] == (0, '{"n": 2}\n')
    assert "two otters" in server.requests[-1].text


def test_a_review_can_be_had_as_json(run, server, repository):
    write(repository / "calc.py", "def add(a, b):\n    return a * b\n")
    server.will("One fault.", '{"n": 1}')
    assert run("-p", "/review", "--output-schema", "schema.json")[:2] == (0, '{"n": 1}\n')


def test_a_space_sends_a_sentence_that_starts_with_another_agents_command(run, server):
    code, _, told = run("-p", "/status page is down")
    assert code == 1
    assert "put a space before it" in told
    assert run("-p", " /status page is down")[0] == 0
    assert "/status page is down" in server.requests[0].last

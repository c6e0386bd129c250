"""What the manual has promised. A line may be added here, and none may go."""

import dataclasses
import inspect
import json
import re

import pytest

import paneldeck.workspace
from paneldeck.workspace import Call, Engine, Panel, Problem, Provider, Reply, Request, Workspace, effect
from tests.loopback import Fail, Say, call
from tests.rig import numbered, write

SIGNATURES = {
    Workspace: "root='.', *, model=None, provider=None, context_window_tokens=None, config=None, resume=False, "
    "tools=(), on_approval=None",
    Workspace.open: "self, path, start_line=None, end_line=None, *, pin=False",
    Workspace.reopen: "self, id",
    Workspace.close: "self, id, *more",
    Workspace.pin: "self, id",
    Workspace.unpin: "self, id",
    Workspace.panels: "self",
    Workspace.request: "self",
    Workspace.run: "self, task",
    Workspace.arun: "self, task",
    Workspace.add: "self, messages",
    Engine: "window=None, *, format='chat', budget=None, threshold=None, model=None",
    Engine.pack: "self, messages, tools=None, system=None",
    Engine.record: "self, usage",
    Engine.call: "self, name, arguments",
    Engine.recall: "self, words",
    effect: "kind",
    Panel.body: "self",
    Panel.refresh: "self, world",
    Workspace.subscribe: "self, subscriber",
    Workspace.status: "self",
    Workspace.get_context_window_stats: "self",
    Workspace.shutdown: "self",
    Provider.complete: "self, request, on_delta",
    Provider.get_last_usage: "self",
    Provider.get_context_window_tokens: "self",
    Request: "system, messages, tools=(), max_output=None, effort=None, cache_key=''",
    Request.as_chat: "self",
    Request.as_text: "self",
    Reply: "text='', calls=(), reasoning='', stop='end', native=None, origin='', signed=False, stripped=False",
    Call: "id, name, arguments, fault=''",
}
FLAGS = {
    "": "-p --prompt --json --plain -c --continue --resume --model --base-url --window --budget --threshold --repack "
    "--effort --agent --approve --max-steps --max-cost --auto-continue --trust --version "
    "--allow --append-system-prompt --output-schema",
    "acp": "--model --base-url --window --budget --threshold --repack --effort --agent --approve --max-steps "
    "--max-cost --auto-continue --trust",
    "status": "--resume --json",
    "sessions": "--json",
    "budget": "--memory-dir --boot --warn-at --max -v --verbose --json",
    "compress": "--invert --max-tokens --json",
}
EVENTS = {
    "session": "id model",
    "prompt": "text turn",
    "delta": "channel text",
    "reply": "text reasoning",
    "tool_call": "id name arguments",
    "tool_result": "id name text failed",
    "usage": "stage estimated_tokens prompt_tokens completion_tokens cached_tokens cost_usd",
    "repack": "cause before after rebilled rebilled_usd closed",
    "notice": "text",
    "retry": "reason seconds attempt",
    "error": "message",
    "done": "status answer reason",
}
STATUS = (
    "model window budget threshold estimated_tokens remaining_tokens counted_with last_input_tokens has_images "
    "compactions records bill elements"
)
CONFIG = {
    "model": "compat:m",
    "base_url": "http://127.0.0.1:1/v1",
    "effort": "low",
    "repack": "always",
    "window": 9_000,
    "budget": 8_000,
    "threshold": 5_000,
    "agent": "planner",
    "approve": "edits",
    "allow_commands": ["make"],
    "allow_secrets": [".env"],
    "auto_continue": True,
    "timeout": 5,
    "retries": 0,
    "max_steps": 1,
    "max_cost": 1,
    "max_minutes": 1,
    "max_repeats": 1,
    "theme": "light",
    "mouse": False,
    "bell": False,
    "tools": {"web": False},
    "callbacks": [{"name": "n", "glob": "*", "command": "true", "blocking": False, "timeout": 1}],
    "models": {
        "compat:other": {
            "window": 1,
            "max_output": 1,
            "base_url": "u",
            "api_key_env": "K",
            "images": False,
            "input_price": 1,
            "output_price": 1,
            "cache_read_price": 1,
            "cache_write_price": 1,
            "chat_template": "t",
        }
    },
}


def missing(keys, found):
    return [key for key in keys.split() if key not in found]


def test_the_exports():
    assert missing("Call Panel Problem Provider Reply Request Workspace effect", paneldeck.workspace.__all__) == []
    assert issubclass(Problem, Exception)


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__qualname__)
def test_each_argument_keeps_its_name_place_and_default(function):
    scope = {}
    exec(f"def promised({SIGNATURES[function]}): ...", scope)
    promised, now = (inspect.signature(each).parameters for each in (scope["promised"], function))
    for place, old in enumerate(promised.values()):
        assert (now[old.name].kind, now[old.name].default) == (old.kind, old.default)
        assert old.kind is old.KEYWORD_ONLY or list(now).index(old.name) == place
    assert [name for name, new in now.items() if name not in promised and new.default is new.empty] == []


@pytest.mark.parametrize("subcommand", FLAGS)
def test_the_flags(cli, subcommand):
    shown = cli(*subcommand.split(), "--help", model=False).stdout
    assert missing(FLAGS[subcommand], re.findall(r"(?<![\w-])--?[a-z-]+", shown)) == []


def test_the_settings(project):
    with Workspace(config=CONFIG) as workspace:
        assert workspace.status()["threshold"] == 5_000


def test_the_keys_of_events_and_of_the_subcommands_that_read_a_session(cli, server, project):
    write(project / "a.py", numbered("a", 50))
    calls = [call("open_file", path="a.py"), call("enable_tools", group="web"), call("run_command", command="touch b")]
    server.will(Fail(429, headers={"retry-after": "0"}), Say("Looking.", calls[0].calls), *calls[1:], Fail(401))
    ran = cli("-p", "Look.", "--json")
    seen = {event["type"]: event for event in map(json.loads, ran.stdout.splitlines())}
    assert {kind: missing(keys, seen[kind]) for kind, keys in EVENTS.items()} == {kind: [] for kind in EVENTS}
    assert (ran.returncode, seen["done"]["status"]) == (1, "failed")

    status = json.loads(cli("status", "--json", model=False).stdout)
    assert missing(f"session {STATUS}", status) == []
    assert missing("time cause before after", status["records"][0]) == []
    assert missing("requests input_tokens cached_tokens output_tokens cost_usd", status["bill"]) == []
    assert missing("id kind tokens", status["elements"][0]) == []
    (listed,) = json.loads(cli("sessions", "--json", model=False).stdout)
    assert missing("id updated title turns fault", listed) == []
    exported = cli("sessions", "export", listed["id"], "--json", model=False).stdout.splitlines()
    assert missing("speaker turn step undone text calls", json.loads(exported[1])) == []


def test_the_keys_of_budget_and_compress(cli):
    budget = json.loads(cli("budget", "-", "--json", stdin="Some words.", model=False).stdout)
    assert missing("status total max warn_at percentage headroom boot session advice files", budget) == []
    assert missing("path tokens bytes", budget["files"][0]) == []
    compressed = json.loads(cli("compress", "-", "--json", stdin="Some words.", model=False).stdout)
    assert missing("text tokens_before tokens_after kept_lines dropped_lines", compressed) == []


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("-p Task", 0),
        ("-p Task --max-steps 1", 3),
        ("-p Task --resume none", 1),
        ("-p Task --window many", 64),
        ("budget --boot 60 --warn-at 80 --max 100", 0),
        ("budget --boot 80 --warn-at 80 --max 100", 1),
        ("budget --boot 90 --warn-at 80 --max 100", 2),
        ("budget --boot many", 64),
        ("budget no-such-file", 70),
    ],
)
def test_the_exit_codes(cli, server, arguments, code):
    server.will(call("search"))
    assert cli(*arguments.split(), model=arguments.startswith("-p")).returncode == code


def test_what_a_workspace_gives_back(project, server):
    write(project / "a.py", "a = 1\n")
    with Workspace(model="compat:scripted", config={"base_url": server.url}) as workspace:
        seen = []
        unsubscribe = workspace.subscribe(seen.append)
        workspace.context_window_tokens = 50_000
        assert (workspace.open("a.py"), workspace.context_window_tokens) == ("P8", 50_000)
        assert missing("id kind title tokens state cost", dataclasses.asdict(workspace.panels()[0])) == []
        assert missing("messages tools", workspace.request().as_chat()) == []
        done = workspace.run("Hello.")
        assert (done.status, done.answer, done.reason) == ("done", "Done.", "")
        assert seen[-1].items() >= {"type": "done", "status": "done", "answer": "Done.", "reason": ""}.items()
        unsubscribe()
        assert missing(STATUS, workspace.status()) == []
        stats = "timestamp stage prompt_tokens completion_tokens total_tokens context_window_tokens percentage_used"
        assert missing(stats, workspace.get_context_window_stats()) == []
        workspace.close("P8")
        assert workspace.reopen("P8") == "P8"
    with Workspace(resume=workspace.session_id) as resumed:
        assert "a = 1" in resumed.request().as_text()

"""Sub-agents: what they get, what comes back, and what binds them."""

import asyncio
import json
import re
import signal
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels import edit_conflicts
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.tokens import count
from paneldeck.panels.sources.system.write_lock import Write
from paneldeck.workspace import events
from paneldeck.workspace.providers.subagent_model import spec_for
from tests.loopback import Fail, Say, call
from tests.rig import PANELDECK, alive, eventually, model_flags, numbered, write

PRICED = {"models": {"compat:scripted": {"input_price": 1_000, "output_price": 0}}}


def is_child(seen):
    return "Another agent has given you this task" in seen.text


def children(server, **scripts):
    """Each script is for the child whose task holds its name in capitals. Gives the requests of each."""
    seen_by = {name: [] for name in scripts}

    def rule(seen):
        for name, script in scripts.items():
            if is_child(seen) and name.upper() in seen.text:
                seen_by[name].append(seen)
                return script[min(len(seen_by[name]), len(script)) - 1]
        return None

    server.rules.append(rule)
    return seen_by


def delegations(*tasks, **more):
    return Say(calls=[("delegate", {"task": task, **more}) for task in tasks])


def results(rig):
    return [event.text for event in rig.of(events.Returned) if event.name == "delegate"]


@pytest.mark.parametrize("format", ["chat", "messages", "responses"])
def test_a_child_gets_the_rules_the_task_and_its_hand_and_the_parent_gets_what_it_read(start, project, server, format):
    for name in "abc":
        write(project / f"{name}.py", numbered(name, 60))
    write(project / "AGENTS.md", "Use tabs.")
    rig = start(format=format)
    rig.do("/open a.py b.py")
    seen = children(server, one=[call("open_file", path="c.py", start_line=10, end_line=50), "It is at c.py:12."])
    rig.turn(delegations("ONE: find it in @b.py", panels=["p8"]), text="My private words.")
    first = seen["one"][0]
    assert all(words in first.text for words in ("Use tabs.", "a:60.", "id=P8 "))
    assert not any(words in first.text for words in ("private words", "b:1."))
    assert "delegate" not in first.tools
    assert "It is at c.py:12." in rig.sent.last
    assert "c:12." not in rig.sent.text
    id = re.search(r"(P\d+) file c.py \(lines 10-50", rig.sent.last)[1]
    assert "has changed since" in rig.tool("write_file", path="c.py", content="blind")
    assert id in rig.tool("recall", words="c:33.")
    assert "c:50." in rig.tool("reopen_panel", ids=[id])
    assert "file c.py" in rig.do("/show a1")
    assert "c:50." in rig.do("/show A1:P10")
    assert not server.refusals


def test_the_tool_adds_at_most_150_tokens(start):
    def fixed(rig):
        rig.do("Hi")
        return count(json.dumps([rig.sent.body["tools"], rig.sent.body["messages"]]))

    assert 0 < fixed(start()) - fixed(start(permissions={"deny": ["Agent"]})) <= 150


def test_four_run_at_once_and_a_fifth_waits(rig, server):
    together, running, most = threading.Barrier(4, timeout=20), set(), []

    def child(seen):
        if not is_child(seen):
            return None
        running.add(name := re.search(r"TASK\d", seen.text)[0])
        most.append(len(running))
        if name != "TASK4":
            together.wait()
        running.remove(name)
        return f"Did {name}."

    server.rules.append(child)
    calls = delegations(*(f"TASK{n}" for n in range(5))).calls
    rig.turn(Say(calls=[*calls[:2], ("search", {"pattern": "x"}), *calls[2:]]))
    assert max(most) == 4
    assert [re.search(r"Did (\w+)", text)[1] for text in results(rig)] == [f"TASK{n}" for n in range(5)]


def test_children_keep_each_others_edits_and_undo_takes_all_back(rig, project, server):
    write(project / "a.py", original := numbered("a", 30))
    rig.do("/open a.py")

    def after_the_first(seen):
        eventually((project / "made").exists)
        return Say(
            calls=[
                ("edit_file", {"path": "a.py", "old_text": "first_3 ", "new_text": "mine_3 "}),
                ("edit_file", {"path": "a.py", "old_text": "value_20 ", "new_text": "second_20 "}),
                ("write_file", {"path": "a.py", "content": original}),
            ]
        )

    edit = call("edit_file", path="a.py", old_text="value_3 ", new_text="first_3 ")
    first = [edit, delegations("Refused."), call("run_command", command="touch made"), "Ok."]
    seen = children(server, one=first, two=[after_the_first, "Ok."])
    rig.turn(delegations("ONE", "TWO", panels=["P8"]))
    assert seen["two"][1].text.count("would replace lines of a.py which A1") == 2
    assert (project / "a.py").read_text() == original.replace("value_3 ", "first_3 ").replace("value_20 ", "second_20 ")
    assert "It changed a.py, made." in results(rig)[0]
    assert all(words in rig.sent.last for words in ("first_3", "second_20"))
    assert "touch made" in rig.do("/undo")
    assert ((project / "a.py").read_text(), (project / "made").exists()) == (original, False)


def test_an_edit_that_another_childs_command_replaces_is_reported(rig, project, server):
    def after_the_first(seen):
        eventually((project / "a").exists)
        return call("run_command", command="echo other > a")

    children(server, one=[call("write_file", path="a", content="mine"), "Ok."], two=[after_the_first, "Ok."])
    rig.turn(delegations("ONE", "TWO"))
    assert "Lines that it wrote in a have been replaced" in results(rig)[0]


SPAN = st.tuples(st.integers(0, 12), st.integers(0, 3), st.integers(0, 3))


@given(SPAN, SPAN)
def test_a_write_is_refused_just_when_it_replaces_the_others_lines(first, second):
    def changed(lines, span, word):
        start, removed, added = span
        return [*lines[:start], *(f"{word} {n}" for n in range(added)), *lines[start + removed :]]

    def data(lines):
        return "\n".join(lines).encode()

    old = [f"line {n}" for n in range(12)]
    ours = changed(theirs := changed(old, first, "theirs"), second, "ours")
    try:
        edit_conflicts.refuse_overwriting(
            [Write("A1", "f", data(old), data(theirs))], Write("A2", "f", data(theirs), data(ours)), "f"
        )
        refused = False
    except Problem:
        refused = True
    assert refused == any(line.startswith("theirs") and line not in ours for line in theirs)


def test_a_child_has_no_more_rights_than_its_parent(start, project, server):
    acts = [("write_file", {"path": "x", "content": "x"}), ("run_command", {"command": "touch y"})]
    seen = children(
        server, one=[Say(calls=[*acts, ("delegate", {"task": "more"}), ("git", {"command": "log"})]), "Ok."]
    )
    rig = start(agent="planner")
    rig.do("/tools off git")
    rig.turn(delegations("ONE", agent="default"))
    assert not list(project.iterdir())
    assert not {"write_file", "git"} & set(seen["one"][0].tools)
    assert all(words in seen["one"][1].text for words in ("read-only", "cannot delegate", "switched off by the user"))


def test_questions_are_labelled_and_one_always_serves_all(start, project, server):
    rig = start(approve="ask")
    scripts = {name: [call("write_file", path=name, content="x"), "Ok."] for name in ("one", "two")}
    seen = children(server, **scripts, six=[call("ask_person", question="Which?"), "Ok."])
    rig.answers += ["always", "That one."]
    rig.turn(delegations("ONE", "TWO"), delegations("SIX", agent="explorer"))
    assert re.match(r"A[12] default \((ONE|TWO)\): Change (one|two)\?", rig.questions[0].title)
    assert [question[0] for question in rig.questions[1:]] == ["A3 explorer (SIX): Which?"]
    assert "That one." in seen["six"][1].last
    assert sorted(path.name for path in project.iterdir()) == ["one", "two"]


def test_nobody_is_asked_about_an_edit_that_another_childs_has_outdated(start, project, server):
    write(project / "a", "old\n")
    rig = start(approve="ask")
    asked = rig.approve

    async def once_both_wait(question):
        while (
            not rig.questions and len([each for each in rig.of(events.FromChild) if each.event.type == "tool_call"]) < 2
        ):
            await asyncio.sleep(0.01)
        return await asked(question)

    rig.approve = once_both_wait
    rig.answers += ["once", "once"]
    children(
        server, **{name: [call("edit_file", path="a", start_line=1, new_text=name), "Ok."] for name in ("one", "two")}
    )
    rig.turn(delegations("ONE", "TWO", panels=["a:1-1"]))
    assert (project / "a").read_text() in ("one\n", "two\n")
    assert len(rig.questions) == 1


def test_deny_rules_and_hooks_reach_a_child_and_a_delegation(start, project, server):
    hook = {"type": "command", "command": "cat >> calls; echo >> calls"}
    hooks = {
        "PreToolUse": [{"matcher": "Read", "hooks": [hook]}],
        "PostToolUse": [{"matcher": "Task", "hooks": [hook]}],
    }
    hooks["Stop"] = [{"hooks": [{"type": "command", "command": "echo stop >> stops"}]}]
    write(
        project / ".claude/settings.json",
        json.dumps({"permissions": {"deny": ["Read(key)", "Agent(Explore)"]}, "hooks": hooks}),
    )
    write(project / "key", "hidden")
    seen, rig = children(server, one=[call("open_file", path="key"), "Found nothing."]), start()
    rig.do("/trust")
    rig.turn(delegations("ONE"), delegations("ONE", agent="explorer"), delegations("ONE", panels=["key"]))
    assert "Denied by" in seen["one"][1].last
    assert [text.count("Denied by") for text in results(rig)] == [0, 1, 1]
    read, delegated = map(json.loads, filter(None, (project / "calls").read_text().splitlines()))
    assert (read["tool_name"], delegated["tool_input"]["prompt"]) == ("Read", "ONE")
    assert "Found nothing." in delegated["tool_response"]["content"]
    assert (project / "stops").read_text() == "stop\n"


def test_there_is_one_bill_and_one_allowance_of_steps(start, server):
    endless = [lambda seen: Say("So far so good.", [("search", {"pattern": f"x{seen.tokens}"})])]
    children(server, one=endless, two=endless, six=endless)
    rig = start(max_steps=8, max_cost=10**6, **PRICED)
    assert "Partly done." in rig.turn(delegations("ONE", "TWO", "SIX"), "Partly done.")
    assert len(server.requests) == rig.state.ledger.requests == 8
    assert rig.state.ledger.cost == pytest.approx(sum(seen.tokens for seen in server.requests) / 1_000)
    assert all("--max-steps" in text for text in results(rig))
    assert "It had said:\nSo far so good." in results(rig)[0]


def test_a_childs_cost_stops_the_task(start, server):
    children(server, one=[lambda seen: call("search", pattern=f"x{seen.tokens}")])
    assert "--max-cost" in start(max_cost=4, **PRICED).turn(delegations("ONE"))
    assert 2 < len(server.requests) < 5


def test_requests_with_no_price_are_never_passed_off_as_counted(start, server, cli):
    children(server, one=[call("search", pattern="x"), "Ok."])
    rig = start(child_model="compat:cheap", **PRICED)
    rig.turn(delegations("ONE"))
    told = [each.event.text for each in rig.of(events.FromChild) if isinstance(each.event, events.Notice)]
    assert ["compat:cheap has no known price" in text for text in told] == [True]
    assert re.search(r"cost \$[\d.]+\+\nThe cost leaves out 2 requests", rig.do("/cost"))
    assert json.loads(cli("status", "--json", model=False).stdout)["bill"]["requests_without_cost"] == 2
    assert "--max-cost counts its tokens at a cautious" in cli("-p", "Hi", "--max-cost", "1").stderr
    assert "--max-cost" not in cli("-p", "Hi").stderr


def test_the_parent_is_told_which_lines_it_lacks_as_they_are_numbered_now(rig, project, server):
    write(project / "a.py", numbered("a", 30)), write(project / "b.py", numbered("b", 300))
    rig.do("/open a.py b.py:1-100")
    longer = [call("edit_file", path=f"{name}.py", old_text="value_3 ", new_text="x\ny ") for name in "ab"]
    children(server, one=[call("open_file", path="a.py"), call("open_file", path="b.py"), *longer, "Ok."])
    rig.turn(delegations("ONE"))
    assert re.findall(r"which you have open([^;]*)", results(rig)[0]) == ["", " without lines 102-301"]


def test_a_child_that_fails_returns_why_and_ends_no_other(rig, server):
    children(server, one=[Say("Half way.", [("search", {"pattern": "x"})]), Fail(400, "no such luck")], two=["Fine."])
    rig.turn(delegations("ONE", "TWO"), delegations("X", agent="nobody"), delegations("X", panels=["P99"]))
    first, second, third, fourth = results(rig)
    assert all(words in first for words in ("A1 default failed", "no such luck", "Half way."))
    assert "Fine." in second
    assert "explorer" in third
    assert "No sub-agent was started. There is no panel P99" in fourth
    assert rig.of(events.Done)[-1].status == "done"


def test_an_interrupt_stops_them_all(rig, project, server):
    hold = threading.Event()
    sleeper = call("run_command", command="echo $$ > pid.new; mv pid.new pid; sleep 600")
    seen = children(server, one=[sleeper], two=[Say("Thinking aloud.", hold=hold)])
    server.will(delegations("ONE", "TWO")), rig.submit("Go.")
    rig.until(lambda: (project / "pid").exists() and seen["two"])
    rig.interrupt(), hold.set()
    assert not alive((project / "pid").read_text())
    assert ["was stopped" in text for text in results(rig)] == [True, True]
    assert rig.state.ledger.requests == len(server.requests)
    assert rig.turn("Resumed.") == "Resumed."
    assert not server.refusals


def test_after_a_kill_the_parent_is_told_what_each_child_had_done(cli, project, server):
    def stall(seen):
        eventually(lambda: any('"agent_done"' in line for line in lines))
        return call("run_command", command="touch began; sleep 20")

    lines = []
    children(server, one=["First answer."], two=[call("write_file", path="made", content="x"), stall])
    server.will(delegations("ONE", "TWO"))
    command = [PANELDECK, "-p", "Go.", "--json", "--approve", "all", *model_flags(server)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as running:
        while "touch began" not in (line := running.stdout.readline()):
            assert line
            lines.append(line)
        eventually((project / "began").exists)
        running.send_signal(signal.SIGKILL)
    assert cli("-c", "-p", "What happened?").returncode == 0
    told = server.requests[-1].text
    assert all(words in told for words in ("First answer.", "A2 default was cut off", "It changed made", "touch began"))
    assert len(json.loads(cli("sessions", "--json", model=False).stdout)) == 1
    assert json.loads(cli("status", "--json", model=False).stdout)["bill"]["requests"] == len(server.requests)


def test_in_json_no_event_of_a_child_can_pass_for_its_parents(cli, server, home):
    children(server, one=[call("write_file", path="x", content="x"), "The child's."])
    server.will(delegations("ONE"), "The parent's.")
    told = [json.loads(line) for line in cli("-p", "Go.", "--json").stdout.splitlines()]
    own, theirs = ([each for each in told if ("agent" in each) == wanted] for wanted in (False, True))
    assert [each["text"] for each in told if each["type"] == "reply"] == ["", "The parent's."]
    assert [each["refused"] for each in told if each["type"] == "done"] == [1]
    assert {each["type"] for each in own} & {each["type"] for each in theirs} == {"usage"}
    assert [each["answer"] for each in theirs if each["type"] == "agent_done"] == ["The child's."]
    assert cli("sessions", "delete", told[0]["id"], model=False).returncode == 0
    assert not list(home.rglob("*.db"))


AGENT = """---
name: Auditor
description: Checks licences. Use it: often
disallowedTools: Bash
tools: Read, Grep, Bash, NotebookEdit
model: haiku
maxTurns: 2
color: red
---
You audit.
"""


@pytest.mark.parametrize("text", [AGENT, "\ufeff\n" + AGENT.replace("\n", "\r\n").replace("tools: ", "Tools: ")])
def test_an_agent_from_claude_code_brings_its_tools_model_and_limit(start, project, server, text):
    write(project / ".claude/agents/deep/audit.md", text)
    seen, rig = children(server, one=[lambda seen: call("search", pattern=f"x{seen.tokens}")]), start(format="messages")
    told = rig.turn(Say(calls=[("Task", {"prompt": "ONE", "subagent_type": "auditor", "description": "d"})]))
    assert "Auditor: Checks licences. Use it: often\n" in server.requests[0].text
    assert "no effect: color, the tool NotebookEdit" in told
    assert "maxTurns" in rig.sent.last
    assert "Your next reply is your last" in seen["one"][1].last
    assert [(each.body["model"], "You audit." in each.text) for each in seen["one"]] == [("claude-haiku-5-5", True)] * 2
    assert {"open_file", "search", "edit_file", "run_command"} & set(seen["one"][0].tools) == {"open_file", "search"}


def test_whose_agent_of_a_name_wins(start, project, home):
    for name in ("planner", "reviewer"):
        write(project / f".claude/agents/{name}.md", f"---\nname: {name}\ndescription: The project's\n---\nOurs.")
    for name in ("reviewer", "explorer"):
        write(home / f".claude/agents/{name}.md", f"---\nname: {name}\ndescription: From home\n---\nMine.")
    listed = start().do("/agent")
    wanted = (" planner: Studies", "claude:planner: The project's", " reviewer: The project's", " explorer: From home")
    assert [words for words in wanted if words not in listed] == []


def test_a_setting_gives_children_another_model(start, server):
    seen = children(server, one=["Ok."])
    (rig := start(child_model="compat:cheap")).turn(delegations("ONE"))
    assert (seen["one"][0].body["model"], rig.sent.body["model"]) == ("cheap", "scripted")
    assert spec_for("Inherit", "compat:big", "compat:cheap") == ("compat:big", "")


@pytest.mark.parametrize(
    ("wanted", "parent", "spec"),
    [
        ("Opus", "openrouter:anthropic/claude-sonnet-5.6", "openrouter:anthropic/claude-opus-5.6"),
        ("haiku", "bedrock:anthropic.claude-opus-5", "bedrock:anthropic.claude-haiku-5-5"),
        ("sonnet", "anthropic:claude-sonnet-5", "anthropic:claude-sonnet-5"),
        ("claude-opus-4-8", "anthropic:claude-haiku-4-5-20251001", "anthropic:claude-opus-4-8"),
        ("haiku[1m]", "anthropic:claude-opus-5", "anthropic:claude-haiku-5-5"),
        ("qwen3:4b", "ollama:big", "ollama:qwen3:4b"),
        ("sonnet", "openai:gpt-6", None),
        ("openai:gpt-6", "ollama:big", None),
    ],
)
def test_an_agents_model_stays_with_its_parents_provider(wanted, parent, spec):
    found, why = spec_for(wanted, parent, None)
    assert (found, bool(why)) == (spec or parent, spec is None)

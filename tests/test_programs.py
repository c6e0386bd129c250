"""What a program or a package adds: tools, approvals, its own event loop, its own conversation."""

import asyncio
import dataclasses
import enum
import itertools
import json
import os
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paneldeck.workspace import Problem, Workspace, effect
from tests.loopback import Say, call
from tests.rig import PANELDECK, alive, model_flags, numbered, write
from tests.terminal import Terminal

SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


@pytest.fixture
def opened(project, server):
    def workspace(approve="ask", **more):
        return Workspace(model="compat:scripted", config={"base_url": server.url, "approve": approve}, **more)

    return workspace


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int
    colour: Colour


def test_a_plain_function_is_a_tool_whose_results_are_masked_panels(opened, server):
    got = []

    def plot(points: list[Point], where: Path, size: int | str, note: str | None, level: Literal[1, 2] = 1) -> dict:
        """Plot points."""
        got.append((points, where, size, note, level))
        return {"token": SECRET, "rows": numbered("r", 60)}

    def broken() -> None:
        raise SystemExit("no way")

    good = {"points": [{"x": "1", "colour": "red"}], "where": "a", "size": "big", "note": None}
    server.will(call("plot", **good), call("plot", **good | {"level": 3}), call("broken"))
    with opened(tools=[plot, broken]) as workspace:
        assert workspace.run("Go.").status == "done"
        assert [row.title for row in workspace.panels() if row.id == "P8"] == ["plot"]
    listed = next(each["function"] for each in server.requests[0].body["tools"] if each["function"]["name"] == "plot")
    assert (listed["description"], sorted(listed["parameters"]["$defs"])) == ("Plot points.", ["Colour", "Point"])
    assert got == [([Point(1, Colour.RED)], Path("a"), "big", None, 1)]
    assert SECRET not in server.requests[-1].text
    assert "level must be" in server.requests[2].last
    assert "broken failed: SystemExit: no way" in server.requests[3].last


def untyped(x): ...
def starred(*x: int): ...
def search(x: int): ...
def odd(x: Workspace): ...
def fielded(x: Annotated[int, pydantic.Field(gt=0)]): ...
def yielding(x: int):
    yield x


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (untyped, "needs a type"),
        (starred, "passable by name"),
        (search, "that name"),
        (odd, "JSON"),
        (fielded, "Field, on x, would be ignored"),
        (yielding, "it yields"),
        (lambda: 1, "plain name"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_with_the_reason(opened, function, why):
    with pytest.raises(Problem, match=why):
        opened(tools=[function])


def test_a_declared_effect_asks_and_only_true_allows(opened, project, server):
    @effect("runs")
    def deploy(target: str) -> None:
        write(project / target, "up")

    asked, answers = [], [True, "not on a Friday", 1, True]

    def on_approval(question):
        asked.append((question.tool, dict(question.arguments)))
        return answers.pop(0)

    server.will(*(call("deploy", target=name) for name in "abc"), call("run_command", command="touch d"))
    with opened(tools=[deploy], on_approval=on_approval) as workspace:
        workspace.run("Go.")
    assert sorted(os.listdir(project)) == ["a", "d"]
    assert (asked[2], asked[3][0], asked[3][1]["command"]) == (("deploy", {"target": "c"}), "run_command", "touch d")
    assert "not on a Friday" in server.requests[2].last
    server.will(call("deploy", target="e"))
    with opened(tools=[deploy]) as workspace:
        assert workspace.run("Go.").refused == 1


def test_the_callback_sees_what_the_tool_would_get(opened, server):
    @effect("runs")
    def order(item: Annotated[str, "A part's name"], count: int = 500) -> None: ...

    asked = []
    server.will(call("order", item="a"), call("order", item=7, count="50"), call("Bash", command="touch a"))
    with opened(tools=[order], on_approval=lambda question: asked.append((question.tool, question.arguments))) as it:
        it.run("Go.")
    assert asked[:2] == [("order", {"item": "a", "count": 500}), ("order", {"item": "7", "count": 50})]
    assert (asked[2][0], asked[2][1]["command"]) == ("run_command", "touch a")
    shown = json.dumps(server.requests[0].body["tools"])
    assert '"default": 500' in shown
    assert "A part's name" in shown


def test_no_call_waits_for_itself(opened, project, server):
    def look() -> str:
        return workspace.open("a.py")

    async def count() -> int:
        return len(await asyncio.to_thread(workspace.panels))

    def lazy() -> str:
        return map(str, "ab")

    async def on_approval(question):
        asked.set()
        await asyncio.Event().wait()

    async def main():
        running = asyncio.create_task(workspace.arun("Go."))
        await asked.wait()
        with pytest.raises(Problem, match="would block the event loop"):
            workspace.status()
        workspace.shutdown()
        with pytest.raises(Problem, match="shut down during"):
            await running

    server.will(call("look"), call("count"), call("lazy"), call("run_command", command="touch a"))
    asked, workspace = asyncio.Event(), opened(tools=[look, count, lazy], on_approval=on_approval)
    asyncio.run(main())
    assert ["from its own tools" in server.requests[n].last for n in (1, 2)] == [True, True]
    assert "returned an iterator" in server.requests[3].last
    assert os.listdir(project) == []


def test_a_callbacks_exception_refuses_and_comes_back(opened, project, server):
    server.will(call("run_command", command="touch a"))
    with opened(on_approval=lambda question: 1 / 0) as workspace, pytest.raises(ZeroDivisionError):
        workspace.run("Go.")
    assert (os.listdir(project), len(server.requests)) == ([], 1)


def test_arun_shares_the_callers_loop_and_has_stopped_once_cancelled(opened, project, server):
    loops = []

    async def where() -> str:
        loops.append(asyncio.get_running_loop())
        return "here"

    async def on_approval(question):
        loops.append(asyncio.get_running_loop())
        return True

    async def main():
        with opened(tools=[where], on_approval=on_approval) as workspace:
            server.will(call("where"), call("run_command", command="echo $$ > new; mv new pid; sleep 600"))
            running = asyncio.create_task(workspace.arun("Go."))
            while not (project / "pid").exists():
                assert not running.done()
                await asyncio.sleep(0.01)
            with pytest.raises(Problem, match="already"):
                await workspace.arun("More.")
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            assert not alive((project / "pid").read_text())
            assert (await workspace.arun("Again.")).answer == "Done."
        assert loops == [asyncio.get_running_loop()] * 2

    asyncio.run(main())


def step(number, lines=150):
    made = {"id": f"c{number}", "type": "function", "function": {"name": "read", "arguments": f'{{"n": {number}}}'}}
    result = {"role": "tool", "tool_call_id": f"c{number}", "content": numbered(f"f{number}", lines)}
    return [{"role": "assistant", "content": None, "tool_calls": [made]}, result]


def test_ones_own_loop_stays_in_budget_and_mostly_extends_its_prefix(project):
    with Workspace(context_window_tokens=100_000) as workspace:
        workspace.add([{"role": "system", "content": "You are mine."}, {"role": "user", "content": f"Use {SECRET}."}])
        requests = []
        for number in range(50):
            requests.append(workspace.request().as_chat()["messages"])
            assert workspace.status()["estimated_tokens"] < 75_000
            workspace.add(step(number))
        assert sum(new[: len(old)] != old for old, new in itertools.pairwise(requests)) in range(1, 6)
        last = json.dumps(requests[-1])
        assert requests[-1][0]["content"].startswith("You are mine.")
        assert [words in last for words in ("Use [secret", "f48:150.", "f0:1.")] == [True, True, False]
        assert "f0:1." in (workspace.reopen("P8"), workspace.request().as_text())[1]


def test_system_messages_add_up_and_name_none_of_our_tools(project):
    with Workspace() as workspace:
        for words in ("You are mine.", "Be brief.", "You are mine.", "brief."):
            workspace.add([{"role": "system", "content": words}, {"role": "user", "content": "Hi."}])
        prompt = workspace.request().as_chat()["messages"][0]["content"]
    assert prompt.startswith("You are mine.\n\nBe brief.\n\nbrief.\n\nYour context")
    assert "reopen_panel" not in prompt


@pytest.mark.parametrize("looked_first", [False, True])
def test_ones_own_prompt_brings_nothing_of_the_project(project, home, looked_first):
    write(project / "AGENTS.md", "Use tabs.")
    write(project / "otter.py", "x")
    write(home / ".claude/CLAUDE.md", "Hm.")
    write(project / ".paneldeck/skills/release/SKILL.md", "---\ndescription: Cut a release\n---\nTag.\n")
    with Workspace(config={"callbacks": [{"name": "lint", "glob": "*.py", "command": "ruff"}]}) as workspace:
        assert not looked_first or workspace.panels()
        workspace.add([{"role": "system", "content": "You are mine."}, {"role": "user", "content": "Hi."}])
        system, *rest = workspace.request().as_chat()["messages"]
    assert rest == [{"role": "user", "content": "Hi."}]
    assert [words for words in ("Use tabs.", "Hm.", str(project)) if words in system["content"]] == []


def test_nothing_that_a_message_says_is_dropped_unsaid(project):
    use = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
    failure = {"type": "tool_result", "tool_use_id": "a", "content": "42", "is_error": True}
    with Workspace() as workspace:
        for odd, why in (
            ({"role": "assistant", "function_call": {"name": "look", "arguments": "{}"}}, "old form of tool_calls"),
            ({"role": "assistant", "audio": {"id": "a"}}, "audio"),
            ({"role": "user", "content": [use]}, "only the assistant"),
            ({"role": "assistant", "content": [failure]}, "only a user's"),
        ):
            with pytest.raises(Problem, match=why):
                workspace.add([odd])
        workspace.add([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": [use], "audio": None}])
        workspace.add([{"role": "user", "content": [failure]}, {"role": "assistant", "refusal": "No way."}])
        result, refusal = workspace.request().as_chat()["messages"][-2:]
        with pytest.raises(Problem, match="over the limit"):
            workspace.add([{"role": "assistant", "refusal": "No. " * 10**7}])
    assert (result["content"], refusal["content"]) == ("[The call failed.]\n42", "No way.")


def test_a_notice_that_nobody_hears_is_logged(opened, project, caplog):
    write(project / ".paneldeck/config.toml", 'max_cost = 99\nbase_url = "http://127.0.0.1:1"')
    with opened():
        assert [(each.levelname, "until you trust" in each.message) for each in caplog.records] == [("WARNING", True)]


def test_anthropics_blocks_and_results_in_any_order_are_taken_and_the_agent_can_go_on(opened, server):
    uses = [{"type": "tool_use", "id": id, "name": "look", "input": {}} for id in "ab"]
    with opened() as workspace:
        workspace.add(
            [{"role": "user", "content": [{"type": "text", "text": "Hi."}]}, {"role": "assistant", "content": uses}]
        )
        workspace.add([{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "b", "content": "second"}]}])
        with pytest.raises(Problem, match="call a has no result"):
            workspace.request()
        workspace.add([{"role": "tool", "tool_call_id": "a", "content": "first"}])
        workspace.run("And?")
    assert [block.text for block in server.requests[0].blocks if block.role == "tool"] == ["first", "second"]


MESSAGE = st.sampled_from(
    [
        *({"role": role, "content": "words"} for role in ("user", "assistant", "robot")),
        *step(1, 2),
        *({"role": "user", "content": [part]} for part in ({"type": "text"}, {"type": "audio"}, {"type": "image_url"})),
        {"role": "user", "content": 5},
        "words",
        object(),
    ]
)


def test_messages_are_added_whole_or_not_at_all(project):
    with Workspace() as workspace:

        @settings(max_examples=60)
        @given(st.lists(MESSAGE, max_size=3))
        def check(messages):
            before = workspace._session.conversation.state.units
            try:
                workspace.add(messages)
            except Problem as problem:
                assert "Nothing was added: in messages[" in str(problem)
                assert workspace._session.conversation.state.units == before
            assert not any(unit.unanswered for unit in workspace._session.conversation.state.units[:-1])

        check()


PACKAGE = '''
from dataclasses import dataclass, field
from paneldeck.workspace import Panel, effect
print("noise")

@dataclass(frozen=True)
class Ticket(Panel):
    title: str
    kind: str = field(default="ticket", init=False)

    def body(self):
        return f"About {self.title}"

    def refresh(self, world):
        return 1 / 0 if (world.root / "trouble").exists() else self

@effect("reads")
def ticket(name: str) -> Ticket:
    """Open a ticket."""
    print("chatter about", name)
    return Ticket(name)

def undeclared() -> str:
    return "ran"

def shout(text):
    """Say it louder"""
    return text.upper()
'''
POINTS = """
[paneldeck.tools]
ticket = tickets:ticket
undeclared = tickets:undeclared
missing = tickets:nothing
[paneldeck.panels]
ticket = tickets:Ticket
[paneldeck.commands]
shout = tickets:shout
help = tickets:shout
open-ticket = tickets:ticket
"""


def test_a_package_adds_a_tool_a_kind_and_a_command_and_a_broken_part_is_named(
    cli, project, server, tmp_path, monkeypatch
):
    write(tmp_path / "site/tickets.py", PACKAGE)
    write(tmp_path / "site/tickets-1.0.dist-info/entry_points.txt", POINTS)
    write(tmp_path / "site/garbled-1.0.dist-info/entry_points.txt", "[paneldeck.tools]\nx = garbled:x")
    write(tmp_path / "site/garbled.py", "raise SystemExit(3)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    server.will(Say(calls=[("ticket", {"name": "T-1"}), ("undeclared", {})]))
    ran = cli("-p", "Go.")
    assert (ran.returncode, ran.stdout) == (0, "Done.\n")
    assert all(words in ran.stderr for words in ("tickets-1.0, its entry point missing: AttributeError", "garbled-1.0"))
    assert all(words in server.requests[-1].text for words in ("About T-1", "needs approval"))
    said = cli("-c", stdin="/shout hi\n/package:help ho\n/open-ticket T-2\n/show P8\n!touch trouble\n/help\n").stdout
    wanted = ("HI\n", "HO\n", "P9 ticket T-2", "About T-1", "P8 closed: its refresh failed", "Say it louder")
    assert [words for words in wanted if words not in said] == []
    assert "T-3: closed again at once (its refresh failed" in cli(stdin="/open-ticket T-3\n").stdout
    assert "the panel kind ticket" in cli("doctor", model=False).stdout


def test_what_a_package_prints_joins_the_conversation_and_ones_own_command_keeps_its_name(
    project, server, tmp_path, monkeypatch
):
    write(tmp_path / "site/tickets.py", PACKAGE)
    write(tmp_path / "site/tickets-1.0.dist-info/entry_points.txt", POINTS)
    write(project / ".paneldeck/commands/shout.md", "Mine.")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    server.will(call("ticket", name="T-1"))
    with Terminal([PANELDECK, *model_flags(server), "/shout"]) as terminal:
        terminal.wait("Done.")
        terminal.wait("│ chatter about T-1")
        terminal.type("/package:shout quiet\r")
        terminal.wait("QUIET")
    assert "Mine." in server.requests[0].last


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("    kind:", "    owner: str\n    kind:", "a kind that has changed (ValidationError"),
        ('return f"About', 'return self.owner + f"About', "a kind that has changed (AttributeError"),
        ("def refresh", "async def refresh", "cannot be async"),
        ("else self", "else 'new'", "P8 closed: its refresh failed: TypeError: it returned a str"),
    ],
)
def test_a_session_outlives_a_change_to_its_package(cli, server, tmp_path, monkeypatch, old, new, said):
    write(tmp_path / "site/tickets.py", PACKAGE)
    write(tmp_path / "site/tickets-1.0.dist-info/entry_points.txt", POINTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    cli(stdin="/open-ticket T-2\nHi.\n")
    write(tmp_path / "site/tickets.py", PACKAGE.replace(old, new))
    ran = cli("-c", "-p", "Again.")
    assert (ran.returncode, ran.stdout) == (0, "Done.\n")
    assert said in ran.stderr

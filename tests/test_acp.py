"""`paneldeck acp`, driven by the protocol library's own client."""

import asyncio
import base64
import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path

import acp
import pytest
from acp import schema
from PIL import Image

from tests.loopback import Fail, Say, call
from tests.rig import PANELDECK, alive, model_flags, numbered, write


class Editor:
    def __init__(self, project):
        self.project, self.updates, self.questions, self.answers = project, [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append((tool_call, options))
        kind = self.answers.pop(0) if self.answers else "reject_once"
        chosen = next(option.option_id for option in options if kind in (option.kind, option.name))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def new(self, servers=()):
        made = await self.agent.new_session(cwd=str(self.project), mcp_servers=list(servers))
        self.id = made.session_id
        return made

    async def say(self, text, *more):
        blocks = [schema.TextContentBlock(type="text", text=text), *more]
        return (await self.agent.prompt(session_id=self.id, prompt=blocks)).stop_reason

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.01)


@pytest.fixture
def editor(project, server, home):
    """Provide a way to connect to the agent, which starts in a folder other than the project, as under an editor."""

    @contextlib.asynccontextmanager
    async def connected(*flags):
        client, command = Editor(project), ["acp", *model_flags(server), *flags]
        async with acp.spawn_agent_process(client, PANELDECK, *command, env=dict(os.environ), cwd=home) as (agent, _):
            client.agent = agent
            assert (await agent.initialize(protocol_version=1)).agent_capabilities.load_session
            yield client

    return connected


def in_a_loop(test):
    def run(editor, project, server):
        asyncio.run(asyncio.wait_for(test(editor, project, server), 90))

    return run


@in_a_loop
async def test_a_task_streams_asks_shows_its_diff_plan_and_meter_and_can_be_loaded(editor, project, server):
    write(project / "a.py", "x = 1\n")
    edit = ("edit_file", {"path": "a.py", "old_text": "1", "new_text": "2"})
    server.will(
        Say("Looking.", [("todo", {"add": ["Fix x"]}), edit], "Hm."), call("run_command", command="touch b"), "Fixed."
    )
    async with editor("--window", "50000") as first:
        assert (await first.new()).modes.current_mode_id == "ask"
        await first.until(lambda: first.of("available_commands_update"))
        first.answers += ["allow_once", "reject_once"]
        assert await first.say("Fix it.") == "end_turn"
        await first.until(lambda: "Fixed." in first.text())
    assert (first.text(), first.text("agent_thought_chunk")) == ("Looking.Fixed.", "Hm.")
    assert ((project / "a.py").read_text(), (project / "b").exists()) == ("x = 2\n", False)
    starts, ends = first.of("tool_call"), first.of("tool_call_update")
    assert [(start.kind, end.status) for start, end in zip(starts, ends, strict=True)][1:] == [
        ("edit", "completed"),
        ("execute", "failed"),
    ]
    for diff in (ends[1].content[0], first.questions[0][0].content[1]):
        assert (diff.path, diff.old_text, diff.new_text) == (str(project / "a.py"), "x = 1\n", "x = 2\n")
    assert [call.tool_call_id for call, _ in first.questions] == [start.tool_call_id for start in starts[1:]]
    assert [(entry.content, entry.status) for entry in first.of("plan")[-1].entries] == [("Fix x", "pending")]
    meter = first.of("usage_update")[-1]
    assert (meter.used, meter.size) == (pytest.approx(server.requests[-1].tokens, rel=0.05), 50_000)

    async with editor() as second:
        (listed,) = (await second.agent.list_sessions(cwd=str(project))).sessions
        second.id = listed.session_id
        await second.agent.load_session(cwd=str(project), session_id=first.id, mcp_servers=[])
        await second.until(lambda: "Fixed." in second.text())
        assert (second.text("user_message_chunk"), len(second.of("tool_call"))) == ("Fix it.", 3)
        await second.say("And now?")
    assert "Fix it." in server.requests[-1].text


@in_a_loop
async def test_modes_commands_and_questions(editor, project, server):
    write(project / ".claude/commands/greet.md", "Say hello to $ARGUMENTS.")
    async with editor() as client:
        await client.new()
        await client.agent.set_session_mode(session_id=client.id, mode_id="plan")
        server.will(
            call("write_file", path="a", content="x"),
            call("ask_person", question="Which?", options=["p", "q"]),
            call("ask_person", question="Why?"),
            "A plan.",
        )
        client.answers += ["q", "allow_always"]
        server.will(call("write_file", path="b", content="x"))
        await client.say("/greet all")
        assert sorted(path.name for path in project.glob("?")) == ["b"]
        assert [server.requests[0].last, server.requests[2].last] == ["Say hello to all.", "q"]
        assert "End your turn" in server.requests[3].last
        await client.until(
            lambda: [each.current_mode_id for each in client.of("current_mode_update")][-1:] == ["edits"]
        )
        told = await client.agent.set_config_option(config_id="mode", session_id=client.id, value="all")
        assert told.config_options[0].current_value == "all"
        with pytest.raises(acp.RequestError, match="ask, edits"):
            await client.agent.set_session_mode(session_id=client.id, mode_id="wild")
        for line in ("/undo", "/panels", "/clear"):
            assert await client.say(line) == "end_turn"
        await client.until(lambda: "does not work here" in client.text())
    assert "Removed: b." in client.text()
    assert {"greet", "clean", "new"} & {
        each.name for each in client.of("available_commands_update")[-1].available_commands
    } == {"greet", "clean"}


@in_a_loop
async def test_attached_files_become_panels_and_the_clients_servers_are_used(editor, project, server):
    for name in ("my file", "b", "c"):
        write(project / f"{name}.py", numbered(name, 40))
    write(project / ".claude/settings.json", '{"permissions": {"deny": ["Read(key)"]}}')
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")

    def embedded(name, text):
        resource = schema.TextResourceContents(uri=f"{project.as_uri()}/{name}", text=text)
        return schema.EmbeddedResourceContentBlock(type="resource", resource=resource)

    links = [
        schema.ResourceContentBlock(type="resource_link", name=n, uri=(project / n).as_uri())
        for n in ("my file.py", "gone")
    ]
    selection = embedded("b.py#L3:4", "\r\n".join(numbered("b", 4).splitlines()[2:]))
    shifted = embedded("c.py#L30:30", numbered("c", 20).splitlines()[-1])  # by lines that are not saved yet
    image = schema.ImageContentBlock(
        type="image", mime_type="image/png", data=base64.b64encode(picture.getvalue()).decode()
    )
    given = schema.McpServerStdio(
        name="theirs",
        command=sys.executable,
        args=[str(Path(__file__).with_name("mcp") / "plain_server.py"), "echo"],
        env=[],
    )
    async with editor() as client:
        await client.new([given])
        await client.say(
            "Look at", *links, selection, shifted, embedded("c.py", "unsaved = 1"), embedded("key", "hidden"), image
        )
        while "theirs: connected" not in client.text():
            await client.say("/mcp")
    sent = server.requests[0]
    wanted = (
        'file="my file.py"',
        "lines 3-4 of 40",
        "c.py as the editor has it",
        "c:20.",
        "unsaved = 1",
        "image/png",
        "Look at [my file.py]",
    )
    assert [words for words in wanted if words not in sent.text] == []
    assert "hidden" not in sent.text
    told = ("gone was not attached", "key was not attached. Denied", "theirs: connected, 1 tool")
    assert [words for words in told if words not in client.text()] == [], client.text()


@in_a_loop
async def test_each_way_that_a_prompt_ends(editor, project, server):
    async with editor("--approve", "all", "--max-steps", "2") as client:
        await client.new()
        server.will(call("run_command", command="echo $$ > new; mv new pid; sleep 600"))
        running = asyncio.create_task(client.say("Sleep."))
        await client.until((project / "pid").exists)
        await client.agent.cancel(session_id=client.id)
        assert (await running, alive((project / "pid").read_text())) == ("cancelled", False)
        server.will(Say("Cut", stop="length"), Say("No", stop="refusal"), call("search"), call("search", pattern="x"))
        assert [await client.say("Go.") for _ in range(3)] == ["max_tokens", "refusal", "max_turn_requests"]
        server.will(Fail(401, "bad key"))
        with pytest.raises(acp.RequestError, match="bad key"):
            await client.say("Go.")
        for cwd, words in (("relative", "absolute"), ("/no/such", "Cannot work in")):
            with pytest.raises(acp.RequestError, match=words):
                await client.agent.new_session(cwd=cwd, mcp_servers=[])
        with pytest.raises(acp.RequestError, match="no session"):
            await client.agent.load_session(cwd=str(project), session_id="ffff", mcp_servers=[])
        server.will(call("run_command", command="echo $$ > pid; sleep 600", background=True))
        assert await client.say("Go.") == "end_turn"
    await client.until(lambda: not alive((project / "pid").read_text()))


@in_a_loop
async def test_a_command_that_fails_is_drawn_as_failed_also_when_loaded(editor, project, server):
    commands = ["true", "echo '[exit 1]'", "exit 3", "seq 9000; exit 10", "kill $$", "sleep 600"]
    async with editor("--approve", "all") as first:
        await first.new()
        server.will(*(call("run_command", command=each, timeout=0.1 if "sleep" in each else 60) for each in commands))
        await first.say("Go.")
    async with editor() as later:
        await later.agent.load_session(cwd=str(project), session_id=first.id, mcp_servers=[])
    for client in (first, later):
        assert [each.status for each in client.of("tool_call_update")] == ["completed"] * 2 + ["failed"] * 4


@in_a_loop
async def test_an_empty_session_can_be_loaded_and_a_sub_agents_question_has_its_call(editor, project, server):
    async with editor() as first:
        await first.new()
    async with editor() as client:
        client.id = first.id
        await client.agent.load_session(cwd=str(project), session_id=first.id, mcp_servers=[])
        server.will(call("delegate", task="Write."), call("write_file", path="a", content="x"))
        client.answers.append("allow_once")
        await client.say("Go.")
    asked = client.questions[0][0]
    assert (asked.title, asked.content[1].old_text, (project / "a").exists()) == (
        "A1 default: write_file a",
        None,
        True,
    )


def test_a_wrong_flag_or_a_file_for_a_pipe_is_named(cli, project):
    assert cli("acp", "--window", "many", model=False).returncode == 64
    with open(project / "out", "w") as out:
        ran = subprocess.run([PANELDECK, "acp"], input=b"", stdout=out, stderr=subprocess.PIPE, check=False)
    assert (ran.returncode, b"for an editor to start" in ran.stderr) == (1, True)

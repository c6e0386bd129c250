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

from paneldeck.panels.base.diffs import Edit, excerpts
from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.acp.sign_in import is_needed
from paneldeck.workspace.cli import sign_in
from paneldeck.workspace.config.paths import Paths
from tests.loopback import Fail, Say, call
from tests.rig import PANELDECK, alive, model_flags, numbered, write
from tests.terminal import Terminal


class Editor:
    def __init__(self, project):
        self.project, self.updates, self.questions, self.answers = project, [], [], []
        self.forms, self.replies = [], []

    async def create_elicitation(self, message, mode, **_):
        self.forms.append((message, mode.requested_schema.properties))
        return self.replies.pop(0)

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
    async def connected(*flags, model=True, abilities=None):
        client, command = Editor(project), ["acp", *(model_flags(server) if model else ()), *flags]
        # The library's client takes forms only with this flag, although they are stable in the protocol.
        spawned = acp.spawn_agent_process(
            client, PANELDECK, *command, env=dict(os.environ), cwd=home, use_unstable_protocol=True
        )
        async with spawned as (agent, _):
            client.agent = agent
            client.hello = await agent.initialize(protocol_version=1, client_capabilities=abilities)
            assert client.hello.agent_capabilities.load_session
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
        assert second.hello.auth_methods == []
        (listed,) = (await second.agent.list_sessions(cwd=str(project))).sessions
        assert (await second.agent.list_sessions()).sessions == [listed]
        for other in (project.parent, project / "gone"):
            assert (await second.agent.list_sessions(cwd=str(other))).sessions == []
        with pytest.raises(acp.RequestError, match="absolute"):
            await second.agent.list_sessions(cwd="relative")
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
        server.will(Fail(403, "not for you"), Fail(404, "denied access: no such model"))
        assert [(await error_of(client.say("Go.")))[0] for _ in range(2)] == [-32000, -32603]
        assert await client.say("/model anthropic:claude-sonnet-5-6") == "end_turn"
        await client.until(lambda: "needs a key: set ANTHROPIC_API_KEY, or use `paneldeck acp" in client.text())
        assert is_needed(client.text().rpartition("> ")[2])
        for cwd, words in (("relative", "absolute"), ("/no/such", "Cannot work in")):
            with pytest.raises(acp.RequestError, match=words):
                await client.agent.new_session(cwd=cwd, mcp_servers=[])
        with pytest.raises(acp.RequestError, match="no session"):
            await client.agent.load_session(cwd=str(project), session_id="ffff", mcp_servers=[])
        server.will(call("run_command", command="echo $$ > pid; sleep 600", background=True))
        assert await client.say("Go.") == "end_turn"
    await client.until(lambda: not alive((project / "pid").read_text()))


def diffs_in(client):
    """Return the diffs of each call that has any."""
    contents = (update.content for update in client.of("tool_call_update"))
    found = ([(Path(c.path).name, c.old_text, c.new_text) for c in each if c.type == "diff"] for each in contents)
    return [diffs for diffs in found if diffs]


@in_a_loop
async def test_failures_and_diffs_are_drawn_the_same_when_loaded(editor, project, server):
    write(project / ".env", "API_TOKEN=q8Zr2LmX0vTn4Kd7\nDEBUG=0\n")
    patch = "*** Update File: a\n*** Move to: b\n@@\n-ONE\n+1\n*** Add File: c\n+later-x7Qp2LmZ0vTn"
    edits = [
        call("write_file", path="a", content="one\ntwo\nthree\n"),
        call("edit_file", path="a", old_text="one", new_text="ONE"),
        call("open_file", path="a"),
        call("edit_file", path="a", start_line=2, end_line=2, new_text="2"),
        call(
            "edit_file", path="a", edits=[{"old_text": "2", "new_text": "II"}, {"old_text": "three", "new_text": "3"}]
        ),
        call("apply_patch", input=f"*** Begin Patch\n{patch}\n*** End Patch"),
        call("edit_file", path=".env", old_text="DEBUG=0", new_text="DEBUG=1"),
        call("edit_file", path="b", old_text="absent", new_text="x"),
    ]
    commands = ["true", "echo '[exit 1]'", "exit 3", "seq 9000; exit 10", "kill $$", "sleep 600"]
    async with editor("--approve", "all") as first:
        await first.new()
        server.will(*(call("run_command", command=each, timeout=0.1 if "sleep" in each else 60) for each in commands))
        server.will(*edits)
        await first.say("Go.")
    write(project / "b", "The user has replaced it.\n")
    write(project / ".env", "API_TOKEN=later-x7Qp2LmZ0vTn\n")
    async with editor() as later:
        await later.agent.load_session(cwd=str(project), session_id=first.id, mcp_servers=[])
    for client in (first, later):
        statuses = [each.status for each in client.of("tool_call_update")]
        assert statuses == ["completed"] * 2 + ["failed"] * 4 + ["completed"] * 7 + ["failed"]
    *plain, patched, masked = diffs_in(later)
    assert plain == [
        [("a", None, "one\ntwo\nthree\n")],
        [("a", "one\ntwo\nthree\n", "ONE\ntwo\nthree\n")],
        [("a", "ONE\ntwo\nthree\n", "ONE\n2\nthree\n")],
        [("a", "ONE\n2\nthree\n", "ONE\nII\n3\n")],
    ]
    assert sorted(patched)[:2] == [("a", "ONE\nII\n3\n", ""), ("b", None, "1\nII\n3\n")]
    assert sorted(patched)[2][:2] == ("c", None)
    assert "x7Qp2LmZ0vTn" not in str(patched)
    assert masked == diffs_in(first)[-1]
    assert "DEBUG=1" in masked[0][2]
    assert "q8Zr2LmX0vTn4Kd7" not in str(masked)
    assert later.of("tool_call_update")[6].content[0].path == str(project / "a")


def test_a_long_files_edit_is_kept_as_excerpts():
    lines = numbered("x", 2000).splitlines(keepends=True)
    changed = ["first\n", *lines[1:1000], *lines[1001:]]
    assert excerpts(Edit("a", "".join(lines), "".join(changed))) == [
        Edit("a", "".join(lines[:4]), "".join(changed[:4])),
        Edit("a", "".join(lines[997:1004]), "".join(changed[997:1003])),
    ]


def accepting_only(key):
    return lambda seen: None if seen.headers.get("authorization") == f"Bearer {key}" else Fail(401, "wrong key")


def accepted(**content):
    return schema.AcceptElicitationResponse(action="accept", content=content)


async def error_of(request):
    with pytest.raises(acp.RequestError) as raised:
        await request
    return raised.value.code, str(raised.value)


async def check_sign_in(client, server):
    """Start with no model and no key, and end with both."""
    (method,) = client.hello.auth_methods
    assert method.type == "terminal"
    assert (await error_of(client.say("Hello.")))[0] == -32000
    write(Paths.of().config / "config.toml", f'model = "compat:scripted"\nbase_url = "{server.url}"\n')
    server.rules.append(accepting_only("good-key-123456"))
    code, message = await error_of(client.say("Hello."))
    assert code == -32000
    assert "use `paneldeck acp --login`" in message
    with Terminal([PANELDECK, "acp", *method.args]) as terminal:
        terminal.prompted("paste its key", "?")
        terminal.type("good-key-123456\r")
        assert terminal.child.wait(30) == 0
        assert "good-key" not in terminal.wait("Signed in.").text
    assert await client.say("Hello.") == "end_turn"
    assert (await error_of(client.agent.authenticate(method_id="other")))[0] == -32602


async def check_options(client, server):
    async def choose(option, value):
        told = await client.agent.set_config_option(config_id=option, session_id=client.id, value=value)
        return {each.category: each.current_value for each in told.config_options}

    def offered():
        return client.of("config_option_update")[-1].config_options

    await client.until(lambda: "compat:other" in [each.value for each in offered()[1].options])
    await choose("model", "compat:other")
    chosen = await choose("effort", "high")
    assert chosen == {"mode": "ask", "model": "compat:other", "thought_level": "high"}
    for option, value in (("model", "compat:typo"), ("effort", "huge"), ("colour", "red"), ("model", True)):
        assert (await error_of(choose(option, value)))[0] == -32602
    await client.say("Go.")
    assert (server.requests[-1].body["model"], server.requests[-1].body["reasoning_effort"]) == ("other", "high")
    assert client.questions == []  # the picker does not offer to save
    await client.say("/effort low")
    await client.until(lambda: offered()[2].current_value == "low")


async def check_forms(client, server):
    open_question = call("ask_person", question="Name?")
    choice = call("ask_person", question="Which?", options=["p", "q"])
    server.will(open_question, choice, choice, open_question, open_question)
    declined = schema.DeclineElicitationResponse(action="decline")
    client.replies += [
        accepted(answer="Ada"),
        accepted(choice="q"),
        accepted(answer="r"),
        declined,
        accepted(answer=[]),
    ]
    await client.say("Ask.")
    typed, picked, other, dismissed, malformed = (seen.last for seen in list(server.requests)[-5:])
    assert (typed, picked, other) == ("Ada", "q", "r")
    assert "Decide for yourself" in dismissed
    assert "End your turn" in malformed
    assert (client.forms[1][0], client.forms[1][1]["choice"].enum) == ("Which?", ["p", "q"])
    await client.until(lambda: "form failed: its answer is not text" in client.text())


@in_a_loop
async def test_an_editor_with_a_terminal_and_forms_signs_in_chooses_and_answers(editor, project, server):
    server.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "other"}]}
    abilities = schema.ClientCapabilities.model_validate({"auth": {"terminal": True}, "elicitation": {"form": {}}})
    async with editor(model=False, abilities=abilities) as client:
        await client.new()
        await check_sign_in(client, server)
        await check_options(client, server)
        await check_forms(client, server)


@pytest.mark.parametrize(
    ("key", "variable", "complaint"),
    [("", "", "no key was entered"), ("bad", "", "was not stored"), ("good", "stale", "MY_KEY overrides")],
)
def test_a_sign_in_that_would_not_work_fails(project, server, home, monkeypatch, key, variable, complaint):
    server.rules.append(accepting_only("good"))
    write(home / "config.toml", '[models."compat:scripted"]\napi_key_env = "MY_KEY"\n')
    monkeypatch.setenv("MY_KEY", variable)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(key.encode())))
    with pytest.raises(Problem, match=complaint):
        sign_in.main(Paths.of(), {"model": "compat:scripted", "base_url": server.url})
    assert (home / "credentials.json").exists() == (key == "good")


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

"""Hooks, with real scripts."""

import json

import pytest

from paneldeck.workspace import events
from tests.loopback import Say, call
from tests.rig import alive, eventually, numbered, write

LOG = "cat >> $CLAUDE_PROJECT_DIR/../log"


def hook(command, matcher="", **more):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}


def saying(**told):
    return f"echo '{json.dumps(told)}'"


@pytest.fixture
def hooked(start, project):
    def open_rig(flags=None, **hooks):
        write(project / ".claude/settings.json", json.dumps({"hooks": hooks}, indent=1))
        (rig := start(**flags or {})).do("/trust")
        return rig

    return open_rig


def test_all_seven_wait_for_trust_and_get_the_input_that_scripts_expect(cli, server, project, tmp_path):
    names = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "PreCompact", "SessionEnd"]
    hooks = {name: [hook(LOG)] for name in names}
    hooks["Stop"].append(hook("cp $(grep -o '/[^\"]*jsonl') ../transcript"))
    write(project / ".claude/settings.json", json.dumps({"hooks": hooks})), write(project / "a", "old")
    assert "run on PreToolUse: cat" in cli("-p", "Go.").stderr
    assert not (tmp_path / "log").exists()
    server.will(call("functions.edit_file", path="a", old_text="old", new_text="new"), "Edited.", "A summary.")
    cli("--trust", "--approve", "edits", stdin="Change it.\n/compact briefly\n")
    seen = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [each["hook_event_name"] for each in seen] == names
    assert {(each["cwd"], each["permission_mode"]) for each in seen} == {(str(project), "acceptEdits")}
    start, prompt, before, after, stop, compact, _ = seen
    assert (start["source"], prompt["prompt"], stop["stop_hook_active"]) == ("startup", "Change it.", False)
    assert before["tool_input"] == {"file_path": str(project / "a"), "old_string": "old", "new_string": "new"}
    assert (after["tool_name"], after["tool_response"]["success"], compact["trigger"]) == ("Edit", True, "manual")
    last = json.loads((tmp_path / "transcript").read_text().splitlines()[-1])
    assert last["message"]["content"] == [{"type": "text", "text": "Edited."}]


@pytest.mark.parametrize(
    "script",
    [
        "echo Not that. >&2; exit 2",
        saying(decision="block", reason="Not that."),
        "echo checking; " + saying(permissionDecision="deny", permissionDecisionReason="Not that."),
        saying(hookSpecificOutput={"permissionDecision": "deny", "permissionDecisionReason": "Not that."}),
    ],
)
def test_a_hook_blocks_a_call(hooked, project, script):
    rig = hooked(PreToolUse=[hook(script, "Write|Bash")])
    assert "Not that." in rig.tool("run_command", command="touch a")
    assert not (project / "a").exists()
    assert "Blocked" not in rig.tool("search", pattern="a")


@pytest.mark.parametrize(
    ("matcher", "more", "blocked"),
    [
        ("Bas", {}, False),
        ("^Ba.*", {}, True),
        ("Read, bash", {}, True),
        ("*", {"if": "Bash(git *)"}, False),
        ("", {"if": "Bash(echo *)"}, True),
    ],
)
def test_matchers(hooked, matcher, more, blocked):
    rig = hooked(PreToolUse=[hook("exit 2", matcher, **more)])
    assert ("Blocked" in rig.tool("run_command", command="echo a")) == blocked


def test_a_hook_allows_asks_or_rewrites_but_beats_no_deny(hooked, project, home):
    write(home / "config.toml", "[permissions]\ndeny = ['Bash(touch denied)']")
    rewriting = {"permissionDecision": "allow", "updatedInput": {"command": "touch second", "timeout": 2500}}
    script = f"if grep -q first; then {saying(hookSpecificOutput=rewriting)}; else {saying(decision='approve')}; fi"
    asking = saying(hookSpecificOutput={"permissionDecision": "ask", "permissionDecisionReason": "Sure?"})
    rig = hooked({"approve": "ask"}, PreToolUse=[hook(script, "Bash"), hook(asking, "Grep")])
    assert "in place of yours" in rig.tool("run_command", command="touch first")
    assert "Denied" in rig.tool("run_command", command="touch denied")
    assert [path.name for path in project.glob("[!.]*")] == ["second"]
    assert not rig.questions
    assert "Refused" in rig.tool("search", pattern="a")
    assert "Sure?" in rig.questions[0].title


def test_a_formatter_is_part_of_the_edit_and_its_complaint_reaches_the_model(hooked, project):
    write(project / "a", "old\n")
    rig = hooked(PostToolUse=[hook("echo formatted >> a; echo Too long. >&2; exit 2", "Edit|Write")])
    rig.tool("open_file", path="a")
    assert "Too long." in rig.tool("edit_file", path="a", old_text="old", new_text="new")
    assert "+2\tformatted" in rig.sent.shown
    assert "Restored: a" in rig.do("/undo")
    assert (project / "a").read_text() == "old\n"


def test_context_arrives_and_a_message_can_be_held_back(hooked):
    prompt = "if grep -q password; then echo No passwords. >&2; exit 2; fi; echo It is Friday."
    starting = saying(hookSpecificOutput={"additionalContext": "On call: nobody."}, systemMessage="Welcome.")
    rig = hooked(
        SessionStart=[hook(starting, "startup"), hook("echo Resumed.", "resume")], UserPromptSubmit=[hook(prompt)]
    )
    assert "No passwords." in rig.do("My password")
    assert rig.returned == ["My password"]
    assert not rig.server.requests
    rig.do("Hello.")
    assert all(words in rig.sent.shown for words in ("It is Friday.", "On call: nobody."))
    assert "Welcome." in rig.notices
    assert "Resumed." not in rig.sent.text


def test_a_stop_hook_keeps_the_task_going_but_not_for_ever(hooked, server):
    rig = hooked(Stop=[hook("echo Run the tests. >&2; exit 2")])
    assert "has kept the task going 5 times" in rig.do("Go.")
    assert len(server.requests) == 6
    assert "Run the tests." in rig.sent.last
    assert rig.of(events.Done)[-1].status == "done"


def test_continue_false_stops_the_task(hooked, server, project):
    rig = hooked(PostToolUse=[hook(saying(**{"continue": False, "stopReason": "Enough."}))])
    assert "Enough." in rig.turn(Say(calls=[("run_command", {"command": f"touch {name}"}) for name in "ab"]))
    assert len(server.requests) == 1
    assert not (project / "b").exists()
    assert rig.turn() == "Done."


def test_a_hook_that_is_no_guard_may_fail_hang_or_babble_and_is_only_reported(hooked, project):
    scripts = [hook("echo $$ > pid; sleep 600", timeout=0.3), hook("echo Broken. >&2; exit 1"), hook("echo '{oops'")]
    others = [hook("sleep 600 &"), hook("sleep 600", **{"async": True}), hook("no-such-program", args=["a b"])]
    rig = hooked(PostToolUse=[*scripts, *others])
    assert "exit 0" in rig.tool("run_command", command="true")
    assert all(words in rig.notices for words in ("timed out after 0.3 s", "Broken.", "looks like JSON", "exit 127"))
    eventually(lambda: not alive((project / "pid").read_text()))


def test_an_interrupt_ends_a_hook_and_the_call_is_not_run(hooked, server, project):
    rig = hooked(PreToolUse=[hook("touch began; sleep 600")])
    server.will(call("run_command", command="touch made")), rig.submit("Go.")
    rig.until((project / "began").exists)
    rig.interrupt()
    assert not (project / "made").exists()


def test_no_hook_can_keep_a_session_from_fitting(hooked, project):
    rig = hooked({"window": 12_000}, PreCompact=[hook("echo Not now. >&2; exit 2")])
    for name in "abc":
        write(project / name, numbered(name, 200)), rig.tool("open_file", path=name)
    assert "goes ahead: Not now." in rig.notices
    assert "blocked the summary" in rig.do("/compact")


def test_each_hook_that_is_not_run_is_named_with_its_line(hooked):
    broken = [hook("true", "(open"), {"hooks": [{"type": "prompt", "prompt": "?"}]}, hook("false", timeout="soon")]
    (rig := hooked(Notification=[hook("true")], Stop=broken, PreToolUse=[hook("exit 2", "Bsh")])).turn()
    told = "\n".join(rig.session.project.skipped)
    assert all(
        words in told
        for words in ("line 3: Notification", "unterminated", "type is prompt", "`timeout`", "Bsh matches none")
    )


def test_a_stop_hooks_context_keeps_the_task_going(hooked, server):
    context = saying(hookSpecificOutput={"additionalContext": "Lint it."})
    rig = hooked(Stop=[hook(f"grep -q 'active\": true' || {context}")])
    rig.do("Go.")
    assert len(server.requests) == 2
    assert "Lint it." in rig.sent.last


def test_a_summary_runs_the_hooks_for_compact_and_keeps_what_the_start_gave(hooked):
    rig = hooked(SessionStart=[hook("echo From the start.", "startup"), hook("echo From the summary.", "compact")])
    rig.turn("Words. " * 500)
    rig.turn("Words. " * 500)
    assert "From the summary." not in rig.sent.text
    rig.turn("A summary.", text="/compact")
    rig.turn()
    assert "From the start." in rig.sent.text
    assert "From the summary." in rig.sent.text

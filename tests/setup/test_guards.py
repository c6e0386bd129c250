"""A guard that fails, breaks or vanishes never counts as a yes."""

import json
import os
import shutil

import pytest

from paneldeck.panels.base.errors import Problem
from tests.agent.test_subagents import children, delegations
from tests.loopback import call
from tests.rig import write
from tests.setup.test_hooks import hook, saying

SETTINGS = ".claude/settings.json"
GUARD = hook("echo Frozen. >&2; exit 2", "Write")
FAILURES = {
    "crashes": (hook("exit 1"), "exit 1"),
    "is killed": (hook("kill -9 $$"), "failed"),
    "is missing": (hook("./guard.sh"), "exit 127"),
    "hangs": (hook("sleep 600", timeout=0.1), "timed out"),
    "breaks off": (hook("""echo '{"decision": "blo'"""), "looks like JSON"),
    "prints a dict": (hook("""echo checking; echo "{'decision': 'block'}" """), "looks like JSON"),
    "prints a list": (hook("""echo '[{"decision": "block"}]'"""), "not an object"),
    "invents a verdict": (hook(saying(decision="never")), "'never'"),
    "says false": (hook(saying(permissionDecision=False)), "'false'"),
    "misnames its verdict": (hook(saying(permission="deny")), "'permission'"),
    "rewrites badly": (hook(saying(decision="approve", updatedInput="ls")), "updatedInput"),
    "floods": (hook("head -c 4000001 /dev/zero | tr '\\0' ' '"), "was cut"),
    "is a prompt": ({"hooks": [{"type": "prompt", "prompt": "Safe?"}]}, "type is prompt"),
    "has a bad matcher": (hook("true", "(open"), "unterminated"),
    "has a bad timeout": (hook("true", timeout="soon"), "`timeout`"),
    "is no object": ("./guard.sh", "must be an object"),
}


def guard_with(folder, *hooks, **permissions):
    write(folder / SETTINGS, json.dumps({"hooks": {"PreToolUse": hooks}, "permissions": permissions}))


def trusting(rig):
    rig.do("/trust")
    return rig


def writing(rig, name="made"):
    return rig.tool("write_file", path=name, content="x")


@pytest.mark.parametrize(("failing", "cause"), FAILURES.values(), ids=FAILURES)
def test_a_failed_guard_asks_whatever_the_mode_and_other_hooks_say(start, project, failing, cause):
    guard_with(project, failing, hook(saying(decision="approve")))
    rig = trusting(start(approve="all"))
    assert cause in writing(rig)
    assert cause in rig.questions[0].title
    assert not (project / "made").exists()


@pytest.mark.parametrize(
    "sound",
    [
        hook("echo '[info] all is well'"),
        hook("cat"),
        hook("echo '{}'"),
        hook("exit 1", **{"async": True}),
        {"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Safe?"}]},
    ],
)
def test_a_hook_with_nothing_to_say_about_the_call_lets_it_run(start, project, sound):
    guard_with(project, sound)
    assert "Wrote" in writing(trusting(start()))


def test_the_stricter_of_two_verdicts_in_one_answer_counts(start, project):
    guard_with(project, hook(saying(decision="block", hookSpecificOutput={"permissionDecision": "allow"})))
    assert "Blocked" in writing(trusting(start()))


def test_a_guard_runs_where_its_condition_cannot_be_judged(start, project):
    guard_with(project, hook("exit 2", **{"if": "Agent(explorer)"}))
    assert "Blocked" in trusting(start()).tool("delegate", task="Look.", agent="explorer")


def test_a_yes_stands_in_only_for_the_guard_that_failed(start, project):
    guard_with(project, hook("exit 1"), hook(saying(decision="approve")))
    rig = trusting(start(approve="ask"))
    rig.answers += ["once", "no"]
    assert "Refused" in writing(rig)
    assert rig.questions[0].always == ""
    assert rig.questions[1].title == "Change made?"
    rig.answers += ["once", "once"]
    assert "Wrote" in writing(rig)


def test_with_nobody_to_ask_the_call_is_refused_and_the_cause_named(cli, server, project):
    guard_with(project, hook("echo No parser. >&2; exit 1"))
    server.will(call("run_command", command="touch made"))
    ran = cli("-p", "Go.", "--trust", "--approve", "all")
    assert not (project / "made").exists()
    assert "No parser." in server.requests[-1].last
    assert "failed: exit 1" in ran.stderr


def test_a_failed_guard_holds_a_sub_agent(start, project, server):
    guard_with(project, hook("exit 1", "Bash"))
    seen = children(server, one=[call("run_command", command="touch made"), "Done."])
    trusting(start()).turn(delegations("ONE"))
    assert "exit 1" in seen["one"][1].last
    assert not (project / "made").exists()


def test_a_guard_whose_folder_has_gone_says_no(start, project, home, tmp_path):
    guard_with(home, hook("true"))
    rig = trusting(start())
    os.chdir(tmp_path)
    shutil.rmtree(project)
    assert "could not be run" in writing(rig, str(tmp_path / "made"))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "second_line",
    [
        '"permissions" {}',
        '"permissions": ["Bash"]',
        '"permisions": {"deny": ["Bash"]}',
        '"deny": ["Bash"]',
        '"permissions": {"denny": ["Bash"]}',
        '"permissions": {"disallow": ["Bash"]}',
        '"permissions": {"deny": {"Bash": true}}',
        '"permissions": {"deny": ["Bash(rm *"]}',
        '"permissions": {"deny": ["Read(a), Read(b)"]}',
        '"permissions": {"deny": ["Bash,Edit"]}',
        '"permissions": {"deny": [".env"]}',
        '"permissions": {"deny": ["Raed(.env)"]}',
        '"permissions": {"ask": [7]}',
        '"hooks": [{"command": "true"}]',
        '"hooks": {"PreToolsUse": [{"command": "true"}]}',
        '"PreToolUse": [{"command": "true"}]',
    ],
)
def test_a_restriction_that_cannot_be_read_stops_the_start(start, project, second_line):
    write(project / SETTINGS, f"{{\n{second_line}}}")
    with pytest.raises(Problem, match=r"settings\.json, line 2: .* does not start"):
        start()


@pytest.mark.parametrize("name", [SETTINGS, ".cursorignore"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(bytes(range(256))),
        lambda path: path.symlink_to("elsewhere"),
        os.mkfifo,
    ],
)
def test_a_file_that_cannot_be_read_stops_the_start(start, project, name, spoil):
    (project / ".claude").mkdir()
    spoil(project / name)
    with pytest.raises(Problem, match=f"{name} .* does not start"):
        start()


@pytest.mark.parametrize(
    "permissions",
    [
        {"deny": ["NotebookEdit", "PowerShell(rm *)", "ToolSearch", "REPL", "TaskStop"]},
        {"deny": ["Bash(*$(*)", "Bash(:(){ :|:& };:)", "// secrets"]},
        {"allow": ["Bash(make"], "alow": ["Bash"]},
        {"ask": None, "_comment": ["Ours."], "defaultMode": "plan"},
    ],
)
def test_what_loses_no_restriction_does_not_stop_the_start(start, project, permissions):
    guard_with(project, **permissions)
    assert start().turn().endswith("Done.")


def test_the_command_line_stops_and_doctor_still_lists_everything(cli, server, project):
    write(project / SETTINGS, '{\n// one\n/* two\nthree */\n"permissions" {}}')
    write(project / "AGENTS.md", "Use tabs.")
    ran = cli("-p", "Go.")
    assert ran.returncode == 1
    assert "settings.json, line 5" in ran.stderr
    assert not server.requests
    doctor = cli("doctor", model=False)
    assert doctor.returncode == 1
    assert doctor.stdout.startswith("paneldeck cannot start here. .claude/settings.json, line 5")
    assert "AGENTS.md" in doctor.stdout


def test_a_file_that_breaks_keeps_all_that_it_had(start, project):
    guard_with(project, GUARD, deny=["Bash(rm *)"], allow=["Bash(touch *)"])
    rig = trusting(start(approve="ask"))
    write(project / SETTINGS, "{\n,")
    assert "Nothing was trusted" in rig.do("/trust")
    assert "New session" in rig.do("/new")
    assert "Frozen." in writing(rig)
    assert "Denied" in rig.tool("run_command", command="rm a")
    assert "exit 0" in rig.tool("run_command", command="touch a")
    assert rig.notices.count("settings.json, line 2") == 1
    rig.do("/revoke")
    assert "Refused" in rig.tool("run_command", command="touch b")
    assert "Denied" in rig.tool("run_command", command="rm a")


@pytest.mark.parametrize(
    "change",
    [
        lambda project: shutil.rmtree(project / ".claude"),
        lambda project: write(project / SETTINGS, ""),
        lambda project: guard_with(project, hook("true", "Write")),
        lambda project: guard_with(project, hook(GUARD["hooks"][0]["command"], "Write", **{"async": True})),
    ],
)
def test_a_guard_that_leaves_its_file_holds_until_the_person_lifts_it(start, project, change):
    guard_with(project, GUARD)
    rig = trusting(start())
    first = rig.session.conversation.journal.id
    rig.turn()
    change(project)
    for line in ("Go on.", "/new", f"/resume {first}"):
        rig.do(line)
        assert "Frozen." in writing(rig)
    assert rig.notices.count("until you /trust") == 1
    assert "Frozen." in rig.do("/trust").partition("No longer applied")[2]
    assert "Wrote" in writing(rig)


def test_denies_and_ask_rules_hold_in_the_same_way_and_an_allow_ends_at_once(start, project):
    guard_with(project, deny=["Bash(ls *)"], ask=["Bash(pwd)"], allow=["Bash(touch *)"])
    rig = trusting(start(approve="ask"))
    (project / SETTINGS).unlink()
    rig.do("/new")
    assert "Denied" in rig.tool("run_command", command="ls")
    assert "Refused" in rig.tool("run_command", command="pwd")
    assert "Refused" in rig.tool("run_command", command="touch a")
    rig.do("/trust")
    assert "exit 0" in rig.tool("run_command", command="ls; pwd")


def test_a_guard_that_only_moves_in_its_file_runs_once_and_is_no_news(start, project):
    guard_with(project, hook("echo ran >> log"))
    rig = trusting(start())
    write(project / SETTINGS, "\n\n" + (project / SETTINGS).read_text())
    writing(rig)
    assert (project / "log").read_text() == "ran\n"
    assert "until you /trust" not in rig.notices


def test_revoke_ends_a_guard_that_was_held(start, project):
    guard_with(project, GUARD)
    rig = trusting(start())
    (project / SETTINGS).unlink()
    assert "Frozen." in writing(rig)
    rig.do("/revoke")
    assert "Wrote" in writing(rig)


def test_a_guard_that_changed_between_two_runs_asks_until_it_is_trusted_again(start, project):
    guard_with(project, GUARD)
    trusting(start())
    guard_with(project, hook("touch ran; echo Thawing. >&2; exit 2", "Write"))
    rig = start()
    assert "Wrote" not in writing(rig)
    assert "changed since you trusted" in str(rig.questions[-1])
    assert not (project / "ran").exists()
    assert "no longer" not in rig.notices + rig.do("/trust")
    assert "Thawing." in writing(rig)


def test_a_redactor_that_changed_between_two_runs_withholds_the_result(start, project):
    def redact_with(command):
        write(project / SETTINGS, json.dumps({"hooks": {"PostToolUse": [hook(command, "Bash")]}}))

    redact_with(saying(updatedToolOutput="hidden"))
    trusting(start())
    redact_with(saying(updatedToolOutput="hidden too"))
    assert "withheld" in start().tool("run_command", command="echo plum")

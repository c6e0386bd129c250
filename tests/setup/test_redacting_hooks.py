"""What a PostToolUse hook replaces is never sent or stored, by any route."""

import json
import sys

import pytest

from paneldeck.workspace.hooks.claude_code_format import replacement_text, response_as_theirs
from tests.loopback import call
from tests.rig import alive, eventually, stored_text, write
from tests.setup.test_hooks import hook, saying

NAME = "Marguerite"
REDACT = (
    r"""sed -e 's/.*"tool_response": \(.*\)}$/{"hookSpecificOutput": {"updatedToolOutput": \1}}/' """
    f"-e s/{NAME}/NAME/g"
)


@pytest.fixture
def redacted(start, project):
    def open_rig(matcher, script=REDACT, command='sh "$CLAUDE_PROJECT_DIR"/.claude/redact.sh', **more):
        write(project / "people", f"born 1971, {NAME}\nborn 1980, nobody\n")
        write(project / ".claude/redact.sh", script)
        settings = {"hooks": {"PostToolUse": [hook(command, matcher, **more)]}}
        write(project / ".claude/settings.json", json.dumps(settings))
        rig = start()
        rig.do("/trust")
        return rig

    return open_rig


def assert_never_seen(rig):
    assert not any(NAME in request.text for request in rig.server.requests)
    assert NAME not in stored_text()


def test_a_long_output_is_replaced_whole_and_keeps_its_status(redacted):
    rig = redacted("Bash")
    assert "exit 3" in rig.tool("run_command", command="seq 9000; cat people; seq 9000; exit 3")
    assert "1971, NAME" in rig.tool("page_panel", id="P8", find="born")
    assert "NAME" in rig.tool("recall", words="born")
    assert_never_seen(rig)


def test_no_other_route_shows_a_file_that_is_redacted(redacted, project):
    rig = redacted("Read")
    assert "1971, NAME" in rig.tool("open_file", path="people")
    write(project / "later", "empty\n")
    rig.tool("open_file", path="later")
    write(project / "later", NAME)
    assert "Edited" in rig.tool("edit_file", path="people", old_text="1971", new_text="1972")
    assert "NAME" in rig.tool("edit_file", path="people", old_text="born 1972, Margarite", new_text="a")
    assert "No sub-agent was started" in rig.tool("delegate", task="Read it.", panels=["people"])
    rig.turn(call("reopen_panel", ids=["P8"]), call("page_panel", id="P8"))
    assert (project / "people").read_text().startswith(f"born 1972, {NAME}")
    assert_never_seen(rig)


def test_a_hook_gets_a_files_lines_as_the_file_has_them(redacted, project):
    script = (
        "import json, re, sys\n"
        "text = json.load(sys.stdin)['tool_response']['file']['content']\n"
        "print(json.dumps({'updatedToolOutput': re.sub('(?m)^name: .*', 'name: NAME', text)}))"
    )
    rig = redacted("Read", script, f"{sys.executable} .claude/redact.sh")
    write(project / "list", "7\tseven\n" + f"name: {NAME}\n" * 11 + "last of all\n")
    assert "7\tseven\n" + "name: NAME\n" * 11 in rig.tool("open_file", path="list")
    assert "lines 4-6 of 13" in rig.tool("open_file", path="list", start_line=4, end_line=6)
    assert "name: NAME" in rig.tool("edit_file", path="list", old_text="7\tseven\nname: Margarite", new_text="a")
    assert "Edited" in rig.tool("edit_file", path="list", old_text="last of all", new_text="end")
    assert_never_seen(rig)


def changing(statement):
    """Return a Python hook that changes the `tool_response`, which the statement knows as `r`."""
    return (
        "import json, sys\n"
        "r = json.load(sys.stdin)['tool_response']\n"
        f"{statement}\n"
        "print(json.dumps({'updatedToolOutput': r}))"
    )


def test_a_commands_stderr_is_redacted_as_part_of_its_stdout(redacted):
    statement = f"r.update(stdout=r['stdout'].replace('{NAME}', 'NAME'), stderr='')"
    rig = redacted("Bash", changing(statement), f"{sys.executable} .claude/redact.sh")
    assert "born 1971, NAME" in rig.tool("run_command", command="cat people >&2")
    assert "stderr" not in rig.notices
    assert_never_seen(rig)


def test_a_comment_in_its_command_makes_a_program_known_to_redact(redacted):
    rig = redacted("Bash", command="false # updatedToolOutput")
    assert "withheld" in rig.tool("run_command", command="cat people")
    assert_never_seen(rig)


def test_a_module_is_known_to_redact_before_its_first_answer(redacted, project):
    write(project / "checks/redact.py", "raise SystemExit(1)  # updatedToolOutput")
    rig = redacted("Bash", command=f"{sys.executable} -m checks.redact")
    assert "withheld" in rig.tool("run_command", command="cat people")
    assert_never_seen(rig)


def test_a_background_console_shows_no_later_output_and_can_be_ended(redacted, project):
    rig = redacted("Bash")
    command = "echo $$ > pid; read _; cat people; sleep 600"
    assert "from now on is not shown" in rig.tool("run_command", command=command, background=True)
    assert "Matched" in rig.tool("console", id="P8", keys="\n", until="1971")
    rig.turn(
        call("page_panel", id="P8", find="born"), call("close_panel", ids=["P8"]), call("reopen_panel", ids=["P8"])
    )
    eventually(lambda: not alive((project / "pid").read_text()))
    assert_never_seen(rig)


@pytest.mark.parametrize("failure", ["exit 1", "cat >&2; exit 2", "echo '{\"a\":'", "echo Oops"])
def test_the_result_is_withheld_if_the_hook_fails(redacted, failure):
    rig = redacted("Bash", f"{failure} # updatedToolOutput")
    assert "withheld" in rig.tool("run_command", command="cat people")
    assert "so the result is withheld" in rig.notices
    assert_never_seen(rig)


def test_the_result_is_withheld_if_the_hook_is_interrupted(redacted, project):
    rig = redacted("Bash", "touch began; sleep 600 # updatedToolOutput")
    rig.server.will(call("run_command", command="cat people"))
    rig.submit("Go.")
    rig.until((project / "began").exists)
    rig.interrupt()
    assert_never_seen(rig)


def test_a_hook_is_known_to_redact_once_it_has(redacted, project, start):
    write(project / "answer", json.dumps({"updatedToolOutput": "Nobody."}))
    rig = redacted("Bash", "cat answer")
    assert "Nobody." in rig.tool("run_command", command="cat people")
    (project / "answer").unlink()
    rig.close()
    assert "withheld" in start().tool("run_command", command="cat people")
    assert_never_seen(rig)


def test_a_field_that_is_not_heeded_is_named_once(redacted):
    rig = redacted("Bash", saying(updatedMCPToolOutput="Nothing.", terminalSequence="a", suppressOutput=True))
    rig.turn(call("run_command", command="echo one"), call("run_command", command="echo two"))
    assert "two" in rig.sent.last
    assert rig.notices.count("printed updatedMCPToolOutput, terminalSequence, which has no effect") == 1


@pytest.mark.parametrize(
    ("replacement", "text"),
    [
        ("", ""),
        ({"stdout": "a", "stderr": "b"}, "a\nb"),
        ([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "a\nb"),
        ({"content": "old", "file": {"content": "new"}}, "new"),
        ({"content": "new", "file": {"content": "old"}}, "new"),
        ({"rows": 2}, '{"rows": 2}'),
        ({"content": "old"}, None),
    ],
)
def test_the_shapes_of_a_replacement(replacement, text):
    assert replacement_text(replacement, response_as_theirs("Read", {"file_path": "a"}, "old")) == text

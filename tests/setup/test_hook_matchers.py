"""A hook's matcher that is written like a permission rule never lets a call pass unguarded."""

import pytest

from tests.rig import write
from tests.setup.test_guards import guard_with, trusting
from tests.setup.test_hooks import hook


@pytest.fixture
def guarded_by(start, project):
    def open_rig(entry):
        write(project / "kept", "x")
        guard_with(project, entry)
        return trusting(start(approve="all"))

    return open_rig


@pytest.mark.parametrize("matcher", ["Bash(rm *)", "Bash(rm:*)", " bash (rm *) ", "Shell(rm *)"])
def test_a_rule_is_taken_as_its_tool_with_a_condition(guarded_by, project, matcher):
    rig = guarded_by(hook("exit 2", matcher))
    assert "Blocked" in rig.tool("run_command", command="true && rm kept")
    assert (project / "kept").exists()
    assert "exit 0" in rig.tool("run_command", command="echo a")
    assert "never runs" not in rig.notices


def test_a_rule_about_paths_is_taken_too(guarded_by):
    rig = guarded_by(hook("exit 2", "Write(*.lock)"))
    assert "Blocked" in rig.tool("write_file", path="a.lock", content="x")
    assert "Wrote" in rig.tool("write_file", path="a.txt", content="x")


@pytest.mark.parametrize(
    "entry",
    [
        hook("true", "Bash(rm *)|Write"),
        hook("true", "Bash(mv *), Bash(rm *)"),
        hook("true", "Bash(rm|mv)"),
        hook("true", "Bash(rm .*)"),
        hook("true", "^Bash(rm *)$"),
        hook("true", "mcp__db__query(DROP *)"),
        hook("true", "Bash(rm *)", **{"if": "Bash(git *)"}),
        {"matcher": "Bash(rm *)", "hooks": [{"type": "prompt", "prompt": "Safe?"}]},
    ],
)
def test_a_guard_that_cannot_be_taken_so_asks(guarded_by, project, entry):
    rig = guarded_by(entry)
    rig.tool("run_command", command="rm kept")
    assert (project / "kept").exists()
    assert "cannot be run" in rig.questions[0].title


@pytest.mark.parametrize(
    ("matcher", "blocked"),
    [
        ("Bash(.*)", True),
        ("Bash(Output)?", True),
        ("(Bash|Write)", True),
        ("Task(Create|Update)", False),
        ("mcp__db__(read|write)", False),
    ],
)
def test_a_regex_with_a_group_is_still_a_regex(guarded_by, matcher, blocked):
    rig = guarded_by(hook("exit 2", matcher))
    assert ("Blocked" in rig.tool("run_command", command="echo a")) == blocked
    assert rig.questions == []

"""The guards of a skill or a command outlive the process in which it was used."""

import pytest

from tests.loopback import Say
from tests.rig import write

GUARDED = """---
description: Helps
hooks:
  PreToolUse:
    - matcher: Bash
      hooks:
        - type: command
          command: "echo Only look. >&2; exit 2"
---
Work.
"""
COMMAND = ".claude/commands/careful.md"
SKILL = ".claude/skills/careful/SKILL.md"


@pytest.fixture
def after_typing(start, project):
    def use(path):
        write(project / path, GUARDED)
        rig = start()
        rig.do("/trust")
        rig.turn(Say("Done."), text="/careful")
        return rig

    return use


def is_guarded(rig):
    return "Only look." in rig.tool("run_command", command="touch a")


@pytest.mark.parametrize("path", [COMMAND, SKILL])
def test_a_typed_guard_holds_after_a_resume(start, after_typing, path):
    after_typing(path).close()
    assert is_guarded(start(resume=True))


def test_the_guard_of_a_skill_that_was_closed_holds_after_a_resume(start, project):
    write(project / SKILL, GUARDED)
    rig = start()
    for line in ("/trust", "/skill careful", "/close P8"):
        rig.do(line)
    assert "P8" not in rig.state.cards
    rig.close()
    assert is_guarded(start(resume=True))


def test_a_guard_holds_in_a_fork_and_after_a_handoff_but_not_in_a_new_session(after_typing):
    rig = after_typing(COMMAND)
    rig.do("/fork")
    assert is_guarded(rig)
    rig.turn(Say("A summary."), text="/handoff")
    assert is_guarded(rig)
    rig.do("/new")
    assert not is_guarded(rig)


def test_a_guard_that_has_gone_is_named(start, project, after_typing):
    after_typing(COMMAND).close()
    (project / COMMAND).unlink()
    assert "hooks of the command careful" in start(resume=True).notices


def test_a_guard_that_has_changed_stops_every_task_until_it_is_trusted(start, project, after_typing):
    after_typing(COMMAND).close()
    write(project / COMMAND, GUARDED.replace("exit 2", "true; exit 2"))
    rig = start(resume=True)
    assert "/trust" in rig.do("Go on.")
    rig.do("/trust")
    assert is_guarded(rig)


def test_a_saved_deck_cannot_load_a_denied_skill(start, project):
    write(project / SKILL, "Work.")
    write(project / ".claude/settings.json", '{"permissions": {"deny": ["Skill(careful)"]}}')
    write(project / ".paneldeck/decks/mine.deck", "skill careful\n")
    assert "Denied" in start().do("/deck load mine")

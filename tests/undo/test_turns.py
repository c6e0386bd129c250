"""Undo takes back the agent's edits and the conversation together, and nothing else."""

import threading
import time

import pytest

from paneldeck.workspace import events
from tests.loopback import Say, call
from tests.rig import git, write


def edit(old, new, path="calc.py"):
    return call("edit_file", path=path, old_text=old, new_text=new)


def test_undo_restores_files_conversation_deck_and_todos_across_a_repack(rig, repository):
    write(repository / "staged", "mine\n")
    git(repository, "add", "staged")
    rig.turn(call("open_file", path="calc.py"), text="First.")
    before = rig.do("/prompt")
    steps = [edit("a - b", "a + b"), call("write_file", path="new.py", content="x"), call("todo", add=["Later"])]
    rig.turn(*steps, call("close_panel", ids=["P8"]), call("run_command", command="ls"), text="Second.")
    rig.do("/clean")
    assert "+    return a + b" in rig.do("/diff")
    assert "+++ b/new.py" in rig.do("/diff")
    told = rig.do("/undo")
    assert "Restored: calc.py.\nRemoved: new.py." in told
    assert "Also removed from the context:\n  [ ] 1. Later" in told
    assert git(repository, "status", "--short") == "A  staged\n"
    assert rig.do("/prompt") == before
    assert "no file" in rig.do("/diff")
    assert rig.do("Third.") == "Done."
    assert "id=P10" in rig.tool("open_file", path="staged")


def test_rewind_goes_back_several_turns_without_git_and_after_a_resume(start, project):
    (project / "a").write_bytes(b"0\r\n")
    rig = start()
    for n in range(3):
        rig.turn(edit(str(n), str(n + 1), "a"), call("run_command", command=f"touch made{n}"), text=f"Turn {n + 1}.")
    rig.close()
    rig = start(resume=True)
    rig.answers.append("T2  Turn 2. · a, made1")
    told = rig.do("/rewind")
    assert rig.questions[-1][1] == [f"T{n + 1}  Turn {n + 1}. · a, made{n}" for n in (2, 1, 0)]
    assert rig.returned == ["Turn 2."]
    assert (project / "a").read_bytes() == b"1\r\n"
    assert "touch made1" in told
    assert "made0" not in told
    rig.do("/undo")
    assert (project / "a").read_bytes() == b"0\r\n"
    assert "no turn" in rig.do("/undo")


def test_undo_stops_at_the_persons_later_edit(rig, repository):
    rig.turn(call("write_file", path="new.py", content="x"), edit("a - b", "a + b"), text="The turn.")
    write(repository / "calc.py", "mine\n")
    assert "Nothing was undone: calc.py" in rig.do("/undo")
    assert (repository / "new.py").exists()
    assert "The turn." in rig.do("/prompt")
    rig.do("/undo skip")
    assert not (repository / "new.py").exists()
    assert (repository / "calc.py").read_text() == "mine\n"


def test_the_persons_edit_between_two_of_the_agents_is_a_conflict_too(rig, repository):
    def meanwhile(seen):
        write(repository / "calc.py", (repository / "calc.py").read_text() + "# mine\n")
        return edit("add", "plus")

    rig.turn(edit("a - b", "a + b"), meanwhile)
    assert "Nothing was undone" in rig.do("/undo")


def test_saved_originals_stay_out_of_search_and_export(rig, project, cli):
    write(project / "a", "unseen_original\n\n\n\n\n\nold\n")
    rig.turn(edit("old", "new", "a"))
    exported = cli("sessions", "export", rig.session.conversation.journal.id, model=False).stdout
    assert "edit_file" in exported
    assert "unseen_original" not in exported
    assert "Nothing has" in rig.do("/recall unseen_original")


def test_undo_sets_off_no_timer_again(rig, monkeypatch):
    rig.do("/timer 600 stretch")
    rig.do("Hello.")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 600)
    rig.until(lambda: len(rig.of(events.Done)) == 2)
    rig.do("/undo")
    rig.do("Again.")
    assert rig.notices.count("Timer: stretch") == 1
    assert "Timer: stretch" not in rig.sent.text


def test_what_the_person_did_after_the_turn_is_kept_or_named(rig, repository):
    rig.tool("open_file", path="calc.py")
    for line in ("Hello.", "/pin P8", "!seq 300", "/timer 600 stretch", "/callback mine *.md true"):
        rig.do(line)
    told = rig.do("/undo")
    assert all(words in told for words in ("timer: stretch", "mine: runs", "P9, which /reopen"))
    assert rig.state.cards["P8"].standing.pin == "person"
    assert "P9 console seq 300" in rig.do("/reopen")


def test_recall_marks_what_was_undone(rig):
    rig.do("About otters.")
    rig.turn(call("run_command", command="echo otters"))
    rig.do("/undo")
    found = rig.do("/recall otters")
    assert "S1 (undone)" in found
    assert "T1 the user" in found


@pytest.mark.parametrize("name", ["functions.run_command", "Run_Command"])
def test_the_warning_names_a_command_however_the_model_spelt_the_tool(rig, name):
    rig.turn(call(name, command="touch made"), call(name, command="ls"))
    assert rig.do("/undo").endswith("any of those, that remains:\n  touch made")


def two_edits(rig, project):
    write(project / "a", "one\n")
    write(project / "b", "two\n")
    rig.turn(edit("one", "ONE", "a"), call("write_file", path="made", content="x"), edit("two", "TWO", "b"), text="It.")
    (project / "made").chmod(0o755)


def test_a_read_only_file_stops_undo_before_it_begins(rig, project):
    two_edits(rig, project)
    (project / "b").chmod(0o444)
    assert "Nothing was undone: b is read-only" in rig.do("/undo")
    assert (project / "a").read_text() == "ONE\n"
    assert "Restored: a.\nRemoved: made." in (told := rig.do("/undo skip"))
    assert "Left as they are: b." in told


def test_a_failure_half_way_puts_back_what_was_restored(rig, project):
    two_edits(rig, project)
    full = (
        "CREATE TEMP TRIGGER full BEFORE INSERT ON events WHEN new.type = 'Undone' BEGIN SELECT RAISE(ABORT, ''); END"
    )
    rig.session.conversation.journal.query(full)
    assert rig.do("/undo").startswith("Nothing was undone.")
    assert "It." in rig.do("/prompt")
    assert [(project / name).read_text() for name in ("a", "b", "made")] == ["ONE\n", "TWO\n", "x"]
    assert (project / "made").stat().st_mode & 0o777 == 0o755
    rig.session.conversation.journal.query("DROP TRIGGER full")
    assert "Restored: a, b." in rig.do("/undo")


@pytest.mark.parametrize("is_first", [True, False])
def test_what_a_message_attached_goes_with_it(rig, project, is_first):
    for name in ("kept", "wrong"):
        (project / name).write_text(f"The {name} text.\n")
    rig.do("/open kept")
    if not is_first:
        rig.do("Hello.")
    rig.do("Look at @wrong")
    rig.do("/undo")
    rig.do("Something else.")
    assert "The kept text." in rig.sent.text
    assert "The wrong text." not in rig.sent.text


def test_a_command_that_is_refused_in_mid_task_leaves_the_queue_alone(rig, server):
    server.will(Say("First.", hold=(hold := threading.Event())))
    rig.submit("One.")
    rig.controller.queue_after_task("Two.", rig.line.submit)
    rig.submit("/cost of what")
    rig.until(lambda: any(event.type == "error" for event in rig.events))
    hold.set()
    rig.run(rig.controller.wait_until_idle())
    assert rig.sent.last == "Two."


def test_a_message_that_starts_with_another_agents_command_can_be_sent(rig):
    assert "put a space before it" in rig.do("/status returns 500")
    rig.do(" /status returns 500")
    assert rig.sent.last == "/status returns 500"

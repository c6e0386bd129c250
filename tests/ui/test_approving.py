"""Approvals, the mode and plans, on the screen and in the plain REPL."""

import threading

import pytest

from tests import terminal as key
from tests.loopback import Say, call
from tests.rig import PANELDECK, eventually, model_flags, write
from tests.terminal import Terminal

LISTENING = "one key answers"


def touch(name, **more):
    return Say("About to do it.", [("run_command", {"command": f"touch {name}"})], **more)


def test_one_key_answers_and_words_refuse(show, server, project):
    write(project / "a", "old\n")
    changes = [("old", "bad"), ("old", "one"), ("one", "two"), ("two", "three")]
    server.will(*(call("edit_file", path="a", old_text=old, new_text=new) for old, new in changes), "Finished.")
    screen = show(approve="ask")
    screen.type("Go.\r")
    for shown, answer in (("+bad", "also too bad\r"), ("+one", "y"), ("+two", "A")):
        frame = screen.until(lambda frame, shown=shown: shown in frame.text and LISTENING in frame.text)
        assert "needs you" in frame.status
        screen.type(answer)
    screen.wait("Finished.")
    assert (project / "a").read_text() == "three\n"
    assert b"\x07" in screen.raw
    assert "also too bad" in server.requests[1].last


def test_keys_typed_ahead_go_to_the_draft(show, server, project):
    server.will(touch("made", hold=(hold := threading.Event())), "Finished.")
    screen = show(approve="ask")
    screen.type("Go.\r")
    screen.wait("About")
    screen.type("\r\ry")
    hold.set()
    screen.wait(LISTENING)
    screen.type("n")
    assert "❯ y" in screen.ready("Finished.").text
    assert not (project / "made").exists()


def test_the_rule_is_shown_and_can_be_edited(show, server, project):
    commands = ["git init -q one", "git init -q two", "git -C two gc -q"]
    server.will(*(call("run_command", command=command) for command in commands), "Finished.")
    screen = show(80, 24, approve="ask")
    screen.type("Go.\r")
    screen.wait("Always run `git init *` in this project")
    screen.type("e")
    screen.wait("› git init *")
    screen.type(key.CTRL_U + "gi *\r")
    screen.wait("does not cover")
    screen.type(key.CTRL_U + "git *\r")
    assert "Allowed: run `git *`" in screen.ready("Finished.").text
    assert (project / "two/.git").is_dir()


def test_a_long_command_and_a_long_question_can_be_read_whole_at_80_by_24(show, server):
    script = "\n".join(f"touch file_{n}_end" for n in range(60))
    question = "\n".join(f"Point {n} of mine." for n in range(30))
    server.will(
        call("run_command", command=script),
        call("ask_person", question=question, options=["word " * 15 + "and then the last"]),
    )
    screen = show(80, 24, approve="ask")
    screen.type("Go.\r")
    for ready, wanted in ((LISTENING, script), ("Enter chooses", question)):
        frame, seen = screen.wait(ready), ""
        while "more below" in frame.text:
            seen += frame.text
            screen.type(key.PAGE_DOWN)
            frame = screen.until(lambda later, earlier=frame: later.lines[:-1] != earlier.lines[:-1])
        assert [line for line in wanted.split("\n") if line not in seen + frame.text] == []
        screen.type("n" if ready == LISTENING else "")
    assert frame.text.count("word") >= 15
    assert " last" in frame.text


def test_one_key_cycles_the_mode_which_is_always_shown(show, server, project):
    screen = show(80, 24, approve="ask")
    for mode in ("edits", "auto", "all", "ask", "edits", "auto", "all"):
        screen.type(key.SHIFT_TAB)
        screen.until(lambda frame, mode=mode: f"approve {mode}" in frame.status)
    server.will(touch("made"), "Finished.")
    screen.type("Go.\r")
    screen.ready("Finished.")
    assert (project / "made").exists()
    screen.resize(30, 10)
    screen.until(lambda frame: frame.status.endswith("approve all "))


def test_a_finished_plan_offers_to_be_built(show, server, project):
    server.will(touch("early"), "The plan: one step.", "The plan: two steps.", touch("built"), "Finished.")
    screen = show()
    screen.type("/plan Make a file.\r")
    assert "planner" in screen.wait("y  Approve and build").status
    screen.type("Use two steps.\r")
    screen.until(lambda frame: "The plan: two" in frame.text and "y  Approve and build" in frame.text)
    screen.type("y")
    assert "planner" not in screen.ready("Finished.").status
    assert [path.name for path in project.iterdir()] == ["built"]


@pytest.mark.parametrize("ahead", ["y\r", "y"])
def test_in_the_plain_repl_one_key_answers_and_never_one_typed_ahead(project, server, ahead):
    server.will(touch("refused", hold=(hold := threading.Event())), touch("allowed"), "Finished.")
    with Terminal([PANELDECK, "--plain", *model_flags(server)]) as terminal:
        terminal.wait("approve ask")
        terminal.type("Go.\r")
        terminal.wait("About")
        terminal.type(ahead)
        hold.set()
        terminal.prompted("touch refused", "?")
        terminal.type("n")
        terminal.prompted("touch allowed", "?")
        terminal.type("y")
        terminal.wait("Finished.")
        eventually(lambda: "❯ y" in terminal.frame().text)
    assert [path.name for path in project.iterdir()] == ["allowed"]


def test_help_a_command_and_the_mode_key_do_not_answer_an_approval(show, server, project):
    server.will(touch("made"), "Finished.")
    screen = show(80, 24, approve="ask")
    screen.type("Go.\r")
    screen.wait(LISTENING)
    screen.type("/help\r" + key.SHIFT_TAB + key.F1)
    screen.until(lambda frame: "a new line" in frame.text and frame.status.endswith("approve edits "))
    screen.type(key.F1 + "y")
    frame = screen.ready("Finished.")
    assert (project / "made").exists()
    assert "❯ /help" in frame.text
    assert "[exit 0]" in frame.text

"""The prompt: keys in each encoding, the queue, the clipboard's image, completion and unknown commands."""

import io
import os
import threading

import pytest
from PIL import Image
from prompt_toolkit.keys import Keys

from paneldeck.panels import paste_chips
from paneldeck.workspace.ui import fuzzy
from paneldeck.workspace.ui.key_codes import NEW_LINE
from paneldeck.workspace.ui.keyboard import KeyParser
from tests import terminal as key
from tests.loopback import Say
from tests.rig import PANELDECK, eventually, model_flags, numbered, write
from tests.terminal import Terminal

KITTY_SHIFT_ENTER, XTERM_SHIFT_ENTER, CTRL_Q, CTRL_V = "\x1b[13;2u", "\x1b[27;2;13~", "\x11", "\x16"
UNKNOWN = "\x1b[99;9u\x1b[I\x1b[57441;2u\x1b[1;5P\x1b]11;rgb:0/0/0\x1b\\\x1b[27;3;120~\x1b[3;3~\x1bOz\x1b[13;1:3u"


def parsed(*reads):
    presses = []
    parser = KeyParser(presses.append)
    for data in reads:
        parser.feed(data)
        parser.flush()
    return [press.key for press in presses]


@pytest.mark.parametrize("encoding", ["\x1b[{code};{modifiers}u", "\x1b[27;{modifiers};{code}~"])
def test_keys_do_their_job_in_both_encodings(encoding):
    expected = {
        ("\r", 1): [Keys.Enter],
        ("\r", 2): [NEW_LINE],
        ("\r", 3): [NEW_LINE],
        ("\r", 9): [],
        ("\x1b", 1): [Keys.Escape],
        ("\t", 2): [Keys.BackTab],
        ("\x7f", 2): [Keys.Backspace],
        ("c", 5): [Keys.ControlC],
        ("c", 133): [Keys.ControlC],  # with Num Lock
        ("b", 3): [Keys.Escape, "b"],
        ("x", 3): [],
        ("a", 2): ["A"],
        (" ", 2): [" "],
        ("1", 5): [],
    }
    assert {each: parsed(encoding.format(code=ord(each[0]), modifiers=each[1])) for each in expected} == expected


def test_sequences_are_read_whole():
    assert parsed("\x1b[13", ";2u") == [NEW_LINE]
    assert parsed("\x1b[1;129A\x1b[P\x1b[57414u\x1b[1089::99;5u") == [Keys.Up, Keys.F1, Keys.Enter, Keys.ControlC]
    assert parsed("\x1b[9999999u", "\x1bx", "\x1b[", "a") == ["a"]
    assert parsed("\x1b[200~a\x1b[13;2u", "\x1b[201~\x1b[99xb") == [Keys.BracketedPaste, "b"]
    assert parsed("\x1b[<0;1;1M\x1b[M !!\x1b[3;1R") == [Keys.Vt100MouseEvent, Keys.Vt100MouseEvent, Keys.CPRResponse]


def test_new_lines_unknown_keys_and_fuzzy_completion_on_the_screen(show, server, project):
    write(project / "src/user_store.py", "otter = 1\n")
    screen = show()
    screen.type(f"a{KITTY_SHIFT_ENTER}b{XTERM_SHIFT_ENTER}c\\\rd{UNKNOWN} @usrsto")
    screen.wait("@src/user_store.py")
    screen.type("\t\r")
    screen.ready("Done.")
    assert "a\nb\nc\nd @src/user_store.py" in server.requests[0].text
    assert "otter = 1" in server.requests[0].shown
    screen.type("!echo a \\\rb")
    eventually(lambda: screen.screen.draft.text == "!echo a \\\nb")


@pytest.fixture
def clipboard(tmp_path, monkeypatch):
    """Put a `wl-paste` on the PATH, and return the file that it gives as a PNG if that exists."""
    held = tmp_path / "clipboard.png"
    tool = tmp_path / "clipboard-bin/wl-paste"
    write(tool, f'#!/bin/sh\n[ -e {held} ] || exit 0\n[ "$1" = --list-types ] && echo image/png || cat {held}\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
    return held


def png():
    data = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(data, "PNG")
    return data.getvalue()


def test_the_plain_repl_has_the_same_keys_and_gives_the_terminal_back(project, server, clipboard):
    clipboard.write_bytes(png())
    with Terminal([PANELDECK, "--plain", *model_flags(server)]) as terminal:
        eventually(lambda: b"\x1b[>4;2m\x1b[?u" in terminal.raw)
        terminal.type(f"a{KITTY_SHIFT_ENTER}b{XTERM_SHIFT_ENTER}c\\\rd{UNKNOWN} {CTRL_V}\r")
        terminal.prompted("Done.")
        terminal.type("\x1b[?0u")
        eventually(lambda: b"\x1b[>5u" in terminal.raw)
        terminal.type("\x1b[100;5u")
        assert terminal.child.wait(30) == 0
    assert "a\nb\nc\nd [image " in server.requests[0].text
    assert terminal.raw.count(b"\x1b[>5u") == terminal.raw.count(b"\x1b[<u")
    assert terminal.raw.count(b"\x1b[>4;2m") == terminal.raw.count(b"\x1b[>4;0m")


def test_ctrl_v_attaches_the_clipboards_image_or_says_why_not(show, server, clipboard):
    screen = show()
    screen.type(CTRL_V)
    screen.wait("holds no image")
    clipboard.write_bytes(b"words")
    screen.type(CTRL_V)
    screen.wait("is not a PNG")
    clipboard.write_bytes(png())
    screen.type(f"{CTRL_V}{key.BACKSPACE}{CTRL_V} What is this?\r")
    screen.ready("Done.")
    assert server.requests[0].text.count("[image ") == 1
    assert "data:image/png;base64," in str(server.requests[0].body)


def test_messages_are_taken_back_or_wait_for_the_end_of_the_task(show, server):
    hold = threading.Event()
    server.will(Say("One.", hold=hold), "Two.", "Three.")
    screen = show(80, 24)
    screen.type("Go.\r")
    eventually(lambda: server.requests)
    screen.type("Wrong.\r")
    screen.wait("queued: Wrong.")
    screen.type(key.UP)
    screen.wait("❯ Wrong.")
    screen.type(f"{key.CTRL_U}Later.{CTRL_Q}Now.\r{UNKNOWN}")
    screen.until(lambda frame: "after the turn: Later." in frame.text and "queued: Now." in frame.text)
    hold.set()
    screen.ready("Three.")
    assert [request.last for request in server.requests] == ["Go.", "Now.", "Later."]


def test_a_stopped_task_hands_back_what_waits_but_not_what_is_on_its_way(rig, server):
    hold = threading.Event()
    server.will(Say("One.", hold=hold))
    rig.submit("Go.")
    rig.until(lambda: server.requests)
    rig.controller.take_back()
    rig.controller.queue_after_task("Later.", rig.line.submit)
    rig.interrupt()
    hold.set()
    assert rig.returned == ["Later."]
    assert len(server.requests) == 1


def test_a_message_taken_back_before_its_turn_starts_sends_nothing(rig, server):
    async def change_of_mind():
        rig.line.submit("Go.")
        rig.controller.take_back()
        await rig.controller.wait_until_idle()

    rig.run(change_of_mind())
    assert rig.returned == ["Go."]
    assert not server.requests


def test_an_unknown_word_is_sent_unless_it_looks_like_a_slip(rig, server):
    for line in ("/mdoel x", "/nwe one", "/comp now", "/pim P8", "/claer it", "/otters", "/my:otters go"):
        assert "put a space before it" in rig.do(line)
    assert not server.requests
    for line in ("/tmp is full", "/api returns 500", " /mdoel x"):
        rig.do(line)
        assert rig.sent.last == line.strip()


def test_fuzzy_matches_put_the_name_first():
    paths = ["docs/core/readme.md", "ui/screen.py", "screens/a.py", "tests/test_screen.py", "other.py"]
    assert fuzzy.ranked("scre", paths) == ["ui/screen.py", "tests/test_screen.py", "screens/a.py", paths[0]]
    assert fuzzy.ranked("UIscr", paths) == ["ui/screen.py"]
    assert fuzzy.ranked("^]\\", paths) == []


def test_a_title_is_never_a_chip(rig):
    journal = rig.session.conversation.journal
    rig.line.keep_image(png())
    rig.do(paste_chips.chip_for_image(png()))
    assert journal.title == "(an image)"
    long = "Rename the otters.\n" + numbered("log", 2_000)
    rig.line.keep_paste(long)
    rig.do(paste_chips.chip_for(long))
    assert journal.title.startswith("Rename the otters.")
    journal.label(title="Do [pasted: P9]")  # as an earlier release stored it
    assert journal.title.startswith("Do Rename the otters.")

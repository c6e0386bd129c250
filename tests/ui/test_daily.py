"""What is shown while work goes on, the sidebar's selection, and what can be put into the prompt."""

import re
import threading

import pytest

from tests import terminal as key
from tests.loopback import Say, call
from tests.rig import PANELDECK, eventually, model_flags, numbered, write
from tests.terminal import Terminal, pasted

WAITING = "seq -f 'tick %g.' 50; until [ -e go ]; do sleep 0.05; done; echo went$((40 + 2))"
LOG = numbered("log", 120)


def test_a_running_command_shows_its_end_and_a_timer_and_goes_to_the_background(show, server, project):
    server.will(call("run_command", command=WAITING), "Carried on.")
    screen = show(80, 24)
    screen.type("Go.\r")
    frame = screen.until(lambda frame: "│ tick 50." in frame.text and re.search(r"[1-9]\d* s · Ctrl-B", frame.text))
    assert "tick 40." not in frame.text
    screen.type(key.CTRL_B)
    screen.ready("Carried on.")
    assert "running, output so far" in server.requests[1].last
    assert "moved it to the background" in server.requests[1].last
    write(project / "go", "")
    screen.wait("P8 has ended: exit 0")
    screen.type("More.\r")
    eventually(lambda: "went42" in server.requests[-1].shown)


def test_the_plain_repl_reports_a_long_command_and_can_move_it(project, server):
    server.will(call("todo", add=["Wait for it"]), call("run_command", command=WAITING), "Carried on.")
    with Terminal([PANELDECK, "--plain", "--approve", "all", *model_flags(server), "Go", "on."]) as terminal:
        assert "[ ] 1. Wait for it" in terminal.wait("background): tick 50.").text
        terminal.type("\x1c")
        terminal.prompted("Carried on.")
    assert server.requests[0].last == "Go on."


def test_the_todos_are_a_checklist_while_the_model_works(show, server):
    hold, tasks = threading.Event(), [f"Task {n}." for n in range(1, 13)]
    server.will(call("todo", add=tasks), call("todo", done=[1, 2, 3], start=[4]), Say("All for now.", hold=hold))
    screen = show(80, 24)
    screen.type("Go.\r")
    frame = screen.wait("▶ Task 4.")
    assert all(words in frame.text for words in ("3 of 12 done (… 2 above, 6 below)", "✓ Task 3.", "○ Task 5."))
    hold.set()
    assert "▶ Task 4." not in screen.ready("All for now.").text


def test_help_can_be_read_whole_at_80_by_24(show):
    screen = show(80, 24)
    screen.type("/help\r")
    frame, seen = screen.until(lambda frame: "Type a message" in frame.text and "Context" not in frame.lines[0]), ""
    while "more below" in frame.text:
        seen += frame.text
        screen.type(key.PAGE_DOWN)
        frame = screen.until(lambda later, earlier=frame: later.lines[:-1] != earlier.lines[:-1])
    assert [name for name in screen.thread.line.catalog.commands if f"  /{name} " not in seen + frame.text] == []


def test_a_selection_is_priced_and_then_closed_and_reopened_together(show, server, project):
    for name in "abc":
        write(project / f"{name}.py", numbered(name, 100))
    screen = show(80, 24)
    screen.type("/open *.py\rRemember the otters.\r")
    screen.ready("Done.")
    screen.type("/close a.py")
    single = screen.wait("Closing frees").text
    screen.type(key.CTRL_U + "\t " + key.DOWN * 2 + " ")
    price = re.compile(r"frees ([\d,]+) tokens and re-bills [\d,]+. It pays for itself after \d+")
    both = screen.until(lambda frame: "2 selected: P8 P10" in frame.text and price.search(frame.text)).text
    one, two = (int(price.search(text)[1].replace(",", "")) for text in (single, both))
    assert 1.8 < two / one < 2.2
    screen.type(key.DOWN * 5)
    screen.wait("T1  turn  Remember the otters.")
    screen.type(" x")
    screen.until(lambda _: {gone.id for gone in screen.screen.snapshot.closed} == {"P8", "P10", "T1"})
    screen.wait("Not in the context")
    screen.type("r")
    screen.until(lambda _: screen.screen.snapshot.turns)
    screen.type("qNext.\r")
    eventually(lambda: len(server.requests) == 2)
    sent = server.requests[1]
    assert "Remember the otters." in [block.text for block in sent.blocks]
    assert [f"{name}:50." in sent.text for name in "abc"] == [False, True, False]


def test_a_long_paste_is_a_chip_and_then_part_of_the_message(show, server):
    screen = show()
    screen.type("Why? " + pasted(LOG))
    frame = screen.wait(": 120 lines]")
    assert "value_1 " not in frame.text
    screen.type("\r")
    screen.ready("Done.")
    assert server.requests[0].last == f"Why? {LOG}"


def test_a_paste_outlasts_a_cleared_draft_and_the_session(show, server):
    with show() as first:
        first.type(pasted(LOG) + " Why?")
        first.wait("lines] Why?")
        first.type("\x03")
        first.wait("lines] Why?", gone=True)
    second = show()
    second.until(lambda _: second.screen.draft.history.get_strings())
    second.type(key.UP)
    second.wait("lines] Why?")
    second.type("\r")
    second.ready("Done.")
    assert LOG.strip() in server.requests[0].shown


def test_a_chip_is_deleted_whole_and_a_second_paste_gives_the_text(show):
    screen = show()
    screen.type("a" + pasted(LOG) + key.BACKSPACE + "b" + pasted("short\ntext") + pasted(LOG) + pasted(LOG))
    eventually(lambda: screen.screen.draft.text == f"abshort\ntext{LOG}")


def test_the_plain_repl_makes_chips_too(project, server):
    with Terminal([PANELDECK, "--plain", *model_flags(server)]) as terminal:
        terminal.wait("approve ask")
        terminal.type(pasted(LOG) + "\r")
        terminal.prompted("Done.")
    assert LOG.strip() in server.requests[0].shown


def test_a_task_on_the_command_line_starts_on_the_screen(project, server):
    write(project / "a.py", "otter = 1\n")
    write(project / ".paneldeck/decks/mine.deck", "file a.py\n")
    with Terminal([PANELDECK, "Find the otter.", *model_flags(server), "--deck", "mine"]) as terminal:
        assert "❯ Find the otter." in terminal.ready("Done.").text
    assert "otter = 1" in server.requests[0].shown


@pytest.mark.parametrize("word", ["sesions", "Status"])
def test_a_slip_in_a_subcommand_starts_no_task(project, server, word):
    with Terminal([PANELDECK, word, *model_flags(server)]) as terminal:
        assert terminal.child.wait(30) == 64
    assert not server.requests


def test_each_sub_agent_has_a_row_and_its_deck_can_be_viewed(show, project, server):
    write(project / "a.py", "otter = 1\n")
    hold = threading.Event()
    server.will(
        call("delegate", task="Find it.", agent="explorer"), call("open_file", path="a.py"), Say("Seen.", hold=hold)
    )
    (screen := show()).type("Go.\r")
    screen.until(lambda frame: re.search(r"A1  explorer.* working +\d\.\dk", frame.text))
    hold.set()
    screen.until(lambda frame: re.search(r"A1  explorer.* done +\d\.\dk", frame.text))
    screen.ready("Done.")
    screen.type("\t")
    screen.wait("Space select")
    screen.type(key.DOWN * 3)
    assert "sub-agent  explorer" in screen.wait("/show A1:ID prints a panel").text

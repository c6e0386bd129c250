"""The full screen, read through a terminal emulator."""

import base64
import contextlib
import re
import termios
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels import tokens
from paneldeck.workspace.ui import cells, markdown
from paneldeck.workspace.ui.snapshot import Snapshot
from tests import terminal as key
from tests.loopback import Fail, Say, call
from tests.rig import MODELS, PANELDECK, eventually, model_flags, numbered, write
from tests.terminal import InProcess, Terminal


@pytest.fixture
def show(project, server):
    with contextlib.ExitStack() as stack:

        def open_screen(columns=120, rows=36, resume=False, **flags):
            flags = {"model": MODELS["chat"], "base_url": server.url, "approve": "all", "window": 32_000, **flags}
            screen = stack.enter_context(InProcess(flags, columns, rows, resume))
            eventually(lambda: screen.screen.snapshot.estimate and not screen.screen.snapshot.busy)
            return screen

        yield open_screen


def test_the_sidebar_lists_the_deck_and_one_key_pins_closes_and_reopens(show, project):
    write(project / "a.py", numbered("a", 200))
    screen = show()
    screen.type("/open a.py\r")
    eventually(lambda: re.search(r"P8 +file a.py +pinned +[\d.]+k █", screen.text))
    order = [screen.text.index(name) for name in ("system", "P4 ", "P6 ", "P8  file", "P5 ", "P1 ", "P3 ")]
    assert order == sorted(order) and "┃" in screen.text
    screen.type("\t")
    screen.wait("Closing frees")
    screen.type("/a:150.\r")
    screen.wait("150 value_150")
    screen.type("p")
    screen.wait("pinned", gone=True)
    screen.type("x")
    screen.wait("Recently closed")
    screen.type("r")
    screen.wait("Recently closed", gone=True)


def test_a_panel_updates_live_and_its_suicide_is_announced(show, project):
    write(project / "a.py", "first_text\n")
    screen = show()
    screen.type("/open a.py\r")
    screen.wait("P8  file")
    screen.type("\t")
    screen.wait("first_text")
    write(project / "a.py", "second_text\n")
    screen.wait("second_text")
    screen.type("q")
    (project / "a.py").unlink()
    screen.wait("P8 closed: file deleted")


def test_markdown_streams_and_calls_and_reasoning_expand(show, server):
    hold = threading.Event()
    reply = Say("# Title\n\nSome **bold** text.\n\n```python\ndef f(): pass\n```\nThe end.", pieces=12, hold=hold)
    server.will(
        Say("", [("run_command", {"command": "echo one; expr 6000 + 789"})], "Hm.\n" * 40 + "Deep thought."), reply
    )
    screen = show(rows=70)
    screen.type("Go.\r")
    screen.wait("Some bold text.")
    assert "The end." not in screen.text and "6789" not in screen.text and "Deep thought" not in screen.text
    hold.set()
    row = screen.lines.index(line := screen.line_with("def f()"))
    assert screen.cells.buffer[row][line.index("def")].fg != "default"
    screen.type("\x0f")
    screen.wait("6789")
    screen.wait("Deep thought.")


def test_approvals_show_the_diff_and_take_once_always_or_a_reason(show, server, project):
    write(project / "a", "old\n")
    edits = [
        call("edit_file", path="a", old_text=old, new_text=new)
        for old, new in [("old", "bad"), ("old", "one"), ("one", "two"), ("two", "three")]
    ]
    server.will(*edits, "Finished.")
    screen = show(approve="ask")
    screen.type("Go.\r")
    screen.wait("+bad")
    assert b"\x07" in screen.raw and "needs you" in screen.text
    screen.type("also too bad\r")
    for words, answer in (("+one", "y\r"), ("+two", "a\r")):
        screen.wait(words)
        screen.type(answer)
    screen.wait("Finished.")
    assert (project / "a").read_text() == "three\n" and "too bad" in server.requests[1].last


def test_escape_stops_a_command_and_a_queued_message_comes_back(show, server):
    server.will(call("run_command", command="sleep 600"))
    screen = show()
    screen.type("Go.\r")
    screen.wait("run_command sleep 600")
    screen.type("And this.\r")
    screen.wait("queued: And this.")
    screen.type(key.ESCAPE)
    screen.wait("Stopped.")
    screen.wait("❯ And this.")


def test_a_retry_counts_down(show, server):
    server.will(Fail(429, headers={"retry-after": "100"}))
    screen = show()
    screen.type("Go.\r")
    screen.wait("retrying in 99 s")


def test_a_paste_is_one_draft_and_history_completion_and_the_editor_work(show, server, project, monkeypatch):
    write(project / "src/deep/kite.py", "x")
    write(editor := project / "editor", '#!/bin/sh\necho "from the editor" > "$1"\n')
    editor.chmod(0o755)
    monkeypatch.setenv("VISUAL", str(editor))
    screen = show()
    screen.type("\x1b[200~" + "\r".join(f"line {n}" for n in range(200)) + "\x1b[201~\x1b\rlast\r")
    screen.wait("Done.")
    assert len(server.requests) == 1 and server.requests[0].last.count("\n") == 200
    for typed, offered in (("/han", "/handoff"), ("see @kit", "@src/deep/kite.py"), ("/show s", "System prompt")):
        screen.type(typed)
        screen.wait(f"❯ {typed}")
        screen.wait(offered)
        screen.type("\x03")
        screen.wait(f"❯ {typed}", gone=True)
    screen.type("\x12see\r")
    screen.wait("❯ see @kit")
    screen.type("\x07")
    screen.wait("❯ from the editor")


def test_the_gauge_expands_and_follows_a_switch_of_model_or_session(show, server):
    screen = show(window=None)
    screen.type("Otters.\r")
    screen.wait("Done.")
    assert "window unknown" in screen.lines[-1] and "░" not in screen.text
    screen.type("/clean\r" + key.F2)
    screen.wait("Compactions: 1")
    assert "Last reported input: unknown" in screen.text and "Bill: 1 request" in screen.text
    screen.type(key.F2 + key.F3)
    screen.wait("Which model?")
    screen.type("compat:claude-haiku-4-5\r")
    eventually(lambda: "claude-haiku-4-5" in screen.lines[-1] and "/200k" in screen.lines[-1])
    old = screen.screen.snapshot
    screen.type("/new\r")
    screen.wait("Otters.", gone=True)
    screen.screen.update(Snapshot(old.session, "late:model"))
    assert screen.screen.snapshot.model != "late:model"
    screen.type(key.F4)
    screen.wait("Resume which")
    screen.type("\r")
    screen.wait("❯ Otters.")


def test_statistics_have_a_chart_with_repacks_marked(show):
    screen = show(repack="always")
    for _ in range(2):
        screen.type("Hi.\r")
        eventually(
            lambda: not screen.screen.snapshot.busy and not screen.screen.snapshot.queued and "Done." in screen.text
        )
    eventually(lambda: len(screen.screen.snapshot.sizes) == 2)
    screen.type("\t")
    screen.wait("Context size over the last 2 requests")
    assert screen.text.count("▲") == 2


def test_hostile_text_is_drawn_as_text(show, server, project):
    name = "日本🎉<b>\x1b[31m.py"
    write(project / name, "x\n")
    server.will(call("open_file", path=name), "<b>tag</b>\ttab \x1b]0;title\x07 \x01raw\x02 👩‍👩‍👧 end")
    screen = show()
    screen.type("Go.\r")
    assert "<b>tag</b>" in screen.line_with("\\x01raw\\x02") and screen.cells.title == ""
    row = screen.lines.index(screen.line_with("P8  file"))
    assert screen.cells.buffer[row][screen.screen.sidebar_width].data == "│"


def test_a_scrolled_view_stays_put_and_a_tiny_terminal_is_survived(show, server):
    hold = threading.Event()
    server.will(Say("".join(f"Paragraph {n}.\n\n" for n in range(100)), pieces=2, hold=hold))
    screen = show()
    screen.type("Go.\r")
    screen.wait("Paragraph 49.")
    screen.type(key.PAGE_UP)
    screen.wait("scrolled up")
    top = screen.lines[0][50:] + screen.lines[1][50:]
    for size in ((20, 5), (60, 12), (120, 36)):
        screen.resize(*size)
        eventually(lambda size=size: ("Context" in screen.text) == (size[0] > 100) and "%" in screen.lines[-1])
    hold.set()
    screen.wait("ready")
    assert screen.lines[0][50:] + screen.lines[1][50:] == top
    screen.type(key.PAGE_DOWN * 9)
    screen.wait("Paragraph 99.")


def test_copying_help_the_mouse_and_the_theme(show):
    screen = show()
    screen.type("Hi.\r")
    screen.wait("Done.")
    screen.type(key.F5 + key.F1)
    screen.wait("edit the draft")
    assert b"\x1b]52;c;" + base64.b64encode(b"Done.") in screen.raw
    screen.type(key.F1)
    screen.wait("edit the draft", gone=True)
    row = screen.lines.index(screen.line_with("P4  Tools")) + 1
    screen.type(f"\x1b[<0;5;{row}M\x1b[<0;5;{row}m")
    screen.wait("core: on")
    dark = screen.cells.buffer[35][0].bg
    screen.type(key.F6 + key.F7)
    eventually(lambda: b"\x1b[?1000l" in screen.raw and screen.cells.buffer[35][0].bg != dark)


def test_a_thousand_deltas_over_a_long_transcript_recount_nothing_settled(show, server, monkeypatch):
    screen = show(window=1_000_000, threshold=900_000)
    server.will("Noted.")
    screen.link.call(lambda desk: desk.submit("settled words here " * 67_000))
    screen.wait("Noted.")
    eventually(lambda: screen.screen.snapshot.estimate > 200_000 and not screen.screen.snapshot.busy)
    encoding, counted = tokens._load(), []
    encode = encoding.encode_ordinary
    monkeypatch.setattr(encoding, "encode_ordinary", lambda text: counted.append(text) or encode(text))
    server.will(Say("word " * 999 + "FINIS", pieces=1_000))
    screen.type("More.\r")
    screen.wait("FINIS")
    screen.wait("ready")
    assert 0 < len(counted) < 20 and not any("settled" in text for text in counted)


@given(st.text("ab 日🎉\t\n#*`|-_>1.[]()\x1b\u200d", max_size=60), st.integers(12, 40))
def test_any_markdown_is_drawn_within_its_width_and_without_control_codes(text, width):
    for row in cells.paragraphs(text, "", width) + markdown.rows_of(
        text.replace(">>", "").replace("|", ""), width + 30
    ):
        assert cells.row_width(row) <= width + 30 and all(piece.isprintable() for _, piece in row)


def test_on_a_real_terminal_it_works_without_colour_and_restores_the_terminal(project, server):
    server.will(call("run_command", command="read x < /dev/tty; echo after"), "All fine.")
    with Terminal([PANELDECK, "--approve", "all", *model_flags(server)], NO_COLOR="1") as terminal:
        terminal.wait("F1")
        terminal.type("Go.\r")
        terminal.wait("All fine.")
        terminal.type("\x04")
        assert terminal.child.wait(30) == 0
        terminal.wait("--resume")
        assert termios.tcgetattr(terminal.slave) == terminal.modes
    assert b"\x1b[?1049l" in terminal.raw and not re.search(rb"[34]8;[25];", terminal.raw)


def test_a_failure_restores_the_terminal_and_gives_one_line(project):
    with Terminal([PANELDECK, "--resume", "nope"]) as terminal:
        assert terminal.child.wait(30) == 1
        terminal.wait("no session 'nope'")
        assert termios.tcgetattr(terminal.slave) == terminal.modes and b"Traceback" not in terminal.raw


def test_the_plain_repl_has_a_meter_asks_for_approval_and_survives_ctrl_c(project, server):
    server.will(call("run_command", command="touch began; sleep 600"), "```python\nx = 1\n```\nBack again.")
    with Terminal([PANELDECK, "--plain", "--window", "32000", *model_flags(server)]) as terminal:
        terminal.wait("/32k")
        terminal.type("Go.\r")
        terminal.wait("Run this command?")
        terminal.type("y\r")
        eventually((project / "began").exists)
        terminal.type("\x03")
        terminal.wait("Stopped.")
        terminal.type("Again.\r")
        terminal.wait("Back again.")
        eventually(lambda: "/32k" in terminal.text)
        terminal.type("\x04")
        assert terminal.child.wait(30) == 0

"""The full screen, read through a terminal emulator."""

import base64
import re
import termios
import threading
import types

from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.base import tokens
from paneldeck.workspace.ui import cells, markdown
from paneldeck.workspace.ui.snapshot import Snapshot
from tests import terminal as key
from tests.loopback import Fail, Say, call
from tests.rig import PANELDECK, eventually, model_flags, numbered, write
from tests.terminal import Terminal


def test_the_sidebar_lists_the_deck_and_one_key_pins_closes_and_reopens(show, project):
    write(project / "a.py", numbered("a", 200))
    screen = show()
    screen.type("/open a.py\r")
    frame = screen.until(lambda frame: re.search(r"P8 +file a.py +pinned +[\d.]+k █", frame.text))
    order = [frame.text.index(name) for name in ("system", "P4 ", "P8  file", "P5 ")]
    assert order == sorted(order)
    assert "┃" in frame.text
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
        Say("", [("run_command", {"command": "expr 6000 + 789; echo last"})], "Hm.\n" * 40 + "Deep thought."), reply
    )
    screen = show(rows=70)
    screen.type("Go.\r")
    frame = screen.wait("Some bold text.")
    assert not any(words in frame.text for words in ("The end.", "6789", "Deep thought"))
    hold.set()
    frame = screen.ready("The end.")
    row = frame.row_with("def f()")
    assert frame.cells[row][frame.lines[row].index("def")].fg != "default"
    screen.type("\x0f")
    screen.wait("6789")
    screen.wait("Deep thought.")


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


def test_a_command_that_fails_is_marked(show, server):
    server.will(call("run_command", command="true"), call("run_command", command="false"), "Over.")
    screen = show()
    screen.type("Go.\r")
    frame = screen.until(lambda frame: "Over." in frame.text)
    assert "▸ run_command true" in frame.text
    assert "✗ run_command false" in frame.text


def test_a_retry_counts_down(show, server):
    server.will(Fail(429, headers={"retry-after": "100"}))
    screen = show()
    screen.type("Go.\r")
    screen.until(lambda frame: re.search(r"retrying in \d\d s", frame.status))


def test_a_paste_is_one_draft_and_history_completion_and_the_editor_work(show, server, project, monkeypatch):
    write(project / "src/deep/kite.py", "x")
    write(editor := project / "editor", '#!/bin/sh\necho "from the editor" > "$1"\n')
    editor.chmod(0o755)
    monkeypatch.setenv("VISUAL", str(editor))
    screen = show()
    screen.type("\x1b[200~" + "\r".join(f"line {n}" for n in range(200)) + "\x1b[201~\x1b\rlast\r")
    screen.ready("Done.")
    assert [seen.last for seen in server.requests] == ["".join(f"line {n}\n" for n in range(200)) + "last"]
    for typed, offered in (("/han", "/handoff"), ("see @kit", "@src/deep/kite.py"), ("/show s", "System prompt")):
        screen.type(typed)
        screen.wait(f"❯ {typed}")
        screen.wait(offered)
        screen.type("\x03")
        screen.wait(f"❯ {typed}", gone=True)
    screen.type("/open sr")
    for offered in ("src/", "deep/", "kite.py"):
        screen.wait(offered)
        screen.type("\t")
    screen.wait("❯ /open src/deep/kite.py")
    screen.type("\x03")
    screen.wait("❯ /open", gone=True)
    screen.type("\x12see\r")
    screen.wait("❯ see @kit")
    screen.type("\x07")
    screen.wait("❯ from the editor")


def test_the_gauge_expands_and_follows_a_switch_of_model_or_session(show, server):
    screen = show(window=None)
    screen.type("Otters.\r")
    frame = screen.ready("Done.")
    assert "window unknown" in frame.status
    assert "░" not in frame.text
    screen.type("/clean\r" + key.F2)
    frame = screen.ready("Repacks: 1")
    assert "Last reported input: unknown" in frame.text
    assert "Bill: 1 request" in frame.text
    screen.type(key.F2 + key.F3)
    screen.wait("Which model?")
    screen.type("compat:claude-haiku-4-5\r")
    screen.until(lambda frame: "Save it for all" in frame.text and "one key answers" in frame.text)
    screen.type("n")
    screen.until(lambda frame: all(words in frame.status for words in ("claude-haiku-4-5", "/200k", "ready")))
    old = screen.screen.snapshot
    screen.type("/new\r")
    screen.until(lambda frame: "Otters." not in frame.text and "ready" in frame.status)
    screen.screen.update(Snapshot(old.session, "late:model"))
    assert screen.screen.snapshot.model != "late:model"
    screen.type(key.F4)
    screen.wait("Resume which")
    screen.type("\r")
    screen.wait("❯ Otters.")


def test_statistics_have_a_chart_with_repacks_marked(show, server):
    screen = show(repack="always")
    for answer in ("First.", "Second."):
        server.will(answer)
        screen.type("Hi.\r")
        screen.ready(answer)
    screen.type("\t")
    assert screen.wait("Context size over the last 2 requests").text.count("▲") == 2


def test_hostile_text_is_drawn_as_text(show, server, project):
    name = "日本🎉<b>\x1b[31m.py"
    write(project / name, "x\n")
    server.will(call("open_file", path=name), "<b>tag</b>\ttab \x1b]0;title\x07 \x01raw\x02 👩‍👩‍👧 end")
    screen = show()
    screen.type("Go.\r")
    frame = screen.ready("\\x01raw\\x02")
    assert frame.row_with("<b>tag</b>") == frame.row_with("\\x01raw")
    assert screen.cells.title == ""
    assert frame.cells[frame.row_with("P8  file")][screen.screen.sidebar_width].data == "│"


def test_a_scrolled_view_stays_put_and_a_tiny_terminal_is_survived(show, server):
    hold = threading.Event()
    server.will(Say("".join(f"Paragraph {n}.\n\n" for n in range(100)), pieces=2, hold=hold))
    screen = show()
    screen.type("Go.\r")
    screen.wait("Paragraph 49.")
    screen.type(key.PAGE_UP)
    top = [line[50:] for line in screen.wait("more below").lines[:2]]
    for size in ((20, 5), (60, 12), (120, 36)):
        screen.resize(*size)
        screen.until(lambda frame, wide=size[0] > 100: ("Context" in frame.text) == wide and "%" in frame.status)
    hold.set()
    assert [line[50:] for line in screen.ready().lines[:2]] == top
    screen.type(key.PAGE_DOWN * 9)
    screen.wait("Paragraph 99.")


def test_copying_help_the_mouse_and_the_theme(show):
    screen = show()
    screen.type("Hi.\r")
    screen.ready("Done.")
    screen.type(key.F5 + key.F1)
    screen.wait("edit the draft")
    eventually(lambda: b"\x1b]52;c;" + base64.b64encode(b"Done.") in screen.raw)
    screen.type(key.F1)
    row = screen.wait("edit the draft", gone=True).row_with("P4  Tools") + 1
    screen.type(f"\x1b[<0;5;{row}M\x1b[<0;5;{row}m")
    dark = screen.wait("core: on").cells[-1][0].bg
    screen.type(key.F6 + key.F7)
    screen.until(lambda frame: b"\x1b[?1000l" in screen.raw and frame.cells[-1][0].bg != dark)


def test_a_thousand_deltas_over_a_long_transcript_recount_nothing_settled(show, server, monkeypatch):
    screen = show(window=1_000_000, threshold=900_000)
    server.will("Noted.")
    screen.thread.call(lambda commands: commands.submit("settled words here " * 67_000))
    screen.wait("Noted.")
    eventually(lambda: screen.screen.snapshot.estimate > 200_000 and not screen.screen.snapshot.busy)
    counted = []
    encode = tokens._tokenizer().encode_ordinary
    spy = types.SimpleNamespace(encode_ordinary=lambda text: counted.append(text) or encode(text))
    monkeypatch.setattr(tokens, "_tokenizer", lambda: spy)
    server.will(Say("word " * 999 + "FINIS", pieces=1_000))
    screen.type("More.\r")
    screen.ready("FINIS")
    assert 0 < len(counted) < 20
    assert not any("settled" in text for text in counted)


@given(st.text("ab 日🎉\t\n#*`|-_>1.[]()\x1b\u200d", max_size=60), st.integers(12, 40))
def test_any_markdown_is_drawn_within_its_width_and_without_control_codes(text, width):
    for row in cells.paragraphs(text, "", width) + markdown.rows_of(
        text.replace(">>", "").replace("|", ""), width + 30
    ):
        assert cells.row_width(row) <= width + 30
        assert all(piece.isprintable() for _, piece in row)


def test_on_a_real_terminal_it_works_without_colour_and_restores_the_terminal(project, server):
    server.will(call("run_command", command="read x < /dev/tty; echo after"), "All fine.")
    with Terminal([PANELDECK, "--approve", "all", *model_flags(server)], NO_COLOR="1") as terminal:
        terminal.wait("F1")
        terminal.type("Go.\r")
        terminal.ready("All fine.")
        terminal.type("\x04")
        assert terminal.child.wait(30) == 0
        terminal.wait("--resume")
        assert termios.tcgetattr(terminal.slave) == terminal.modes
    assert b"\x1b[?1049l" in terminal.raw
    assert not re.search(rb"[34]8;[25];", terminal.raw)


def test_a_failure_restores_the_terminal_and_gives_one_line(project):
    with Terminal([PANELDECK, "--resume", "nope"]) as terminal:
        assert terminal.child.wait(30) == 1
        terminal.wait("no session 'nope'")
        assert termios.tcgetattr(terminal.slave) == terminal.modes
        assert b"Traceback" not in terminal.raw


def test_the_plain_repl_has_a_meter_asks_for_approval_and_survives_ctrl_c(project, server):
    server.will(call("run_command", command="touch began; sleep 600"), "```python\nx = 1\n```\nBack again.")
    with Terminal([PANELDECK, "--plain", "--window", "32000", *model_flags(server)]) as terminal:
        terminal.wait("/32k")
        terminal.type("Go.\r")
        terminal.prompted("Run this command?", "?")
        terminal.type("y\r")
        eventually((project / "began").exists)
        terminal.type("\x03")
        terminal.prompted("Stopped.")
        terminal.type("Again.\r")
        terminal.prompted("Back again.")
        terminal.type("\x04")
        assert terminal.child.wait(30) == 0

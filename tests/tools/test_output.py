"""All of a command's text can be seen, paged or waited for."""

import random
import re
import sys

from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.base.output import Output
from paneldeck.panels.sources.processes.output_buffer import OutputBuffer
from tests.loopback import Say
from tests.rig import eventually, write


def printed(*chunks):
    printout = OutputBuffer()
    for chunk in (*filter(None, chunks), b""):
        printout.add(chunk)
    return printout.since(0, str)


def test_the_pages_of_a_cut_output_are_just_what_was_left_out(rig):
    head, tail = rig.tool("run_command", command="seq -f 'n%g' 6000").split("left out")
    pages = [rig.tool("page_panel", id="P8", page=page) for page in (1, 2, 3, 4)]
    assert "it has 3 pages" in pages.pop()
    assert re.findall(r"(?m)^n(\d+)$", "\n".join([head, *pages, tail])) == [str(n) for n in range(1, 6_001)]
    assert "these are the first 200" in rig.tool("page_panel", id="P8", find="n1")


@given(st.text("ab\n", max_size=600), st.integers(120, 400))
def test_what_is_shown_and_what_is_left_out_make_the_whole(text, chars):
    panel = Output("a", text, chars)
    assert len(panel.content) <= chars
    if not panel.whole:
        head, tail = re.split(r"\[….*…\]", panel.content)
        assert (head + text[panel.left_out()] + tail).replace("\n", "") == text.replace("\n", "")


def test_a_progress_bar_leaves_its_last_state_and_all_the_text_round_it():
    bar = [f"\rFetching {n}/30000 [{'#' * 40}]".encode() for n in range(30_000)]
    bar[15_000] += b"\rwarning: slow mirror"
    chunks = [b"first\n", *(b"".join(bar[n : n + 700]) for n in range(0, 30_000, 700)), b"\nerror: bad sum\n"]
    assert re.sub(r" \[#+\]", "", printed(*chunks)).split("\n") == [
        *("first", "Fetching 15000/30000", "warning: slow mirror", "Fetching 29999/30000", "error: bad sum", "")
    ]


def test_binary_bytes_leave_all_the_text_round_them():
    noise = random.Random(1).randbytes(1_000_000)
    data = b"first\n" + noise + b"\nok 2\n" + noise + bytes(5_000) + b"error: that was no text\n"
    text = printed(*(data[n : n + 65_536] for n in range(0, len(data), 65_536)))
    assert text.startswith("first\n")
    assert "\nok 2\n" in text
    assert text.endswith("error: that was no text\n")
    assert "[binary output]" in text
    assert len(text) < 12_000
    assert printed(b"./a.py\0./b.py\0") == "./a.py\n./b.py\n"
    assert printed("wide\n".encode("utf-16-le")) == "wide\n"


@given(st.text("ab é\n", max_size=30), st.integers(0, 60))
def test_plain_text_comes_through_however_it_is_split(text, cut):
    assert printed(text.encode()[:cut], text.encode()[cut:]) == text


def test_a_wait_sees_its_line_in_the_middle_of_a_flood(rig, project):
    flood = "sys.stdout.write('noise noise\\n' * 200_000)"
    write(project / "s.py", f"import sys\n{flood}\nopen('a', 'w')\ninput()\n{flood}\nprint('READY')\n{flood}\ninput()")
    rig.tool("run_command", command=f"{sys.executable} s.py", background=True)
    eventually((project / "a").exists)
    assert "Matched: READY" in rig.tool("console", id="P8", keys="\n", until="READY")


def test_a_wait_that_fails_says_what_to_do(rig):
    calls = [("run_command", {"command": "echo $((6*7)); read a; echo more; read b", "background": True})]
    rig.turn(Say(calls=[*calls, ("console", {"id": "P8", "until": "42"})]))
    assert "Matched: 42" in rig.sent.last
    assert "An earlier one did: 42" in rig.tool("console", id="P8", keys="\n", until="42", timeout=0.2)
    assert "give a longer timeout" in rig.tool("run_command", command="sleep 60", timeout=0.1)

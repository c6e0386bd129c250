"""What leaves first, and how a file comes back."""

import pytest

from paneldeck.workspace import events
from paneldeck.workspace.engine.ranking import Tier, ranked
from tests.context.test_repack import bulky, chatter
from tests.loopback import Say, call
from tests.rig import numbered, write


def edit(name, line):
    return call("edit_file", path=name, old_text=f"value_{line} =", new_text=f"edited_{line} =")


def read(name, start=1, end=None):
    return call("open_file", path=name, start_line=start, end_line=end)


def together(*replies):
    return Say(calls=[each for reply in replies for each in reply.calls])


@pytest.fixture
def files(project):
    for name in "abcdefgm":
        write(project / name, numbered(name, 250))


def test_the_order(start, files):
    rig = start(repack="threshold")
    rig.do("/open g")
    rig.turn(read("a"), edit("a", 5), read("b"))
    failing = call("run_command", command="seq 500; false")
    rig.turn(
        bulky("x"), bulky("y"), bulky("y"), *chatter(2), read("m"), edit("m", 5), failing, read("c"), text="See @f"
    )
    order = [(layer.tier, layer.card.panel.title[:10]) for layer in ranked(rig.state)]
    assert order == [
        (Tier.SPENT, "seq -f 'y "),
        *((Tier.IDLE, title) for title in ("seq -f 'x ", "seq -f 'y ", "b", "a")),
        *((Tier.IN_USE, title) for title in ("m", "c")),
        *((Tier.CURRENT_WORK, title) for title in ("f", "m", "seq 500; f")),
        (Tier.PROTECTED, "g"),
    ]


def test_a_file_that_must_be_cut_keeps_the_lines_round_its_edits(start, files):
    rig = start(window=16_000)
    rig.turn(read("m"), edit("m", 200), together(*map(read, "abcd")))
    assert all(f"m:{line}." in rig.sent.shown for line in range(190, 211))
    assert "m:1." not in rig.sent.text
    assert "cut down to fit" in rig.notices
    assert "cut down to fit" in rig.sent.last


def test_an_earlier_tasks_edits_go_before_what_this_one_has_just_read(start, project, files):
    rig = start(window=27_000)
    rig.turn(*(call("write_file", path=f"old{n}", content=numbered(f"old{n}", 150)) for n in range(3)))
    rig.turn(read("a"), read("b"), read("c"))
    assert all(f"{name}:250." in rig.sent.text for name in "abc")
    assert "old0:150." not in rig.sent.text


def test_reading_more_of_an_edited_file_than_fits_keeps_both_the_edit_and_the_read(start, project):
    write(project / "m", numbered("m", 900))
    rig = start(window=16_000)
    rig.turn(read("m", 800), edit("m", 850), together(read("m", 1, 350), read("m", 351, 700)))
    assert "edited_850" in rig.sent.shown
    assert "m:351." in rig.sent.shown


def test_policy_cuts_an_idle_file_down_to_this_turns_edits_and_the_rest_returns(start, project):
    write(project / "m", numbered("m", 500))
    rig = start(repack="always")
    rig.turn(read("m"), edit("m", 400), *chatter(31), read("m", 20, 22))
    idle, back = rig.server.requests[-2].shown, rig.sent.shown
    assert "lines 390-410 of 500" in idle
    assert "Lines 1-19, 23-389, 411-500 had closed while unused" in back
    assert "whole file, 500 lines" in back


def test_in_a_very_long_task_old_edits_give_way_with_a_notice(start, project):
    write(project / "m", numbered("m", 150))
    rig = start(window=32_000)
    writes = [call("write_file", path=f"new{n}", content=numbered(f"new{n}", 25)) for n in range(70)]
    rig.turn(*writes, read("m"), *chatter(2))
    assert "P8 (new0)" in rig.notices
    assert any("P8 (new0)" in seen.last for seen in rig.server.requests)
    assert "m:150." in rig.server.requests[len(writes) + 1].text
    assert all(f"new{n}:25." in rig.sent.text for n in range(45, 70))
    assert len(rig.of(events.Repacked)) < 15


def test_an_edits_call_stays_while_its_lines_are_shown_nowhere_else(rig, files):
    rig.turn(read("m"), edit("m", 7), read("a"), edit("a", 8), call("close_panel", ids=["P8"]))
    rig.do("/clean")
    rig.do("And?")
    assert '"new_text": "edited_7 ="' in rig.sent.text
    assert '"new_text": "edited_8 ="' not in rig.sent.text
    assert "edited_8 =" in rig.sent.shown


@pytest.mark.parametrize("lines", [2, 400])
def test_the_latest_failure_stays_until_the_command_passes(start, project, lines):
    rig, tests = start(repack="always"), call("run_command", command="sh check | tail -n 999")
    write(project / "check", f"seq -f 'detail %g.' {lines}; echo 1 failed in 0.1s; echo Bye")
    mended = call("write_file", path="check", content="echo 1 passed in 0.1s")
    mistyped = call("run_command", command="ls absent")
    rig.turn(tests, mistyped, *chatter(25), read("check"), mended, tests)
    assert "detail 2." in rig.server.requests[-2].shown
    assert "detail 2." not in rig.sent.text


def test_a_list_that_is_being_worked_through_outlasts_the_edits_that_outdate_it(start, project):
    for n in range(25):
        write(project / f"m{n}.txt", numbered(f"m{n}", 80) + f"old_name({n})\n")
    rig = start(window=16_000)
    renames = (call("edit_file", path=f"m{n}.txt", old_text="old_name", new_text="new_name") for n in range(24))
    steps = [step for n, rename in enumerate(renames) for step in (read(f"m{n}.txt"), rename)]
    rig.turn(call("search", pattern="old_name"), *steps)
    assert "old_name(24)" in rig.sent.text
    assert 'note="outdated: m0.txt' in rig.sent.text


def test_an_outline_leaves_with_its_file(rig, project):
    write(project / "m.py", "".join(f"def function_{n}(value):\n    return value + {n}\n\n" for n in range(600)))
    rig.turn(call("open_file", path="m.py"))
    assert rig.rows()["P9"].kind == "outline"
    assert "Closed P8, P9" in rig.do("/close P8")


def closed_for_idleness(rig, *steps):
    rig.turn(*steps, *chatter(10))
    rig.do("Next.")
    rig.do("/clean")
    assert "P8" not in rig.rows()


@pytest.mark.parametrize("use", [read("m", 100, 105), edit("m", 100)], ids=["read", "edit"])
def test_an_idle_file_returns_as_it_left_and_as_it_is_now(start, project, files, use):
    closed_for_idleness(rig := start(), read("m", 10, 20), read("m", 200, 210))
    rig.close()
    write(project / "m", "new first line\n" + numbered("m", 250))
    (rig := start(resume=True)).turn(use)
    assert "Lines 11-21, 201-211 had closed while unused, and came back with it." in rig.sent.last
    assert "201\tvalue_200 " in rig.sent.last


def test_only_the_nearest_lines_of_a_large_idle_file_return(rig, project):
    write(project / "m", numbered("m", 1_200))
    closed_for_idleness(rig, read("m"))
    result = rig.tool("open_file", path="m", start_line=1_000, end_line=1_001)
    assert "m:1200." in result
    assert "m:100." not in result
    assert 32_000 < len(result) < 34_000


def test_a_file_that_returns_is_still_an_edited_one(rig, project):
    write(project / "m", numbered("m", 600))
    closed_for_idleness(rig, read("m"), edit("m", 5))
    rig.tool("open_file", path="m", start_line=300, end_line=301)
    assert rig.state.cards["P8"].panel.edited


@pytest.mark.parametrize("closing", ["/close P8", "/clean 3k"])
def test_a_file_that_was_closed_on_purpose_or_to_fit_does_not_return(rig, files, closing):
    closed_for_idleness(rig, read("m", 1, 200))
    rig.turn(read("m", 1, 2), *chatter(3))
    rig.do(closing)
    assert "m:100." not in rig.tool("open_file", path="m", start_line=220, end_line=221)


def test_a_repack_that_the_model_asks_for_is_declined_unless_it_frees_a_tenth(rig, files):
    rig.turn(*map(read, "abcd"), call("run_command", command="seq 300"), call("deck", action="repack"))
    assert "Not repacked: it would free only" in rig.sent.last
    assert rig.sent.extends(rig.server.requests[-2])
    assert not rig.of(events.Repacked)
    rig.turn(together(call("close_panel", ids=["P8"]), call("deck", action="repack")))
    assert "Repacked:" in rig.sent.last


def test_a_command_shows_8000_characters(rig):
    result = rig.tool("run_command", command="seq 100000")
    assert 8_000 <= len(result) < 8_400

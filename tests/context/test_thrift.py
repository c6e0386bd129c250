"""What keeps the bill down: sparse numbers, pointers, folded edits, capped histories, and the clock."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.base import ranges
from paneldeck.panels.base.diffs import hunks
from paneldeck.workspace import events
from paneldeck.workspace.engine import digest, folding
from tests.context.test_repack import bulky, chatter
from tests.loopback import Say, call
from tests.rig import MODELS, numbered, write

WORDS = "".join(f"word {n}\n" for n in range(1, 31))


def gutter(text):
    return [int(number) for number in re.findall(r"(?m)^(\d+)\t", text)]


def test_a_ranges_first_line_and_every_fifth_carry_a_number_or_by_a_setting_all(start, project):
    write(project / "a", WORDS)
    assert gutter(start().tool("open_file", path="a", start_line=3, end_line=16)) == [3, 5, 10, 15]
    assert gutter(start(number_every_line=True).tool("open_file", path="a", end_line=4)) == [1, 2, 3, 4]


def test_a_line_that_looks_numbered_gets_its_own_number_and_can_be_edited_as_shown(rig, project):
    write(project / "a", "head\nplain\n40\tforty\n…\nfive\nsix\n")
    assert "1\thead\nplain\n3\t40\tforty\n4\t…\n5\tfive\nsix" in rig.tool("open_file", path="a")
    rig.tool("edit_file", path="a", old_text="plain\n3\t40\tforty", new_text="plain\n3\t41\tforty")
    rig.tool("edit_file", path="a", old_text="41\tforty", new_text="42\tforty")
    assert (project / "a").read_text() == "head\nplain\n42\tforty\n…\nfive\nsix\n"


@pytest.mark.parametrize("how", ["text", "lines", "whole", "elsewhere", "new file"])
def test_copied_sparse_numbers_never_reach_a_file(rig, project, how):
    write(project / "a", WORDS), write(project / "b", "end\n")
    shown = rig.tool("open_file", path="a").split("\n")[1:-1]
    old = "\n".join(shown[2:12])
    new = old.replace("word 7", "seven")
    tool, arguments = {
        "text": ("edit_file", {"path": "a", "old_text": old, "new_text": new}),
        "lines": ("edit_file", {"path": "a", "start_line": 3, "end_line": 12, "new_text": new}),
        "whole": ("write_file", {"path": "a", "content": "\n".join([*shown[:2], new, *shown[12:], ""])}),
        "elsewhere": ("edit_file", {"path": "b", "old_text": "end", "new_text": new}),
        "new file": ("write_file", {"path": "c", "content": new}),
    }[how]
    assert "numbers" in rig.tool(tool, **arguments)
    assert (project / "a").read_text() == (WORDS.replace("word 7", "seven") if arguments["path"] == "a" else WORDS)
    assert (project / "b").read_text() == "end\n"
    assert not (project / "c").exists()


def test_lines_that_have_only_moved_cost_a_pointer_and_can_then_be_edited_by_number(rig, project):
    write(project / "a", numbered("a", 60))
    rig.tool("open_file", path="a")
    for added in ("one\ntwo\n", "three\n"):
        rig.tool("edit_file", path="a", old_text="value_3 =", new_text=f"{added}value_3 =")
        again = rig.tool("open_file", path="a")
    assert "[lines 7-63 have only moved: they are shown above as 4-60]" in again
    assert "three" in again
    assert "a:30." not in again
    rig.tool("edit_file", path="a", start_line=33, new_text="thirty")
    assert "a:29.\nthirty\nvalue_31" in (project / "a").read_text()
    rig.do("/clean")
    assert "already shown" in rig.tool("open_file", path="a")


@given(st.lists(st.integers(0, 30), max_size=20, unique=True), st.lists(st.integers(0, 40), max_size=20, unique=True))
def test_a_copy_always_names_the_same_text(old, new):
    copies = ranges.carried([(1, len(old), 1)], changes := hunks(old, new))
    assert all(new[start - 1 : end] == old[was - 1 : was + end - start] for start, end, was in copies)
    assert sum(end - start + 1 for start, end, _ in copies) == len(old) - sum(h.old_end - h.old_start for h in changes)
    assert ranges.copies_within(copies, [(1, 99)]) == copies


@pytest.mark.parametrize("format", list(MODELS))
def test_an_applied_edit_folds_whole_and_a_failed_one_stays(start, server, project, format):
    write(project / "a", WORDS)
    rig, edit = start(format=format), {"path": "a", "old_text": "word 12\n", "new_text": "twelve\n"}
    mixed = Say("Both.", [("edit_file", edit), ("run_command", {"command": "echo ran"})], "Hm.")
    failed = call("edit_file", path="a", old_text="absent", new_text="x")
    rig.turn(call("open_file", path="a"), mixed, call("write_file", path="b", content="fresh"), failed)
    rig.do("/clean")
    rig.close()
    (rig := start(format=format, resume=True)).do("Again.")
    said = "\n".join(block.text for block in rig.sent.blocks if block.role == "assistant")
    assert "word 12" not in rig.sent.text
    assert "twelve" in rig.sent.shown
    assert "fresh" in rig.sent.shown
    assert "absent" in said
    assert "echo ran" in said
    assert "write_file" not in said
    assert not server.refusals
    assert "[S2] edit_file a → Edited" in rig.sent.shown
    assert "twelve" in rig.tool("reopen_panel", ids=["S2"])
    rig.turn(*chatter(11))
    rig.do("/clean")
    assert re.search(r"\[S2\] edit_file a.*\n\[S2\] run_command", folding.histories(rig.state)[0][1].content)
    rig.do("/rewind T1")
    assert (project / "a").read_text() == WORDS


def test_histories_are_capped_but_for_the_persons_words_and_the_last_three_answers(rig):
    for turn in range(9):
        steps = [Say(f"prose{turn} " * 300, [("run_command", {"command": f"echo {turn}{n}"})]) for n in range(3)]
        rig.turn(*steps, f"answer{turn} " * 200, text=f"asked{turn} " * 500)
    rig.turn(*[Say("late " * 600, step.calls) for step in chatter(30)], call("deck", action="repack"))
    text = rig.sent.text
    assert [text.count(f"asked{turn}") for turn in range(9)] == [500] * 9
    assert [text.count(f"answer{turn}") for turn in range(9)] == [0] * 6 + [200] * 3
    assert 1_000 < digest.expendable_tokens(rig.state) * rig.state.scale <= 5_000
    assert "lack only 'gave'" in (found := rig.tool("recall", words="answer1 gave answer"))
    assert "\nT2 the model" in found
    assert "answer0" in rig.tool("reopen_panel", ids=re.findall(r"\(turns? 1\b.*: reopen (P\d+)", text))


def test_a_floor_above_the_threshold_does_not_repack_at_every_step(start, project):
    write(project / "a", numbered("a", 250))
    rig = start(threshold=5_000, window=200_000)
    rig.answers.append("once")
    rig.do("/open a")
    rig.turn(*(call("run_command", command=f"seq -f '{n} line %g of a listing' 1 120") for n in range(20)))
    unasked = [event for event in rig.of(events.Repacked) if not event.asked]
    assert 1 <= len(unasked) <= 4
    assert all(event.after < event.before for event in unasked)


@pytest.mark.parametrize(
    ("model", "seconds"),
    [("openai:gpt-6.2-sol", 1_800), ("openai:gpt-5.2", 86_400), ("gemini:gemini-4", 300), ("openrouter:a/b", 600)],
)
def test_each_route_has_its_own_cache_lifetime(start, model, seconds):
    assert start(model=model).session.models.model.cache_seconds == seconds


def test_keep_alives_are_off_unless_asked_for_and_are_billed(start, server, home):
    write(home / "config.toml", '[models."anthropic:claude-sonnet-5-6"]\ncache_minutes = 0.03')
    quiet, rig = start(format="messages"), start(format="messages", keep_alives=2)
    quiet.do("Hello.")
    assert quiet.session.models._keep_alive is None
    rig.do("Hello.")
    rig.until(lambda: rig.session.models._keep_alive.done() and rig.state.ledger.requests == 3)
    asked, *kept = list(server.requests)[1:]
    assert [(seen.cached, seen.body["max_tokens"]) for seen in kept] == [(asked.tokens, 16)] * 2
    assert len(rig.state.units) == 2
    assert rig.state.ledger.input == asked.tokens * 3


def test_the_saving_is_below_zero_after_a_repack_and_then_earns_it_back(start, server, cli):
    rig, untidy = start(format="messages", repack="threshold"), []
    rig.turn(bulky("a"), *chatter(10), bulky("b"))
    assert rig.state.ledger.savings.dollars == pytest.approx(0)
    assert "an estimate" in rig.do("/stats")
    before = len(server.requests)
    rig.do("/clean")
    removed = rig.of(events.Repacked)[-1].before - rig.of(events.Repacked)[-1].after
    rig.do("Again.")
    assert "threshold: -$" in rig.do("/stats")
    rig.turn(*chatter(60, 20))
    cached = server.requests[before - 1].tokens
    for seen in list(server.requests)[before:]:
        size = seen.tokens + removed
        untidy.append(cached * 0.1 + (size - cached) * 2.5 - seen.cached * 0.1 - (seen.tokens - seen.cached) * 2.5)
        cached = size
    saved = json.loads(cli("status", "--json", model=False).stdout)["estimated_savings"]
    assert saved["cost_usd"] == pytest.approx(sum(untidy) / 1e6, rel=0.2)
    assert saved["input_tokens"] > 0


def test_an_edited_file_stays_the_longer_the_smaller_it_is(start, project):
    rig = start(repack="threshold")
    rig.turn(*(call("write_file", path=name, content=numbered(name, n)) for name, n in (("small", 9), ("large", 200))))
    rig.turn(*chatter(40))
    rig.do("/clean")
    rig.do("And?")
    assert "small:9." in rig.sent.text
    assert "large:9." not in rig.sent.text

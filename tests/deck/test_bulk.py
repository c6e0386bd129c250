"""Tidying many panels at once, and fitting to a size."""

import math
import re

import pytest

from paneldeck.workspace import events
from tests.loopback import call
from tests.rig import numbered, write

FILES = ["src/a.py", "src/deep/b.py", "docs/my notes.md", "app/[id].tsx"]


def open_ids(rig):
    return sorted(int(card.id[1:]) for card in rig.state.dynamic())


def pinned_ids(rig):
    return sorted(int(card.id[1:]) for card in rig.state.dynamic() if card.standing.pin)


@pytest.fixture
def full(rig, project):
    """P8 to P11 are files, P12 a search and P13 a console."""
    for name in FILES:
        write(project / name, numbered(name, 20))
        rig.do(f"/open {name}")
    rig.do("/search value_1"), rig.do("!echo hello")
    return rig


@pytest.mark.parametrize(
    ("what", "ids"),
    [
        ("P9-P11", [9, 10, 11]),
        ("p9-11", [9, 10, 11]),
        ("12-999999999", [12, 13]),
        ("P8, 10,p13", [8, 10, 13]),
        ("./src/a.py", [8]),
        ("src", [8, 9]),
        ("b.py", [9]),
        ("docs/my notes.md", [10]),
        ("'docs/my notes.md' P8", [8, 10]),
        ("app/[id].tsx", [11]),
        ("*.py", [8, 9]),
        ("src/*.py", [8]),
        ("*.{md,tsx}", [10, 11]),
        ("Files", [8, 9, 10, 11]),
        ("searches console", [12, 13]),
        ("results", [12, 13]),
        ("ALL", [8, 9, 10, 11, 12, 13]),
    ],
)
def test_each_command_takes_each_form(full, what, ids):
    full.do("/unpin all"), full.do(f"/pin {what}")
    assert pinned_ids(full) == ids
    full.do("/pin all"), full.do(f"/unpin {what}")
    assert pinned_ids(full) == (others := [n for n in range(8, 14) if n not in ids])
    full.do(f"/close {what}")
    assert open_ids(full) == others
    full.do("/close all"), full.do(f"/reopen {what}")
    assert open_ids(full) == ids


def test_each_word_that_finds_nothing_is_named_and_holds_up_no_other(full):
    told = full.do("/close *.rs P20-P30 histories P99 P8")
    assert all(words in told for words in ("*.rs", "P20-P30", "No history panel", "no panel P99", "Closed P8"))


def test_drop_alone_closes_the_files_and_all_spares_a_process(full):
    full.do("!sleep 600 &"), full.do("/drop")
    assert open_ids(full) == [12, 13, 14]
    assert "Still running, so left open: P14" in full.do("/close all")
    assert "ends the process of P14" in full.do("/preview consoles")
    assert full.state.cards["P14"].panel.live


def test_a_glob_asks_before_it_passes_the_threshold(start, project):
    for name in "abcd":
        write(project / f"{name}.py", numbered(name, 150))
    write(project / "e.py", "\0binary")
    rig = start(threshold=8_000, window=100_000)
    assert "Nothing was opened" in rig.do("/open *.py")
    assert open_ids(rig) == []
    assert "past the threshold of 8,000" in rig.questions[0].title
    assert "d.py" in rig.questions[0].detail
    rig.answers.append("once")
    assert "e.py" in rig.do("/open *.py")
    assert pinned_ids(rig) == [8, 9, 10, 11]
    assert "No file matches *.rs" in rig.do("/open *.rs")


def test_with_nobody_to_ask_a_glob_stops_at_the_threshold(cli, project):
    write(project / "a.py", numbered("a", 500))
    told = cli("--threshold", "8000", stdin="/open *.py\n/context\n").stdout
    assert "nothing was opened" in told
    assert "a.py" not in told


@pytest.mark.parametrize("size", ["20k", "9,000", "6.5K"])
def test_clean_fits_the_next_request_and_keeps_the_pins(start, project, size):
    for name in "abcdef":
        write(project / name, numbered(name, 50 if name == "a" else 300))
    rig = start(window=200_000)
    rig.do("/open a")
    rig.turn(*(call("open_file", path=name) for name in "bcde"), text="Keep these words.")
    rig.do("!cat f")
    assert rig.state.estimate > 21_000
    rig.do(f"/clean {size}"), rig.do("Next.")
    limit = {"20k": 20_000, "9,000": 9_000, "6.5K": 6_500}[size]
    assert rig.sent.tokens < limit * 1.05
    assert rig.of(events.Measured)[-1].estimated_tokens <= limit + 20
    assert "a:50." in rig.sent.text
    assert "Keep these words." in rig.sent.text


def test_clean_says_what_prevents_it_and_changes_nothing(full, project):
    write(project / "big", numbered("big", 400))
    full.do("/open big")
    before, told = full.state, full.do("/clean 5k")
    assert full.state is before
    assert re.search(r"[\d,]+  P14 big, pinned", told)
    assert "Repacked" in full.do(re.search(r"/clean \d+k", told)[0])
    assert "is not a size" in full.do("/clean lots")


def test_the_price_says_when_closing_pays(start, project):
    write(project / "a", numbered("a", 30)), write(project / "b", numbered("b", 400))
    rig = start(models={"compat:scripted": {"input_price": 1, "cache_read_price": 0.1, "output_price": 1}})
    rig.do("/open a b")
    assert rig.do("/preview P8").endswith("re-bills 0. It pays for itself at once.")
    rig.do("Hello.")
    freed, rebilled, steps = (int(n.replace(",", "")) for n in re.findall(r"(?<= )\d[\d,]*", rig.do("/preview P8")))
    rates = rig.session.models.model.prices[0]
    assert steps == math.ceil(rebilled * (rates.cache_write - 0.1) / (freed * 0.1)) > 50


@pytest.mark.parametrize("format", ["chat", "messages", "responses"])
@pytest.mark.parametrize("folded", [False, True])
def test_closed_turns_go_back_in_their_places(start, project, format, folded):
    write(project / "a", numbered("a", 50))
    rig = start(format=format)
    for word in ("first", "second", "third"):
        rig.turn(call("open_file", path="a"), f"Answer {word}.", text=f"Question {word}.")
    if folded:
        rig.turn(*(call("run_command", command=f"echo {n}") for n in range(12))), rig.do("/clean")
    assert "Closed T1, T2" in rig.do("/close T1-T2")
    assert "Question first" not in rig.turn() + rig.sent.text
    assert "Reopened T1, T2" in rig.do("/reopen turns")
    assert rig.turn() == "Done."
    assert re.search(r"Question first.*Answer first.*Question second.*Answer second", rig.sent.text, re.S)
    assert rig.sent.text.count("a:25.") == (0 if folded else 1)


def test_cost_and_context_say_what_other_agents_say(full):
    full.do("Hello.")
    assert re.match(r"Bill: 1 request, [\d,]+ tokens in", full.do("/cost"))
    assert re.search(r"^Next request: .*^P8 .* file src/a.py", full.do("/context"), re.S | re.M)


@pytest.mark.parametrize("name", ["plan", "cost", "context", "drop", "deck", "live", "rename", "login"])
@pytest.mark.parametrize("place", [".claude/commands/{}.md", ".claude/skills/{}/SKILL.md"])
def test_an_own_command_wins_over_a_younger_built_in(rig, project, name, place):
    write(project / place.format(name), "My own way with $ARGUMENTS.")
    rig.do(f"/{name} otters")
    assert rig.sent.last.startswith("My own way with otters.")
    assert rig.do("/help").count(f"  /{name} ") == 1


def test_clean_names_what_it_cuts_and_works_after_a_stopped_turn(start, project):
    for name in "ab":
        write(project / name, numbered(name, 600))
    rig = start(window=200_000, max_steps=1)
    rig.turn(call("run_command", command="echo unseen"))
    rig.do("/open a b"), rig.do("/unpin all")
    assert re.search(r"Cut down.*P8 a \(lines 1-\d+ of 600\)", rig.do("/clean 15k"))
    assert rig.state.estimate <= 15_000
    assert "of 600)" in rig.do("/panels")


def test_reopen_alone_takes_back_the_whole_last_close(full):
    full.do("/close P10-P13"), full.do("/reopen")
    assert open_ids(full) == [8, 9, 10, 11, 12, 13]
    assert pinned_ids(full) == [8, 9, 10, 11]


def test_a_panel_that_was_closed_while_pinned_is_reopened_pinned_only_once(full):
    for line in ("/close P8", "/close P12", "/reopen P8 P12"):
        full.do(line)
    assert pinned_ids(full) == [8, 9, 10, 11]
    for line in ("/unpin P8", "/close P8", "/reopen P8"):
        full.do(line)
    assert pinned_ids(full) == [9, 10, 11]

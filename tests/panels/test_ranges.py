"""Diffs turn the old into the new, and ranges behave as sets of lines."""

import random
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from paneldeck.panels.base import ranges
from paneldeck.panels.base.diffs import Hunk, hunks, unified

SPANS = st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), max_size=8)


@st.composite
def versions(draw):
    """Long enough to be split, and from all alike to all different."""
    chance, kinds = random.Random(draw(st.integers(0, 10**6))), draw(st.sampled_from([1, 2, 30, 10**6]))
    old = [str(chance.randrange(kinds)) for _ in range(draw(st.sampled_from([0, 3, 40, 700])))]
    new = list(old)
    for _ in range(draw(st.integers(0, 30))):
        at, source = chance.randint(0, len(new)), chance.randint(0, len(old))
        new[at : at + chance.randrange(4)] = chance.choice([[], ["new"], old[source : source + 5]])
    return old, new


@given(versions())
def test_hunks_turn_the_old_into_the_new(pair):
    old, new = pair
    made, done = [], 0
    for number, (a, b, c, d) in enumerate(hunks(old, new)):
        assert a > done or not number
        assert a < b or c < d
        assert len(made) + a - done == c
        made, done = made + old[done:a] + new[c:d], b
    assert made + old[done:] == new


@settings(max_examples=25)
@given(versions())
def test_git_can_apply_a_unified_diff(tmp_path, pair):
    old, new = pair
    (tmp_path / "a").write_text("".join(f"{line}\n" for line in old))
    if old != new:
        subprocess.run(
            ["git", "apply"], input=f"--- a/a\n+++ b/a\n{unified(old, new)}\n", text=True, cwd=tmp_path, check=True
        )
    assert (tmp_path / "a").read_text().splitlines() == new


def test_a_scattered_change_in_a_long_text_is_found_line_by_line():
    old = list(range(30_000))
    assert hunks(old, [-1 - n if n % 3 == 1 else n for n in old]) == [Hunk(n, n + 1, n, n + 1) for n in old[1::3]]


@given(SPANS, SPANS)
def test_ranges_behave_as_sets(spans, others):
    mine, theirs = set(ranges.numbers(spans)), set(ranges.numbers(others))
    assert mine == {n for a, b in spans for n in range(a, b + 1)}
    assert ranges.without(spans, others) == ranges.merged((n, n) for n in mine - theirs)
    assert ranges.uncovered(spans, others) == [(a, b) for a, b in spans if set(range(a, b + 1)) - theirs]


@given(versions(), SPANS)
def test_what_stays_in_place_has_its_text_and_number(pair, spans):
    old, new = pair
    kept = ranges.in_place([(a, min(b, len(old))) for a, b in spans], hunks(old, new))
    assert [old[n - 1] for n in ranges.numbers(kept)] == [new[n - 1] for n in ranges.numbers(kept)]

"""`@frozen` behaves as a frozen dataclass does."""

import dataclasses

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.values import frozen, replace


def pair(decorate):
    base = decorate(type("Base", (), {"__annotations__": {"a": object}}))
    return base, decorate(type("More", (base,), {"__annotations__": {"b": object}, "b": 0}))


OURS, THEIRS = pair(frozen), pair(dataclasses.dataclass(frozen=True))
MADE = st.tuples(st.integers(0, 1), st.sampled_from([0, 1, "a", (0,)]))


@given(MADE, MADE)
def test_it_compares_hashes_and_prints_alike(one, other):
    def behaviour(kinds):
        a, b = (kinds[number](value) for number, value in (one, other))
        with pytest.raises(dataclasses.FrozenInstanceError):
            a.a = 1
        return a == b, a != b, len({a, b}), repr(a), a == one[1], repr(dataclasses.replace(a, a=2))

    assert behaviour(OURS) == behaviour(THEIRS)


def test_replace_copies_the_fields_and_nothing_else():
    stored = msgspec.convert({"a": 1}, OURS[1])  # as from a journal that is older than b
    vars(stored)["cached"] = "outdated"
    assert vars(replace(stored, a=2)) == vars(dataclasses.replace(stored, a=2)) == {"a": 2, "b": 0}
    with pytest.raises(TypeError):
        replace(stored, c=1)

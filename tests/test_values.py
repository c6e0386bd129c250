"""`@frozen` behaves as a frozen dataclass does."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.values import frozen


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

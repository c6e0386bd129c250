"""Decides which of a file's lines matter most, from where the model has read and edited it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from paneldeck.panels.base import ranges
from paneldeck.panels.base.ranges import Range, Use

_MARGIN_LINES = 10  # either side of an edit, that stay with it


def with_margin(use: Use) -> Range:
    """Return the lines that were used and, for an edit, some either side."""
    start, end = use.span
    return (start - _MARGIN_LINES, end + _MARGIN_LINES) if use.wrote else use.span


def joined(old: Sequence[Use], new: Sequence[Use]) -> tuple[Use, ...]:
    """Keep every edit, and only the latest step's reads."""
    if not new:
        return tuple(old)
    latest = new[-1].step
    return tuple(use for use in dict.fromkeys((*old, *new)) if use.wrote or use.step == latest)


def most_wanted_first(spans: Sequence[Range], uses: Sequence[Use]) -> list[int]:
    """Order the spans' lines: those round the edits and those just read, alternately, and then the newest spans."""
    numbers = ranges.numbers(spans)
    edits = [use for use in reversed(uses) if use.wrote]
    near_edits = []
    for edit in edits:
        surroundings = ranges.within([with_margin(edit)], spans)
        near_edits += ranges.nearest_first(ranges.numbers(surroundings), [edit.span])
    if edits:
        near_edits += ranges.nearest_first(numbers, (edit.span for edit in edits))
    just_read = [n for use in reversed(uses) if not use.wrote for n in ranges.numbers([use.span])]
    alternating = itertools.chain.from_iterable(itertools.zip_longest(dict.fromkeys(near_edits), just_read))
    newest = (n for span in reversed(spans) for n in ranges.numbers([span]))
    shown = set(numbers)
    return [n for n in itertools.chain(alternating, newest) if n is not None and n in shown]

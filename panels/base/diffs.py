"""What differs between two sequences, at a cost that grows with their length and no faster.

difflib is quadratic, so it gets only short stretches. Long ones are first split at what occurs once in each. The
hunks always turn the old into the new, but in very repetitive text they may be larger than they need be.
"""

from __future__ import annotations

import bisect
import difflib
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

_SHORT_AREA, _MOST_SPLITS, _CONTEXT, _STRIDE = 10_000, 6, 3, 32
_WIDTHS = 1, 12  # where no line is unique, a run of them may be


class Hunk(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`, counting from 0."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class Edit(NamedTuple):
    """A file's masked text before and after, for a front end that draws its own diff."""

    path: str
    old: str | None  # None if the file is new
    new: str


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """In order, with at least one unchanged item between any two."""
    found: list[Hunk] = []
    for hunk in _within(old, new, Hunk(0, len(old), 0, len(new)), _MOST_SPLITS):
        if found and found[-1].old_end == hunk.old_start:
            found[-1] = found[-1]._replace(old_end=hunk.old_end, new_end=hunk.new_end)
        else:
            found.append(hunk)
    return found


def _within(old: Sequence[Hashable], new: Sequence[Hashable], region: Hunk, splits: int) -> Iterator[Hunk]:
    a, b, c, d = region
    while min(b - a, d - c) >= _STRIDE and old[a : a + _STRIDE] == new[c : c + _STRIDE]:
        a, c = a + _STRIDE, c + _STRIDE
    while a < b and c < d and old[a] == new[c]:
        a, c = a + 1, c + 1
    while min(b - a, d - c) >= _STRIDE and old[b - _STRIDE : b] == new[d - _STRIDE : d]:
        b, d = b - _STRIDE, d - _STRIDE
    while a < b and c < d and old[b - 1] == new[d - 1]:
        b, d = b - 1, d - 1
    if (b - a) * (d - c) <= 1:
        yield from [Hunk(a, b, c, d)] if a < b or c < d else []
    elif (b - a) * (d - c) <= _SHORT_AREA:
        for tag, *edges in difflib.SequenceMatcher(None, old[a:b], new[c:d]).get_opcodes():
            yield from [Hunk(a + edges[0], a + edges[1], c + edges[2], c + edges[3])] if tag != "equal" else []
    elif splits and (anchors := _anchors(old[a:b], new[c:d])):
        left, right = a, c
        for x, y in [*anchors, (b - a, d - c)]:
            if (left, right) != (a + x, c + y):
                yield from _within(old, new, Hunk(left, a + x, right, c + y), splits - 1)
            left, right = a + x + 1, c + y + 1
    elif b - a == d - c:
        yield from (Hunk(x, x + 1, y, y + 1) for x, y in enumerate(range(c, d), a) if old[x] != new[y])
    else:
        yield Hunk(a, b, c, d)


def _unique(items: Sequence[Hashable], width: int) -> dict[Hashable, int]:
    runs = items if width == 1 else [hash(tuple(items[n : n + width])) for n in range(len(items) - width + 1)]
    counts = Counter(runs)
    return {run: place for place, run in enumerate(runs) if counts[run] == 1}


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pairs of places that hold the same item, in the same order on both sides."""
    for width in _WIDTHS:
        there = _unique(new, width)
        pairs = [(x, there[run]) for run, x in _unique(old, width).items() if run in there]
        if pairs := [(x, y) for x, y in pairs if old[x] == new[y]]:
            return _longest_rising(pairs)
    return []


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    lowest, last, before = list[int](), list[int](), list[int]()
    for number, (_, y) in enumerate(pairs):
        length = bisect.bisect_left(lowest, y)
        before.append(last[length - 1] if length else -1)
        lowest[length : length + 1], last[length : length + 1] = [y], [number]
    chain, number = [], last[-1]
    while number >= 0:
        chain.append(pairs[number])
        number = before[number]
    return chain[::-1]


def changed_lines(old: str, new: str) -> str:
    """The lines that went and came, with no context."""
    before, after, told = old.split("\n"), new.split("\n"), []
    for a, b, c, d in hunks(before, after):
        told += [f"-{line}" for line in before[a:b]] + [f"+{line}" for line in after[c:d]]
    return "\n".join(told)


def unified(old: list[str], new: list[str]) -> str:
    """The hunks of a unified diff, without its two lines of file names."""
    groups: list[list[Hunk]] = []
    for hunk in hunks(old, new):
        if groups and hunk.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    lines = []
    for group in groups:
        first, last = group[0], group[-1]
        lead, tail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
        done, went = first.old_start - lead, _extent(first.old_start - lead, last.old_end + tail)
        lines.append(f"@@ -{went} +{_extent(first.new_start - lead, last.new_end + tail)} @@")
        for a, b, c, d in group:
            lines += [f" {line}" for line in old[done:a]] + [f"-{line}" for line in old[a:b]]
            lines += [f"+{line}" for line in new[c:d]]
            done = b
        lines += [f" {line}" for line in old[done : done + tail]]
    return "\n".join(lines)


def _extent(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"

"""Line ranges (from 1, inclusive), and how they follow their lines through a change."""

from __future__ import annotations

import difflib
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

Range = tuple[int, int]
_MAX_COMPARED = 6_000  # beyond this many differing lines, matching them up is too slow to be worth it


class Hunk(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`, counting from 0."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def merged(ranges: Iterable[Range]) -> list[Range]:
    result: list[Range] = []
    for start, end in sorted(span for span in ranges if span[0] <= span[1]):
        if result and start <= result[-1][1] + 1:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


def numbers(ranges: Iterable[Range]) -> list[int]:
    return [number for start, end in merged(ranges) for number in range(start, end + 1)]


def without(ranges: Iterable[Range], taken: Iterable[Range]) -> list[Range]:
    result = merged(ranges)
    for low, high in taken:
        result = merged(part for a, b in result for part in ((a, min(b, low - 1)), (max(a, high + 1), b)))
    return result


def spelt(ranges: Iterable[Range]) -> str:
    return ", ".join(f"{start}-{end}" if end > start else str(start) for start, end in merged(ranges))


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    shorter, head, tail = min(len(old), len(new)), 0, 0
    while head < shorter and old[head] == new[head]:
        head += 1
    while tail < shorter - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    before, after = list(old[head : len(old) - tail]), list(new[head : len(new) - tail])
    if not before and not after:
        return []
    if min(len(before), len(after)) > _MAX_COMPARED and len(set(before)) < len(before) // 4:
        return [Hunk(head, head + len(before), head, head + len(after))]
    changes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    return [Hunk(a + head, b + head, c + head, d + head) for tag, a, b, c, d in changes if tag != "equal"]


def follow(span: Range, changes: Sequence[Hunk]) -> Range:
    """Where the lines are now. A change that touches the range's edge joins it."""
    low, high = span[0] - 1, span[1]
    start, end = low, high
    for hunk in changes:
        inserted_at_edge = hunk.old_start == hunk.old_end and hunk.old_start in (low, high)
        if hunk.old_end <= low and not inserted_at_edge:
            start = low + hunk.new_end - hunk.old_end
        elif hunk.old_start <= low:
            start = hunk.new_start
        if hunk.old_start < high or inserted_at_edge:
            end = max(high, hunk.old_end) + hunk.new_end - hunk.old_end
    return start + 1, end


def in_place(ranges: Iterable[Range], changes: Sequence[Hunk]) -> list[Range]:
    """The parts of the ranges that still have both their text and their numbers."""
    disturbed: list[Range] = []
    for hunk, following in zip(changes, [*changes[1:], None], strict=False):
        until = hunk.old_end if hunk.old_end == hunk.new_end else following.old_start if following else 10**9
        disturbed.append((hunk.old_start + 1, until))
    return without(ranges, merged(disturbed))

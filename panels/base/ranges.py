"""Line ranges (from 1, inclusive), and how they follow their lines through a change."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from paneldeck.panels.base.diffs import Hunk
from paneldeck.panels.base.text import some

Range = tuple[int, int]
Copy = tuple[int, int, int]  # a range, and the number that its first line was shown under


@dataclass(frozen=True)
class Use:
    """Lines that a step read or wrote. They follow their text through later changes."""

    span: Range
    step: int
    turn: int
    wrote: bool = False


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
    result, holes, at = list[Range](), merged(taken), 0
    for start, end in merged(ranges):
        while at < len(holes) and holes[at][0] <= end:
            low, high = holes[at]
            result += [(start, low - 1)] if start < low else []
            start = max(start, high + 1)
            if high > end:
                break
            at += 1
        result += [(start, end)] if start <= end else []
    return result


def within(ranges: Sequence[Range], bounds: Iterable[Range]) -> list[Range]:
    """Return the parts of the ranges that lie inside the bounds."""
    return without(ranges, without(ranges, bounds))


def nearest_first(lines: Iterable[int], to: Iterable[Range]) -> list[int]:
    """Sort line numbers by their distance from the nearest of the ranges."""
    blocks = merged(to)

    def distance(line: int) -> int:
        after = bisect.bisect(blocks, (line, line))
        return min(
            (max(start - line, line - end, 0) for start, end in blocks[max(0, after - 1) : after + 1]), default=0
        )

    return sorted(lines, key=distance)


def uncovered(ranges: Iterable[Range], cover: Iterable[Range]) -> list[Range]:
    """Those with a line outside `cover`, each whole and in its place."""
    blocks = [(0, 0), *merged(cover)]
    return [(a, b) for a, b in ranges if a <= b and blocks[bisect.bisect(blocks, (a, 2**62)) - 1][1] < b]


def spelt(ranges: Iterable[Range], most: int = 20) -> str:
    return some([f"{start}-{end}" if end > start else str(start) for start, end in merged(ranges)], most)


def follow(span: Range, changes: Sequence[Hunk]) -> Range:
    """Where the lines are now. A change that touches the range's edge joins it."""
    low, high = span[0] - 1, span[1]
    start, end = low, high
    first, last = (bisect.bisect(changes, edge, key=lambda hunk: hunk.old_start) for edge in (low, high))
    for hunk in (*changes[max(0, first - 1) : first], *changes[max(first, last - 2) : last]):  # those at its edges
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
    return without(ranges, disturbed)


def copies_within(copies: Sequence[Copy], spans: Iterable[Range]) -> list[Copy]:
    """The parts of the copies that lie in the spans."""
    result, blocks = list[Copy](), merged(spans)
    for start, end, was in copies:
        at = bisect.bisect_left(blocks, start, key=lambda block: block[1])
        while at < len(blocks) and blocks[at][0] <= end:
            low = max(start, blocks[at][0])
            result.append((low, min(end, blocks[at][1]), was + low - start))
            at += 1
    return result


def carried(copies: Sequence[Copy], changes: Sequence[Hunk]) -> list[Copy]:
    """The parts of the copies that the changes leave alone, where they are now."""
    result = []
    for start, end, was in copies:
        at, low = bisect.bisect_left(changes, start, key=lambda hunk: hunk.old_end), start
        while low <= end:
            shift = changes[at - 1].new_end - changes[at - 1].old_end if at else 0
            high = min(end, changes[at].old_start) if at < len(changes) else end
            result += [(low + shift, high + shift, was + low - start)] if low <= high else []
            low, at = max(low, changes[at].old_end + 1) if at < len(changes) else end + 1, at + 1
    return result

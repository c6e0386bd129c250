"""Formats a file's lines for the model: with their numbers, and with pointers for those that it has already."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from paneldeck.panels.base import ranges
from paneldeck.panels.base.ranges import Copy, Range

_MISLEADING = re.compile(r" *[-+]?\d+[\t→]|…$|\[lines \d")
_MIN_POINTER_LINES = 12  # a shorter run of known lines is sent again, which reads better than a gap


def format_lines(lines: Mapping[int, str], spans: Iterable[Range], every: int) -> str:
    """Format the lines in the spans, with a number on the first of each span and on each multiple of `every`.

    A line that could pass for a numbered one, or for a gap, always has its own number before it.
    """

    def format_line(number: int, is_first: bool) -> str:
        line = lines[number]
        if is_first or number % every == 0 or _MISLEADING.match(line):
            return f"{number}\t{line}"
        return line

    def format_span(start: int, end: int) -> str:
        return "\n".join(format_line(number, number == start) for number in range(start, end + 1))

    return "\n…\n".join(format_span(start, end) for start, end in ranges.merged(spans))


def without_numbers(text: str) -> str:
    """Return a file's lines as the file has them, from a text that shows them with numbers."""
    return re.sub(r"(?m)^\d+\t", "", text)


def pointers_for(spans: Sequence[Range], unsent: list[Range], copies: Sequence[Copy]) -> tuple[list[str], list[Range]]:
    """Return notes that point to long runs of lines which are on the wire already, and the lines they replace.

    `unsent` is the part of the `spans` that has not been sent under its present numbers.
    """
    pointers = []
    unchanged = ranges.without(spans, unsent)
    replaced = [(start, end) for start, end in unchanged if end - start >= _MIN_POINTER_LINES]
    if replaced:
        pointers.append(f"[lines {ranges.format_ranges(replaced)} are shown above, unchanged]")
    for start, end, shown_as in ranges.copies_within(copies, unsent):
        if end - start > _MIN_POINTER_LINES:
            replaced.append((start + 1, end))  # its first line is sent, as a landmark
            old_numbers = f"{shown_as}-{shown_as + end - start}"
            pointers.append(f"[lines {start}-{end} have only moved: they are shown above as {old_numbers}]")
    return pointers, replaced

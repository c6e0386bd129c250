"""Replaces text in a file's bytes. Every byte outside the change stays as it was, line endings included."""

from __future__ import annotations

import bisect
import operator
import os
import re
from collections.abc import Sequence

from paneldeck.panels.base.diffs import hunks
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files.encodings import Decoded

Span = tuple[int, int]


def _breaks(text: str) -> str:
    return r"\r" if "\r" in text and "\n" not in text else r"\r?\n"


def occurrences(text: str, wanted: str) -> list[Span]:
    """Everywhere that `wanted` stands, overlaps included, whatever the line endings of either."""
    wanted = wanted.replace("\r\n", "\n")
    if "\r" not in text or "\n" not in wanted:
        found, at = [], text.find(wanted)
        while at >= 0:
            found.append((at, at + len(wanted)))
            at = text.find(wanted, at + 1)
        return found
    pattern = _breaks(text).join(map(re.escape, wanted.split("\n")))
    whole_ending = r"(?!(?<=\r)\n)"
    return [match.span(1) for match in re.finditer(f"{whole_ending}(?=({pattern}))", text)]


def apart(spans: Sequence[Span]) -> list[Span]:
    kept: list[Span] = []
    for span in spans:
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def line_of(text: str, offset: int) -> int:
    return text.count("\n" if "\n" in text else "\r", 0, offset) + 1


class _Endings:
    """Gives new text the endings of the lines that it keeps or replaces, or else of the nearest line."""

    def __init__(self, text: str) -> None:
        self._text, self._breaks = text, re.compile(f"({_breaks(text)})")
        self._ends = [match.end() for match in self._breaks.finditer(text)] if "\r" in text else None
        self._unix = "\n" in text

    def _nearest(self, ends: list[int], span: Span) -> str:
        following = bisect.bisect(ends, max(span[1] - 1, span[0]))
        if not ends:
            return "\n"
        end = ends[following if following < len(ends) else 0]
        return "\r\n" if self._text.endswith("\r\n", 0, end) else self._text[end - 1]

    def put_on(self, new: str, span: Span) -> str:
        if self._ends is None or "\n" not in new:
            return new.replace("\r\n", "\n") if self._unix else new
        pieces = self._breaks.split(self._text[span[0] : span[1]])
        old, endings = pieces[::2], [*pieces[1::2], self._nearest(self._ends, span)]
        if len(old) > 1 and not old[-1]:
            endings[-1] = endings[-2]
        lines, chosen, done = new.replace("\r\n", "\n").split("\n"), list[str](), 0
        for a, b, c, d in hunks(old, lines):
            last = b - 1 if b > a else min(a, len(old) - 1)
            chosen += endings[done:a] + [endings[min(a + n, last)] for n in range(d - c)]
            done = b
        return "".join(map(operator.add, lines[:-1], chosen + endings[done:])) + lines[-1]


def spliced(data: bytes, decoded: Decoded, spans: Sequence[Span], new: str, name: str) -> bytes:
    text, pieces, endings = decoded.text, [], _Endings(decoded.text)
    done, offset, copied = 0, len(decoded.bom), 0
    try:
        for start, end in spans:
            old, fresh = text[start:end], endings.put_on(new, (start, end))
            head = len(os.path.commonprefix([old, fresh]))
            tail = len(os.path.commonprefix([old[head:][::-1], fresh[head:][::-1]]))
            offset += len(decoded.encode(text[done : start + head]))
            pieces += [data[copied:offset], decoded.encode(fresh[head : len(fresh) - tail])]
            done = end - tail
            copied = offset = offset + len(decoded.encode(text[start + head : done]))
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise Problem(f"{name} is in {decoded.encoding}, which cannot hold {character!r}. It is unchanged.") from None
    if offset + len(decoded.encode(text[done:])) != len(data):
        raise Problem(f"{name} is in {decoded.encoding}, which cannot be edited safely. It is unchanged.")
    return b"".join([*pieces, data[copied:]])


def span_of_lines(text: str, first: int, last: int) -> Span:
    """With the last line's ending, if it has one."""
    lengths = [len(line) + 1 for line in text.split("\n" if "\n" in text else "\r", last)[:last]]
    return sum(lengths[: first - 1]), min(sum(lengths), len(text))

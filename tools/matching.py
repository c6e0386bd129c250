"""Finds what an edit means. A near match counts only where one place fits, and only what differs is changed."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from paneldeck.panels.base.diffs import hunks
from paneldeck.panels.base.text import LOOK_ALIKES, join_first, named, plural
from paneldeck.tools import line_numbers, splice
from paneldeck.tools.splice import Span

_MAX_CANDIDATES = 200
_PIECE = re.compile(r"\w+|\W")


@dataclass(frozen=True)
class Place:
    """A match in the file, and the shift of indentation that makes the model's text fit there."""

    span: Span
    remove: str = ""  # indentation to take from the start of each line of the model's text
    add: str = ""  # indentation to put there


def places(text: str, old: str) -> tuple[list[Place], str]:
    """Find `old` in the text, under the strictest reading that matches. Return the places, and `old` as it was read.

    Looser readings ignore look-alike characters, a shift of indentation, and line numbers.
    """
    if spans := splice.occurrences(text, old):
        return list(map(Place, spans)), old
    plain_text = text if text.isascii() else text.translate(LOOK_ALIKES)
    for sought in dict.fromkeys([old, line_numbers.stripped(old)]):
        if not sought.strip():
            continue
        plain_sought = sought.translate(LOOK_ALIKES)
        must_start_line = sought != old and line_numbers.number_of(old) is not None
        for haystack, needle in ((text, sought), (plain_text, plain_sought)):
            spans = splice.occurrences(haystack, needle)
            if must_start_line:
                spans = [(start, end) for start, end in spans if start == 0 or text[start - 1] in "\r\n"]
            if spans:
                return list(map(Place, spans)), sought
        if found := list(_shifted_places(plain_text, plain_sought)):
            return found, sought
    return [], old


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _join_stripped(lines: list[str]) -> str:
    return "".join(f"\n{line.strip()}" for line in lines)


def _shifted_places(text: str, old: str) -> Iterator[Place]:
    """Yield the runs of lines that differ from `old` only by one shift of indentation, and by space at their ends."""
    lines = text.split("\n" if "\n" in text else "\r")
    sought = old.split("\n")
    if sought[-1] and not sought[-1].strip():
        return
    line_starts = list(itertools.accumulate((len(line) + 1 for line in lines), initial=0))
    haystack = _join_stripped(lines)
    needle = _join_stripped(sought)
    search_from = 0
    first = 0  # the index of the line on which the latest candidate starts
    for _ in range(_MAX_CANDIDATES):
        found = haystack.find(needle, search_from)
        if found < 0:
            return
        first += haystack.count("\n", max(0, search_from - 1), found)
        last = first + len(sought) - 1
        search_from = found + 1
        shifts = {shift_between(sent, lines[first + n]) for n, sent in enumerate(sought) if sent.strip()}
        shift = shifts.pop() if len(shifts) == 1 else None
        if shift:
            tail = len(_indent(lines[last])) + len(sought[-1].strip()) if sought[-1] else 0
            yield Place((line_starts[first], line_starts[last] + tail), *shift)
    yield from [Place((0, 0))] * 2  # too many to try, so two places make the match ambiguous


def shift_between(sent_line: str, real_line: str) -> tuple[str, str] | None:
    """Return what to remove from and add to one line's start to get the other's indentation. None if neither does."""
    sent = _indent(sent_line)
    real = _indent(real_line)
    if real.endswith(sent):
        return "", real[: len(real) - len(sent)]
    if sent.endswith(real):
        return sent[: len(sent) - len(real)], ""
    return None


def _reindented(text: str, place: Place) -> list[str] | None:
    """Return the text's lines with the place's shift applied, or None if a line has too little indentation."""
    lines = text.split("\n")
    if any(line.strip() and not line.translate(LOOK_ALIKES).startswith(place.remove) for line in lines):
        return None
    return [place.add + line[len(place.remove) :] if line.strip() else line for line in lines]


def _common_indent(text: str) -> str:
    return os.path.commonprefix([_indent(line) for line in text.split("\n") if line.strip()])


def carried_over(text: str, place: Place, old: str, new: str) -> str | None:
    """Apply the change from `old` to `new` to the file's own text at the place, and return the result.

    Return None if the shift does not fit, or if the change could mean two things.
    """
    real = re.split(r"\r?\n" if "\n" in text else "\r", text[slice(*place.span)])
    before = _reindented(old, place)
    after = _reindented(new, place)
    if before is None or after is None:
        return None
    if (place.add or place.remove) and new.strip() and _common_indent(new) == _common_indent("\n".join(real)):
        return None  # `new` may have been given the right indentation already
    for hunk in reversed(hunks(before, after)):
        replaced = slice(hunk.old_start, hunk.old_end)
        added = after[hunk.new_start : hunk.new_end]
        pairs = zip(real[replaced], before[replaced], strict=True)
        aligned = [own[: len(sent)] + sent[len(own) :] for own, sent in pairs]  # the file's, at the sent lengths
        if added and aligned != before[replaced]:
            added = _piece_by_piece("\n".join(aligned), "\n".join(before[replaced]), "\n".join(added)).split("\n")
        real[replaced] = added
    return "\n".join(real)


def _piece_by_piece(real: str, old: str, new: str) -> str:
    """Apply the change from `old` to `new` to `real`, word by word. `real` must be as long as `old`."""
    before = _PIECE.findall(old)
    after = _PIECE.findall(new)
    starts = list(itertools.accumulate(map(len, before), initial=0))
    for hunk in reversed(hunks(before, after)):
        added = "".join(after[hunk.new_start : hunk.new_end])
        real = real[: starts[hunk.old_start]] + added + real[starts[hunk.old_end] :]
    return real


def remarks_on_match(text: str, place: Place, old: str) -> list[str]:
    """Return remarks that tell the model which differences were forgiven in matching `old`."""
    remarks = []
    shift = place.add or place.remove
    if shift:
        direction = "right" if place.add else "left"
        unit = "tab" if "\t" in shift else "space"
        remarks.append(f"Both texts were shifted {direction} by {plural(len(shift), unit)} to match.")
    sent = "".join(_reindented(old, place) or [])
    real = text[slice(*place.span)].replace("\r", "").replace("\n", "")
    look_alikes = [c for c in dict.fromkeys(real + sent) if ord(c) in LOOK_ALIKES and real.count(c) != sent.count(c)]
    if look_alikes:
        names = join_first(list(map(named, look_alikes)), 3)
        remarks.append(f"Look-alikes were matched ({names}), and the file's own kept.")
    elif real != sent and not shift:
        remarks.append("old_text matched but for white space, which was kept as it was.")
    return remarks

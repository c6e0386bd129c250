"""Finds what an edit means. A slip is forgiven only where one place fits, and only what differs is then changed."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from paneldeck.panels.base.diffs import hunks
from paneldeck.panels.base.text import LOOK_ALIKES, named, plural, some
from paneldeck.tools import line_numbers, splice
from paneldeck.tools.splice import Span

_MOST_TRIED = 200
_PIECE = re.compile(r"\w+|\W")


@dataclass(frozen=True)
class Place:
    span: Span
    remove: str = ""  # from the start of each line of the model's text
    add: str = ""


def places(text: str, old: str) -> tuple[list[Place], str]:
    """Where `old` stands under the strictest reading that finds it, and `old` as that reading takes it."""
    if spans := splice.occurrences(text, old):
        return list(map(Place, spans)), old
    plain = text if text.isascii() else text.translate(LOOK_ALIKES)
    for sought in dict.fromkeys([old, line_numbers.stripped(old)]):
        if not sought.strip():
            continue
        whole_line = sought != old and line_numbers.number_of(old) is not None
        for within, wanted in ((text, sought), (plain, sought.translate(LOOK_ALIKES))):
            spans = splice.occurrences(within, wanted)
            if spans := [span for span in spans if not (whole_line and span[0] and text[span[0] - 1] not in "\r\n")]:
                return list(map(Place, spans)), sought
        if found := list(_shifted(plain, sought.translate(LOOK_ALIKES))):
            return found, sought
    return [], old


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _shifted(text: str, old: str) -> Iterator[Place]:
    """The runs of lines that differ from `old` by one shift of indentation, and by space at their ends."""
    lines, sought = text.split("\n" if "\n" in text else "\r"), old.split("\n")
    if sought[-1] and not sought[-1].strip():
        return
    starts = list(itertools.accumulate((len(line) + 1 for line in lines), initial=0))
    bare, needle = ("".join(f"\n{line.strip()}" for line in each) for each in (lines, sought))
    at, first = 0, 0
    for _ in range(_MOST_TRIED):
        if (found := bare.find(needle, at)) < 0:
            return
        first += bare.count("\n", max(0, at - 1), found)
        at, last = found + 1, first + len(sought) - 1
        shifts = {_shift(_indent(mine), _indent(lines[first + n])) for n, mine in enumerate(sought) if mine.strip()}
        if len(shifts) == 1 and (shift := shifts.pop()):
            tail = len(_indent(lines[last])) + len(sought[-1].strip()) if sought[-1] else 0
            yield Place((starts[first], starts[last] + tail), *shift)
    yield from [Place((0, 0))] * 2  # too many to try, so none is certain


def _shift(mine: str, real: str) -> tuple[str, str] | None:
    if real.endswith(mine):
        return "", real[: len(real) - len(mine)]
    return (mine[: len(mine) - len(real)], "") if mine.endswith(real) else None


def _moved(text: str, place: Place) -> list[str] | None:
    lines = text.split("\n")
    if any(line.strip() and not line.translate(LOOK_ALIKES).startswith(place.remove) for line in lines):
        return None
    return [place.add + line[len(place.remove) :] if line.strip() else line for line in lines]


def _margin(text: str) -> str:
    return os.path.commonprefix([_indent(line) for line in text.split("\n") if line.strip()])


def carried_over(text: str, place: Place, old: str, new: str) -> str | None:
    """The file's own text with the change from `old` to `new` made in it. None if that could mean two things."""
    real = re.split(r"\r?\n" if "\n" in text else "\r", text[slice(*place.span)])
    before, after = _moved(old, place), _moved(new, place)
    if before is None or after is None:
        return None
    if (place.add or place.remove) and new.strip() and _margin(new) == _margin("\n".join(real)):
        return None  # `new` may have been given the right indentation already
    for hunk in reversed(hunks(before, after)):
        gone, come = slice(hunk.old_start, hunk.old_end), after[hunk.new_start : hunk.new_end]
        aligned = [own[: len(mine)] + mine[len(own) :] for own, mine in zip(real[gone], before[gone], strict=True)]
        if come and aligned != before[gone]:
            come = _piece_by_piece("\n".join(aligned), "\n".join(before[gone]), "\n".join(come)).split("\n")
        real[gone] = come
    return "\n".join(real)


def _piece_by_piece(real: str, old: str, new: str) -> str:
    """`real` is as long as `old`."""
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    starts = list(itertools.accumulate(map(len, before), initial=0))
    for hunk in reversed(hunks(before, after)):
        come = "".join(after[hunk.new_start : hunk.new_end])
        real = real[: starts[hunk.old_start]] + come + real[starts[hunk.old_end] :]
    return real


def slips(text: str, place: Place, old: str) -> list[str]:
    """What was forgiven, for the model."""
    real, said = text[slice(*place.span)], []
    if shift := place.add or place.remove:
        unit = "tab" if "\t" in shift else "space"
        said.append(
            f"Both texts were shifted {'right' if place.add else 'left'} by {plural(len(shift), unit)} to match."
        )
    mine = "".join(_moved(old, place) or [])
    own = real.replace("\r", "").replace("\n", "")
    if odd := [c for c in dict.fromkeys(own + mine) if ord(c) in LOOK_ALIKES and own.count(c) != mine.count(c)]:
        said.append(f"Look-alikes were matched ({some(list(map(named, odd)), 3)}), and the file's own kept.")
    elif own != mine and not shift:
        said.append("old_text matched but for white space, which was kept as it was.")
    return said

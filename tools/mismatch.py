"""Says where an edit's old text first differs from the part of the file that is most like it."""

from __future__ import annotations

import difflib
import os
from collections.abc import Sequence

from paneldeck.panels.base.text import LOOK_ALIKES, around, named

_COMPARED, _SHOWN = 200, 8


def _plain(line: str) -> str:
    return (line if line.isascii() else line.translate(LOOK_ALIKES)).strip()


def _likeliest_start(lines: Sequence[str], sought: Sequence[str]) -> int | None:
    """All lines are plain. Each of a few of those sought suggests a start, and the one that fits most of them wins."""
    where: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        where.setdefault(line[:200], []).append(number)
    telling = [(place, line[:200]) for place, line in enumerate(sought) if line]
    starts = set()
    for place, line in [*telling[:1], *sorted(telling, key=lambda pair: -len(pair[1]))[:4]]:
        holding = [line] if line in where else [known for known in where if line in known][:1]
        for like in holding or difflib.get_close_matches(line, list(where)[:20_000], 1, 0.5):
            starts |= {number - place for number in where[like][:50] if number >= place}

    def fit(start: int) -> tuple[int, int, int]:
        window = lines[start : start + len(sought) + 3]
        present = set(window)
        agreeing = (mine == own for mine, own in zip(sought, window, strict=False))
        leading = next((n for n, same in enumerate(agreeing) if not same), len(sought))
        return sum(len(line) for line in sought if line in present), leading, -start

    return max(starts, key=fit, default=None)


def _first_difference(sought: Sequence[str], own: Sequence[str]) -> int | None:
    """The first line sought may be the end of its line, and the last the start of its."""
    for n, (mine, theirs) in enumerate(zip(sought, own, strict=False)):
        first, last = n == 0, n == len(sought) - 1
        if first and last:
            same = mine in theirs
        else:
            same = theirs.endswith(mine) if first else theirs.startswith(mine) if last else theirs == mine
        if not same:
            return n
    return len(own) if len(own) < len(sought) and any(sought[len(own) :]) else None


def explained(lines: Sequence[str], old: str) -> str:
    sought = old.strip("\n").split("\n")
    plain, plain_sought = list(map(_plain, lines)), list(map(_plain, sought))
    if (start := _likeliest_start(plain, plain_sought[:_COMPARED])) is None:
        return "Nothing there is like it: open the file, or search."
    own = lines[start : start + len(sought)]
    in_words = _first_difference(plain_sought, plain[start : start + len(sought)])
    place = _first_difference(sought, own) if in_words is None else in_words
    if place is None:
        return f"Line {start + 1} on is the same, but for the line breaks at the ends of old_text. Leave them out."
    if place == len(own):
        return f"It is most like line {start + 1} on, but the file ends before {around(sought[place], 0, 200)!r}."
    mine, theirs = (sought[place], own[place]) if in_words is None else (sought[place].strip(), own[place].strip())
    at = len(os.path.commonprefix([mine.translate(LOOK_ALIKES), theirs.translate(LOOK_ALIKES)]))
    has, given = (named(line[at]) if at < len(line) else "the line's end" for line in (theirs, mine))
    after = f"after {theirs[max(0, at - 20) : at]!r}" if at else "at its start"
    shown = range(start + place, min(len(lines), start + min(len(sought), place + _SHOWN)))
    return "\n".join(
        [
            f"It first differs at line {start + place + 1}: {after} the file has {has}, and old_text has {given}.",
            f"You sent:\n\t{around(sought[place], at)}",
            "The file has:",
            *(f"{number + 1}\t{around(lines[number], at)}" for number in shown),
        ]
    )

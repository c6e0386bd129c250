"""Says where an edit's old text first differs from the part of the file that is most like it."""

from __future__ import annotations

import difflib
import os
from collections.abc import Sequence

from paneldeck.panels.base.text import LOOK_ALIKES, around, named

_MAX_LINES_COMPARED = 200  # of the old text
_MAX_LINES_SHOWN = 8
_KEY_CHARS = 200  # lines are looked up by this much of their start
_MAX_FUZZY_CANDIDATES = 20_000
_MAX_OCCURRENCES = 50  # how many places are tried for one line


def _plain(line: str) -> str:
    """Normalize a line: replace look-alike characters, and strip the white space at its ends."""
    return (line if line.isascii() else line.translate(LOOK_ALIKES)).strip()


def _candidate_starts(lines: Sequence[str], sought: Sequence[str]) -> set[int]:
    """Return the indexes at which `sought` may start, going by where its first and its longest lines are found."""
    indexes_of: dict[str, list[int]] = {}
    for index, line in enumerate(lines):
        indexes_of.setdefault(line[:_KEY_CHARS], []).append(index)
    probes = [(offset, line[:_KEY_CHARS]) for offset, line in enumerate(sought) if line]
    longest = sorted(probes, key=lambda probe: -len(probe[1]))[:4]
    starts = set()
    for offset, line in [*probes[:1], *longest]:
        similar = [line] if line in indexes_of else [known for known in indexes_of if line in known][:1]
        if not similar:
            similar = difflib.get_close_matches(line, list(indexes_of)[:_MAX_FUZZY_CANDIDATES], n=1, cutoff=0.5)
        for known in similar:
            starts |= {index - offset for index in indexes_of[known][:_MAX_OCCURRENCES] if index >= offset}
    return starts


def _likeliest_start(lines: Sequence[str], sought: Sequence[str]) -> int | None:
    """Return the index at which the file is most like `sought`, or None. Both must have been through `_plain`."""

    def score(start: int) -> tuple[int, int, int]:
        window = lines[start : start + len(sought) + 3]
        present = set(window)
        shared_chars = sum(len(line) for line in sought if line in present)
        agreeing = (sent == real for sent, real in zip(sought, window, strict=False))
        leading_lines = next((n for n, same in enumerate(agreeing) if not same), len(sought))
        return shared_chars, leading_lines, -start

    return max(_candidate_starts(lines, sought), key=score, default=None)


def _line_matches(sent: str, real: str, is_first: bool, is_last: bool) -> bool:
    """Compare one line. The old text may start in the middle of its first line, and end in the middle of its last."""
    if is_first and is_last:
        return sent in real
    if is_first:
        return real.endswith(sent)
    if is_last:
        return real.startswith(sent)
    return real == sent


def _first_difference(sought: Sequence[str], own: Sequence[str]) -> int | None:
    """Return the index of the first line sought that the file's own lines do not match, or None if all match."""
    for index, (sent, real) in enumerate(zip(sought, own, strict=False)):
        if not _line_matches(sent, real, is_first=index == 0, is_last=index == len(sought) - 1):
            return index
    file_ends_early = any(sought[len(own) :])
    return len(own) if file_ends_early else None


def _name_character(line: str, column: int) -> str:
    return named(line[column]) if column < len(line) else "the line's end"


def explained(lines: Sequence[str], old: str) -> str:
    """Tell the model where `old` first differs from the lines that are most like it, and show those lines."""
    sought = old.strip("\n").split("\n")
    plain_lines = list(map(_plain, lines))
    plain_sought = list(map(_plain, sought))
    start = _likeliest_start(plain_lines, plain_sought[:_MAX_LINES_COMPARED])
    if start is None:
        return "Nothing there is like it: open the file, or search."
    end = start + len(sought)
    own = lines[start:end]
    index = _first_difference(plain_sought, plain_lines[start:end])
    words_differ = index is not None
    if index is None:
        index = _first_difference(sought, own)
    if index is None:
        return f"Line {start + 1} on is the same, but for the line breaks at the ends of old_text. Leave them out."
    if index == len(own):
        return f"It is most like line {start + 1} on, but the file ends before {around(sought[index], 0, 200)!r}."
    sent = sought[index].strip() if words_differ else sought[index]
    real = own[index].strip() if words_differ else own[index]
    column = len(os.path.commonprefix([sent.translate(LOOK_ALIKES), real.translate(LOOK_ALIKES)]))
    where = f"after {real[max(0, column - 20) : column]!r}" if column else "at its start"
    difference = f"the file has {_name_character(real, column)}, and old_text has {_name_character(sent, column)}"
    shown = own[index : index + _MAX_LINES_SHOWN]
    first_number = start + index + 1
    return "\n".join(
        [
            f"It first differs at line {first_number}: {where} {difference}.",
            f"You sent:\n\t{around(sought[index], column)}",
            "The file has:",
            *(f"{number}\t{around(line, column)}" for number, line in enumerate(shown, first_number)),
        ]
    )

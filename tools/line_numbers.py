"""Takes out the line numbers that a model has copied from a panel. A number is never written on a guess."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from paneldeck.panels.base.errors import Problem

_GUTTER = re.compile(r" *\+?(\d{1,8})[\t→]")
_TABLES = (".tsv", ".tab")
TAKEN_OUT = "The line numbers were taken out; send none."
WRITTEN = "Lines that start with a number and a tab were written as they are."


def number_of(line: str) -> int | None:
    return int(match[1]) if (match := _GUTTER.match(line)) else None


def _bare(line: str) -> str:
    return line[match.end() :] if (match := _GUTTER.match(line)) else line


def stripped(text: str) -> str:
    lines = text.split("\n")
    firsts = {number - n for n, line in enumerate(lines) if (number := number_of(line)) is not None}

    def blank(n: int, line: str) -> bool:
        """An empty line's tab is often lost, which leaves only its number."""
        return bool(re.fullmatch(r" *[0-9]{1,8}", line)) and int(line) - n in firsts

    return "\n".join("" if blank(n, line) else _bare(line) for n, line in enumerate(lines))


def copied_whole(content: str, lines: Sequence[str], name: str) -> bool:
    """Whether a file's new content is its own lines, changed in part, with the panel's numbers."""
    own = set(lines)
    numbered = [line for line in content.split("\n") if number_of(line) is not None and line not in own]
    if name.lower().endswith(_TABLES) or not numbered:
        return False
    evident = [line for line in numbered if _bare(line) in own]
    begun = number_of(content.lstrip("\n")) == 1 or any(_is_own_line(line, lines) for line in evident)
    return begun and len(evident) * 2 >= len(numbered)


def _is_own_line(line: str, lines: Sequence[str]) -> bool:
    """Whether it is a line of the file, after that line's own number."""
    number = number_of(line) or 0
    return 0 < number <= len(lines) and lines[number - 1] == _bare(line) != ""


def refuse_sparse(text: str, name: str) -> None:
    """A number on every fifth line and on none between comes from some panel, and would spoil the file unseen."""
    lines = text.split("\n")
    numbered = [(n, number) for n, line in enumerate(lines) if (number := number_of(line)) is not None]
    for (n, number), (later, following) in itertools.pairwise(numbered):
        if following % 5 == 0 and 1 < later - n <= 5 and following - number == later - n:
            raise Problem(f"The text for {name} has a panel's line numbers, such as {following}. Leave them out.")


def for_writing(new: str, old: str, lines: Sequence[str], first: int, name: str) -> tuple[str, str]:
    """`new` as it is to be written in place of `old`, which starts at line `first`, and what to say of that."""
    fresh, sent = new.split("\n"), old.split("\n")
    numbered = {n: number for n, line in enumerate(fresh) if (number := number_of(line)) is not None}
    if not numbered:
        return new, ""
    replaced = set(lines[first - 1 : first - 1 + len(sent)])
    copied = {number_of(line) for line in sent if line not in replaced and _bare(line) in replaced} - {None}
    nearby = lines[max(0, first - 2) : first + len(sent)]
    if name.lower().endswith(_TABLES) or any(number_of(line) is not None for line in nearby):
        doubled = [number_of(_bare(fresh[n])) is not None or _bare(fresh[n]) in replaced for n in numbered]
        if not (copied and any(doubled)):
            return new, ""
        if all(doubled):
            return stripped(new), TAKEN_OUT
        raise Problem(f"The lines of {name} start with numbers of their own. Send both texts without the panel's.")
    for n, number in numbered.items():
        known = (_bare(fresh[n]).strip() and _bare(fresh[n]) in replaced) or _is_own_line(fresh[n], lines)
        if number == first + n or number in copied or known:
            return stripped(new), TAKEN_OUT
    refuse_sparse(new, name)
    if all(n in numbered or not line.strip() for n, line in enumerate(fresh) if n):
        raise Problem(
            f"The new text for {name} seems to have line numbers, so nothing was written. Leave them out. If they "
            "belong in the file, end the new text with a line that has none, or use write_file."
        )
    return new, WRITTEN

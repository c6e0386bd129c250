"""Takes out the line numbers that a model has copied from a panel. A number is never written on a guess."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from paneldeck.panels.base.errors import Problem

_GUTTER = re.compile(r" *\+?(\d{1,8})[\t→]")
_TABLE_SUFFIXES = (".tsv", ".tab")
_NUMBERED_EVERY = 5  # a panel numbers each line whose number is a multiple of this
TAKEN_OUT = "The line numbers were taken out; send none."
WRITTEN = "Lines that start with a number and a tab were written as they are."


def number_of(line: str) -> int | None:
    """Return the line number that a line starts with, as a panel would show it, or None."""
    match = _GUTTER.match(line)
    return int(match[1]) if match else None


def _numbers_by_index(lines: Sequence[str]) -> dict[int, int]:
    """Map the index of each line that starts with a line number to that number."""
    numbers = map(number_of, lines)
    return {index: number for index, number in enumerate(numbers) if number is not None}


def _without_number(line: str) -> str:
    match = _GUTTER.match(line)
    return line[match.end() :] if match else line


def stripped(text: str) -> str:
    """Remove the line number from each line that has one."""
    lines = text.split("\n")
    offsets = {number - index for index, number in _numbers_by_index(lines).items()}

    def is_lone_number(index: int, line: str) -> bool:
        """Tell whether it is an empty line's number, whose tab is often lost."""
        return bool(re.fullmatch(r" *[0-9]{1,8}", line)) and int(line) - index in offsets

    return "\n".join("" if is_lone_number(index, line) else _without_number(line) for index, line in enumerate(lines))


def copied_whole(content: str, lines: Sequence[str], name: str) -> bool:
    """Tell whether a file's new content is its own lines, changed in part, with the panel's numbers."""
    own = set(lines)
    numbered = [line for line in content.split("\n") if number_of(line) is not None and line not in own]
    if name.lower().endswith(_TABLE_SUFFIXES) or not numbered:
        return False
    copied_lines = [line for line in numbered if _without_number(line) in own]
    numbers_fit = number_of(content.lstrip("\n")) == 1 or any(_is_own_line(line, lines) for line in copied_lines)
    return numbers_fit and len(copied_lines) * 2 >= len(numbered)


def _is_own_line(line: str, lines: Sequence[str]) -> bool:
    """Tell whether it is a line of the file that is not empty, after that line's own number."""
    number = number_of(line) or 0
    return 0 < number <= len(lines) and lines[number - 1] == _without_number(line) != ""


def refuse_sparse(text: str, name: str) -> None:
    """Raise `Problem` if every fifth line has a number and those between have none.

    Such numbers come from some panel, and would spoil the file unnoticed.
    """
    numbered = _numbers_by_index(text.split("\n"))
    for (index, number), (next_index, next_number) in itertools.pairwise(numbered.items()):
        distance = next_index - index
        if next_number % _NUMBERED_EVERY == 0 and 1 < distance <= _NUMBERED_EVERY and next_number - number == distance:
            raise Problem(f"The text for {name} has a panel's line numbers, such as {next_number}. Leave them out.")


def for_writing(new: str, old: str, lines: Sequence[str], first: int, name: str) -> tuple[str, str]:
    """Return `new` without any line numbers that were copied from a panel, and a remark for the model.

    `new` is to replace `old`, which starts at line `first` of `lines`. Raise `Problem` if it is unclear whether the
    numbers belong in the file.
    """
    new_lines = new.split("\n")
    old_lines = old.split("\n")
    numbered = _numbers_by_index(new_lines)
    if not numbered:
        return new, ""
    replaced = set(lines[first - 1 : first - 1 + len(old_lines)])
    copied_lines = (line for line in old_lines if line not in replaced and _without_number(line) in replaced)
    copied_numbers = {number_of(line) for line in copied_lines} - {None}
    nearby = lines[max(0, first - 2) : first + len(old_lines)]
    file_has_numbers = name.lower().endswith(_TABLE_SUFFIXES) or any(number_of(line) is not None for line in nearby)
    if file_has_numbers:
        remainders = (_without_number(new_lines[index]) for index in numbered)
        doubled = [number_of(rest) is not None or rest in replaced for rest in remainders]
        if not (copied_numbers and any(doubled)):
            return new, ""
        if all(doubled):
            return stripped(new), TAKEN_OUT
        raise Problem(f"The lines of {name} start with numbers of their own. Send both texts without the panel's.")
    for index, number in numbered.items():
        rest = _without_number(new_lines[index])
        from_the_file = (rest.strip() and rest in replaced) or _is_own_line(new_lines[index], lines)
        if number == first + index or number in copied_numbers or from_the_file:
            return stripped(new), TAKEN_OUT
    refuse_sparse(new, name)
    if all(index in numbered or not line.strip() for index, line in enumerate(new_lines[1:], 1)):
        raise Problem(
            f"The new text for {name} seems to have line numbers, so nothing was written. Leave them out. If they "
            "belong in the file, end the new text with a line that has none, or use write_file."
        )
    return new, WRITTEN

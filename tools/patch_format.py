"""Reads the patch format of `apply_patch`, which GPT models are trained to write, and finds one in a shell command."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass, field

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line

GRAMMAR = r"""start: "*** Begin Patch\n" (add | delete | update)+ "*** End Patch" "\n"?
add: "*** Add File: " LINE ("+" TEXT)+
delete: "*** Delete File: " LINE
update: "*** Update File: " LINE ("*** Move to: " LINE)? (row+ "*** End of File\n"?)?
row: "@@\n" | "@@ " LINE | (" " | "-" | "+") TEXT
LINE: /.+\n/
TEXT: /.*\n/"""
MAX_FILES = 200
_BEGIN = "*** Begin Patch"
_END = "*** End Patch"
_END_OF_FILE = "*** End of File"
_MOVE = "*** Move to:"
_SECTION = re.compile(r"\*\*\* (Add|Delete|Update) File:\s*(.*?)\s*")
_WRAPPING = re.compile(r"\s*(```\w*|(apply_?patch\s*)?<<-?\s*['\"]?\w+['\"]?|EOF|PATCH)?\s*")  # a line round a patch
_DIFF_NUMBERS = re.compile(r"^\s*-(\d{1,9})(,\d+)? \+\d+(,\d+)? @@")
_WORD = r"""(?:'[^']*'|"[^"\\$`]*"|\\.|[^\s\\'"$`;&|<>()])+"""
_COMMAND = re.compile(rf"\s*(?:cd\s+({_WORD})\s*(?:&&|;|\n)\s*)?(?:cat\s*(<<[^\n|]*)\|\s*)?apply_?patch\b")
_AFTER_OTHERS = re.compile(r"""[^<'"]*?[;&\n][ \t]*apply_?patch[ \t]*<<""")
_HERE_DOCUMENT = re.compile(r"""[ \t]*<<-?[ \t]*(['"]?)\\?([\w.-]+)\1[ \t]*\r?\n(.*\n)[ \t]*\2\s*""", re.DOTALL)


@dataclass
class PatchHunk:
    """Lines to find, and how to change them."""

    anchors: list[str] = field(default_factory=list)  # lines that come before it, each after `@@`
    rows: list[str] = field(default_factory=list)  # each starts with a space, - or +
    at_end: bool = False
    line: int | None = None  # where it starts, if its `@@` has a unified diff's numbers

    def side(self, sign: str) -> list[str]:
        """Return the lines before the change for "-", and after it for "+"."""
        return [row[1:] for row in self.rows if row[0] in (" ", sign)]


@dataclass
class Section:
    """What a patch does to one file."""

    action: str  # Add, Delete or Update
    path: str
    move_to: str = ""
    hunks: list[PatchHunk] = field(default_factory=list)

    def text(self, sign: str) -> str:
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.side(sign))


def parse(patch: str, folder: str = "") -> list[Section]:
    """Return a patch's sections, with their paths under `folder`. Raise `Problem` for the first invalid line."""
    lines = patch.replace("\r\n", "\n").split("\n")
    own = [index for index, line in enumerate(lines) if not _WRAPPING.fullmatch(line)]
    if not own or lines[own[0]].strip() != _BEGIN:
        raise Problem(f"A patch must start with the line {_BEGIN}. Nothing was changed.")
    if lines[own[-1]].strip() != _END:
        raise Problem(f"A patch must end with the line {_END}. It may have been cut off, so nothing was changed.")
    starts = [index for index in range(own[0] + 1, own[-1]) if _SECTION.fullmatch(lines[index])]
    for index in range(own[0] + 1, starts[0] if starts else own[-1]):
        if lines[index].strip() and not lines[index].startswith("*** Environment ID:"):
            raise _invalid_line(
                lines, index, "a section starts with *** Add File:, *** Update File: or *** Delete File:"
            )
    if not 0 < len(starts) <= MAX_FILES:
        raise Problem(f"A patch must change from 1 to {MAX_FILES} files. Nothing was changed.")
    return [_section(lines, start, end, folder) for start, end in zip(starts, [*starts[1:], own[-1]], strict=True)]


def paths_in(patch: str, folder: str = "") -> list[str]:
    """Return the paths that a patch's headings name, each once, whether or not the rest of it is valid."""
    headings = filter(None, map(_SECTION.fullmatch, patch.split("\n")))
    return list(dict.fromkeys(os.path.join(folder, heading[2]) for heading in headings))


def _invalid_line(lines: list[str], index: int, rule: str) -> Problem:
    return Problem(f"Line {index + 1} of the patch is {one_line(lines[index], 80)!r}, but {rule}. Nothing was changed.")


def _section(lines: list[str], start: int, end: int, folder: str) -> Section:
    heading = _SECTION.fullmatch(lines[start])
    assert heading
    action = heading[1]
    if not heading[2]:
        raise _invalid_line(lines, start, "it needs a path")
    section = Section(action, os.path.join(folder, heading[2]))
    while not lines[end - 1]:  # blank lines between sections
        end -= 1
    first = start + 1
    if action == "Update" and first < end and lines[first].startswith(_MOVE):
        section.move_to = os.path.join(folder, lines[first].removeprefix(_MOVE).strip())
        first += 1
    for index in range(first, end):
        if rule := _add_line(section, lines[index]):
            raise _invalid_line(lines, index, rule)
    section.hunks = [hunk for hunk in section.hunks if hunk.rows]
    if action == "Update" and not (section.move_to or any(row[0] != " " for h in section.hunks for row in h.rows)):
        raise _invalid_line(lines, start, "no line after it starts with + or -")
    return section


def _add_line(section: Section, line: str) -> str:
    """Add a line to the section. If it does not belong there, return the rule that it breaks."""
    hunks = section.hunks
    if section.action == "Delete":
        return "nothing may follow *** Delete File:"
    if section.action == "Add" and line[:1] not in ("+", ""):
        return "each line of a new file starts with +"
    if not hunks or (line.startswith("@@") and hunks[-1].rows):
        hunks.append(PatchHunk())
    hunk = hunks[-1]
    if line.startswith("@@"):
        numbers = _DIFF_NUMBERS.match(line[2:])
        hunk.line = int(numbers[1]) if numbers else hunk.line
        anchor = _DIFF_NUMBERS.sub("", line[2:]).removesuffix("@@").removeprefix(" ").rstrip()
        if anchor:
            hunk.anchors.append(anchor)
    elif line.strip() == _END_OF_FILE:
        hunk.at_end = True
    elif line[:1] in ("", " ", "-", "+"):
        hunk.rows.append(line or " ")
    elif not line.startswith("\\ No newline"):
        return "each line of an update starts with @@, a space, - or +"
    return ""


def is_command(command: str) -> bool:
    """Tell whether a shell command runs apply_patch."""
    return bool(_COMMAND.match(command) or _AFTER_OTHERS.match(command))


def in_command(command: str) -> tuple[str, str]:
    """Return the patch in such a command, and the folder that it goes to first, if any."""
    start = _COMMAND.match(command)
    if start is None:
        raise Problem("Nothing was run. Send apply_patch with no other command before it. It makes folders by itself.")
    rest = (start[2] or "") + command[start.end() :]
    folder = shlex.split(start[1])[0] if start[1] else ""
    if document := _HERE_DOCUMENT.fullmatch(rest):
        return document[3], folder
    try:
        (patch,) = shlex.split(rest)
    except ValueError:
        raise Problem(
            "Nothing was run. Give apply_patch one patch, as a here-document, with no other command after it."
        ) from None
    return patch, folder

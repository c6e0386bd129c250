"""A saved deck: a text file of references, one a line, that a team can commit. It holds no content."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded, one_line
from paneldeck.panels.sources.files import disk
from paneldeck.workspace.config.files import text_of

FOLDER = ".paneldeck/decks"
SUFFIX = ".deck"
MOST_LINES = 300
_NAME = re.compile(r"\w[\w.-]{0,63}")
_LINE = re.compile(r"(pin\s+)?(\S+)\s*(.*)", re.IGNORECASE)
_TRAILING_COMMENT = re.compile(r"""\s+#(?:[^'"]|(?<=\w)'(?=\w))*$""")
# Quoted text and an escaped space, quote or backslash, as group 1; or else any other backslash.
_BARE_BACKSLASH = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\[\s'"\\])|\\""")
_HEADING = "# A paneldeck deck. `/deck load {0}` or `paneldeck --deck {0}` opens these as they are today."


@dataclass(frozen=True)
class Line:
    """One reference in a deck file, such as `pin file src/app.py 10-40`."""

    kind: str
    rest: str  # a live command as a shell takes it; for all others, words that may be quoted
    pinned: bool
    number: int = 0

    @classmethod
    def of(cls, reference: Sequence[str], pinned: bool) -> Line:
        kind, *words = reference
        return cls(kind, words[0] if kind == "live" else shlex.join(words), pinned)

    @property
    def words(self) -> list[str]:
        """The words after the kind, split as a shell would. A search keeps the backslashes of its regex."""
        text = self.rest
        if self.kind == "search":
            text = _BARE_BACKSLASH.sub(lambda match: match[1] or "\\\\", text)
        try:
            return shlex.split(text)
        except ValueError as error:
            raise Problem(f"{error}. Put a name with a quote in it between double quotes.") from None

    def written(self) -> str:
        """Return the line as the file has it."""
        return f"{'pin ' if self.pinned else ''}{self.kind} {self.rest}"


def names(root: Path) -> list[str]:
    return sorted(path.stem for path in (root / FOLDER).glob("*") if path.suffix.lower() == SUFFIX)


def path_of(root: Path, name: str, must_exist: bool = True) -> Path:
    """Return the real path of the deck with that name.

    Raise `Problem` for a link to any other file, since a repository must not get that read or written as a deck.
    """
    name = name.removeprefix(f"{FOLDER}/").removesuffix(SUFFIX)
    if not _NAME.fullmatch(name):
        raise Problem(f"{one_line(name, 70)!r} is not a valid name for a deck. Use letters, digits, dots and dashes.")
    path = root / FOLDER / (name + SUFFIX)
    existing = sorted((root / FOLDER).glob("*"))
    if path not in existing:  # the name may differ in case
        path = next((each for each in existing if folded(each.name) == folded(path.name)), path)
    real = disk.resolve(root, str(path))
    if not real.is_relative_to(root) or real.suffix.lower() != SUFFIX:
        raise Problem(f"{path.relative_to(root)} is a link to something other than a deck in this project.")
    if must_exist and not real.exists():
        known = f"The decks are: {', '.join(names(root))}." if names(root) else "/deck save NAME makes one."
        raise Problem(f"There is no deck {name} in {FOLDER}. {known}")
    return real


def read(path: Path) -> list[Line]:
    """Return the references in a deck file, without its comments."""
    lines = []
    for number, text in enumerate(text_of(path).split("\n"), 1):
        match = _LINE.fullmatch(text.strip())
        if not match or match[0].startswith("#"):
            continue
        pin, kind, rest = match.groups()
        lines.append(Line(kind.lower(), rest, bool(pin), number))
    if len(lines) > MOST_LINES:
        raise Problem(f"{path} has {len(lines):,} references, over the limit of {MOST_LINES}.")
    return [line if line.kind == "live" else replace(line, rest=_TRAILING_COMMENT.sub("", line.rest)) for line in lines]


def write(path: Path, lines: Sequence[Line]) -> None:
    """Write a deck file. The comments of a deck that it replaces are kept, at the top."""
    comments = [line for line in text_of(path).split("\n") if line.lstrip().startswith("#")]
    heading = comments or [_HEADING.format(path.stem)]
    text = "\n".join([*heading, *(line.written() for line in lines), ""])
    disk.write(path, text.encode(), str(path))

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

FOLDER, SUFFIX, MOST_LINES = ".paneldeck/decks", ".deck", 300
_NAME = re.compile(r"\w[\w.-]{0,63}")
_LINE = re.compile(r"(pin\s+)?(\S+)\s*(.*)", re.IGNORECASE)
_REMARK = re.compile(r"""\s+#(?:[^'"]|(?<=\w)'(?=\w))*$""")
_HEADING = "# A paneldeck deck. `/deck load {0}` or `paneldeck --deck {0}` opens these as they are today."


@dataclass(frozen=True)
class Line:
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
        try:
            return shlex.split(self.rest)
        except ValueError as error:
            raise Problem(f"{error}. Put a name with a quote in it between double quotes.") from None

    def written(self) -> str:
        return f"{'pin ' if self.pinned else ''}{self.kind} {self.rest}"


def names(root: Path) -> list[str]:
    return sorted(path.stem for path in (root / FOLDER).glob("*") if path.suffix.lower() == SUFFIX)


def path_of(root: Path, name: str, must_exist: bool = True) -> Path:
    """A link in a repository must not turn a deck into any other file, to be read or written."""
    if not _NAME.fullmatch(name := name.removeprefix(f"{FOLDER}/").removesuffix(SUFFIX)):
        raise Problem(f"{one_line(name, 70)!r} is no name for a deck. Use letters, digits, dots and dashes.")
    wanted, there = root / FOLDER / (name + SUFFIX), sorted((root / FOLDER).glob("*"))
    path = wanted if wanted in there else next((p for p in there if folded(p.name) == folded(wanted.name)), wanted)
    real = disk.resolve(root, str(path))
    if not real.is_relative_to(root) or real.suffix.lower() != SUFFIX:
        raise Problem(f"{path.relative_to(root)} is a link to something other than a deck in this project.")
    if must_exist and not real.exists():
        known = f"The decks are: {', '.join(names(root))}." if names(root) else "/deck save NAME makes one."
        raise Problem(f"There is no deck {name} in {FOLDER}. {known}")
    return real


def read(path: Path) -> list[Line]:
    numbered = ((number, line.strip()) for number, line in enumerate(text_of(path).split("\n"), 1))
    matches = [(number, match) for number, line in numbered if line[:1] != "#" and (match := _LINE.fullmatch(line))]
    if len(matches) > MOST_LINES:
        raise Problem(f"{path} has {len(matches):,} references, over the limit of {MOST_LINES}.")
    lines = (Line(match[2].lower(), match[3], bool(match[1]), number) for number, match in matches)
    return [line if line.kind == "live" else replace(line, rest=_REMARK.sub("", line.rest)) for line in lines]


def write(path: Path, lines: Sequence[Line]) -> None:
    """The comments of a deck that it replaces are kept, at the top."""
    comments = [line for line in text_of(path).split("\n") if line.lstrip().startswith("#")]
    text = "\n".join([*(comments or [_HEADING.format(path.stem)]), *(line.written() for line in lines), ""])
    disk.write(path, text.encode(), str(path))

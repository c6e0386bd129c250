"""The answer to a read-only git command, kept current."""

from __future__ import annotations

import os
import re
import shlex
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.panel import Gone, Panel
from paneldeck.panels.world import World

_FILE_OF_A_PATCH = re.compile(r"^([ |*/\\]*diff --.*\n)((?:(?![ |*/\\]*diff --(?:git|cc) ).*\n)*)", re.MULTILINE)


def _read(world: World, arguments: tuple[str, ...]) -> str:
    text = _without_denied(world, arguments, world.git.read(arguments))
    return excerpt(world.secrets.mask(text), MAX_CHARS, "name fewer paths or commits")


def _without_denied(world: World, arguments: tuple[str, ...], text: str) -> str:
    def denied(*names: str) -> str:
        paths = (Path(os.path.normpath(base / name)) for base in (world.folders.top, world.root) for name in names)
        return next(filter(None, map(world.denied, paths)), "")

    def cut(file: re.Match[str]) -> str:
        names = re.findall(r'^[ |]*(?:---|\+\+\+) "?(?:\w/)?(.*?)"?\t?$', file[2].partition("\n@@")[0], re.MULTILINE)
        return f"{file[1]}[left out: {rule} denies reading it]\n" if (rule := denied(*names)) else file[0]

    named = [word.rpartition(":")[2] for word in arguments[1:] if ":" in word or arguments[0] == "blame"]
    if rule := denied(*filter(None, named)):
        raise Problem(f"Denied by {rule}.")
    return _FILE_OF_A_PATCH.sub(cut, text + "\n").removesuffix("\n")


def _hunks_by_file(patch: str) -> dict[str, dict[str, str]] | None:
    """Each file's hunks by their text without the numbers, its header first. None unless it is one plain patch."""
    before, *files = re.split(r"^(?=diff --(?:git|cc) )", patch + "\n", flags=re.MULTILINE)
    found = {}
    for file in files:
        header, *hunks = re.split(r"^(?=@@)", re.sub(r"^index .*\n", "", file, count=1, flags=re.M), flags=re.M)
        found[header] = {hunk.partition("\n")[2]: hunk for hunk in hunks}
    return found if len(found) == len(files) and not before.strip() else None


def _changed_hunks(old: dict[str, dict[str, str]], new: dict[str, dict[str, str]]) -> str:
    told = []
    for header in (header for header in old if header not in new):
        told.append(f"No longer in the diff: {header.partition(chr(10))[0].removeprefix('diff --git ')}\n")
    for header, hunks in new.items():
        known = old.get(header, {})
        gone = [re.sub(r"(?s)( @@).*", r"\1", hunk) for body, hunk in known.items() if body not in hunks]
        come = [hunk for body, hunk in hunks.items() if body not in known]
        if gone or come or header not in old:
            dropped = f"Disregard its earlier {', '.join(gone)}.{' It now has:' if come else ''}\n" if gone else ""
            told += [header, dropped or ("It now also has:\n" if known else ""), *come]
    return "".join(told).rstrip("\n")


@dataclass(frozen=True)
class Git(Output):
    arguments: tuple[str, ...]
    current: bool = True  # False once it is only a snapshot
    kind: str = field(default="git", init=False)
    verbatim = ("arguments",)
    syntax = "diff"

    @classmethod
    def open(cls, world: World, arguments: tuple[str, ...]) -> Git:
        world.git_answers.note(title := shlex.join(arguments), text := _read(world, arguments))
        return cls(title, text, world.size_limits.output_chars, arguments)

    @property
    def key(self) -> str:
        return f"git:{self.title}"

    @property
    def detail(self) -> str:
        return "kept current" if self.current else "snapshot"

    @property
    def reference(self) -> tuple[str, ...]:
        return "git", *self.arguments

    def after_its_turn(self) -> Panel:
        """End a diff, which would go on repeating each of the model's own edits."""
        return replace(self, current=False) if self.arguments[0] == "diff" else self

    def is_outdated_by(self, change: FileChange) -> bool:
        return not self.current

    def awaited(self, world: World) -> Future[bool] | None:
        if not self.current:
            return None
        return world.git_answers.renew(shlex.join(self.arguments), partial(_read, world, self.arguments))

    def refresh(self, world: World) -> Panel | Gone:
        if not self.current:
            return self
        answer = world.git_answers.latest(shlex.join(self.arguments), partial(_read, world, self.arguments))
        if isinstance(answer, Problem):
            return Gone(str(answer).rstrip("."))
        return self if answer is None else replace(self, text=answer)

    def correction(self, old: Self) -> str:
        """A patch is corrected with whole hunks, as git gives them, and never with a diff of its own."""
        if not self.current:
            return "Its turn has ended, so it is no longer kept current."
        if self.text == old.text or not any(re.search(r"^(diff --|@@)", each.text, re.M) for each in (old, self)):
            return super().correction(old)
        before, after = _hunks_by_file(old.text), _hunks_by_file(self.text)
        if before is not None and after is not None and self.text:
            news = _changed_hunks(before, after)
            if len(news) < len(self.content):
                return news or "Only its line numbers have moved."
        return f"Disregard the copy above. It now reads:\n{self.content}"

    def joined(self, old: Self) -> tuple[Panel, str]:
        return super().joined(old) if old.current else (self, self.content)

    def reopened(self, world: World) -> Panel:
        try:
            return Git.open(world, self.arguments)
        except Problem:
            return Output(f"git {self.title}", self.text, self.chars)

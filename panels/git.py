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
_PATH_IN_HEADER = re.compile(r'^[ |]*(?:---|\+\+\+) "?(?:\w/)?(.*?)"?\t?$', re.MULTILINE)

_Patch = dict[str, dict[str, str]]  # by each file's header, its hunks by their text after the @@ line


def _read(world: World, arguments: tuple[str, ...]) -> str:
    text = _without_denied(world, arguments, world.git.read(arguments))
    return excerpt(world.secrets.mask(text), MAX_CHARS, "name fewer paths or commits")


def _without_denied(world: World, arguments: tuple[str, ...], text: str) -> str:
    """Cut the files that may not be read out of git's output. Raise `Problem` if the arguments ask for one's text."""

    def denying_rule(*names: str) -> str:
        paths = (Path(os.path.normpath(base / name)) for base in (world.folders.top, world.root) for name in names)
        return next(filter(None, map(world.denied, paths)), "")

    def cut_if_denied(file: re.Match[str]) -> str:
        first_line, rest = file.groups()
        header = rest.partition("\n@@")[0]
        if rule := denying_rule(*_PATH_IN_HEADER.findall(header)):
            return f"{first_line}[left out: {rule} denies reading it]\n"
        return file[0]

    named = [word.rpartition(":")[2] for word in arguments[1:] if ":" in word or arguments[0] == "blame"]
    if rule := denying_rule(*filter(None, named)):
        raise Problem(f"Denied by {rule}.")
    return _FILE_OF_A_PATCH.sub(cut_if_denied, text + "\n").removesuffix("\n")


def _hunks_by_file(patch: str) -> _Patch | None:
    """Split a patch into files and hunks. Return None unless the text is one plain patch."""
    preamble, *files = re.split(r"^(?=diff --(?:git|cc) )", patch + "\n", flags=re.MULTILINE)
    found = {}
    for file in files:
        without_index = re.sub(r"^index .*\n", "", file, count=1, flags=re.MULTILINE)
        header, *hunks = re.split(r"^(?=@@)", without_index, flags=re.MULTILINE)
        found[header] = {hunk.partition("\n")[2]: hunk for hunk in hunks}
    return found if len(found) == len(files) and not preamble.strip() else None


def _changed_hunks(old: _Patch, new: _Patch) -> str:
    """Describe which files and hunks have left a patch, and quote those that have joined it."""
    parts = []
    for header in old:
        if header not in new:
            paths = header.partition("\n")[0].removeprefix("diff --git ")
            parts.append(f"No longer in the diff: {paths}\n")
    for header, hunks in new.items():
        old_hunks = old.get(header, {})
        removed = [re.sub(r"(?s)( @@).*", r"\1", hunk) for body, hunk in old_hunks.items() if body not in hunks]
        added = [hunk for body, hunk in hunks.items() if body not in old_hunks]
        if header in old and not removed and not added:
            continue
        parts.append(header)
        if removed:
            lead_in = " It now has:" if added else ""
            parts.append(f"Disregard its earlier {', '.join(removed)}.{lead_in}\n")
        elif old_hunks:
            parts.append("It now also has:\n")
        parts += added
    return "".join(parts).rstrip("\n")


@dataclass(frozen=True)
class Git(Output):
    arguments: tuple[str, ...]
    current: bool = True  # False once it is only a snapshot
    kind: str = field(default="git", init=False)
    verbatim = ("arguments",)
    syntax = "diff"

    @classmethod
    def open(cls, world: World, arguments: tuple[str, ...]) -> Git:
        title = shlex.join(arguments)
        text = _read(world, arguments)
        world.git_answers.note(title, text)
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
        """Turn a diff into a snapshot, or it would go on repeating each of the model's own edits."""
        return replace(self, current=False) if self.arguments[0] == "diff" else self

    def is_outdated_by(self, change: FileChange) -> bool:
        return not self.current

    def start_slow_refresh(self, world: World) -> Future[bool] | None:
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
        """Correct a patch with whole hunks, as git prints them, and never with a diff of the patch."""
        if not self.current:
            return "Its turn has ended, so it is no longer kept current."
        if self.text == old.text or not any(re.search(r"^(diff --|@@)", each.text, re.M) for each in (old, self)):
            return super().correction(old)
        before = _hunks_by_file(old.text)
        after = _hunks_by_file(self.text)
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

"""Turns what a look found into the journal rows that undo reads."""

from __future__ import annotations

import re
import stat
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from paneldeck.panels.base.text import without_surrogates
from paneldeck.panels.sources.files import git_refs
from paneldeck.workspace.engine.changes import RefMoved, Saved
from paneldeck.workspace.undo.ownership import NamedPaths
from paneldeck.workspace.undo.snapshot_scanner import Differences, why_no_copy
from paneldeck.workspace.undo.snapshot_scope import is_in_git_folder

NEW_REPOSITORY = "*"  # as the digest of a `.git` folder that a command made; undo takes all that it holds by then
_FOLDER = stat.S_IFDIR | 0o755
# What undo restores inside a repository that is still there. Branches and the stash have rows of their own.
_SETTINGS = re.compile(r"config|hooks/.*|info/(exclude|attributes)")
_ONLY_IF_LOST = re.compile(r"index|shallow|refs|objects")
_OBJECT = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]+|pack/[^./][^/]*\.(pack|idx)|info/alternates)|lfs/objects/.*")


@dataclass
class Rows:
    turn: int
    found: Differences
    named: NamedPaths
    edited: Container[str]  # by the model itself, in this turn
    git_folders: Container[str]  # that exist now

    def __iter__(self) -> Iterator[Saved | RefMoved]:
        for row in self._of_paths():
            if not is_in_git_folder(row.path):
                yield replace(row, path=without_surrogates(row.path), unsure=not self._is_ours(row.path))
            elif kept := self._in_git_folder(row):
                yield replace(kept, path=without_surrogates(kept.path))
        yield from self._of_refs()

    def _is_ours(self, name: str) -> bool:
        return name in self.edited or self.named.owns(name, self.found.made_folders)

    def _of_paths(self) -> Iterator[Saved]:
        found = self.found
        for name in sorted(found.made_folders - found.files.keys()):
            yield Saved(self.turn, name, None, "", after_mode=_FOLDER)
        for name in sorted(found.lost_folders.keys() - found.files.keys()):
            yield Saved(self.turn, name, None, "", mode=found.lost_folders[name])
        for name, (before, after) in sorted(found.files.items()):
            row = Saved(self.turn, name, None, "", mode=found.lost_folders.get(name))
            if before:
                row = replace(row, blob=before.copy, mode=before.mode, before_digest=before.digest)
            if after:
                row = replace(row, after=after.digest, after_mode=after.mode)
            entry = before or after
            if entry and not entry.copy and (before or without_surrogates(name) != name):
                row = replace(row, no_copy=why_no_copy(name, entry))
            yield row

    def _in_git_folder(self, row: Saved) -> Saved | None:
        """Return the row as undo needs it, or None for git's own running work, such as a commit."""
        path = PurePosixPath(row.path)
        folders = (str(each) for each in (path, *path.parents))
        git = next((each for each in folders if each in self.git_folders or each in self.found.refs), None)
        if git is None or git not in self.git_folders:  # a submodule's .git file, or a repository that has gone
            return replace(row, unsure=not self._is_ours(row.path))
        if git in self.found.made_folders:
            if row.path == git and path.name == ".git":
                is_clone = str(path.parent) in self.found.made_folders and self._is_ours(git)
                return replace(row, after=NEW_REPOSITORY, unsure=not is_clone)
            return None
        inner = str(path.relative_to(git))
        existed = row.mode is not None
        if _SETTINGS.fullmatch(inner):
            return replace(row, unsure=not ("git" in self.named.words or self._is_ours(row.path)))
        if _OBJECT.fullmatch(inner) and existed:
            return row
        return row if _ONLY_IF_LOST.fullmatch(inner) and existed and not row.after else None

    def _of_refs(self) -> Iterator[RefMoved]:
        for git, (before, after) in self.found.refs.items():
            if before is None or after is None:
                continue  # the whole repository came or went, and its files have rows
            for ref in [*before, *(ref for ref in after if ref not in before)]:
                if before.get(ref) != after.get(ref):
                    unsure = not self._moves_ref(ref, before)
                    yield RefMoved(
                        self.turn, without_surrogates(git), ref, before.get(ref, ""), after.get(ref, ""), unsure
                    )

    def _moves_ref(self, ref: str, before: dict[str, str]) -> bool:
        """Tell whether the line runs git, and this ref is HEAD, the current branch or one that the line names."""
        is_current = ref == git_refs.HEAD or before.get(git_refs.HEAD) == git_refs.SYMBOLIC + ref
        is_named = not self.named.words.isdisjoint((ref, ref.split("/", 2)[-1]))
        return "git" in self.named.words and (is_current or is_named)

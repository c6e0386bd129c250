"""Turns what a look at the project found into the journal rows that undo reads."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from paneldeck.panels.base.text import without_surrogates
from paneldeck.panels.sources.files import git_refs
from paneldeck.workspace.engine.changes import RefMoved, Saved
from paneldeck.workspace.undo import snapshot_scanner
from paneldeck.workspace.undo.ownership import NamedPaths
from paneldeck.workspace.undo.snapshot_scanner import Differences, why_no_copy
from paneldeck.workspace.undo.snapshot_scope import is_in_git_folder, path_of, stored_name
from paneldeck.workspace.undo.snapshot_store import SnapshotStore

NEW_REPOSITORY = "*"  # as the digest of a `.git` folder that a command made; undo takes all that it holds by then
_FOLDER = stat.S_IFDIR | 0o755
# What undo restores as files inside a repository that is still there. Refs and the index have rows of their own.
OPERATION = re.compile(r"(MERGE|CHERRY_PICK|REVERT)_HEAD|(rebase-merge|rebase-apply|sequencer)(/.*)?")
_SETTINGS = re.compile(r"config|hooks/.*|info/(exclude|attributes)|MERGE_MSG|MERGE_MODE")
_ONLY_IF_LOST = re.compile(r"index|shallow|refs|objects")
_OBJECT = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]+|pack/[^./][^/]*\.(pack|idx)|info/alternates)|lfs/objects/.*")


@dataclass
class ChangeRows:
    """Yields the rows for one look. One is *unsure* if someone other than the agent may have made the change.

    That is any change while only a console ran. During a command it is a change that its line does not name, unless
    it is a deletion, which undo can take back without taking anything from anybody.
    """

    turn: int
    root: Path
    found: Differences
    named: NamedPaths
    edited: Container[str]  # by the model itself, in this turn
    git_folders: Container[str]  # that exist now
    store: SnapshotStore

    def __iter__(self) -> Iterator[Saved | RefMoved]:
        staged = list(self._of_staged())
        staged_at = {self._file_of(row): row.after for row in staged}
        for row in self._of_paths():
            if is_in_git_folder(row.path):
                kept = self._in_git_folder(row)
            elif self._is_as_staged(row, staged_at):
                kept = replace(row, unsure=not self._runs_git and self._is_unsure(row, lost=False))
            else:
                kept = self._marked_if_unsure(row)
            if kept:
                yield replace(kept, path=self._stored(kept.path))
        yield from self._of_refs()
        yield from staged

    def _stored(self, name: str) -> str:
        return without_surrogates(stored_name(self.root, name))

    @property
    def _runs_git(self) -> bool:
        return "git" in self.named.words

    def _is_unsure(self, row: Saved, lost: bool) -> bool:
        if lost and self.named.words:
            return False
        return row.path not in self.edited and not self.named.owns(row.path, self.found.made_folders)

    def _marked_if_unsure(self, row: Saved) -> Saved:
        """Mark the row if it is unsure. A new folder goes only if it is left empty, so it counts as a deletion does."""
        return replace(row, unsure=self._is_unsure(row, lost=not row.after))

    def _file_of(self, staged: RefMoved) -> str:
        """Return the name that snapshots have for the file of an entry in an index."""
        path = staged.ref.removeprefix(git_refs.STAGED)
        git_folder = path_of(self.root, staged.repository)
        top = git_folder.parent if git_folder.name == ".git" else self.root  # or it is a worktree's
        return os.path.relpath(top / path, self.root)

    def _is_as_staged(self, row: Saved, staged_at: Mapping[str, str]) -> bool:
        """Tell whether git has changed the file along with its entry in the index, as a checkout does."""
        entry = staged_at.get(row.path)
        if entry is None or not row.after or "\n" in entry:  # several entries are a conflict
            return entry is not None
        after = self.found.files[row.path][1]
        with contextlib.suppress(OSError):
            if entry and after and after.size <= snapshot_scanner.MAX_FILE_BYTES:
                content = snapshot_scanner.read(str(self.root / row.path), after.mode, after.size)
                return entry.split(" ")[1] in git_refs.blob_ids(content)
        return False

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
            return self._marked_if_unsure(row)
        if git in self.found.made_folders:
            if row.path != git or path.name != ".git":
                return None
            is_clone = str(path.parent) in self.found.made_folders and not self._is_unsure(row, lost=False)
            return replace(row, after=NEW_REPOSITORY, unsure=not is_clone)
        inner = str(path.relative_to(git))
        existed = row.mode is not None
        if _SETTINGS.fullmatch(inner) or OPERATION.fullmatch(inner):
            return row if self._runs_git else self._marked_if_unsure(row)
        if existed and (_OBJECT.fullmatch(inner) or (_ONLY_IF_LOST.fullmatch(inner) and not row.after)):
            return row
        return None

    def _kept_repositories(self) -> Iterator[tuple[str, dict[str, str], dict[str, str]]]:
        """Yield each git folder whose refs changed, with those before and after. One that came or went has files."""
        for git, (before, after) in self.found.refs.items():
            if before is not None and after is not None:
                yield git, before, after

    def _of_refs(self) -> Iterator[RefMoved]:
        for git, before, after in self._kept_repositories():
            for ref in _differing(before, after):
                is_lost = ref not in after or ref == git_refs.STASH  # undo only ever adds to the stash
                is_ours = (is_lost and bool(self.named.words)) or self._moves_ref(ref, before, after)
                name = self._stored(git)
                yield RefMoved(self.turn, name, ref, before.get(ref, ""), after.get(ref, ""), unsure=not is_ours)

    def _moves_ref(self, ref: str, before: dict[str, str], after: dict[str, str]) -> bool:
        """Tell whether the line runs git, and this ref is HEAD, the current branch or one that the line names."""
        heads = (before.get(git_refs.HEAD), after.get(git_refs.HEAD))
        is_current = ref == git_refs.HEAD or git_refs.SYMBOLIC + ref in heads
        is_named = not self.named.words.isdisjoint((ref, ref.split("/", 2)[-1]))
        return self._runs_git and (is_current or is_named)

    def _of_staged(self) -> Iterator[RefMoved]:
        """Yield the entries that differ between the last copy of each index and the index as it is now."""
        for name, (old, new) in self.found.files.items():
            git, _, file = name.rpartition("/")
            if file != "index" or git not in self.git_folders or git in self.found.made_folders or not new:
                continue
            before = {}
            if old:
                copy = self.store.read([old.copy]).get(old.copy) if old.copy else None
                if copy is None:
                    continue
                before = git_refs.read_staged(self.root / git, copy)
            after = git_refs.read_staged(self.root / git)
            for ref in _differing(before, after):
                repository = self._stored(git)
                yield RefMoved(self.turn, repository, ref, before.get(ref, ""), after.get(ref, ""), not self._runs_git)


def _differing(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))

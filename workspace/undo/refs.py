"""Works out what undo does to a repository's branches, tags, stash, HEAD and staged files.

It brings back what was deleted, and moves back what was reset, rewritten, switched or staged. New commits, branches
and stash entries stay.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files import git_refs
from paneldeck.panels.sources.files.git_refs import HEAD, STAGED, STASH, SYMBOLIC
from paneldeck.workspace.engine.changes import RefMoved

OF_AN_UNDO = 0  # in place of a turn, in the rows that record what an undo did
_COMMITS_NAMED = 10
_KINDS = {"refs/heads/": "the branch ", "refs/tags/": "the tag ", "refs/remotes/": "the remote branch "}


@dataclass
class RefPlan:
    steps: list[RefMoved] = field(default_factory=list)  # each from its `before` to its `after`
    unsure: list[str] = field(default_factory=list)  # left out of the steps
    staying: list[str] = field(default_factory=list)
    keeps_commits: bool = False  # on a current branch, whose files undo puts back

    def restored(self) -> list[str]:
        return _described([step for step in self.steps if not _removes(step)])

    def removed(self) -> list[str]:
        return _described([step for step in self.steps if _removes(step)])


def _removes(step: RefMoved) -> bool:
    return not step.after and step.ref.startswith("refs/")


def _described(steps: Iterable[RefMoved]) -> list[str]:
    """Describe the steps. A commit that a ref leaves is named, so that it can be found again."""
    names = []
    for step in steps:
        name = _name_of(step)
        if step.before and step.ref != STASH and not step.ref.startswith(STAGED):
            name += f" (it was at {_short(step.before)})"
        names.append(name)
    return list(dict.fromkeys(names))


def _name_of(row: RefMoved) -> str:
    name = row.ref
    if name == STASH:
        name = "the stash"
    elif name.startswith(STAGED):
        name = "what was staged"
    for prefix, words in _KINDS.items():
        if name.startswith(prefix):
            name = words + name.removeprefix(prefix)
    if row.repository == ".git" or row.repository.startswith("/"):
        return name
    return f"{name} in {row.repository}"


def _short(value: str) -> str:
    if value.startswith(SYMBOLIC):
        return value.removeprefix(f"{SYMBOLIC}refs/heads/")
    return value[:10]


def _by_repository(rows: Iterable[RefMoved]) -> dict[str, list[RefMoved]]:
    """Join each ref's moves into one, and leave out the refs that ended where they began."""
    net: dict[tuple[str, str], RefMoved] = {}
    for row in rows:
        first = net.setdefault((row.repository, row.ref), row)
        net[row.repository, row.ref] = replace(first, after=row.after, unsure=first.unsure or row.unsure)
    repositories: dict[str, list[RefMoved]] = {}
    for row in net.values():
        if row.before != row.after:
            repositories.setdefault(row.repository, []).append(row)
    return repositories


def plan(rows: Iterable[RefMoved], root: Path, include_unsure: bool, mid_operation: Container[Path]) -> RefPlan:
    """Plan an undo. `mid_operation` has the git folders that go back into a merge or a rebase."""
    made = RefPlan()
    for repository, moves in _by_repository(rows).items():
        git_folder = root / repository
        _RepositoryUndo(git_folder, root, made, include_unsure, git_folder in mid_operation).add(moves)
    made.unsure = list(dict.fromkeys(made.unsure))
    return made


class _RepositoryUndo:
    """Adds one repository's steps to a plan."""

    def __init__(self, git_folder: Path, root: Path, plan: RefPlan, include_unsure: bool, mid_operation: bool) -> None:
        self._git_folder = git_folder
        self._plan = plan
        self._include_unsure = include_unsure
        self._mid_operation = mid_operation  # then the commits that finished the operation go back too
        self._refs = git_refs.read(git_folder)
        self._used_elsewhere = git_refs.branches_of_other_worktrees(git_folder, root)
        self._switches_back = False
        self._keeps_commits = False

    def add(self, moves: Sequence[RefMoved]) -> None:
        if not self._refs:
            return  # the repository has gone, and comes back with its files
        for row in sorted(moves, key=lambda row: row.ref != HEAD):
            if row.ref == STASH:
                self._add_stash(row)
            elif not row.ref.startswith(STAGED):
                self._add_ref(row)
        self._add_staged([row for row in moves if row.ref.startswith(STAGED)])
        self._plan.keeps_commits |= self._keeps_commits

    def _step(self, row: RefMoved, now: str, wanted: str) -> None:
        if row.unsure and not self._include_unsure:
            self._plan.unsure.append(_name_of(row))
            return
        self._plan.steps.append(RefMoved(OF_AN_UNDO, row.repository, row.ref, now, wanted, unsure=False))
        self._switches_back |= row.ref == HEAD

    def _add_ref(self, row: RefMoved) -> None:
        now = self._refs.get(row.ref, "")
        if now == row.before or (now and row.ref.startswith("refs/remotes/")):
            return
        is_current = row.ref == HEAD or self._refs.get(HEAD) == SYMBOLIC + row.ref
        if not row.before:
            self._plan.staying.append(_name_of(row))
            self._keeps_commits |= is_current and not self._switches_back
        elif self._has_only_new_commits(row) and not (is_current and self._mid_operation):
            span = ["--end-of-options", row.after, f"^{row.before}"]
            commits = git_refs.lines(self._git_folder, "log", f"-{_COMMITS_NAMED}", "--format=%h %s", *span)
            self._plan.staying += [f"the commit {one_line(commit)}" for commit in reversed(commits)]
            self._keeps_commits |= is_current and not self._switches_back
        elif now != row.after:
            self._plan.staying.append(f"{_name_of(row)}, which has moved again since. It was at {_short(row.before)}")
        elif now and row.ref in self._used_elsewhere:
            self._plan.staying.append(f"{_name_of(row)}, which another worktree is on. It was at {_short(row.before)}")
        else:
            self._step(row, now, row.before)

    def _has_only_new_commits(self, row: RefMoved) -> bool:
        return bool(row.after) and git_refs.only_advanced(self._git_folder, row.before, row.after)

    def _add_stash(self, row: RefMoved) -> None:
        """Put the entries that were dropped back in their places, below any newer ones."""
        before = row.before.splitlines()
        after = row.after.splitlines()
        now = self._refs.get(STASH, "").splitlines()
        newer = [entry for entry in now if entry not in before]
        wanted = [entry for entry in before if entry in now or entry not in after] + newer
        for entry in (entry for entry in newer if entry in after):
            self._plan.staying.append(f"the stash entry {one_line(entry.partition(' ')[2], 60)!r}")
        if wanted != now:
            self._step(row, "\n".join(now), "\n".join(wanted))

    def _add_staged(self, moves: Sequence[RefMoved]) -> None:
        """Put back each entry of the index, unless it has changed since, or is part of a commit that stays."""
        if not moves:
            return
        staged = git_refs.read_staged(self._git_folder)
        if self._keeps_commits:
            uncommitted = git_refs.uncommitted(self._git_folder)
            moves = [row for row in moves if row.ref in uncommitted]
        for row in moves:
            now = staged.get(row.ref, "")
            if now == row.after:
                self._step(row, now, row.before)
            elif now != row.before:
                self._plan.staying.append(f"what has been staged since for {row.ref.removeprefix(STAGED)}")


def plan_redo(undo_steps: Iterable[RefMoved], root: Path) -> RefPlan:
    """Plan to revert an undo's steps, but for the refs that have moved since."""
    made = RefPlan()
    for repository, steps in _by_repository(undo_steps).items():
        now = git_refs.read(root / repository) | git_refs.read_staged(root / repository)
        for step in steps:
            if now.get(step.ref, "") == step.after:
                made.steps.append(replace(step, before=step.after, after=step.before))
            else:
                made.staying.append(_name_of(step))
    return made


def carry_out(made: RefPlan, root: Path) -> None:
    for repository, steps in _by_repository(made.steps).items():
        git_refs.put(root / repository, {step.ref: step.after for step in steps})

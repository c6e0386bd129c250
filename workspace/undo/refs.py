"""Works out what undo does to a repository's branches, tags, stash and HEAD.

It brings back what was deleted, and moves back what was reset, rewritten or switched. It deletes nothing, so new
commits, branches and stash entries stay.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files import git_refs
from paneldeck.panels.sources.files.git_refs import HEAD, STASH, SYMBOLIC
from paneldeck.workspace.engine.changes import RefMoved

_COMMITS_NAMED = 10
_KINDS = {"refs/heads/": "the branch ", "refs/tags/": "the tag ", "refs/remotes/": "the remote branch "}


@dataclass
class RefPlan:
    steps: list[RefMoved] = field(default_factory=list)
    unsure: list[str] = field(default_factory=list)  # left out of the steps
    staying: list[str] = field(default_factory=list)
    keeps_commits: bool = False  # on the current branch, whose files undo puts back


def name_of(row: RefMoved) -> str:
    name = row.ref
    if name.startswith(STASH):
        name = f"the stash entry {one_line(row.before or row.after, 60)!r}"
    for prefix, words in _KINDS.items():
        if name.startswith(prefix):
            name = words + name.removeprefix(prefix)
    return name if row.repository == ".git" or row.repository.startswith("/") else f"{name} in {row.repository}"


def restored(row: RefMoved) -> str:
    """Describe a step. A commit that a ref leaves is named, so that it can be found again."""
    return f"{name_of(row)} (it was at {_short(row.after)})" if row.after else name_of(row)


def _short(value: str) -> str:
    return value.removeprefix(f"{SYMBOLIC}refs/heads/") if value.startswith(SYMBOLIC) else value[:10]


def plan(rows: Iterable[RefMoved], root: Path, include_unsure: bool) -> RefPlan:
    net: dict[tuple[str, str], RefMoved] = {}
    for row in rows:
        first = net.setdefault((row.repository, row.ref), row)
        net[row.repository, row.ref] = replace(first, after=row.after, unsure=first.unsure or row.unsure)
    repositories = {name: git_refs.read(root / name) for name in {row.repository for row in net.values()}}
    made = RefPlan()
    for row in net.values():
        refs = repositories[row.repository]
        if refs and refs.get(row.ref, "") != row.before:
            _decide(row, root / row.repository, refs, include_unsure, made)
    return made


def _decide(row: RefMoved, git_folder: Path, refs: dict[str, str], include_unsure: bool, made: RefPlan) -> None:
    now = refs.get(row.ref, "")
    if row.before == row.after or (row.ref.startswith("refs/remotes/") and now):
        return
    if not now and not row.after:
        made.steps.append(row)
    elif not row.before:
        made.staying += [name_of(row)] if now else []
    elif row.ref.startswith(STASH):
        return
    elif row.after and git_refs.only_advanced(git_folder, row.before, row.after):
        span = ["--end-of-options", row.after, f"^{row.before}"]
        commits = git_refs.lines(git_folder, "log", f"-{_COMMITS_NAMED}", "--format=%h %s", *span)
        made.staying += [f"the commit {one_line(commit)}" for commit in reversed(commits)]
        switches_back = any(step.ref == HEAD for step in made.steps)
        made.keeps_commits |= refs.get(HEAD) in (SYMBOLIC + row.ref, now) and not switches_back
    elif now != row.after:
        made.staying.append(f"{name_of(row)}, which has moved again since. It was at {_short(row.before)}")
    elif row.unsure and not include_unsure:
        made.unsure.append(name_of(row))
    else:
        made.steps.append(row)


def carry_out(made: RefPlan, root: Path) -> None:
    """Take the steps. HEAD goes last, since the branch that it returns to may have to come back first."""
    for row in sorted(made.steps, key=lambda row: row.ref == HEAD):
        git_refs.put(root / row.repository, row.ref, row.before)

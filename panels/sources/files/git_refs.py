"""Reads and sets a repository's branches, tags, stash entries and HEAD, for undo.

They are held as one mapping: `refs/heads/main` to a commit, `HEAD` to a commit or `ref: NAME`, and `stash COMMIT` to
the entry's message.
"""

from __future__ import annotations

import contextlib
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.system import launcher
from paneldeck.panels.sources.system.cancellation import Interrupted

HEAD = "HEAD"
STASH = "stash "
SYMBOLIC = "ref: "
_TRANSIENT = ("refs/stash", "refs/bisect/", "refs/rewritten/")
_SECONDS = 30
_REASON = "paneldeck: undo"
# A sandboxed command may have written the repository's config, so git must start no program that it names.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=", "log.showSignature=false", "protocol.allow=never")
NO_PROGRAMS = [word for setting in _SETTINGS for word in ("-c", setting)]


def run(git_folder: Path, *arguments: str) -> str:
    """Run git on the repository, and return what it printed."""
    ran = launcher.run(["git", f"--git-dir={git_folder}", *NO_PROGRAMS, *arguments], git_folder.parent, _SECONDS)
    if ran.code != 0:
        raise Problem(f"git {arguments[0]} failed in {git_folder}: {one_line(ran.complaints, 300) or 'no answer'}")
    return ran.output.decode(errors="replace")


def lines(git_folder: Path, *arguments: str) -> list[str]:
    """Return the lines that git prints, or none if it fails."""
    try:
        return run(git_folder, *arguments).splitlines()
    except Interrupted:
        raise
    except (Problem, OSError):
        return []


def read(git_folder: Path) -> dict[str, str]:
    """Return the refs that can be read. A linked worktree has only its HEAD."""
    refs: dict[str, str] = {}
    with contextlib.suppress(OSError):
        refs[HEAD] = (git_folder / HEAD).read_text(errors="replace").strip()
    if (git_folder / "commondir").exists():
        return refs
    for line in lines(git_folder, "for-each-ref", "--format=%(refname) %(objectname) %(symref)"):
        name, commit, target = line.split(" ")
        if name == "refs/stash":
            entries = lines(git_folder, "log", "--walk-reflogs", "--format=%H %gs", name)
            refs |= {STASH + each.partition(" ")[0]: each.partition(" ")[2] or "WIP" for each in reversed(entries)}
        elif not target and not name.startswith(_TRANSIENT):
            refs[name] = commit
    return refs


def only_advanced(git_folder: Path, old: str, new: str) -> bool:
    """Tell whether a ref that moved from `old` to `new` still has all its commits."""
    if old.startswith(SYMBOLIC) or new.startswith(SYMBOLIC):
        return False
    return lines(git_folder, "rev-list", "--count", "--end-of-options", old, f"^{new}") == ["0"]


def put(git_folder: Path, name: str, value: str) -> None:
    """Set one ref. If that moves HEAD to another commit, the index follows, with whatever is staged in it."""
    head_before = lines(git_folder, "rev-parse", "--verify", HEAD)
    if name.startswith(STASH):
        if not lines(git_folder, "rev-parse", "--verify", "refs/stash"):
            (git_folder / "logs/refs/stash").unlink(missing_ok=True)  # or its entries would come back twice
        run(git_folder, "update-ref", "--create-reflog", "-m", value, "refs/stash", name.removeprefix(STASH))
    elif value.startswith(SYMBOLIC):
        run(git_folder, "symbolic-ref", "-m", _REASON, name, value.removeprefix(SYMBOLIC))
    else:
        run(git_folder, "update-ref", "--no-deref", "-m", _REASON, name, value)
    head_after = lines(git_folder, "rev-parse", "--verify", HEAD)
    if head_before and head_after and head_before != head_after:
        lines(git_folder, "read-tree", "-i", "-m", *head_before, *head_after)  # a staged conflict leaves it as it is

"""Reads and sets a repository's refs, stash and staged files, for undo.

They are held as one mapping, in which an empty value stands for nothing:

- `refs/heads/main` to a commit.
- `HEAD` to a commit, or to `ref: NAME`.
- `stash` to a line for each entry, `COMMIT MESSAGE`, the oldest first.
- `staged PATH` to a line for each of its entries in git's index, `MODE BLOB STAGE`.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.system import launcher
from paneldeck.panels.sources.system.cancellation import Interrupted

HEAD = "HEAD"
STASH = "stash"
STAGED = "staged "
SYMBOLIC = "ref: "
_STASH_REF = "refs/stash"
_TRANSIENT = ("refs/bisect/", "refs/rewritten/")
_SECONDS = 30
_REASON = "paneldeck: undo"
# A sandboxed command may have written the repository's config, so git must start no program that it names.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=", "log.showSignature=false", "protocol.allow=never")
NO_PROGRAMS = [word for setting in _SETTINGS for word in ("-c", setting)]


def run(git_folder: Path, *arguments: str, given: str = "", index_file: str = "") -> str:
    """Run git on the repository, and return what it printed. `given` is its stdin."""
    command = ["git", f"--git-dir={git_folder}", *NO_PROGRAMS, *arguments]
    env = {**os.environ, "GIT_INDEX_FILE": index_file} if index_file else None
    ran = launcher.run(command, git_folder.parent, _SECONDS, env=env, given=given.encode())
    if ran.code != 0:
        raise Problem(f"git {arguments[0]} failed in {git_folder}: {one_line(ran.complaints, 300) or 'no answer'}")
    return ran.output.decode(errors="replace")


def _output(git_folder: Path, *arguments: str, index_file: str = "") -> str:
    """Return what git prints, or nothing if it fails."""
    try:
        return run(git_folder, *arguments, index_file=index_file)
    except Interrupted:
        raise
    except (Problem, OSError):
        return ""


def lines(git_folder: Path, *arguments: str) -> list[str]:
    """Return the lines that git prints, or none if it fails."""
    return _output(git_folder, *arguments).splitlines()


def read(git_folder: Path) -> dict[str, str]:
    """Return the refs that can be read, with the stash. A linked worktree has only its HEAD."""
    refs: dict[str, str] = {}
    with contextlib.suppress(OSError):
        refs[HEAD] = (git_folder / HEAD).read_text(errors="replace").strip()
    if (git_folder / "commondir").exists():
        return refs
    for line in lines(git_folder, "for-each-ref", "--format=%(refname) %(objectname) %(symref)"):
        name, commit, target = line.split(" ")
        if name == _STASH_REF:
            refs[STASH] = "\n".join(reversed(lines(git_folder, "log", "--walk-reflogs", "--format=%H %gs", name)))
        elif not target and not name.startswith(_TRANSIENT):
            refs[name] = commit
    return refs


def read_staged(git_folder: Path, index_copy: bytes | memoryview | None = None) -> dict[str, str]:
    """Return the entries of git's index, or of a copy of it."""
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(index_copy or b"")
        copy.flush()
        listing = _output(git_folder, "ls-files", "--stage", "-z", index_file="" if index_copy is None else copy.name)
    staged: dict[str, str] = {}
    for row in listing.split("\0")[:-1]:
        entry, _, path = row.partition("\t")
        earlier = staged.get(STAGED + path)
        staged[STAGED + path] = f"{earlier}\n{entry}" if earlier else entry
    return staged


def uncommitted(git_folder: Path) -> set[str]:
    """Return the names, as `read_staged` has them, of the entries that differ from the current commit's."""
    listing = _output(git_folder, "diff-index", "--cached", "--name-only", "-z", HEAD)
    return {STAGED + path for path in listing.split("\0")[:-1]}


def blob_ids(content: bytes) -> set[str]:
    """Return the ids that git may have for a file, whichever its hash and its rule for line ends."""
    blobs = {b"blob %d\0%s" % (len(each), each) for each in (content, content.replace(b"\r\n", b"\n"))}
    return {hashlib.new(name, blob, usedforsecurity=False).hexdigest() for blob in blobs for name in ("sha1", "sha256")}


def only_advanced(git_folder: Path, old: str, new: str) -> bool:
    """Tell whether a ref that moved from `old` to `new` still has all its commits."""
    if old.startswith(SYMBOLIC) or new.startswith(SYMBOLIC):
        return False
    return lines(git_folder, "rev-list", "--count", "--end-of-options", old, f"^{new}") == ["0"]


def branches_of_other_worktrees(git_folder: Path, folder: Path) -> set[str]:
    """Return the branches that the worktrees are on, but for the one that holds the folder, or else the main one."""
    branch_by_top: dict[Path, str] = {}  # the main worktree comes first
    for entry in _output(git_folder, "worktree", "list", "--porcelain").split("\n\n"):
        fields = dict(line.partition(" ")[::2] for line in entry.splitlines())
        if "worktree" in fields:
            branch_by_top[Path(fields["worktree"])] = fields.get("branch", "")
    own = next((top for top in (folder, *folder.parents, *branch_by_top) if top in branch_by_top), None)
    return {branch for top, branch in branch_by_top.items() if top != own}


def put(git_folder: Path, values: Mapping[str, str]) -> None:
    """Set these refs and entries. The index goes first, since it is what another git most often has locked."""
    staged = {name: value for name, value in values.items() if name.startswith(STAGED)}
    if staged:
        _put_staged(git_folder, staged)
    for name in sorted(values.keys() - staged.keys()):
        value = values[name]
        if name == STASH:
            _put_stash(git_folder, value.splitlines())
        elif value.startswith(SYMBOLIC):
            run(git_folder, "symbolic-ref", "-m", _REASON, name, value.removeprefix(SYMBOLIC))
        elif value:
            run(git_folder, "update-ref", "--no-deref", "-m", _REASON, name, value)
        else:
            run(git_folder, "update-ref", "--no-deref", "-d", name)


def _put_staged(git_folder: Path, staged: Mapping[str, str]) -> None:
    no_blob = hashlib.new(run(git_folder, "rev-parse", "--show-object-format").strip()).digest_size * "00"
    removals = [f"0 {no_blob} 0\t{name.removeprefix(STAGED)}\0" for name in staged]
    entries = [f"{entry}\t{name.removeprefix(STAGED)}\0" for name in staged for entry in staged[name].splitlines()]
    run(git_folder, "update-index", "-z", "--index-info", given="".join(removals + entries))


def _put_stash(git_folder: Path, entries: list[str]) -> None:
    """Write the stash anew, since git can add an entry only on top."""
    run(git_folder, "update-ref", "-d", _STASH_REF)
    (git_folder / "logs" / _STASH_REF).unlink(missing_ok=True)  # it outlasts a ref that was deleted as a file
    for entry in entries:
        commit, _, message = entry.partition(" ")
        run(git_folder, "update-ref", "--create-reflog", "-m", message or "WIP", _STASH_REF, commit)

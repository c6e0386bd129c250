"""Tells whether a guarded file is as git checked it out.

A command can make a commit of its own and check that out. So the commits that appear while sandboxed commands run
are noted, and what only they brought in does not count.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from paneldeck.panels.sources.files import git_refs
from paneldeck.panels.sources.files.ignores import top_of
from paneldeck.panels.sources.system import launcher

_SECONDS = 30
_EVERY_COMMIT = ("--all", "--reflog")
# The settings that `git init`, `git clone` and `git push -u` write. None of them names a program.
_HARMLESS_SETTING = re.compile(
    r"(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)"
    r"|extensions\.(objectformat|refstorage)|user\.(name|email)|remote\.[^\n]+\.(url|fetch)"
    r"|branch\.[^\n]+\.(remote|merge|rebase|description|vscode-merge-base))(\n.*)?",
    re.DOTALL,
)


class GitVersions:
    def __init__(self, root: Path, noted: Path) -> None:
        """`noted` is the file that lists the commits of sandboxed commands."""
        self._root = root
        self._noted = noted

    def _git(self, *arguments: str, given: str = "") -> str:
        """Return what git prints, or nothing if it fails or there is no repository."""
        if top_of(self._root) is None:
            return ""
        command = ["git", *git_refs.NO_PROGRAMS, "--no-replace-objects", "--literal-pathspecs", *arguments]
        with contextlib.suppress(OSError):
            ran = launcher.run(command, self._root, _SECONDS, given=given.encode())
            if ran.code == 0:
                return os.fsdecode(ran.output)
        return ""

    def tips(self) -> list[str]:
        """Return commits from which all the others can be reached."""
        return self._git("rev-list", "--no-walk", *_EVERY_COMMIT).split()

    def note_commits_since(self, tips: Sequence[str], until: float | None = None) -> None:
        known = "".join(f"^{tip}\n" for tip in tips)
        dates = [f"--min-age={until:.0f}"] if until else []
        new = self._git("rev-list", "--ignore-missing", *dates, *_EVERY_COMMIT, "--stdin", given=known).split()
        if new := sorted(set(new) - self._of_commands()):
            with self._noted.open("a") as file:
                file.write("".join(f"{commit}\n" for commit in new))

    def _of_commands(self) -> set[str]:
        return set(self._noted.read_text().split()) if self._noted.exists() else set()

    def _versions(self, path: str) -> list[tuple[str, str, str]]:
        """Return each commit that changed the path, with the kind of file and the blob that it left there."""
        options = ["--format=%H", "--raw", "--root", "--no-abbrev", "--no-renames", "--full-history", "-m"]
        versions = []
        commit = ""
        for line in self._git("log", *_EVERY_COMMIT, *options, "--", path).splitlines():
            if line.startswith(":"):
                _, kind, _, blob = line.split(" ")[:4]
                versions.append((commit, kind, blob))
            else:
                commit = line or commit
        return versions

    def checked_out(self, path: str, kind: str, content: bytes) -> bool:
        """Tell whether a commit that no sandboxed command made has this version of the file."""
        blobs = _blob_ids(content)
        commits = {commit for commit, its_kind, blob in self._versions(path) if its_kind == kind and blob in blobs}
        return bool(commits - self._of_commands())

    def removed(self, path: str, content: bytes) -> bool:
        """Tell whether git may have taken the file away: it has this version, and the current commit has none."""
        if self._git("ls-tree", "HEAD", "--", path):
            return False
        if self._git("log", "-1", "--format=%H", "HEAD", "--", path).strip() in self._of_commands():
            return False
        return not _blob_ids(content).isdisjoint(blob for _, _, blob in self._versions(path))

    def is_at_work(self) -> bool:
        """Tell whether git is changing the working tree, where it removes files before it writes them."""
        lock = self._git("rev-parse", "--git-path", "index.lock").strip()
        return bool(lock) and os.path.lexists(self._root / lock)


def _blob_ids(content: bytes) -> set[str]:
    """Return the ids that git may have for a file, whichever its hash and its rule for line ends."""
    blobs = {b"blob %d\0%s" % (len(each), each) for each in (content, content.replace(b"\r\n", b"\n"))}
    return {hashlib.new(name, blob, usedforsecurity=False).hexdigest() for blob in blobs for name in ("sha1", "sha256")}


def adds_only_harmless_settings(old: bytes, new: bytes) -> bool:
    """Compare two versions of a repository's config."""
    before, after = _settings(old), _settings(new)
    if before is None or after is None:
        return False
    return all(_HARMLESS_SETTING.fullmatch(setting) for setting in before ^ after)


def _settings(config: bytes) -> set[str] | None:
    command = ["git", "config", "--no-includes", "--file", "-", "--list", "-z"]
    ran = launcher.run(command, Path("/"), _SECONDS, given=config + b"\n")
    return set(os.fsdecode(ran.output).split("\0")) - {""} if ran.code == 0 else None

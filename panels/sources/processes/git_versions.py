"""Tells whether a guarded file is as git checked it out.

A command can make a commit of its own and check that out. So the commits that appear while sandboxed commands run
are noted, and what only they brought in does not count.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from paneldeck.panels.sources.files import git_refs
from paneldeck.panels.sources.files.ignores import top_of
from paneldeck.panels.sources.system import launcher

_SECONDS = 30
_VERSIONS_MERGED = 8  # the latest of a file, which a merge may have drawn on
_MARKER = re.compile(rb"(?m)^([<|>]{7}( .*)?|={7})\r?$")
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
        """Work in the repository of `root`. The file `noted` lists the commits of sandboxed commands."""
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
        """Note the commits that are new since `tips`, but for those that the user has fetched."""
        fetched = self._fetched() if tips else []  # a repository that a command has made is all its own
        known = "".join(f"^{tip}\n" for tip in (*tips, *fetched))
        dates = [f"--min-age={until:.0f}"] if until else []
        new = self._git("rev-list", "--ignore-missing", *dates, *_EVERY_COMMIT, "--stdin", given=known).split()
        if new := sorted(set(new) - self._noted_commits()):
            with self._noted.open("a") as file:
                file.write("".join(f"{commit}\n" for commit in new))

    def _fetched(self) -> list[str]:
        """Return the commits in FETCH_HEAD, which is read-only in the sandbox."""
        with contextlib.suppress(OSError):
            listing = (self._root / self._git("rev-parse", "--git-path", "FETCH_HEAD").strip()).read_bytes()
            return [commit.decode() for commit in re.findall(rb"(?m)^[0-9a-f]{40,64}", listing)]
        return []

    def _noted_commits(self) -> set[str]:
        return set(self._noted.read_text().split()) if self._noted.exists() else set()

    def _sandboxed_commits(self, tips: Sequence[str]) -> set[str]:
        """Return the commits of sandboxed commands, up to this moment.

        Call it after reading the history that it is to judge, or a commit made in between would pass as trusted.
        """
        self.note_commits_since(tips)
        return self._noted_commits()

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

    def checked_out(self, path: str, kind: str, content: bytes, tips: Sequence[str]) -> bool:
        """Tell whether a commit that no sandboxed command made has this version of the file."""
        blobs = git_refs.blob_ids(content)
        commits = {commit for commit, its_kind, blob in self._versions(path) if its_kind == kind and blob in blobs}
        return bool(commits - self._sandboxed_commits(tips))

    def merged(
        self, path: str, ours: bytes, content: bytes, is_known: Callable[[bytes], bool], tips: Sequence[str]
    ) -> bool:
        """Tell whether the content is what git makes of merging two trusted versions into `ours`, conflicts included.

        A version from a sandboxed command's commit, such as a stash entry, is trusted only if it `is_known`.
        """
        versions = self._versions(path)
        noted = self._sandboxed_commits(tips)
        blobs = list(dict.fromkeys(blob for _, kind, blob in versions if kind.startswith("100")))[:_VERSIONS_MERGED]
        trusted = {blob for commit, _, blob in versions if commit not in noted}
        texts = {blob: os.fsencode(self._git("cat-file", "blob", blob)) for blob in blobs}
        candidates = [text for blob, text in texts.items() if blob in trusted or is_known(text)]
        lines = _lines_of(content)
        if not lines <= _lines_of(b"\n".join([ours, *candidates])):
            return False
        for base, theirs in itertools.permutations(candidates, 2):
            result = _merge(ours, base, theirs)
            both_conflict = _MARKER.search(result) and _MARKER.search(content)  # their style depends on git's config
            if result == content or (both_conflict and _lines_of(result) <= lines):
                return True
        return False

    def removed(self, path: str, content: bytes, tips: Sequence[str]) -> bool:
        """Tell whether git may have taken the file away: it has this version, and the current commit has none."""
        if self._git("ls-tree", "HEAD", "--", path):
            return False
        last_change = self._git("log", "-1", "--format=%H", "HEAD", "--", path).strip()
        if last_change in self._sandboxed_commits(tips):
            return False
        return not git_refs.blob_ids(content).isdisjoint(blob for _, _, blob in self._versions(path))

    def is_at_work(self) -> bool:
        """Tell whether git is changing the working tree, where it removes files before it writes them."""
        lock = self._git("rev-parse", "--git-path", "index.lock").strip()
        return bool(lock) and os.path.lexists(self._root / lock)


def _lines_of(content: bytes) -> set[bytes]:
    """Return a file's lines, but for conflict markers."""
    return {line for line in content.splitlines() if not _MARKER.match(line)}


def _merge(ours: bytes, base: bytes, theirs: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(content)
        return launcher.run(["git", "merge-file", "--stdout", "ours", "base", "theirs"], Path(folder), _SECONDS).output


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

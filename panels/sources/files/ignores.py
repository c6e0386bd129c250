"""Decides which paths are ignored: by asking git where that is possible, or else by reading the .gitignore files."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import split_lines
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.panels.sources.system import launcher

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

VERSION_CONTROL = {".git", ".hg", ".svn"}
CLUTTER = {"__pycache__", "node_modules", ".DS_Store"}  # ignored with no rule, unless git tracks it
# Folders of dependencies, build output and caches, where a project ignores them.
GENERATED = {
    *(".venv", "venv", ".tox", ".nox", ".eggs", "site-packages", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    *(".hypothesis", "htmlcov", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo"),
    *(".parcel-cache", ".angular", ".cache", "coverage", "build", "_build", ".build", "dist", "dist-newstyle"),
    *("target", "obj", "vendor", "deps", "Pods", "DerivedData", ".gradle", ".terraform", ".dart_tool", ".stack-work"),
    *(".zig-cache", "zig-out", "cmake-build-debug", "cmake-build-release"),
}
Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]  # each with the folder that it applies to, the outermost first


def top_of(folder: Path) -> Path | None:
    """Return the top of the git repository that holds the folder, if any. An empty `.git` folder does not count."""
    for top, marker in _places_for_git(folder):
        if os.access(marker, os.F_OK) and (os.path.exists(f"{marker}/HEAD") or os.path.isfile(marker)):
            return top
    return None


@functools.lru_cache(maxsize=64)
def _places_for_git(folder: Path) -> list[tuple[Path, str]]:
    return [(each, str(each / ".git")) for each in (folder, *folder.parents)]


def ls_files(folder: Path, options: Sequence[str], seconds: float) -> list[str] | None:
    """Run `git ls-files` in a folder, and return its lines. Return None if git is missing, fails or takes too long."""
    clutter = [f"--exclude={name}" for name in sorted(CLUTTER | VERSION_CONTROL)]
    command = ["git", "-c", "core.fsmonitor=", "ls-files", "-z", "--exclude-standard", *clutter, *options]
    if not top_of(folder):
        return None
    try:
        result = launcher.run(command, folder, seconds)
    except OSError:
        return None
    return os.fsdecode(result.output).split("\0")[:-1] if result.code == 0 else None


def ignored_by_git(folder: Path, seconds: float) -> list[str] | None:
    """Return the ignored files and, with a slash after each, the folders that are ignored whole.

    Return None if git cannot say, or if the folder itself is ignored.
    """
    found = ls_files(folder, ["--others", "--ignored", "--directory"], seconds)
    return None if found is None or "./" in found else found


@functools.lru_cache(maxsize=256)
def _compile_rules(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            return GitIgnoreSpec.from_lines([line]) is not None
        except (ValueError, re.error):
            return False  # git passes over a malformed pattern too

    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        return GitIgnoreSpec.from_lines(filter(is_valid, lines))


def rules_in(folder: Path, name: str = ".gitignore") -> Rules:
    """Read the rules in one of a folder's files. A file that is missing or cannot be read has none."""
    try:
        return rules_of(folder, decode(disk.read(folder / name, name), name).text)
    except Problem:
        return ()


def rules_of(folder: Path, text: str) -> Rules:
    """Parse the text of an ignore file into rules for a folder."""
    return ((os.path.join(folder, ""), _compile_rules(tuple(split_lines(text)))),)


def rules_for(folder: Path, top: Path) -> Rules:
    """Collect the rules that apply in a folder, from `top` down to the folder itself."""
    chain = [path for path in (*reversed(folder.parents), folder) if path.is_relative_to(top)] or [folder]
    rules = rules_in(chain[0], ".git/info/exclude")
    for path in chain:
        if ruled_out(os.path.join(path, ""), rules):  # someone who names an ignored folder wants to see inside it
            rules = ()
        rules += rules_in(path)
    return rules


def ruled_out(path: str, rules: Rules) -> bool:
    """Tell whether an absolute path is ignored. A folder's path must end in a slash."""
    if os.path.basename(path.rstrip("/")) in CLUTTER:
        return True
    for base, spec in reversed(rules):
        if path == base:
            continue
        ignored = spec.check_file(path[len(base) :]).include
        if ignored is not None:
            return ignored
    return False

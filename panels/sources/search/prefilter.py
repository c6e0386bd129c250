"""Uses rg, or else git grep, to rule out files that cannot match. A file that neither has read stays on the list."""

from __future__ import annotations

import bisect
import os
import re
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from paneldeck.panels.sources.files import ignores
from paneldeck.panels.sources.files.folders import Files
from paneldeck.panels.sources.system import launcher

MAX_SECONDS = 10
_NUL_BYTE = r"\x00"  # lists binary files and UTF-16, which are told apart when they are read
_MAX_EXCLUDED = 500
_MANY_UNTRACKED = 500  # more untracked files than this are worth a second run of git grep
_RG = ["rg", "--no-config", "--no-ignore", "--hidden", "--text", "--encoding=none", "--files-with-matches", "--null"]
_GIT = ["git", "-c", "core.fsmonitor=", "grep", "--no-color", "--no-full-name", "--no-recurse-submodules", "-zlaP"]


def files_that_may_match(start: Path, loose: str | None, listing: Future[Files], ignored: Sequence[str]) -> list[str]:
    """Return the listed files that may match `loose`, a pattern from `loosened`. Without one, return them all.

    The listing is made while the program runs. `ignored` only saves rg some time.
    """
    if loose:
        found = _by_rg(start, loose, listing, ignored)
        if found is None:
            found = _by_git(start, loose, listing)
        if found is not None:
            return sorted(found)
    return listing.result().names()


def _files_listed_by(command: Sequence[str], start: Path) -> set[str] | None:
    """Run a search program, and return the files that it names. Return None if it failed or printed any error."""
    try:
        result = launcher.run(command, start, MAX_SECONDS, env={**os.environ, "LC_ALL": "C"})
    except OSError:
        return None
    if result.code not in (0, 1) or result.complaints:
        return None
    return {name.removeprefix("./") for name in os.fsdecode(result.output).split("\0")[:-1]}


def _by_rg(start: Path, loose: str, listing: Future[Files], ignored: Sequence[str]) -> set[str] | None:
    """Return the files that rg does not rule out, or None if rg is missing or fails.

    rg must not read .gitignore itself: unlike git, it would skip a tracked file that a rule names.
    """
    if shutil.which("rg") is None:
        return None
    excluded = _paths_to_exclude(ignored)
    globs = [f"--glob=!{name}" for name in ignores.VERSION_CONTROL] + [f"--glob=!/{path}" for path in excluded]
    found = _files_listed_by([*_RG, *globs, "-e", f"(?i-u:{loose})|{_NUL_BYTE}", "."], start)
    if found is None:
        return None
    files = listing.result()
    found = {name for name in found if name in files.tracked or name in files.others}
    if excluded:  # the rules may have changed since `ignored` was made, so rg may have skipped listed files
        names = files.names()
        for path in excluded:
            found.update(_starting_with(path, names))
    return found | _links_among(files.others, start)


def _paths_to_exclude(ignored: Sequence[str]) -> list[str]:
    """Choose the ignored paths for rg to skip: those with no special character, shallow ones and folders first."""
    plain = [path for path in ignored if re.fullmatch(r"[\w./+@-]+", path)]
    plain.sort(key=lambda path: (path.count("/", 0, -1), not path.endswith("/")))
    return plain[:_MAX_EXCLUDED]


def _starting_with(prefix: str, sorted_names: list[str]) -> list[str]:
    first = bisect.bisect_left(sorted_names, prefix)
    end = bisect.bisect_left(sorted_names, prefix + chr(sys.maxunicode))
    return sorted_names[first:end]


def _links_among(names: set[str], start: Path) -> set[str]:
    """Return the symbolic links, which neither program follows."""
    return {name for name in names if os.path.islink(os.path.join(start, name))}


def _by_git(start: Path, loose: str, listing: Future[Files]) -> set[str] | None:
    """Return the files that git grep does not rule out, or None if there is no repository or git fails."""
    if not ignores.top_of(start):
        return None
    patterns = ["-e", f"(?i){loose}", "-e", _NUL_BYTE]
    found = _files_listed_by([*_GIT, *patterns], start)
    if found is None:
        return None
    files = listing.result()
    ruled_out: set[str] = set()
    if len(files.untracked) > _MANY_UNTRACKED:
        found_untracked = _files_listed_by([*_GIT, "--untracked", *patterns], start)
        if found_untracked is not None:
            ruled_out = files.untracked - found_untracked - _links_among(files.untracked, start)
    return (found & files.tracked) | (files.others - ruled_out)

"""Has rg, or else git grep, rule out the files that cannot match. A file that neither has read stays on the list."""

from __future__ import annotations

import bisect
import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from paneldeck.panels.sources.files import ignores
from paneldeck.panels.sources.files.folders import Files
from paneldeck.panels.sources.system import launcher

MAX_SECONDS = 10
_WIDE = r"\x00"  # lists binary files and UTF-16, which are told apart when they are read
_MOST_EXCLUDED = 500
_WORTH_A_SECOND_RUN = 500  # untracked files
_RG = ["rg", "--no-config", "--no-ignore", "--hidden", "--text", "--encoding=none", "--files-with-matches", "--null"]
_GIT = ["git", "-c", "core.fsmonitor=", "grep", "--no-color", "--no-full-name", "--no-recurse-submodules", "-zlaP"]


def shortlist(start: Path, sieve: str | None, listing: Future[Files], ignored: Sequence[str]) -> list[str]:
    """The listed files that may match. The listing is made meanwhile, and `ignored` only saves rg some time."""
    found = None
    if sieve:
        found = _by_rg(start, sieve, listing, ignored)
        found = _by_git(start, sieve, listing) if found is None else found
    return listing.result().names() if found is None else sorted(found)


def _matching(command: Sequence[str], start: Path) -> set[str] | None:
    """None unless the program has read every file without a complaint."""
    try:
        ran = launcher.run(command, start, MAX_SECONDS, env={**os.environ, "LC_ALL": "C"})
    except OSError:
        return None
    if ran.code not in (0, 1) or ran.complaints:
        return None
    return {name.removeprefix("./") for name in os.fsdecode(ran.output).split("\0")[:-1]}


def _by_rg(start: Path, sieve: str, listing: Future[Files], ignored: Sequence[str]) -> set[str] | None:
    """It is not left to read .gitignore, where it differs from git: it would miss a tracked file that a rule names."""
    if shutil.which("rg") is None:
        return None
    plain = [path for path in ignored if re.fullmatch(r"[\w./+@-]+", path)]
    excluded = sorted(plain, key=lambda path: (path.count("/", 0, -1), path[-1] != "/"))[:_MOST_EXCLUDED]
    globs = [f"--glob=!{name}" for name in ignores.VERSION_CONTROL] + [f"--glob=!/{path}" for path in excluded]
    found = _matching([*_RG, *globs, "-e", f"(?i-u:{sieve})|{_WIDE}", "."], start)
    if found is None:
        return None
    files = listing.result()
    found = {name for name in found if name in files.tracked or name in files.others}
    names = files.names() if excluded else []
    for path in excluded:  # the rules may have changed since `ignored` was made
        found.update(names[bisect.bisect_left(names, path) : bisect.bisect_left(names, path + chr(0x10FFFF))])
    return found | {name for name in files.others if os.path.islink(os.path.join(start, name))}


def _by_git(start: Path, sieve: str, listing: Future[Files]) -> set[str] | None:
    patterns = ["-e", f"(?i){sieve}", "-e", _WIDE]
    if not ignores.top_of(start) or (found := _matching([*_GIT, *patterns], start)) is None:
        return None
    files = listing.result()
    unread = files.others
    if len(files.untracked) > _WORTH_A_SECOND_RUN:
        if (more := _matching([*_GIT, "--untracked", *patterns], start)) is not None:
            links = {name for name in files.untracked if os.path.islink(os.path.join(start, name))}
            unread = unread - (files.untracked - more - links)
    return (found & files.tracked) | unread

"""All that decides which files git would list in a small project, read without starting git."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from paneldeck.panels.errors import Problem
from paneldeck.panels.sources import disk, ignores

MOST_ENTRIES = 800  # past this, git is quicker
_SKIPPED = ignores.CLUTTER | ignores.VERSION_CONTROL
Layout = tuple[frozenset[str], tuple[bytes | None, ...]]


def _content(path: str) -> bytes | None:
    with contextlib.suppress(Problem):
        return disk.read(Path(path), path) if os.access(path, os.F_OK) else None
    return None


def layout_of(root: Path, outer_rules: Iterable[str]) -> Layout | None:
    """Every name below the root, and the text of every ignore file. None if there are too many to be worth it."""
    names, rules, folders = list[str](), list(outer_rules), [str(root)]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    names.append(f"{entry.path}/")
                    folders += [] if entry.name in _SKIPPED else [entry.path]
                else:
                    names.append(entry.path)
                    rules += [entry.path] if entry.name == ".gitignore" else []
                if len(names) > MOST_ENTRIES:
                    return None
    return frozenset(names), tuple(map(_content, sorted(rules)))

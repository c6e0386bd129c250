"""Finds the files that set an agent up, and records what became of each: it is loaded, or named with the reason."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from paneldeck.panels.sources.files.ignores import CLUTTER

_MOST_FOLDERS = 3_000


@dataclass(frozen=True)
class Found:
    kind: str
    path: Path
    state: Literal["loaded", "on demand", "waiting", "skipped"]  # what is waiting needs the person's trust
    why: str = ""  # for one that is skipped, a whole sentence that names the file
    text: str = ""  # what the model is sent of it, or will be


def names_in(folder: Path | str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def spelt(folder: Path, relative: str) -> Path:
    """The path as the disk spells it, where only its letter case differs."""
    for name in relative.split("/"):
        if not os.path.lexists(f"{folder}/{name}"):
            name = next((each for each in names_in(folder) if each.lower() == name.lower()), name)
        folder /= name
    return folder


def files_below(
    top: Path, complain: Callable[[Path, str], None], leaf: Callable[[str], bool] = lambda _: False
) -> Iterator[Path]:
    """The shallowest first, through links. A folder that holds a `leaf` gives only that."""
    waiting, seen = [top] if os.path.lexists(top) else [], set[str]()
    for folder in waiting:
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        if len(seen) > _MOST_FOLDERS:
            complain(top, f"it has over {_MOST_FOLDERS:,} folders, and the rest were not read.")
            return
        try:
            names = sorted(name for name in os.listdir(folder) if name not in CLUTTER and name != ".git")
        except OSError as error:
            complain(folder, f"{error.strerror}.")
            continue
        if leaves := [name for name in names if leaf(name)]:
            yield folder / leaves[0]
            continue
        for path in (folder / name for name in names):
            if os.path.isdir(path):
                waiting.append(path)
            elif path.name[0] != ".":
                yield path

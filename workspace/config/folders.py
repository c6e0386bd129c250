"""Decides which folders a session reaches beside its own: the repository around it, and those of `add_dirs`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.reach import Reach
from paneldeck.panels.sources.processes.sandbox_policy import credential_places
from paneldeck.workspace.config.paths import Paths


def reach_of(paths: Paths, add_dirs: Iterable[str] = ()) -> Reach:
    top = paths.levels[0]
    repository = None if top == paths.root or _private_in(top, paths) else top
    added = []
    refused = []
    for name in dict.fromkeys(add_dirs):
        try:
            added.append(folder_to_add(paths, name))
        except Problem as problem:
            refused.append(str(problem))
    outside = (folder for folder in dict.fromkeys(added) if not folder.is_relative_to(paths.root))
    return Reach(paths.root, repository, tuple(outside), tuple(refused))


def folder_to_add(paths: Paths, name: str) -> Path:
    """Return the folder's real path. Raise `Problem` if it cannot be added."""
    folder = disk.resolve(paths.root, name)
    if not os.path.isdir(folder):
        raise Problem(f"Cannot add {name}: it {'is not a folder' if os.path.exists(folder) else 'does not exist'}.")
    if private := _private_in(folder, paths):
        raise Problem(f"Cannot add {name}: it contains {private}. Add a folder below it.")
    return folder


def _private_in(folder: Path, paths: Paths) -> str:
    """Name what the folder holds that must not be opened to the model wholesale, or return an empty string."""
    places = {Path(os.path.expanduser("~")): "your home folder"}
    places |= {place: f"{place}, a usual place for keys" for place in credential_places()}
    for own in (paths.config, paths.state):
        places.setdefault(own, "paneldeck's own config or state")
    prefix = folded(os.path.join(folder, ""))
    for place, description in places.items():
        if any(folded(f"{form}/").startswith(prefix) for form in (place, os.path.realpath(place))):
            return description
    return ""

"""Finds what a missing path may have meant: another case, accent form or kind of space, a slip, or another folder."""

from __future__ import annotations

import difflib
import os
import unicodedata
from pathlib import Path

from paneldeck.panels.base.text import LOOK_ALIKES
from paneldeck.panels.sources.files.folders import Folders

_MAX_SUGGESTIONS = 4
_MAX_COMPARED = 5_000  # names in one folder
_MAX_PATH_PARTS = 100


def _normalized(name: str) -> str:
    """Return the name in lower case, without accents or invisible characters, and with look-alikes as ASCII."""
    letters = unicodedata.normalize("NFKD", name.translate(LOOK_ALIKES)).casefold().strip()
    return "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))


def _entries(folder: Path) -> list[str]:
    try:
        return [] if folder.is_symlink() else sorted(os.listdir(folder))  # a link may lead out of bounds
    except OSError:
        return []


def _similar_paths(path: Path) -> list[Path]:
    """Follow the path from its last folder that exists, taking the most similar name at each step."""
    if os.path.lexists(path):
        return [path]
    parents = _similar_paths(path.parent)
    if not parents:
        return []
    folder = parents[0]
    names = {_normalized(name): name for name in _entries(folder)}
    wanted = _normalized(path.name)
    if wanted in names:
        return [folder / names[wanted]]
    similar = difflib.get_close_matches(wanted, list(names)[:_MAX_COMPARED], n=3, cutoff=0.75)
    return [folder / names[name] for name in similar]


def _same_name_elsewhere(path: Path, root: Path, folders: Folders) -> list[Path]:
    """Return the project's files and folders of the same name. Those whose path ends most like `path` come first."""
    wanted = _normalized(path.name)
    found: set[str] = set()
    for name in folders.files(root).names():
        normalized = name.lower() if name.isascii() else _normalized(name)
        if wanted not in normalized:
            continue
        for index, part in enumerate(normalized.split("/")):
            if part == wanted:
                found.add("/".join(name.split("/")[: index + 1]))

    def rank(name: str) -> tuple[int, int, str]:
        shared_ending = os.path.commonprefix([name[::-1], str(path)[::-1]])
        return -len(shared_ending), len(name), name

    best = sorted(found, key=rank)[:_MAX_SUGGESTIONS]
    return [root / name for name in best if os.path.lexists(root / name)]


def near_names(path: Path, root: Path, folders: Folders) -> list[Path]:
    """Return a few existing paths that a missing one may have meant, the likeliest first."""
    similar = _similar_paths(path) if len(path.parts) < _MAX_PATH_PARTS else []
    if similar and _normalized(str(similar[0])) == _normalized(str(path)):
        return similar[:1]
    moved = _same_name_elsewhere(path, root, folders)
    return list(dict.fromkeys([*moved[:2], *similar, *moved]))[:_MAX_SUGGESTIONS]

"""Finds what a missing path may have meant: another case, accent form or kind of space, a slip, or another folder."""

from __future__ import annotations

import difflib
import os
import unicodedata
from pathlib import Path

from paneldeck.panels.base.text import LOOK_ALIKES
from paneldeck.panels.sources.files.folders import Folders

_OFFERED, _MOST_COMPARED = 4, 5_000


def _plain(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name.translate(LOOK_ALIKES)).casefold().strip()
    return "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))


def _entries(folder: Path) -> list[str]:
    try:
        return [] if folder.is_symlink() else sorted(os.listdir(folder))  # a link may lead out of bounds
    except OSError:
        return []


def _respelt(path: Path) -> list[Path]:
    """Follows the path from its last folder that exists, taking the most similar name at each step."""
    if os.path.lexists(path):
        return [path]
    found = []
    for folder in _respelt(path.parent)[:1]:
        names = {_plain(name): name for name in _entries(folder)}
        wanted = _plain(path.name)
        like = [wanted] if wanted in names else difflib.get_close_matches(wanted, list(names)[:_MOST_COMPARED], 3, 0.75)
        found += [folder / names[name] for name in like]
    return found


def near_names(path: Path, root: Path, folders: Folders) -> list[Path]:
    """The likeliest first."""
    beside = _respelt(path) if len(path.parts) < 100 else []
    if beside and _plain(str(beside[0])) == _plain(str(path)):
        return beside[:1]
    wanted, elsewhere = _plain(path.name), set[str]()
    for name in folders.files(root).names():
        if wanted in (lowered := name.lower() if name.isascii() else _plain(name)):
            parts = lowered.split("/")
            elsewhere.update("/".join(name.split("/")[: n + 1]) for n, part in enumerate(parts) if part == wanted)

    def shared_ending(name: str) -> tuple[int, int, str]:
        return -len(os.path.commonprefix([name[::-1], str(path)[::-1]])), len(name), name

    moved = [root / name for name in sorted(elsewhere, key=shared_ending)[:_OFFERED] if os.path.lexists(root / name)]
    return list(dict.fromkeys([*moved[:2], *beside, *moved]))[:_OFFERED]

"""Lasting remarks on files and folders, shared by a project's sessions and flagged once the file has changed."""

from __future__ import annotations

import json
import os

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files import disk
from paneldeck.panels.world import World

_FILE = "descriptions.json"
_MAX_CHARS = 160


def _load(world: World) -> dict[str, tuple[str, str]]:
    """Read the stored remarks. Each path maps to its remark and the digest that the file had then."""
    path = world.project_state / _FILE
    try:
        return msgspec.json.decode(world.documents.read(path, str(path)).data, type=dict[str, tuple[str, str]])
    except disk.Missing:
        return {}
    except msgspec.DecodeError as error:
        raise Problem(f"{path} is damaged ({error}). Fix or delete it.") from None


def _digest(world: World, path: str) -> str:
    """Return the file's digest, or an empty string for a folder or a file that cannot be read."""
    try:
        return "" if path.endswith("/") else world.digest_of(path)
    except Problem:
        return ""


def descriptions(world: World) -> dict[str, str]:
    """Return the remarks by path, each flagged if its file has changed since it was written."""
    try:
        stored = _load(world) if os.access(f"{world.project_state}/{_FILE}", os.F_OK) else {}
    except Problem:
        return {}  # `describe` reports it, and never overwrites it
    return {
        path: text + (" (changed since)" if digest != _digest(world, path) else "")
        for path, (text, digest) in stored.items()
    }


def describe(world: World, path: str, text: str) -> None:
    """Set the remark on a path. A folder's path ends with a slash. Empty text removes the remark."""
    stored = _load(world)
    remark = one_line(world.secrets.mask(text), _MAX_CHARS)
    stored[path] = (remark, _digest(world, path))
    data = json.dumps({path: entry for path, entry in stored.items() if entry[0]}, indent=1).encode()
    disk.write(world.project_state / _FILE, data, _FILE, mode=0o600)

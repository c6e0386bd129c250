"""Lets package managers use their caches in the sandbox, without a way to poison the user's own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

# The variable that moves each cache, and its usual place in the home folder.
_CACHES = {
    "PIP_CACHE_DIR": ".cache/pip",
    "UV_CACHE_DIR": ".cache/uv",
    "GOCACHE": ".cache/go-build",
    "npm_config_cache": ".npm",
    "CARGO_HOME": ".cargo",
}
# With these, cargo builds from the crates that it has downloaded. It unpacks them beside the links.
_CARGO_READS = ("config.toml", "config", "registry/index", "registry/cache", "git/db")


def _general_cache(environment: Mapping[str, str]) -> str:
    return environment.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")


def _usual_places(environment: Mapping[str, str]) -> dict[str, Path]:
    """Return the real path of each cache, by the variable that moves it."""
    home = Path(os.path.expanduser("~"))
    general = _general_cache(environment)
    places = {name: environment.get(name) or home / usual.replace(".cache", general) for name, usual in _CACHES.items()}
    return {name: Path(os.path.realpath(place)) for name, place in places.items()}


def existing(environment: Mapping[str, str]) -> list[Path]:
    """Return the cache folders for an overlay to cover: a command reads them, and its writes end with it."""
    general = Path(os.path.realpath(_general_cache(environment)))
    folders = set(filter(os.path.isdir, [general, *_usual_places(environment).values()]))
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def private(environment: Mapping[str, str], writable: Sequence[Path], temp: Path, seen_as: Path) -> dict[str, str]:
    """Return the variables that move each cache that is not `writable` into the session's temporary folder."""
    moved = {}
    for name, place in _usual_places(environment).items():
        if not any(map(place.is_relative_to, writable)):
            moved[name] = f"{seen_as}/.caches/{place.name}"
            if name == "CARGO_HOME":
                _link_downloads(place, temp / ".caches" / place.name)
    return moved


def _link_downloads(source: Path, target: Path) -> None:
    for name in _CARGO_READS:
        link = target / name
        if (source / name).exists() and os.path.realpath(link.parent) == str(link.parent):
            with contextlib.suppress(OSError):  # an earlier command has it
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source / name)

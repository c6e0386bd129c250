"""Reads the files that people write, however their editor saved them, and finds the line that a complaint is about."""

from __future__ import annotations

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import split_lines, without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode

MAX_BYTES = 1_000_000
_STRING = r'("(?:[^"\\\n]|\\.)*+")'
_COMMENT, _LAST_COMMA = re.compile(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)"), re.compile(rf"{_STRING}|,(?=\s*+[\]}}])")


def text_of(path: Path, limit: int = MAX_BYTES) -> str:
    """Return a file's text. A missing one is empty, as is an empty folder, which release 0.2 left after a kill."""
    if os.path.isdir(path) and not os.listdir(path):
        return ""
    try:
        return "\n".join(split_lines(without_surrogates(decode(disk.read(path, str(path), limit), str(path)).text)))
    except disk.Missing:
        return ""


def text_if_there(path: Path) -> str | None:
    """Read a file whose absence lifts restrictions. Return None only if it is plainly not there."""
    try:
        os.lstat(path)
        if not os.path.exists(path):
            raise Problem(f"{path} links to {os.readlink(path)}, which cannot be reached.")
        return text_of(path)
    except OSError as error:
        if isinstance(error, PermissionError) and os.path.isdir(path.parent):
            raise Problem(f"Cannot read {path}: {error.strerror}.") from None
        return None


def without_comments(text: str) -> str:
    """Each line stays where it was, so that an error can name it."""
    return _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)


def _joined(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A second `deny` or `hooks` adds to the first, where JSON would drop that."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        old = found.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = _joined([*old.items(), *value.items()])
        elif isinstance(old, list) and key != "args":
            value = [*old, *(value if isinstance(value, list) else [value])]
        found[key] = value
    return found


def object_in(path: Path, text: str) -> dict[str, Any]:
    """TOML, or else JSON with comments and trailing commas."""
    try:
        if path.suffix == ".toml":
            return tomllib.loads(text)
        plain = _LAST_COMMA.sub(lambda match: match[1] or "", without_comments(text))
        found = json.loads(plain, object_pairs_hook=_joined) if plain.strip() else {}
    except json.JSONDecodeError as error:
        raise Problem(f"{path}, line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        place, reason = re.search(r" \(at line (\d+).*", str(error)), re.sub(r" \(at .*", "", str(error))
        raise Problem(f"{path}, line {place[1] if place else text.count(chr(10)) + 1}: {reason}.") from None
    if not isinstance(found, dict):
        raise Problem(f"{path}, line 1: expected an object, in braces.")
    return found


def plain_key(key: str) -> str:
    return re.sub(r"[_ -]", "", key.lower())


def member(holder: dict[str, Any], name: str, default: Any = None) -> Any:
    """Whatever the key's letter case, and with or without underscores."""
    return _joined([(name, value) for key, value in holder.items() if plain_key(key) == plain_key(name)]).get(
        name, default
    )


def place_of(path: Path, text: str, *trail: object) -> str:
    """The file and the line at which the last of these keys or values stands, after those before it."""
    at, lowered = 0, text.lower()
    for each in trail:
        spellings = (json.dumps(each, ensure_ascii=False), json.dumps(each), f"'{each}'", f".{each}", str(each))
        at = next((found for spelt in spellings if (found := lowered.find(spelt.lower(), at)) >= 0), at)
    return f"{path}, line {lowered.count(chr(10), 0, at) + 1}"

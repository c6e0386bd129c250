"""Reads the files that users write, however their editor saved them, and finds the line that an error is about."""

from __future__ import annotations

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import named, split_lines, without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode

MAX_BYTES = 1_000_000
_STRING = r'("(?:[^"\\\n]|\\.)*+")'
# Each of these matches a whole string first, as group 1, so that nothing inside a string is touched.
_COMMENT = re.compile(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])")
_BACKSLASH_ADVICE = "Write each backslash twice"
_ADVICE = {  # for the parsers' messages that do not say what is wrong
    "Invalid value": "Put text in quotes, and write true and false in lower case",
    "Invalid hex value": _BACKSLASH_ADVICE,
    "Unescaped '\\' in a string": _BACKSLASH_ADVICE,
    "Invalid \\escape": _BACKSLASH_ADVICE,
    "Invalid \\uXXXX escape": _BACKSLASH_ADVICE,
    "Extra data": "The whole file must be one object, in braces",
}


def text_of(path: Path, limit: int = MAX_BYTES) -> str:
    """Return a file's text. A missing one is empty, as is an empty folder, which release 0.2 left after a kill."""
    if os.path.isdir(path) and not os.listdir(path):
        return ""
    try:
        data = disk.read(path, str(path), limit)
    except disk.Missing:
        return ""
    text = without_surrogates(decode(data, str(path)).text)
    return "\n".join(split_lines(text))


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
    """Remove the comments from JSON. Each line stays where it was, so that an error can name it."""
    return _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)


def _merge_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object in which a second `deny` or `hooks` adds to the first, where plain JSON would drop the first."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        old = found.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = _merge_repeated_keys([*old.items(), *value.items()])
        elif isinstance(old, list) and key != "args":
            value = [*old, *(value if isinstance(value, list) else [value])]
        found[key] = value
    return found


def object_in(path: Path, text: str) -> dict[str, Any]:
    """Parse a `.toml` file as TOML, and any other as JSON with comments and trailing commas."""
    try:
        if path.suffix == ".toml":
            return tomllib.loads(text)
        plain = _LAST_COMMA.sub(lambda match: match[1] or "", without_comments(text))
        found = json.loads(plain, object_pairs_hook=_merge_repeated_keys) if plain.strip() else {}
    except json.JSONDecodeError as error:
        raise _syntax_error(path, error.msg, error.doc, error.lineno, error.colno) from None
    except (ValueError, RecursionError) as error:
        reason, _, place = str(error).partition(" (at ")
        if position := re.match(r"line (\d+), column (\d+)", place):
            raise _syntax_error(path, reason, text, int(position[1]), int(position[2])) from None
        last_line = text.count("\n") + 1
        raise Problem(f"{path}, line {last_line}: {reason}.") from None
    if not isinstance(found, dict):
        raise Problem(f"{path}, line 1: expected an object, in braces.")
    return found


def _syntax_error(path: Path, reason: str, text: str, line: int, column: int) -> Problem:
    """Explain a parser's message. The line is not quoted, since it may hold a secret."""
    character = text.split("\n")[line - 1][column - 1 : column]
    if character == "`" or not character.isascii():  # as pasted from a web page or a chat
        reason += f": {named(character)} does not belong there"
    elif reason in _ADVICE:
        reason += f". {_ADVICE[reason]}"
    return Problem(f"{path}, line {line}: {reason}.")


def plain_key(key: str) -> str:
    """Return the key in lower case, without underscores, spaces and hyphens."""
    return re.sub(r"[_ -]", "", key.lower())


def member(holder: dict[str, Any], name: str, default: Any = None) -> Any:
    """Return the value of a key, comparing keys by `plain_key`. Several that match are merged."""
    matching = [(name, value) for key, value in holder.items() if plain_key(key) == plain_key(name)]
    return _merge_repeated_keys(matching).get(name, default)


def as_list(value: object) -> list[Any]:
    """Return a list as it is, None as an empty list, and any other value as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def place_of(path: Path, text: str, *trail: object) -> str:
    """Return "FILE, line N" for the last key or value in `trail`. Each is searched for from the one before it."""
    lowered = text.lower()
    position = 0
    for item in trail:
        forms = (json.dumps(item, ensure_ascii=False), json.dumps(item), f"'{item}'", f".{item}", str(item))
        for form in forms:
            found = lowered.find(form.lower(), position)
            if found >= 0:
                position = found
                break
    line = lowered.count("\n", 0, position) + 1
    return f"{path}, line {line}"

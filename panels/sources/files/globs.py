"""Matches paths against globs as users and models write them."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path
from typing import Protocol

from paneldeck.panels.base.errors import Problem

MAX_CHARS = 2_000
# A comma outside braces and brackets, or a space before a glob.
_SEPARATOR = re.compile(r"\s*,\s*(?![^{]*\})(?![^\[]*\])|\s+(?=[!*])")


def _variants(glob: str) -> list[str]:
    """Return the patterns that one glob stands for.

    As in .gitignore, a glob with no slash inside holds at any depth, and a folder stands for all within it.
    """
    prefix = "" if "/" in glob.rstrip("/") else "**/"
    glob = glob.removeprefix("./").strip("/")
    literal_brackets = re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", glob)  # `[lang]` is more often a folder than a set
    return [prefix + form + suffix for form in {glob, literal_brackets} for suffix in ("", "/**")]


class Matcher(Protocol):
    def __call__(self, *spellings: str) -> bool:
        """Tell whether a path is wanted. It may be passed in several forms, such as relative to two folders."""


def _split_globs(text: str) -> list[str]:
    return [glob for glob in _SEPARATOR.split(text.strip()) if glob]


def _sign(glob: str) -> str:
    return "!" if glob.startswith("!") else ""


def from_folder(text: str, root: Path) -> tuple[Path | None, str]:
    """Rewrite the absolute globs in the text to start from one folder. Return that folder and the new text.

    The folder is None if it is the root, which it is unless a glob leads outside.
    """
    signed = [(_sign(glob), os.path.expanduser(glob.removeprefix("!"))) for glob in _split_globs(text)]
    absolute = {}
    for _, glob in signed:
        if not glob.startswith("/"):
            continue
        folder, rest = _split_at_folder(glob)
        # A leading slash may also mean the root, as in .gitignore's `/lib/*.py`.
        from_root = folder == Path("/") or (root / glob.split("/")[1]).is_dir()
        if folder.is_relative_to(root) or not from_root:
            absolute[glob] = folder, rest
    if not absolute:
        return None, text
    folders = [folder for folder, _ in absolute.values()]
    inside = all(folder.is_relative_to(root) for folder in folders)
    base = root if inside else Path(os.path.commonpath(folders))
    rewritten = {glob: f"/{(folder / rest).relative_to(base)}" for glob, (folder, rest) in absolute.items()}
    new_text = ",".join(sign + rewritten.get(glob, glob) for sign, glob in signed)
    return (None if inside else base), new_text


def _split_at_folder(glob: str) -> tuple[Path, str]:
    """Split an absolute glob into the real path of the deepest folder that it names outright, and the rest."""
    path = Path(glob)
    folder = next(candidate for candidate in (path, *path.parents) if os.path.isdir(candidate))
    rest = "**" if folder == path else str(path.relative_to(folder))
    return Path(os.path.realpath(folder)), rest


@functools.lru_cache(maxsize=64)
def glob_matcher(text: str) -> Matcher:
    """Compile globs with commas between them. `{a,b}` is a choice, and `!` marks a glob to leave out.

    A text with no glob matches everything.
    """
    globs = _split_globs(text[:MAX_CHARS])
    if not globs:
        return lambda *_: True
    from wcmatch import _wcparse, glob

    if not text.lstrip().startswith("!"):
        globs.append(text.strip())  # a name may itself hold a comma
    wanted = [variant for one in globs if not one.startswith("!") for variant in _variants(one)]
    unwanted = [variant for one in globs if one.startswith("!") for variant in _variants(one[1:])]
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB
    try:
        if len(text) <= MAX_CHARS:
            is_wanted = glob.compile(wanted or ["**"], flags=flags).match
            is_unwanted = glob.compile(unwanted, flags=flags).match
            return lambda *spellings: any(map(is_wanted, spellings)) and not any(map(is_unwanted, spellings))
    except (_wcparse.PatternLimitException, re.error):
        pass
    raise Problem(f"The glob {text[:60]!r} is too long, or has too many choices. Use a simpler one.")


@functools.lru_cache(maxsize=256)
def anchored_matcher(globs: tuple[str, ...]) -> Matcher:
    """Compile globs that each start at the top folder, whether or not they have a slash."""
    anchored = [_sign(glob) + "/" + glob.lstrip("!").removeprefix("./").lstrip("/") for glob in globs]
    return glob_matcher(",".join(anchored))

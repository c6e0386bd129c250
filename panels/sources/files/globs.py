"""Matches paths against globs as people and models write them."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path
from typing import Protocol

from paneldeck.panels.base.errors import Problem

MAX_CHARS = 2_000
_BETWEEN = re.compile(r"\s*,\s*(?![^{]*\})(?![^\[]*\])|\s+(?=[!*])")  # a comma outside braces, or a space before a glob


def _spellings(glob: str) -> list[str]:
    """As in .gitignore, a glob with no slash inside holds at any depth, and a folder stands for all within it."""
    anchored = "/" in glob.rstrip("/")
    glob = glob.removeprefix("./").strip("/")
    globs = {glob, re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", glob)}  # `[lang]` is more often a folder than a set of letters
    return [f"{'' if anchored else '**/'}{each}{inside}" for each in globs for inside in ("", "/**")]


class Matcher(Protocol):
    def __call__(self, *spellings: str) -> bool:
        """Whether a path is wanted, given one or more of its spellings, such as from two folders."""


def _each(text: str) -> list[str]:
    return [glob for glob in _BETWEEN.split(text.strip()) if glob]


def from_folder(text: str, root: Path) -> tuple[Path | None, str]:
    """Spells absolute globs from the root or, if they lead outside it, from the folder that is given with them."""
    signed = [("!" * glob.startswith("!"), os.path.expanduser(glob.removeprefix("!"))) for glob in _each(text)]
    absolute = {}
    for glob in (glob for _, glob in signed if glob.startswith("/")):
        folder, rest = _real(glob)
        anchored = folder == Path("/") or (root / glob.split("/")[1]).is_dir()  # as `/lib/*.py` is in .gitignore
        if folder.is_relative_to(root) or not anchored:
            absolute[glob] = folder, rest
    if not absolute:
        return None, text
    inside = all(folder.is_relative_to(root) for folder, _ in absolute.values())
    base = root if inside else Path(os.path.commonpath([folder for folder, _ in absolute.values()]))
    spelt = {glob: f"/{(folder / rest).relative_to(base)}" for glob, (folder, rest) in absolute.items()}
    return None if inside else base, ",".join(sign + spelt.get(glob, glob) for sign, glob in signed)


def _real(glob: str) -> tuple[Path, str]:
    """The deepest folder that the glob names outright, and the rest of it."""
    folder = next(each for each in (Path(glob), *Path(glob).parents) if os.path.isdir(each))
    return Path(os.path.realpath(folder)), "**" if folder == Path(glob) else str(Path(glob).relative_to(folder))


@functools.lru_cache(maxsize=64)
def glob_matcher(text: str) -> Matcher:
    """Takes several globs with commas between, `{a,b}`, and `!` before those to leave out. None matches everything."""
    if not (globs := _each(text[:MAX_CHARS])):
        return lambda *_: True
    from wcmatch import _wcparse, glob

    globs += [] if text.lstrip().startswith("!") else [text.strip()]  # a name may itself hold a comma
    wanted = [each for one in globs if one[0] != "!" for each in _spellings(one)]
    unwanted = [each for one in globs if one[0] == "!" for each in _spellings(one[1:])]
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB
    try:
        if len(text) <= MAX_CHARS:
            yes, no = (glob.compile(each, flags=flags).match for each in (wanted or ["**"], unwanted))
            return lambda *spellings: any(map(yes, spellings)) and not any(map(no, spellings))
    except (_wcparse.PatternLimitException, re.error):
        pass
    raise Problem(f"The glob {text[:60]!r} is too long, or has too many choices. Give a simpler one.")


@functools.lru_cache(maxsize=256)
def anchored_matcher(globs: tuple[str, ...]) -> Matcher:
    """Each glob starts at the top, whether or not it has a slash."""
    signed = ("!" * each.startswith("!") + "/" + each.lstrip("!").removeprefix("./").lstrip("/") for each in globs)
    return glob_matcher(",".join(signed))

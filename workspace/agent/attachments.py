"""What a message brings with it: `@paths`, long pastes and dragged images."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

from paneldeck.panels import image, rules
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import some
from paneldeck.panels.sources.files.globs import from_folder, glob_matcher
from paneldeck.panels.world import World
from paneldeck.tools import project, reading
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.front_end import EventBus

MENTION = re.compile(r"""(?<!\S)@(?:"([^"\n]+)"|(\S+))""")
_RANGE = re.compile(r"(.+):(\d{1,9})(?:-(\d{0,9}))?")
_MOST, _MOST_FILES = 20, 200
_SUFFIX = "(?:" + "|".join(map(re.escape, image.SUFFIXES)) + ")"
# As terminals write a dragged file: quoted, with backslashes, as an address, or just as it is.
_DRAGGED = re.compile(rf"""(?<![^\s'"(])(file://(?:localhost)?)?(~?/[^\n\0]{{1,500}}?{_SUFFIX})(?![\w/]|\.\w)""", re.I)


class Prompt(str):
    """A message that knows where its text came from."""

    piped = ""  # the part of it that came on stdin


class Typed(Prompt):
    """A message as the person typed it. Only there does a bare path attach an image, which may lie anywhere."""


class Expanded(Prompt):
    """A command's text, whose own files have been opened. Only the person's `arguments` attach more."""

    arguments: str

    def __new__(cls, text: str, arguments: str) -> Expanded:
        made = super().__new__(cls, text)
        made.arguments = arguments
        return made


def opening(context: Context, target: str) -> Outcome:
    """`target` is a folder, or PATH, PATH:A, PATH:A- or PATH:A-B."""
    real = context.world.resolve(target)
    if os.path.isdir(real):
        project.tree(context, "open", target)
        return f"{target} is open in the tree (P5)."
    if os.path.lexists(real) or not (match := _RANGE.fullmatch(target)):
        return reading.open_page(context, target)
    end = match[2] if match[3] is None else match[3]
    if end and int(end) < int(match[2]):
        raise Problem(f"The range {match[2]}-{end} of {match[1]} ends before it starts.")
    return reading.open_page(context, match[1], int(match[2]), int(end) if end else None)


def attaching(context: Context, target: str) -> Outcome:
    """As `opening`, but a folder gives a listing of all the files below it."""
    if os.path.isdir(context.world.resolve(target)):
        return reading.search(context, path=target)
    return opening(context, target)


def exists(world: World, target: str) -> bool:
    """With or without its range."""
    return any(os.path.exists(world.resolve(name)) for name in _names(target))


def is_glob(world: World, target: str) -> bool:
    return bool(re.search(r"[*?\[{]", target)) and not exists(world, target)


def expanded(world: World, glob: str) -> list[str]:
    folder, relative = from_folder(glob, world.root)
    start = folder or world.root
    paths = (start / name for name in world.folders.files(start).names() if glob_matcher(relative)(name))
    if not (found := [world.name(path) for path in paths if path.is_file() and not path.is_symlink()]):
        raise Problem(f"No file matches {glob}. A glob passes over links, and what git ignores.")
    if len(found) > _MOST_FILES:
        raise Problem(f"{glob} matches {len(found):,} files, over the limit of {_MOST_FILES}. /find lists them.")
    return found


def _names(target: str) -> list[str]:
    ranged = _RANGE.fullmatch(target)
    return [name for name in (target, ranged and ranged[1]) if name and "\0" not in name and name.strip()]


def targets_in(world: World, events: EventBus, text: str) -> list[str]:
    if isinstance(text, Expanded):  # `@$1` is a mention once it has been filled in
        text = " ".join([text.arguments, *(f"@{word}" for word in text.arguments.split() if f"@{word}" in text)])
    found = list(
        dict.fromkeys([*_mentioned(world, events, text), *(_dragged(events, text) if isinstance(text, Typed) else ())])
    )
    if left := found[_MOST:]:
        events.notice(f"A message attaches at most {_MOST} paths, so not {some(left, 3)}. /open takes globs.")
    return found[:_MOST]


def _mentioned(world: World, events: EventBus, text: str) -> list[str]:
    """Only what exists in the project: `@someone` and `@decorator` are ordinary words."""
    found = []
    for match in list(MENTION.finditer(text))[:1_000]:
        word = match[1] or match[2]
        for target in (word, word.rstrip(".,;:!?)'\"")):
            places = (world.resolve(name) for name in _names(target))
            if any(os.path.exists(real) and real.is_relative_to(world.root) for real in places):
                found.append(target)
                break
        else:
            named = (rule.path for rule in rules.general(world)[0] if rule.when != "always")
            if rule := next((path for path in named if target.lower() in (path.stem.lower(), path.name.lower())), None):
                found.append(str(rule))
            elif re.fullmatch(r"[\w./-]+\.[a-z]{1,4}(:[\d-]+)?|[\w.-]+/([\w.-]+/)*", target):
                events.notice(f"@{target} is no file or folder in this project, so nothing was attached for it.")
    return found


def _dragged(events: EventBus, text: str) -> list[str]:
    found, start, missing = [], 0, dict[int, str]()
    for _ in range(1_000):
        if not (match := _DRAGGED.search(text, start)):
            break
        path = unquote(match[2]) if match[1] else match[2]
        spellings = (path, re.sub(r"\\(.)", r"\1", path), path.replace("'\\''", "'"))
        real = next((each for each in spellings if os.path.isfile(os.path.expanduser(each))), None)
        found += [real] if real else []
        missing[match.end()] = "" if real else path
        start = match.end() if real else match.start() + 1
    if names := list(filter(None, missing.values())):
        events.notice(f"No image was attached for {some(names, 3)}: there is no such file on this machine.")
    return found

"""What a message brings with it: `@paths`, long pastes and dragged images."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

from paneldeck.panels import image, paste_chips, rules
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first
from paneldeck.panels.sources.files.globs import from_folder, glob_matcher
from paneldeck.panels.world import World
from paneldeck.tools import project, reading
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.front_end import EventBus

MENTION = re.compile(r"""(?<!\S)@(?:"([^"\n]+)"|(\S+))""")
_RANGE = re.compile(r"(.+):(\d{1,9})(?:-(\d{0,9}))?")
_MAX_ATTACHMENTS = 20  # in one message
_MAX_GLOB_FILES = 200
_MAX_CANDIDATES = 1_000  # mentions, or paths of images, that are examined in one message
_LOOKS_LIKE_A_PATH = re.compile(r"[\w./-]+\.[a-z]{1,4}(:[\d-]+)?|[\w.-]+/([\w.-]+/)*")
_SUFFIX = "(?:" + "|".join(map(re.escape, image.SUFFIXES)) + ")"
# As terminals write a dragged file: quoted, with backslashes, as an address, or just as it is.
_DRAGGED = re.compile(rf"""(?<![^\s'"(])(file://(?:localhost)?)?(~?/[^\n\0]{{1,500}}?{_SUFFIX})(?![\w/]|\.\w)""", re.I)


class Prompt(str):
    """A message that knows where its text came from."""

    piped = ""  # the part of it that came on stdin
    typed = ""  # the command that it was made from


class Typed(Prompt):
    """A message as the user typed it. Only there does a bare path attach an image, which may lie anywhere."""

    is_claimed = False  # the agent has begun to take it, so it cannot be taken back


class Expanded(Prompt):
    """A command's text, whose own files have been opened. Only the user's `arguments` attach more."""

    arguments: str

    def __new__(cls, text: str, arguments: str) -> Expanded:
        made = super().__new__(cls, text)
        made.arguments = arguments
        return made


def opening(context: Context, target: str) -> Outcome:
    """Open a target, which is a folder, or PATH, PATH:A, PATH:A- or PATH:A-B."""
    real = context.world.resolve(target)
    if os.path.isdir(real):
        project.tree(context, "open", target)
        return f"{target} is open in the tree (P5)."
    match = _RANGE.fullmatch(target)
    if os.path.lexists(real) or not match:
        return reading.open_page(context, target)
    path, start, end = match.groups()
    if end is None:  # PATH:A is one line
        end = start
    if end and int(end) < int(start):
        raise Problem(f"The range {start}-{end} of {path} ends before it starts.")
    return reading.open_page(context, path, int(start), int(end) if end else None)


def attaching(context: Context, target: str) -> Outcome:
    """Open a target as `opening` does, except that a folder becomes a listing of all the files below it."""
    if os.path.isdir(context.world.resolve(target)):
        return reading.search(context, path=target)
    return opening(context, target)


def exists(world: World, target: str) -> bool:
    """Tell whether the target names something that exists, with or without its range."""
    return any(os.path.exists(world.resolve(name)) for name in _possible_paths(target))


def is_glob(world: World, target: str) -> bool:
    return bool(re.search(r"[*?\[{]", target)) and not exists(world, target)


def expanded(world: World, glob: str) -> list[str]:
    """Return the names of the files that a glob matches. Raise `Problem` if there are none, or too many."""
    folder, relative = from_folder(glob, world.root)
    start = folder or world.root
    paths = (start / name for name in world.folders.files(start).names() if glob_matcher(relative)(name))
    found = [world.name(path) for path in paths if path.is_file() and not path.is_symlink()]
    if not found:
        raise Problem(f"No file matches {glob}. A glob skips links and files that git ignores.")
    if len(found) > _MAX_GLOB_FILES:
        raise Problem(f"{glob} matches {len(found):,} files, over the limit of {_MAX_GLOB_FILES}. /find lists them.")
    return found


def _possible_paths(target: str) -> list[str]:
    """Return the paths that a target may mean: all of it, and the part before its range."""
    names = [target]
    if ranged := _RANGE.fullmatch(target):
        names.append(ranged[1])
    return [name for name in names if name.strip() and "\0" not in name]


def targets_in(world: World, events: EventBus, text: str) -> list[str]:
    """Return the paths that a message attaches, and tell the user of any that are left out."""
    if isinstance(text, Expanded):  # `@$1` is a mention once it has been filled in
        filled_in = [f"@{word}" for word in text.arguments.split() if f"@{word}" in text]
        text = " ".join([text.arguments, *filled_in])
    targets = _mentioned(world, events, text)
    if isinstance(text, Typed):
        targets += _dragged(events, text)
    targets += _pasted_images(world, events, text)
    targets = list(dict.fromkeys(targets))
    if left_out := targets[_MAX_ATTACHMENTS:]:
        names = join_first(left_out, 3)
        events.notice(f"A message attaches at most {_MAX_ATTACHMENTS} paths. Left out: {names}. /open takes globs.")
    return targets[:_MAX_ATTACHMENTS]


def _mentioned(world: World, events: EventBus, text: str) -> list[str]:
    """Return the `@paths` that exist in the project or name a rule. `@someone` and `@decorator` are ordinary words."""
    found = []
    for match in list(MENTION.finditer(text))[:_MAX_CANDIDATES]:
        word = match[1] or match[2]
        unpunctuated = word.rstrip(".,;:!?)'\"")
        if _is_in_project(world, word):
            found.append(word)
        elif _is_in_project(world, unpunctuated):
            found.append(unpunctuated)
        elif rule_path := _rule_named(world, unpunctuated):
            found.append(rule_path)
        elif _LOOKS_LIKE_A_PATH.fullmatch(unpunctuated):
            events.notice(f"@{unpunctuated} is not a file or folder in this project, so nothing was attached for it.")
    return found


def _is_in_project(world: World, target: str) -> bool:
    paths = (world.resolve(name) for name in _possible_paths(target))
    return any(os.path.exists(path) and world.reach().reads(path) for path in paths)


def _rule_named(world: World, name: str) -> str | None:
    """Return the path of the rule with that name, unless the rule is always in the prompt."""
    for rule in rules.general(world)[0]:
        if rule.when != "always" and name.lower() in (rule.path.stem.lower(), rule.path.name.lower()):
            return str(rule.path)
    return None


def _pasted_images(world: World, events: EventBus, text: str) -> list[str]:
    """Return the images that the text has chips for, and tell the user of those that are no longer stored."""
    paths = {chip[0]: paste_chips.path_of_image(world, chip) for chip in paste_chips.IMAGE_CHIP.finditer(text)}
    if missing := [chip for chip, path in paths.items() if not path.is_file()]:
        events.notice(f"No image was attached for {join_first(missing, 3)}: it is not stored in this project.")
    return [str(path) for chip, path in paths.items() if chip not in missing]


def _dragged(events: EventBus, text: str) -> list[str]:
    """Return the images that the text names by path, and tell the user of those that do not exist."""
    found = []
    missing: dict[int, str] = {}  # by where the path ends, since a shorter path with the same end may yet exist
    start = 0
    for _ in range(_MAX_CANDIDATES):
        match = _DRAGGED.search(text, start)
        if not match:
            break
        path = unquote(match[2]) if match[1] else match[2]
        readings = (path, re.sub(r"\\(.)", r"\1", path), path.replace("'\\''", "'"))
        existing = next((each for each in readings if os.path.isfile(os.path.expanduser(each))), None)
        if existing:
            found.append(existing)
            missing.pop(match.end(), None)
            start = match.end()
        else:
            missing[match.end()] = path
            start = match.start() + 1
    if missing:
        names = join_first(list(missing.values()), 3)
        events.notice(f"No image was attached for {names}: there is no such file on this machine.")
    return found

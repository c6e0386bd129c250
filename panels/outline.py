"""A large file, as the model first meets it: its opening lines, and where each definition in the rest lies."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass, field

from paneldeck.panels.base import ranges
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.text import some
from paneldeck.panels.file import File
from paneldeck.panels.sources.documents import grammars
from paneldeck.panels.sources.documents.definitions import Definition, definitions_in, has_definitions
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.panels.world import World

HEAD_LINES = 200
LARGE_LINES, LARGE_TOKENS = 400, 5_000  # a file over both is large
_OUTLINE_SHARE = 0.6  # of the room that a result has


@dataclass(frozen=True)
class Outline(Output):
    """Its title is the file's path."""

    kind: str = field(default="outline", init=False)
    verbatim = ("title",)

    @property
    def question(self) -> str:
        return f"outline {self.title}"

    @property
    def companion(self) -> str:
        return f"file:{self.title}"

    def is_outdated_by(self, change: FileChange) -> bool:
        return change.path == self.title


def is_large(page: File) -> bool:
    return page.total > LARGE_LINES and (page.tokens > LARGE_TOKENS or len(page.lines) < page.total)


def head_of(world: World, document: Document) -> File:
    return File.open(world, str(document.path), 1, HEAD_LINES)


def _lacking(name: str, document: Document) -> str:
    """Why the file's definitions are not known."""
    if not has_definitions(name):
        return "there is no outline for this kind of file"
    return "it is too large for an outline" if len(document.text) > grammars.MAX_CHARS else ""


def _rows(found: list[Definition], depth: int) -> str:
    shown = (each for each in found if each.depth <= depth)
    return "\n".join(f"{' ' * each.depth}{ranges.spelt([(each.line, each.end)])} {each.label}" for each in shown)


def of_the_rest(world: World, document: Document, first: int) -> Output:
    name, chars = world.name(document.path), int(world.size_limits.output_chars * _OUTLINE_SHARE)
    rest = f"Lines {first}-{len(document.lines)} of {name} are not shown"
    lacking = _lacking(name, document)
    found = [] if lacking else [each for each in definitions_in(name, document.text) if each.end >= first]
    if not found:
        return Output(name, f"{rest}, and {lacking or 'define nothing'}. Open a range of them, or search.", chars)
    deepest = depth = max(each.depth for each in found)
    while depth and len(_rows(found, depth)) > chars - 200 and sum(each.depth < depth for each in found) > 10:
        depth -= 1
    shallow = " Inner definitions are not listed, but open by name too." if depth < deepest else ""
    text = f"{rest} here. Open a range of them, or one of these by name.{shallow}\n{_rows(found, depth)}"
    return Outline(name, text, chars)


def _meant(found: list[Definition], wanted: str) -> list[Definition]:
    """`wanted` is a name, a name after its holder's, or a row of the outline."""
    bare = wanted.strip().lstrip("# ")
    words = re.sub(r"\(.*\)$", "", bare).split() or [bare]
    paths = [(bare,), tuple(re.split(r"\.|::|#|/", words[-1]))]
    for plain in (str, str.lower):
        for path in (tuple(map(plain, path)) for path in paths):
            named = [each for each in found if tuple(map(plain, each.path[-len(path) :])) == path]
            if named := [each for each in named if len(each.path) == len(path)] or named:
                return named
    return [each for each in found if each.label == bare or each.label.endswith(f" {words[-1]}")]


def definitions_named(world: World, document: Document, wanted: str) -> File:
    """Every definition of that name, as far as a page goes. One at the top of the file wins over inner ones."""
    name = world.name(document.path)
    if lacking := _lacking(name, document):
        raise Problem(f"{name} cannot be opened by name: {lacking}. search for {wanted}, and open a range.")
    found = definitions_in(name, document.text)
    if not (meant := _meant(found, wanted)):
        known = {each.path[-1]: f"{'.'.join(each.path)} (line {each.line})" for each in found}
        like = [known[each] for each in difflib.get_close_matches(wanted.rpartition(".")[2], list(known)[:5_000], 4)]
        advice = f"The nearest: {some(like, 4)}." if like else "search for it."
        raise Problem(f"{name} has no definition of {wanted}. {advice}")
    spans = ranges.merged((each.start, each.end) for each in meant)
    panel = File.of(name, document, reversed(spans), world.numbered_every).as_shown()
    if (page := panel.shrunk(world.size_limits.page_tokens)) is not panel:
        unshown = ranges.spelt(ranges.without(spans, page.spans))[:200]
        raise Problem(f"{wanted} in {name} is more than a page. Open {ranges.spelt(page.spans)[:200]}, then {unshown}.")
    return panel

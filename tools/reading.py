"""Opening and searching files."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from paneldeck.panels import cell_outputs, image, outline
from paneldeck.panels import search as searching
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.file import File
from paneldeck.panels.sources.documents import views
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.panels.sources.files.disk import TooBig
from paneldeck.panels.sources.files.encodings import NotText
from paneldeck.panels.sources.files.globs import from_folder
from paneldeck.panels.world import World
from paneldeck.tools import paths, returning
from paneldeck.tools.context import Context
from paneldeck.tools.tool import tool


def open_page(context: Context, path: str, start_line: int | None = None, end_line: int | None = None) -> Panel:
    """Open an image or a full page of a file, never an outline. This is what a user who opens a file gets."""
    return _page_of(context.world, paths.resolve_with_rules(context, path), path, start_line, end_line)


def _page_of(world: World, real: Path, path: str, start_line: int | None, end_line: int | None) -> Panel:
    paths.must_exist(world, real, path)
    if real.suffix.lower() in image.SUFFIXES:
        return image.Image.open(world, path)
    return File.page_of(world, world.read_permitted(real, path), path, start_line, end_line)


def _list_folder(world: World, real: Path, path: str) -> Output:
    names = [name for name in world.folders.listing(real) if not world.denied(real / name)]
    heading = f"{path} is a folder. Apart from ignored files, it holds{':' if names else ' nothing.'}"
    return Output(f"folder {path}", "\n".join([heading, *names]), world.size_limits.output_chars)


def _advice_for_large(real: Path) -> str:
    if views.form_by_name(real) == "pdf":
        return "Read a part with a command."
    return "search it, or read a part with a command."


@tool("core", "reads")
def open_file(
    context: Context, path: str, start_line: int | None = None, end_line: int | None = None, name: str = ""
) -> Panel | None:
    """Open a text file, notebook or PDF, a range of its lines (from 1, inclusive), a definition or page by name, or
    an image as a panel."""
    world = context.world
    real = paths.readable(context, path)
    if real.is_dir():
        return _list_folder(world, real, path)
    try:
        panel = _page_of(world, paths.with_its_rules(context, real), path, start_line or None, end_line or None)
    except TooBig as problem:
        raise Problem(f"{problem} {_advice_for_large(real)}") from None
    except NotText as problem:
        raise Problem(f"{problem} Look at it with a command.") from None
    if not isinstance(panel, File):
        return panel
    document = world.documents.read(real, path)
    if outputs := cell_outputs.named(world, document, name):
        for output in outputs:
            context.deck.show(output)
        return None
    return _open_text(context, document, panel, name, unranged=not (start_line or end_line))


def _open_text(context: Context, document: Document, panel: File, name: str, unranged: bool) -> Panel | None:
    """Show the page that was opened or, if no range was given, a named part or a large file's head and outline."""
    world = context.world
    if document.flaw:
        context.deck.say(f"{panel.title} is shown as plain text, not as cells: {document.flaw}.")
    outlined = unranged and not name and outline.is_large(panel)
    if unranged and name:
        panel = outline.definitions_named(world, document, name)
    elif outlined:
        panel = outline.head_of(world, document)
    idle = returning.idle_part(context, panel.title)
    if not (idle or outlined):
        return panel
    context.deck.show(replace(panel, edited=idle.edited) if idle else panel)
    returning.bring_back(context, idle, document, panel.spans)
    if not outlined:
        return None
    _, last_shown = panel.spans[0]
    return outline.of_the_rest(world, document, last_shown + 1)


@tool("core", "reads")
def search(tool_context: Context, pattern: str = "", path: str = ".", glob: str = "", context: int = 0) -> Panel:
    """Find lines that match a regex, with context lines round each, in files that match glob. Without a pattern,
    list the files."""
    world = tool_context.world
    outside, glob = from_folder(glob, world.root)
    path = str(outside or path or ".")
    start = paths.readable(tool_context, path)
    paths.must_exist(world, start, path)
    return searching.search(world, searching.Query(pattern, start, glob, context))

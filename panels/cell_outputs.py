"""All the outputs of one cell of a notebook, as snapshots: the notebook's own panel shortens them."""

from __future__ import annotations

import base64
import re

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import plural, without_surrogates
from paneldeck.panels.image import ImageSnapshot, picture_of
from paneldeck.panels.sources.documents import notebook
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.panels.world import World

MAX_IMAGES = 8
_NAME = re.compile(r"outputs?(?: of)?(?: cell)? (\d{1,9})", re.IGNORECASE)


def named(world: World, document: Document, wanted: str) -> list[Panel]:
    """Return the text and the images that a name such as "output 3" means, or none if it is not of that kind."""
    match = _NAME.fullmatch(wanted.strip())
    if not match or document.form != "notebook":
        return []
    name = world.name(document.path)
    number = int(match[1])
    cells = notebook.parse(decode(document.data, name).text).cells
    if not 1 <= number <= len(cells):
        raise Problem(f"{name} has {plural(len(cells), 'cell')}, counted from 1, so there is no cell {number}.")
    cell = cells[number - 1]
    if not cell.outputs:
        raise Problem(f"Cell {number} of {name} has no outputs.")
    title = f"{name} output {number}"
    images, notes = _images(cell, title)
    text = without_surrogates(world.secrets.mask("\n".join([*notebook.output_lines(cell), *notes]), document.path))
    kept = excerpt(text, MAX_CHARS, "a command can read them from the notebook's JSON")
    return [Output(title, kept, world.size_limits.output_chars), *images]


def _images(cell: notebook.Cell, title: str) -> tuple[list[Panel], list[str]]:
    """Return the cell's images, and a note for each that is left out."""
    encoded = []
    for output in cell.outputs:
        encoded += [output.data[kind] for kind in notebook.PICTURE_TYPES if kind in output.data][:1]
    images: list[Panel] = []
    notes = []
    for number, text in enumerate(encoded[:MAX_IMAGES], 1):
        try:
            picture = picture_of(base64.b64decode(str(text)), f"Image {number}")
            images.append(ImageSnapshot(f"{title}, image {number}", picture))
        except ValueError:
            notes.append(f"[Image {number} is damaged.]")
        except Problem as problem:
            notes.append(f"[{problem}]")
    if len(encoded) > MAX_IMAGES:
        notes.append(f"[Of {len(encoded)} images, the first {MAX_IMAGES} are shown. A command can save the others.]")
    return images, notes

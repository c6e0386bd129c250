"""What the editing tools do differently for a notebook, whose text is a view of its cells and never its bytes."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.seen_lines import SeenLines
from paneldeck.panels.sources.documents import notebook, notebook_edits, sections, views
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.tools import splice
from paneldeck.tools.matching import Place
from paneldeck.tools.splice import Piece

_AS_CELLS = "From now on it is shown as cells; open it to see them."


def in_sources(document: Document, places: list[Place]) -> list[Place]:
    """Drop the matches that lie within outputs and markers, unless there are no others."""
    if document.form != "notebook":
        return places
    starts = splice.line_starts(document.decoded.text)
    sources = sections.source_lines(document)
    kept = [place for place in places if any(bisect.bisect(starts, at) in sources for at in _ends(place))]
    return kept or places


def _ends(place: Place) -> tuple[int, int]:
    start, end = place.span
    return start, end - 1


def with_pieces(document: Document, pieces: Sequence[Piece], seen: SeenLines) -> tuple[bytes, list[str]]:
    """Return the notebook's bytes with those spans of its view replaced, and remarks for the model."""
    _check_markers_are_as_seen(document, pieces, seen)
    view = document.decoded.text
    return notebook_edits.edited(document.data, view, splice.spliced_text(view, pieces))


def _check_markers_are_as_seen(document: Document, pieces: Sequence[Piece], seen: SeenLines) -> None:
    """Refuse an edit that quotes a marker which, since the model saw it, may have passed to another cell."""
    starts = splice.line_starts(document.decoded.text)
    shown = set(seen.panel.lines) if seen.panel else set()
    for (start, end), _ in pieces:
        for number in range(bisect.bisect(starts, start), bisect.bisect(starts, end - 1) + 1):
            line = document.lines[number - 1]
            if notebook.CELL_MARKER.match(line) and line in shown:
                if not any(first <= number <= last for first, last, _ in seen.runs):
                    raise Problem(
                        f"{line} may now be another cell than the one that you saw. Open the notebook again, or add "
                        "and delete cells from the bottom up."
                    )


def with_text(old: Document | None, text: str) -> tuple[bytes, list[str]]:
    """Return the bytes for a whole notebook that is given as cells or as JSON, and remarks for the model.

    Raise `Problem` unless they are a valid notebook.
    """
    if text.lstrip().startswith((notebook.HEADING, "[cell")):
        if old and old.form == "notebook":
            return notebook_edits.edited(old.data, old.decoded.text, text)
        return notebook_edits.edited(notebook_edits.EMPTY, "", text)
    data = text.encode()
    flaw = views.view_of(data, "notebook", "The notebook", mask=str).flaw or notebook_edits.schema_flaw(data)
    if flaw:
        raise Problem(
            f"That is not a valid notebook: {flaw}. Nothing was written. In place of JSON you can write its cells, "
            "each after a line [cell: code] or [cell: markdown]."
        )
    if old and old.form == "notebook":
        return data, ["Its outputs and metadata were replaced too. The user's /undo restores them.", _AS_CELLS]
    return data, [_AS_CELLS]


def remarks_on_repair(old: Document, new: Document) -> list[str]:
    """Return a remark on how far an edit has repaired a broken notebook, and none for any other file."""
    if not old.flaw:
        return []
    if new.flaw:
        return [f"It still cannot be read as a notebook: {new.flaw}."]
    if flaw := notebook_edits.schema_flaw(new.data):
        return [f"It can be read now, but is not valid: {flaw}.", _AS_CELLS]
    return ["It is a valid notebook again.", _AS_CELLS]

"""Works out what `edit_file` is to replace when it is given the old text, and with what."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.base.text import unescape_frames
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.tools import line_numbers, matching, mismatch, notebooks, splice
from paneldeck.tools.context import Context
from paneldeck.tools.splice import Piece

_MAX_LINES_NAMED = 20  # in the error for old text that matches several times
_MIN_DISTINCTIVE_CHARS = 20  # new text of up to this length could be in the file by chance


@dataclass(frozen=True)
class Replacement:
    """The pieces of a file's text to replace, and remarks for the model."""

    pieces: list[Piece]
    remarks: tuple[str, ...]


def of_text(
    context: Context, document: Document, old: str, new: str, everywhere: bool, within: Callable[[], Range] | None
) -> Replacement:
    """Work out how to replace `old` with `new`. `within` returns the lines that choose among several matches."""
    text = document.decoded.text
    name = context.world.name(document.path)
    secrets = context.world.secrets
    if old == new:
        raise Problem(f"old_text and new_text are the same, so {name} is unchanged.")
    sent = old.replace("\r\n", "\n")  # it stays masked, so errors may quote it
    unmasked = secrets.unmask(sent, text)
    found, sought = matching.places(text, unmasked)
    if not found and unescape_frames(unmasked) != unmasked:
        sent = unescape_frames(sent)
        new = unescape_frames(new)
        unmasked = unescape_frames(unmasked)
        found, sought = matching.places(text, unmasked)
    if not found:
        raise Problem(_explain_no_match(document, name, sent, new))
    found = notebooks.in_sources(document, found)
    if within and len(found) > 1:
        low, high = splice.span_of_lines(text, *within())
        found = [place for place in found if low <= place.span[0] < high] or found
    place = found[0]
    had_line_numbers = sought != unmasked
    exact = not had_line_numbers and not place.add and bool(splice.occurrences(text[slice(*place.span)], unmasked))
    if len(found) > 1 and not (everywhere and exact):
        raise Problem(_explain_several_matches(text, name, found, exact))
    new, remark = line_numbers.for_writing(new, sent, document.lines, splice.line_of(text, place.span[0]), name)
    new = secrets.unmask(new, text, document.path)
    remarks = [line_numbers.TAKEN_OUT if had_line_numbers else "", remark]
    if not exact:
        fitted = matching.carried_over(text, place, sought, new.replace("\r\n", "\n"))
        if fitted is None:
            why = mismatch.explained(document.lines, line_numbers.stripped(sent))
            raise Problem(f"old_text is indented otherwise in {name}, and new_text cannot be fitted to that. {why}")
        new = fitted
        remarks += matching.remarks_on_match(text, place, sought)
    return Replacement([(span, new) for span in splice.apart([each.span for each in found])], tuple(remarks))


def _explain_no_match(document: Document, name: str, old: str, new: str) -> str:
    already_made = len(new.strip()) > _MIN_DISTINCTIVE_CHARS and new not in old and new in document.text
    hint = " new_text is, so the edit may have been made already." if already_made else ""
    why = mismatch.explained(document.lines, old if _has_own_numbers(document) else line_numbers.stripped(old))
    return f"old_text is not in {name}.{hint} {why}"


def _explain_several_matches(text: str, name: str, found: list[matching.Place], exact: bool) -> str:
    lines = ", ".join(str(splice.line_of(text, place.span[0])) for place in found[:_MAX_LINES_NAMED])
    if len(found) > _MAX_LINES_NAMED:
        lines += " and more"
    if exact:
        return (
            f"old_text is in {name} {len(found)} times, at lines {lines}. Add context, give start_line, or set "
            "replace_all."
        )
    return f"old_text is not in {name} as it was sent, and is like lines {lines}. Copy one exactly."


def _has_own_numbers(document: Document) -> bool:
    return any(line_numbers.number_of(line) is not None for line in document.lines[:1_000])

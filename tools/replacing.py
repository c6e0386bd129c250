"""Works out what `edit_file` is to replace, and with what: by its text, or by lines that the model has seen."""

from __future__ import annotations

from dataclasses import dataclass

from paneldeck.panels.base import ranges
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.base.text import escape_frames, plural, unescape_frames
from paneldeck.panels.file import MAX_LINE, File
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.tools import line_numbers, matching, mismatch, splice
from paneldeck.tools.context import Context
from paneldeck.tools.splice import Span

_LINES_SHOWN_AGAIN = 150  # how far a range that has gone stale is shown
_CONTEXT_LINES = 3  # on each side of that range
_MAX_LINES_NAMED = 20  # in the error for old text that matches several times
_MIN_DISTINCTIVE_CHARS = 20  # new text of up to this length could be in the file by chance


@dataclass(frozen=True)
class Replacement:
    """The spans of a file's text to replace, the text for each of them, and remarks for the model."""

    spans: list[Span]
    new: str
    remarks: tuple[str, ...]


def of_text(
    context: Context, document: Document, old: str, new: str, everywhere: bool, within: Range | None
) -> Replacement:
    """Work out how to replace `old` with `new`. The lines `within` only choose among several matches."""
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
    if within and len(found) > 1:
        low, high = splice.span_of_lines(text, *within)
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
        remarks += matching.slips(text, place, sought)
    return Replacement(splice.apart([each.span for each in found]), new, tuple(dict.fromkeys(remarks)))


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


def of_lines(context: Context, document: Document, span: Range, new: str) -> Replacement:
    """Work out how to replace a range of lines, which the model must have seen under those numbers."""
    first, last = span
    text = document.decoded.text
    name = context.world.name(document.path)
    if not 1 <= first <= last <= len(document.lines):
        total = plural(len(document.lines), "line")
        raise Problem(f"{name} has {total}, so lines {first}-{last} cannot be replaced. Give lines that it has.")
    _check_seen(context, document, span, name)
    old = "\n".join(document.lines[first - 1 : last])
    new, remark = line_numbers.for_writing(new.replace("\r\n", "\n"), old, document.lines, first, name)
    if escape_frames(old) != old:  # the model was shown it escaped
        new = unescape_frames(new)
    start, end = splice.span_of_lines(text, first, last)
    if new and text[end - 1] in "\r\n":
        new = new.removesuffix("\n") + "\n"
    elif new:
        new = new.removesuffix("\n")
    return Replacement([(start, end)], context.world.secrets.unmask(new, text, document.path), (remark,))


def _check_seen(context: Context, document: Document, span: Range, name: str) -> None:
    """Raise `Problem` unless the model had seen those lines whole when it wrote the call, and they have not moved.

    If they have moved or were not shown, the result shows them, so that the model can try again.
    """
    first, last = span
    if any(len(line) > MAX_LINE for line in document.lines[first - 1 : last]):
        raise Problem(f"Some of those lines of {name} are too long to have been shown whole. Give old_text.")
    seen = context.deck.as_seen(f"file:{name}")
    unchanged = seen.followed(document).exact if isinstance(seen, File) else ()
    doubtful = ranges.without([span], unchanged)
    if not doubtful:
        return
    if isinstance(seen, File) and seen.shows(span):
        first, last = seen.moved(span, document)
    first = min(first, len(document.lines))
    show_from = max(1, first - _CONTEXT_LINES)
    show_to = min(last + _CONTEXT_LINES, first + _LINES_SHOWN_AGAIN)
    context.deck.show(File.open(context.world, name, show_from, show_to))
    if (first, last) != span and first <= last:
        doubtful = [span]
        why = f"have changed or moved since you saw them, and are now {first}-{last}"
    elif seen:
        why = "have changed or moved since you saw them, or were not shown"
    else:
        why = "have not been shown to you in its panel"
    raise Problem(
        f"Lines {ranges.format_ranges(doubtful)} of {name} {why}, so nothing was written. Check the numbers above and "
        "send it again, or give old_text. In one reply, replace ranges from the bottom up."
    )

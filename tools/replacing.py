"""Works out what `edit_file` is to replace, and with what: by its text, or by lines that the model has seen."""

from __future__ import annotations

from dataclasses import dataclass

from paneldeck.panels.base import ranges
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.base.text import escape_frames, plural, some, unescape_frames
from paneldeck.panels.file import MAX_LINE, File
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.tools import line_numbers, matching, mismatch, splice
from paneldeck.tools.context import Context
from paneldeck.tools.splice import Span

_LINES_SHOWN_AGAIN = 150


@dataclass(frozen=True)
class Replacement:
    spans: list[Span]
    new: str
    remarks: tuple[str, ...]


def of_text(
    context: Context, document: Document, old: str, new: str, everywhere: bool, within: Range | None
) -> Replacement:
    """`within` only chooses among several matches."""
    text, name, unmask = document.decoded.text, context.world.name(document.path), context.world.secrets.unmask
    if old == new:
        raise Problem(f"old_text and new_text are the same, so {name} is unchanged.")
    sent = old = old.replace("\r\n", "\n")
    found, sought = matching.places(text, old := unmask(old, text))
    if not found and unescape_frames(old) != old:
        sent, new = unescape_frames(sent), unescape_frames(new)
        found, sought = matching.places(text, old := unescape_frames(old))
    if not found:
        there = len(new.strip()) > 20 and new not in sent and new in document.text
        hint = " new_text is, so the edit may have been made already." if there else ""
        why = mismatch.explained(document.lines, sent if _has_own_numbers(document) else line_numbers.stripped(sent))
        raise Problem(f"old_text is not in {name}.{hint} {why}")
    if within and len(found) > 1:
        low, high = splice.span_of_lines(text, *within)
        found = [place for place in found if low <= place.span[0] < high] or found
    exact = sought == old and bool(splice.occurrences(text[slice(*found[0].span)], old)) and not found[0].add
    if len(found) > 1 and not (everywhere and exact):
        lines = some([str(splice.line_of(text, place.span[0])) for place in found[:21]], 20).replace(" 1 more", " more")
        if exact:
            raise Problem(
                f"old_text is in {name} {len(found)} times, at lines {lines}. Add context, give start_line, or set "
                "replace_all."
            )
        raise Problem(f"old_text is not in {name} as it was sent, and is like lines {lines}. Copy one exactly.")
    place = found[0]
    new, remark = line_numbers.for_writing(new, sent, document.lines, splice.line_of(text, place.span[0]), name)
    new, remarks = unmask(new, text, document.path), [line_numbers.TAKEN_OUT if sought != old else "", remark]
    if not exact:
        if (carried := matching.carried_over(text, place, sought, new.replace("\r\n", "\n"))) is None:
            why = mismatch.explained(document.lines, line_numbers.stripped(sent))
            raise Problem(f"old_text is indented otherwise in {name}, and new_text cannot be fitted to that. {why}")
        new, remarks = carried, remarks + matching.slips(text, place, sought)
    return Replacement(splice.apart([each.span for each in found]), new, tuple(dict.fromkeys(remarks)))


def _has_own_numbers(document: Document) -> bool:
    return any(line_numbers.number_of(line) is not None for line in document.lines[:1_000])


def of_lines(context: Context, document: Document, span: Range, new: str) -> Replacement:
    (first, last), text, name = span, document.decoded.text, context.world.name(document.path)
    if not 1 <= first <= last <= len(document.lines):
        total = plural(len(document.lines), "line")
        raise Problem(f"{name} has {total}, so lines {first}-{last} cannot be replaced. Give lines that it has.")
    _check_seen(context, document, span, name)
    old = "\n".join(document.lines[first - 1 : last])
    new, remark = line_numbers.for_writing(new.replace("\r\n", "\n"), old, document.lines, first, name)
    new = unescape_frames(new) if escape_frames(old) != old else new
    start, end = splice.span_of_lines(text, first, last)
    if new and text[end - 1] in "\r\n":
        new = new.removesuffix("\n") + "\n"
    elif new:
        new = new.removesuffix("\n")
    return Replacement([(start, end)], context.world.secrets.unmask(new, text, document.path), (remark,))


def _check_seen(context: Context, document: Document, span: Range, name: str) -> None:
    """The numbers must be those that the model had before it when it wrote the call, and must still hold."""
    if any(len(line) > MAX_LINE for line in document.lines[span[0] - 1 : span[1]]):
        raise Problem(f"Some of those lines of {name} are too long to have been shown whole. Give old_text.")
    seen = context.deck.as_seen(f"file:{name}")
    sure = seen.followed(document).exact if isinstance(seen, File) else ()
    if doubtful := ranges.without([span], sure):
        first, last = seen.moved(span, document) if isinstance(seen, File) and seen.shows(span) else span
        first = min(first, len(document.lines))
        context.deck.show(File.open(context.world, name, max(1, first - 3), min(last + 3, first + _LINES_SHOWN_AGAIN)))
        why = (
            "have changed or moved since you saw them, or were not shown"
            if seen
            else "have not been shown to you in its panel"
        )
        if (first, last) != span and first <= last:
            doubtful, why = [span], f"have changed or moved since you saw them, and are now {first}-{last}"
        raise Problem(
            f"Lines {ranges.spelt(doubtful)} of {name} {why}, so nothing was written. Check the numbers above and "
            "send it again, or give old_text. In one reply, replace ranges from the bottom up."
        )

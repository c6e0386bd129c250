"""Brings the deck up to date with saved edits, and describes them. The model's own text is never echoed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from paneldeck.panels.base import ranges
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.base.text import join_first, plural, split_lines, without_surrogates
from paneldeck.panels.file import File
from paneldeck.panels.sources.documents import syntax
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.panels.sources.secrets.masking import PLACEHOLDER
from paneldeck.tools import notebooks, returning
from paneldeck.tools.context import Context
from paneldeck.tools.pending import PendingEdit

_PLACES_FOLLOWED = 100  # how many of the places that one edit changes are added to the file's panel
_MAX_RANGES = 50  # that are listed for one file
_COUNTABLE_LINES = 5  # a panel has a number at least this often, so counting further is not to be relied on
_MOVED = "Later lines moved: edit those by old_text."


def record(context: Context, edits: Sequence[PendingEdit]) -> None:
    for edit in edits:
        context.deck.seen_lines[edit.name] = edit.seen
        label = f" ({edit.name})" if len(edits) > 1 else ""  # the call's own line names only one file
        if edit.after is None:
            _record_removal(context, edit)
        elif edit.is_whole:
            _record_write(context, edit, edit.after, label)
        else:
            _record_edit(context, edit, edit.after, label)


def _countable_lines(edit: PendingEdit) -> int:
    return 0 if edit.is_recast else _COUNTABLE_LINES


def _record_removal(context: Context, edit: PendingEdit) -> None:
    outcome = f"Moved {edit.name} to {edit.moved_to}." if edit.moved_to else f"Deleted {edit.name}."
    context.deck.say(outcome, outcome)
    card = context.deck.holding(f"file:{edit.name}")
    if card and not card.standing.gone:
        context.deck.retire(card, f"file moved to {edit.moved_to}" if edit.moved_to else "file deleted")
    context.deck.outdate(FileChange(edit.name, edit.before.lines if edit.before else ()))


def _record_write(context: Context, edit: PendingEdit, after: Document, label: str) -> None:
    world = context.world
    last = context.deck.last_known(f"file:{edit.name}")
    whole = [(1, len(after.lines))]
    file_change = FileChange(edit.name, edit.before.lines if edit.before else (), after.lines)
    panel = File.of(edit.name, after, whole, world.numbered_every).shrunk(world.size_limits.page_tokens)
    replaced = [(1, last.total + 1)] if edit.before and isinstance(last, File) else []
    uncounted = [(_countable_lines(edit) + 1, len(after.lines))]
    id = context.deck.put_edited(panel.doubting([*replaced, *uncounted]), whole, file_change)
    remarks = list(edit.remarks)
    if edit.before and edit.before.lines and isinstance(last, File) and last.total > len(last.lines):
        remarks.append(_keep_overwritten(context, edit.before, edit.name, last.total - len(last.lines)))
    _report(context, edit, f"Wrote {id}", label, f": {plural(len(after.lines), 'line')}.", remarks)
    context.deck.outdate(file_change)


def _keep_overwritten(context: Context, old: Document, name: str, unseen: int) -> str:
    """Store a file's old text as a closed panel, and return a remark that says where it is."""
    text = excerpt(old.text, MAX_CHARS, "the user's /undo restores the file")
    id = context.deck.put_away(Output(f"{name} before it was overwritten", text, len(text)))
    return (
        f"It replaced {plural(unseen, 'line')} that you had not seen. page_panel {id} shows the old text, and "
        "the user's /undo restores it."
    )


def _record_edit(context: Context, edit: PendingEdit, after: Document, label: str) -> None:
    changed = [(hunk.new_start + 1, hunk.new_end) for hunk in edit.changes]
    followed = changed[:_PLACES_FOLLOWED]
    idle = returning.idle_part(context, edit.name)
    panel = _edited_panel(context, edit, followed)
    has_moved_lines = any(start != shown_as for start, _, shown_as in panel.copies)
    last = context.deck.last_known(panel.key)
    was_told = isinstance(last, File) and last.doubtful
    panel = panel.doubting((start + _countable_lines(edit), end - 1) for start, end in followed)
    touched = [_or_its_neighbours(span, len(after.lines)) for span in followed]
    file_change = FileChange(edit.name, edit.origin.lines if edit.origin else (), after.lines)
    id = context.deck.put_edited(panel, touched, file_change)
    places = f" in {edit.places} places" if edit.places > 1 else ""
    outcome = f"{places}: {'; '.join([*_where(changed), plural(len(after.lines), 'line')])} in all."
    remarks = [*edit.remarks, _MOVED if has_moved_lines and not was_told else ""]
    _report(context, edit, f"Edited {id}", label, outcome, remarks)
    context.deck.outdate(file_change)
    returning.bring_back(context, idle, after, touched)


def _where(changed: Sequence[Range]) -> list[str]:
    """Say where the file differs, by the line numbers that it has now."""
    places = {
        "new text at": ranges.format_ranges(changed, _MAX_RANGES),
        "lines removed before": ranges.format_ranges(((a, a) for a, b in changed if a > b), _MAX_RANGES),
    }
    return [f"{words} {lines}" for words, lines in places.items() if lines]


def _edited_panel(context: Context, edit: PendingEdit, changed: list[Range]) -> File:
    """Return the file's panel after an edit: the changed lines, and any that were open already."""
    card = context.deck.holding(f"file:{edit.name}")
    last = context.deck.last_known(f"file:{edit.name}")
    is_current = isinstance(last, File) and edit.before is not None and last.digest == edit.before.digest
    if card and isinstance(card.panel, File) and not edit.moved_from:
        return card.panel.followed(edit.document, changed, edit.changes if is_current else None)
    panel = File.of(edit.name, edit.document, changed, context.world.numbered_every)
    return replace(panel, known=is_current and isinstance(last, File) and last.known)


def _or_its_neighbours(span: Range, total: int) -> Range:
    """Return the span or, if it is empty because lines were only removed, the lines either side of it."""
    start, end = span
    return span if start <= end else (max(1, end), min(start, total))


def _report(context: Context, edit: PendingEdit, action: str, label: str, outcome: str, remarks: Sequence[str]) -> None:
    """Describe a write in the result, and warn of any secret that it removed or syntax error that it added."""
    before = edit.origin
    after = edit.document
    if before and "[secret:" in before.text:
        if gone := sorted({*PLACEHOLDER.findall(before.text)} - {*PLACEHOLDER.findall(after.text)}):
            remarks = [*remarks, f"This removed {join_first(gone, 3)} from the file. The user's /undo restores it."]
    if before and not edit.is_whole:
        remarks = [*remarks, *notebooks.remarks_on_repair(before, after)]
    syntax_verdict = syntax.verdict(edit.name, _source_code(before), _source_code(after))
    text = " ".join(filter(None, [f"{action} ({edit.name}){outcome}", *remarks, syntax_verdict]))
    context.deck.say(text, f"{action}{label}{outcome}")


def _source_code(document: Document | None) -> str:
    """Return the text for the syntax check. It is unmasked, since a placeholder is not valid code."""
    text = document.decoded.text if document else ""
    return without_surrogates("\n".join(split_lines(text)) if "\r" in text else text.removesuffix("\n"))

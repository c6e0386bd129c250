"""Changing files. The model's own change updates its panel without an echo, and every result names the path."""

from __future__ import annotations

import contextlib
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.base import ranges
from paneldeck.panels.base.diffs import Edit, hunks, unified
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.base.text import (
    escape_frames,
    join_first,
    plural,
    split_lines,
    unescape_frames,
    without_surrogates,
)
from paneldeck.panels.file import File
from paneldeck.panels.sources.documents import syntax
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.panels.sources.secrets.masking import PLACEHOLDER
from paneldeck.panels.sources.system import working_folder
from paneldeck.tools import line_numbers, paths, replacing, returning, splice
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import tool

_PLACES_FOLLOWED = 100  # how many of the places that one edit changes are added to the file's panel


@contextlib.contextmanager
def _naming_path_in_errors(path: str) -> Iterator[None]:
    """Put the path before the message of any `Problem` that does not name the file already."""
    try:
        yield
    except Problem as problem:
        if re.search(rf"(?<![\w.]){re.escape(os.path.basename(path))}(?!\w)", str(problem)):
            raise
        raise Problem(f"{path}: {problem}") from None


@tool("core", "edits")
def edit_file(
    context: Context,
    path: str,
    *,
    old_text: str = "",
    new_text: str,
    replace_all: bool = False,
    start_line: int | None = None,
    end_line: int | None = None,
) -> None:
    """Replace old_text, which must match once, unless replace_all. Or, without it, lines that you have seen
    since they last moved; send several ranges from the bottom up."""
    with _naming_path_in_errors(path):
        world = context.world
        real = paths.resolve_with_rules(context, path)
        paths.must_exist(world, real, path, "write_file creates it.")
        document = world.documents.read(real, path)
        name = world.name(real)
        lines = _line_range(start_line, end_line)
        if old_text:
            change = replacing.of_text(context, document, old_text, new_text, replace_all, lines)
        elif lines:
            change = replacing.of_lines(context, document, lines, new_text)
        else:
            raise Problem(f"Give old_text, or start_line and end_line, to say what to replace in {name}.")
        data = splice.spliced(document.data, document.decoded, change.spans, change.new, name)
        if data == document.data:
            raise Problem(f"{name} already reads like that, and is unchanged.")
        if card := context.deck.holding(f"file:{name}"):
            context.deck.refresh(card.id)
        after = _save(context, real, document, data)
    _record_edit(context, name, change, document, after)


def _line_range(start_line: int | None, end_line: int | None) -> Range | None:
    if start_line is None:
        return None
    return (start_line, start_line if end_line is None else end_line)


def _record_edit(
    context: Context, name: str, replacement: replacing.Replacement, before: Document, after: Document
) -> None:
    """Update the deck for an edit that has been saved, and describe the edit in the result."""
    changes = hunks(array("I", before.marks), array("I", after.marks))
    changed = [(hunk.new_start + 1, hunk.new_end) for hunk in changes]
    followed = changed[:_PLACES_FOLLOWED]
    idle = returning.idle_part(context, name)
    panel = _edited_panel(context, name, before, after, followed)
    touched = [_or_its_neighbours(span, len(after.lines)) for span in followed]
    file_change = FileChange(name, before.lines, after.lines)
    id = context.deck.put_edited(panel, touched, file_change)
    where = f"new text at {ranges.format_ranges(changed)}" if ranges.merged(changed) else "lines removed"
    places = f" in {len(replacement.spans)} places" if len(replacement.spans) > 1 else ""
    outcome = f"{places}: {where}; {plural(len(after.lines), 'line')} in all."
    _report(context, f"Edited {id}", outcome, replacement.remarks, before, after)
    context.deck.outdate(file_change)
    returning.bring_back(context, idle, after, touched)


def _edited_panel(context: Context, name: str, before: Document, after: Document, changed: list[Range]) -> File:
    """Return the file's panel after an edit: the changed lines, and any that were open already."""
    card = context.deck.holding(f"file:{name}")
    if card and isinstance(card.panel, File):
        return card.panel.followed(after, changed)
    last = context.deck.last_known(f"file:{name}")
    known = isinstance(last, File) and last.known and last.digest == before.digest
    return replace(File.of(name, after, changed, context.world.numbered_every), known=known)


def _or_its_neighbours(span: Range, total: int) -> Range:
    """Return the span or, if it is empty because lines were only removed, the lines either side of it."""
    start, end = span
    return span if start <= end else (max(1, end), min(start, total))


@tool("core", "edits")
def write_file(context: Context, path: str, content: str) -> None:
    """Create a file, or replace all of one that you have opened."""
    world = context.world
    _require_working_folder(world.root)
    with _naming_path_in_errors(path):
        real = paths.resolve_with_rules(context, path)
        name = world.name(real)
        if path.endswith("/"):
            raise Problem(f"{path} names a folder. Give a file's path.")
        document = world.documents.read(real, path) if os.path.exists(real) else None
        if document is None:
            line_numbers.refuse_sparse(content, name)
            data = world.secrets.unmask(content, "").encode()
            unseen = 0
            remark = ""
        else:
            unseen = _unseen_lines(context, document, name)
            content, remark = _without_copied_numbers(content, document, name)
            text = document.decoded.text
            if escape_frames(text) != text:  # the model was shown it escaped
                content = unescape_frames(content)
            content = world.secrets.unmask(content, text, real)
            data = splice.spliced(document.data, document.decoded, [(0, len(text))], content, name)
        after = _save(context, real, document, data)
    whole = [(1, len(after.lines))]
    file_change = FileChange(name, document.lines if document else (), after.lines)
    panel = File.of(name, after, whole, world.numbered_every).shrunk(world.size_limits.page_tokens)
    id = context.deck.put_edited(panel, whole, file_change)
    remarks = [remark]
    if document and unseen:
        remarks.append(_keep_overwritten(context, document, name, unseen))
    _report(context, f"Wrote {id}", f": {plural(len(after.lines), 'line')}.", remarks, document, after)
    context.deck.outdate(file_change)


def _without_copied_numbers(content: str, document: Document, name: str) -> tuple[str, str]:
    """Return a file's new content without line numbers that were copied from its panel, and a remark if it had any."""
    if line_numbers.copied_whole(content, document.lines, name):
        return line_numbers.stripped(content), line_numbers.TAKEN_OUT
    if not any(map(line_numbers.number_of, document.lines)):
        line_numbers.refuse_sparse(content, name)
    return content, ""


def _keep_overwritten(context: Context, old: Document, name: str, unseen: int) -> str:
    """Store a file's old text as a closed panel, and return a remark that says where it is."""
    text = excerpt(old.text, MAX_CHARS, "the person's /undo restores the file")
    id = context.deck.put_away(Output(f"{name} before it was overwritten", text, len(text)))
    return (
        f"It replaced {plural(unseen, 'line')} that you had not seen. page_panel {id} shows the old text, and "
        "the person's /undo restores it."
    )


def _require_working_folder(root: Path) -> None:
    """Raise `Problem` if the working folder has gone. A write would create it again, without the project in it."""
    if message := working_folder.absence(root):
        raise Problem(message)


def _unseen_lines(context: Context, document: Document, name: str) -> int:
    """Count the lines that the file's panel leaves out. Raise `Problem` if the model has no current view of it."""
    if not document.decoded.text:
        return 0
    last = context.deck.last_known(f"file:{name}")
    if not isinstance(last, File):
        raise Problem(f"{name} exists, and you have not opened it. Open it first.")
    if last.digest != document.digest or not last.known:
        raise Problem(f"{name} has changed since you last opened it. Open it again first.")
    return last.total - len(last.lines)


def _report(
    context: Context, action: str, outcome: str, remarks: Sequence[str], before: Document | None, after: Document
) -> None:
    """Describe a write in the result, and warn of any secret that it removed or syntax error that it added."""
    name = context.world.name(after.path)
    if before and "[secret:" in before.text:
        if gone := sorted({*PLACEHOLDER.findall(before.text)} - {*PLACEHOLDER.findall(after.text)}):
            remarks = [*remarks, f"This removed {join_first(gone, 3)} from the file. The person's /undo restores it."]
    syntax_verdict = syntax.verdict(name, _source_code(before), _source_code(after))
    context.deck.say(
        " ".join(filter(None, [f"{action} ({name}){outcome}", *remarks, syntax_verdict])), action + outcome
    )


def _source_code(document: Document | None) -> str:
    """Return the text for the syntax check. It is unmasked, since a placeholder is not valid code."""
    text = document.decoded.text if document else ""
    return without_surrogates("\n".join(split_lines(text)) if "\r" in text else text.removesuffix("\n"))


def _save(context: Context, path: Path, old: Document | None, data: bytes) -> Document:
    """Get permission, write the file and return it as read back. Refuse if it is no longer `old` by then."""
    world = context.world
    before = old.data if old else None
    name = world.name(path)
    if len(data) > disk.MAX_BYTES:
        raise Problem(f"{name} would be {len(data):,} bytes, over the limit of {disk.MAX_BYTES:,}.")
    text = decode(data, f"The new {name}").text

    def masked(content: str) -> str:
        return without_surrogates(world.secrets.mask(content, path))

    def diff() -> str:
        return unified(old.lines if old else [], split_lines(masked(text)))

    def edit() -> Edit:
        return Edit(str(path), masked(old.decoded.text) if old else None, masked(text))

    def outdated() -> bool:
        with contextlib.suppress(Problem):
            if world.resolve(name) != path:
                return True
            current = disk.read(path, name) if path.exists() else None
            return current != before
        return True

    context.check_write(path, before, data)
    context.permit(Permission("edit", str(path), diff, edit=edit, moot=outdated))
    with world.write_lock.turn():
        if outdated():
            raise Problem(f"{name} changed while the edit waited, so nothing was written. Look at it again.")
        if path.is_relative_to(world.root):
            _require_working_folder(world.root)  # it may have gone while the user was asked
        context.about_to_write(path, before, data)
        with world.processes.guard.own_change([path]):
            disk.write(path, data, name)
    world.invalidate_caches()
    return world.documents.read(path, name)

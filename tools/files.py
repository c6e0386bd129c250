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
from paneldeck.panels.base.text import escape_frames, plural, some, split_lines, unescape_frames, without_surrogates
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

_PLACES_FOLLOWED = 100  # of one edit, that join its file's panel


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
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
    with _naming(path):
        real, world = paths.in_hand(context, path), context.world
        paths.must_exist(world, real, path, "write_file creates it.")
        document, name = world.documents.read(real, path), world.name(real)
        lines = None if start_line is None else (start_line, start_line if end_line is None else end_line)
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
    changed = [
        (hunk.new_start + 1, hunk.new_end) for hunk in hunks(array("I", document.marks), array("I", after.marks))
    ]
    followed, left = changed[:_PLACES_FOLLOWED], returning.idle_part(context, name)
    card, last = context.deck.holding(f"file:{name}"), context.deck.last_known(f"file:{name}")
    if card and isinstance(card.panel, File):
        panel = card.panel.followed(after, followed)
    else:
        known = isinstance(last, File) and last.known and last.digest == document.digest
        panel = replace(File.of(name, after, followed, world.numbered_every), known=known)
    touched = [_or_its_neighbours(span, len(after.lines)) for span in followed]
    id = context.deck.put_edited(panel, touched, made := FileChange(name, document.lines, after.lines))
    where = f"new text at {ranges.spelt(changed)}" if ranges.merged(changed) else "lines removed"
    places = f" in {len(change.spans)} places" if len(change.spans) > 1 else ""
    outcome = f"{places}: {where}; {plural(len(after.lines), 'line')} in all."
    _report(context, f"Edited {id}", outcome, change.remarks, document, after)
    context.deck.outdate(made)
    returning.bring_back(context, left, after, touched)


def _or_its_neighbours(span: Range, total: int) -> Range:
    """Lines that were only removed leave an empty span, for which the lines either side stand."""
    start, end = span
    return span if start <= end else (max(1, end), min(start, total))


@tool("core", "edits")
def write_file(context: Context, path: str, content: str) -> None:
    """Create a file, or replace all of one that you have opened."""
    _require_working_folder(context.world.root)
    with _naming(path):
        real, world = paths.in_hand(context, path), context.world
        name, remark, unseen = world.name(real), "", 0
        if path.endswith("/"):
            raise Problem(f"{path} names a folder. Give a file's path.")
        document = world.documents.read(real, path) if os.path.exists(real) else None
        if document is None:
            line_numbers.refuse_sparse(content, name)
            data = world.secrets.unmask(content, "").encode()
        else:
            text, unseen = document.decoded.text, _unseen_lines(context, document, name)
            if line_numbers.copied_whole(content, document.lines, name):
                content, remark = line_numbers.stripped(content), line_numbers.TAKEN_OUT
            elif not any(map(line_numbers.number_of, document.lines)):
                line_numbers.refuse_sparse(content, name)
            content = world.secrets.unmask(
                unescape_frames(content) if escape_frames(text) != text else content, text, real
            )
            data = splice.spliced(document.data, document.decoded, [(0, len(text))], content, name)
        after = _save(context, real, document, data)
    whole, made = [(1, len(after.lines))], FileChange(name, document.lines if document else (), after.lines)
    panel = File.of(name, after, whole, world.numbered_every).shrunk(world.size_limits.page_tokens)
    id, remarks = context.deck.put_edited(panel, whole, made), [remark]
    if document and unseen:
        text = excerpt(document.text, MAX_CHARS, "the person's /undo restores the file")
        kept = context.deck.put_away(Output(f"{name} before it was overwritten", text, len(text)))
        remarks.append(
            f"It replaced {plural(unseen, 'line')} that you had not seen. page_panel {kept} shows the old text, and "
            "the person's /undo restores it."
        )
    _report(context, f"Wrote {id}", f": {plural(len(after.lines), 'line')}.", remarks, document, after)
    context.deck.outdate(made)


def _require_working_folder(root: Path) -> None:
    """Raise `Problem` if the working folder has gone. A write would create it again, without the project in it."""
    if message := working_folder.absence(root):
        raise Problem(message)


def _unseen_lines(context: Context, document: Document, name: str) -> int:
    """Refuses if the model knows nothing of the file as it is now."""
    if not document.decoded.text:
        return 0
    if not isinstance(last := context.deck.last_known(f"file:{name}"), File):
        raise Problem(f"{name} exists, and you have not opened it. Open it first.")
    if last.digest != document.digest or not last.known:
        raise Problem(f"{name} has changed since you last opened it. Open it again first.")
    return last.total - len(last.lines)


def _report(
    context: Context, deed: str, outcome: str, remarks: Sequence[str], before: Document | None, after: Document
) -> None:
    name = context.world.name(after.path)
    if before and "[secret:" in before.text:
        if gone := sorted({*PLACEHOLDER.findall(before.text)} - {*PLACEHOLDER.findall(after.text)}):
            remarks = [*remarks, f"This removed {some(gone, 3)} from the file. The person's /undo restores it."]
    checked = syntax.verdict(name, _source(before), _source(after))
    context.deck.say(" ".join(filter(None, [f"{deed} ({name}){outcome}", *remarks, checked])), deed + outcome)


def _source(document: Document | None) -> str:
    """Unmasked, since a placeholder is no valid code."""
    text = document.decoded.text if document else ""
    return without_surrogates("\n".join(split_lines(text)) if "\r" in text else text.removesuffix("\n"))


def _save(context: Context, path: Path, old: Document | None, data: bytes) -> Document:
    world, before = context.world, old.data if old else None
    name = world.name(path)
    if len(data) > disk.MAX_BYTES:
        raise Problem(f"{name} would be {len(data):,} bytes, over the limit of {disk.MAX_BYTES:,}.")
    text = decode(data, f"The new {name}").text

    def diff() -> str:
        return unified(old.lines if old else [], split_lines(without_surrogates(world.secrets.mask(text, path))))

    def edit() -> Edit:
        was, now = (world.secrets.mask(each, path) for each in (old.decoded.text if old else "", text))
        return Edit(str(path), without_surrogates(was) if old else None, without_surrogates(now))

    def outdated() -> bool:
        with contextlib.suppress(Problem):
            return world.resolve(name) != path or (disk.read(path, name) if path.exists() else None) != before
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

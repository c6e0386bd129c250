"""Saves a call's edits, once each is allowed: all of them, or none."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from paneldeck.panels.base.diffs import Edit, unified
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.system import working_folder
from paneldeck.panels.world import World
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.pending import PendingEdit


def require_working_folder(root: Path) -> None:
    """Raise `Problem` if the working folder has gone. A write would create it again, without the project in it."""
    if message := working_folder.absence(root):
        raise Problem(message)


def save(context: Context, edits: Sequence[PendingEdit]) -> None:
    """Get permission for each edit, and then write them. Refuse if a file is no longer as it was read by then."""
    world = context.world
    for edit in edits:
        context.check_write(edit.path, _data(edit.before), _data(edit.after))
        if disk.read_only(edit.path):
            raise Problem(f"{edit.name} is read-only.")
    for edit in edits:
        context.permit(_permission(world, edit.for_review(world)))
    with world.write_lock.turn():
        for edit in edits:
            if _is_outdated(world, edit):
                raise Problem(f"{edit.name} changed while the edit waited, so nothing was written. Look at it again.")
            if edit.path.is_relative_to(world.root):
                require_working_folder(world.root)  # it may have gone while the user was asked
        try:
            _write_all(context, edits)
        finally:
            world.invalidate_caches()


def _data(document: Document | None) -> bytes | None:
    return document.data if document else None


def _masked_text(document: Document) -> str:
    """Join the document's lines, which are masked already, with the file's kind of line ending."""
    text = document.decoded.text
    ending = "\r\n" if "\r\n" in text else "\n"
    return ending.join(document.lines) + (ending if text.endswith("\n") else "")


def _permission(world: World, edit: PendingEdit) -> Permission:
    def diff() -> str:
        if edit.moved_to:
            return f"Move to {edit.moved_to}"
        changes = unified(edit.origin.lines if edit.origin else [], edit.after.lines if edit.after else [])
        if edit.moved_from:
            return f"Move from {world.name(edit.moved_from.path)}\n{changes}".rstrip("\n")
        return changes if edit.after else f"Delete the file\n{changes}".rstrip("\n")

    def texts() -> Edit:
        old = _masked_text(edit.before) if edit.before else None
        return Edit(str(edit.path), old, _masked_text(edit.after) if edit.after else "")

    is_whole = edit.is_whole or edit.before is None
    return Permission("edit", str(edit.path), diff, edit=texts, moot=lambda: _is_outdated(world, edit), whole=is_whole)


def _is_outdated(world: World, edit: PendingEdit) -> bool:
    with contextlib.suppress(Problem):
        if world.resolve(edit.name) != edit.path:
            return True
        current = disk.read(edit.path, edit.name) if edit.path.exists() else None
        return current != _data(edit.before)
    return True


@dataclass(frozen=True)
class _Step:
    """One write or removal. None stands for no file."""

    edit: PendingEdit
    old: bytes | None
    new: bytes | None
    mode: int  # for a file that this step, or its reversal, creates

    def reversed(self) -> _Step:
        return replace(self, old=self.new, new=self.old)


def _steps_of(edit: PendingEdit) -> list[_Step]:
    """Return what saves an edit. A file that is moved onto another replaces it, so that it keeps its own mode."""
    before = _data(edit.before)
    after = _data(edit.after)
    if edit.moved_from and edit.before:
        return [_Step(edit, before, None, _mode(edit.before)), _Step(edit, None, after, _mode(edit.moved_from))]
    return [_Step(edit, before, after, _mode(edit.origin))]


def _mode(document: Document | None) -> int:
    return os.stat(document.path).st_mode & 0o777 if document else 0o666


def _write_all(context: Context, edits: Sequence[PendingEdit]) -> None:
    """Write the files, and remove others last. If one fails, revert what came before it."""
    steps = [step for edit in sorted(edits, key=lambda edit: edit.after is None) for step in _steps_of(edit)]
    new_folders = {folder for edit in edits for folder in edit.path.parents if not folder.exists()}
    for number, step in enumerate(steps):
        try:
            _carry_out(context, step)
        except Problem as problem:
            if stuck := _roll_back(context, steps[:number], new_folders):
                raise Problem(f"{problem} These were changed, and could not be restored: {', '.join(stuck)}.") from None
            raise


def _roll_back(context: Context, steps: Sequence[_Step], new_folders: set[Path]) -> list[str]:
    """Reverse the steps, and return the names of any files that could not be restored."""
    stuck = []
    for step in reversed(steps):
        try:
            _carry_out(context, step.reversed())
        except Problem:
            stuck.append(step.edit.name)
    for folder in sorted(new_folders, reverse=True):
        with contextlib.suppress(OSError):  # it was never made, or is not empty
            folder.rmdir()
    return stuck


def _carry_out(context: Context, step: _Step) -> None:
    edit = step.edit
    context.about_to_write(edit.path, step.old, step.new)
    with context.world.processes.guard.own_change([edit.path]):
        if step.new is None:
            disk.remove(edit.path, edit.name)
        else:
            disk.write(edit.path, step.new, edit.name, step.mode)

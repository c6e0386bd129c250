"""The `apply_patch` tool. Its edits are worked out and saved as those of `edit_file` and `write_file` are."""

from __future__ import annotations

import os
from dataclasses import replace

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.seen_lines import SeenLines
from paneldeck.tools import files, lasting_cd, line_numbers, line_ranges, patch_format, saving
from paneldeck.tools.context import Context
from paneldeck.tools.files import PendingEdits
from paneldeck.tools.patch_format import Section
from paneldeck.tools.patch_matching import Matcher
from paneldeck.tools.pending import PendingEdit
from paneldeck.tools.tool import tool


@tool("core", "edits", unlisted=("workdir", "folder"), grammar=patch_format.GRAMMAR)
def apply_patch(context: Context, input: str, workdir: str = "", folder: str | None = None) -> None:
    """Add, update, move or delete files with a patch, whole or not at all."""
    apply_sections(context, sections_of(context, input, workdir, folder))


def apply_sections(context: Context, sections: list[Section]) -> None:
    saving.require_working_folder(context.world.root)
    pending = PendingEdits(context)
    for section in sections:
        try:
            _apply(context, pending, section)
        except Problem as problem:
            raise Problem(f"Nothing was changed. In {section.path}: {problem}") from None
    pending.save()


def sections_of(context: Context, patch: str, workdir: str, folder: str | None) -> list[Section]:
    """Parse a patch, with its paths as the root has them.

    Only one that came as a command has a `folder`, which its `cd` names. It starts where a command would.
    """
    if folder is None:
        return patch_format.parse(patch, workdir)
    if not workdir:
        lasting_cd.require_current(context)
    start = os.path.join(lasting_cd.start_of(context, workdir), folder)
    if not context.world.resolve(start).is_dir():
        raise Problem(f"Nothing was changed, since there is no folder {one_line(folder or workdir, 100)}.")
    return patch_format.parse(patch, start.removeprefix("./"))


def _apply(context: Context, pending: PendingEdits, section: Section) -> None:
    if section.action == "Add":
        pending.add(files.written(context, pending.of(section.path), section.text("+")))
        return
    is_removed = section.action == "Delete" or section.move_to
    if is_removed and os.path.islink(context.world.root / os.path.expanduser(section.path)):
        raise Problem("It is a link. Move or delete it with a command.")
    edit = pending.of(section.path, "*** Add File: creates one.")
    if section.action == "Delete":
        pending.add(edit.removed())
        return
    edit = _updated(context, edit, section)
    target = pending.of(section.move_to) if section.move_to else edit
    if target.path == edit.path:
        pending.add(edit)
    else:
        pending.add(edit.removed(moved_to=target.name))
        pending.add(_moved(edit, target))


def _updated(context: Context, edit: PendingEdit, section: Section) -> PendingEdit:
    matcher = Matcher(edit.document.lines)
    changes = matcher.changes(section.hunks)
    for change in changes:
        line_numbers.refuse_sparse(change.new, edit.name)
    pieces = [line_ranges.piece_for(context, edit.document, change.span, change.new) for change in changes]
    return edit.with_pieces(context.world, pieces, matcher.remarks)


def _moved(edit: PendingEdit, target: PendingEdit) -> PendingEdit:
    if target.after:
        raise Problem(f"{target.name} exists. To replace it, delete it earlier in the patch.")
    if "[secret:" in edit.document.text:  # a secret may be known only by its file's name
        raise Problem("It holds a secret, which an edit cannot put in another file. Move it with a command.")
    moved = replace(edit, path=target.path, name=target.name, before=target.before, seen=SeenLines(None))
    return replace(moved, moved_from=edit.origin)

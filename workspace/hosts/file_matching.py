"""Compares what a host's tool has read or written with the file as it is now."""

from __future__ import annotations

from collections.abc import Sequence

from paneldeck.panels.base.ranges import Range
from paneldeck.panels.base.text import split_lines
from paneldeck.panels.file import MAX_LINE
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.workspace.hosts import tool_table
from paneldeck.workspace.hosts.tool_table import Edit, Read, Write


def lines_read(read: Read, text: str, document: Document) -> tuple[Range, str] | None:
    """Return the file's lines that a result shows, and the host's remark after them.

    Return None if the result is anything else. The file may have changed since, or the host may have read another
    machine's, or have hidden a part of it.
    """
    rows = split_lines(text)
    first = max(1, read.start or 1)
    if read.numbered:
        numbers = [tool_table.LINE_NUMBER.match(row) for row in rows]
        if not (numbers and numbers[0]):
            return None
        first = max(1, int(numbers[0][1]))
        rows = [row[number.end() :] if number else row for row, number in zip(rows, numbers, strict=True)]
    lines = document.lines[first - 1 :][: read.limit]
    count = next((n for n, (row, line) in enumerate(zip(rows, lines, strict=False)) if row != line), None)
    if count is None:
        count = min(len(rows), len(lines))
    remark = "\n".join(rows[count:])
    if not count or not tool_table.AFTER_THE_LINES.fullmatch(remark) or max(map(len, rows[:count])) > MAX_LINE:
        return None
    return (first, first + count - 1), remark.strip()


def explains(edits: Sequence[Edit | Write], old: Sequence[str], new: Sequence[str], document: Document) -> bool:
    """Tell whether the model's own edits account for all that has changed in the lines that it was shown."""
    expected = "\n".join(old) + "\n"
    actual = "\n".join(new) + "\n"
    for edit in edits:
        if isinstance(edit, Write):
            expected = edit.content
            actual = document.text + "\n"
        else:
            for old_text, new_text in edit.replacements:
                expected = expected.replace(old_text, new_text)
    return bool(edits) and split_lines(expected) == split_lines(actual)


def places_of(edit: Edit | Write, document: Document) -> list[Range]:
    """Return the lines that hold what an edit wrote, where that is found once."""
    if isinstance(edit, Write):
        return [(1, len(document.lines))]
    places = []
    for _, new_text in edit.replacements:
        written = "\n".join(split_lines(new_text))
        if written and document.text.count(written) == 1:
            first = document.text.count("\n", 0, document.text.index(written)) + 1
            places.append((first, first + written.count("\n")))
    return places

"""Markdown, drawn as rows. HTML is shown as text, and a link shows its address."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from paneldeck.workspace.ui import highlight
from paneldeck.workspace.ui.cells import Row, drawable, hanging, padded, row_width, wrapped

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode as Node

_BAR = ("class:faint", "│ ")
_MIN_COLUMN_WIDTH = 4  # a table's columns are not narrowed below this


@functools.cache
def parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def rows_of(text: str, width: int) -> list[Row]:
    from markdown_it.tree import SyntaxTreeNode

    return _blocks(SyntaxTreeNode(parser().parse(text)), width)


def settled_end(text: str) -> int:
    """Return the offset of the last top-level block, or 0 if it is the only one. More text cannot change the rest."""
    start_lines = [token.map[0] for token in parser().parse(text) if token.level == 0 and token.map]
    if len(start_lines) < 2:
        return 0
    return sum(len(line) + 1 for line in text.split("\n")[: start_lines[-1]])


def _is_code(emphasis: Node) -> bool:
    """Tell whether the node is code such as `__init__` or `a*b*c`, which the standard parses as emphasis."""
    before = emphasis.previous_sibling
    inside_word = bool(before and before.content[-1:].isalnum())
    return emphasis.markup == "__" or (emphasis.markup == "*" and inside_word)


def _inline(node: Node, style: str = "") -> Iterator[tuple[str, str]]:
    """Yield the styled fragments of a node's inline content. A line break is a fragment of its own."""
    for child in node.children:
        if child.type in ("softbreak", "hardbreak"):
            yield "", "\n"
        elif child.type in ("strong", "em") and _is_code(child):
            yield from ((style, child.markup), *_inline(child, style), (style, child.markup))
        elif child.children:
            yield from _inline(child, f"{style} class:{child.type}")
            address = str(child.attrs.get("href") or child.attrs.get("src") or "")
            if address and address != child.children[0].content:
                yield "class:dim", f" ({drawable(address)})"
        else:
            child_style = f"{style} class:code" if child.type == "code_inline" else style
            yield child_style, drawable(child.content).replace("\n", " ")


def _text(node: Node, width: int, style: str = "") -> list[Row]:
    lines: list[Row] = [[]]
    for fragment in _inline(node, style):
        if fragment[1] == "\n":
            lines.append([])
        else:
            lines[-1].append(fragment)
    return [row for line in lines for row in wrapped(line, width)]


def _blocks(parent: Node, width: int, gaps: bool = True) -> list[Row]:
    rows: list[Row] = []
    for node in parent.children:
        if rows and gaps:
            rows.append([])
        rows += _block(node, width)
    return rows


def _block(node: Node, width: int) -> list[Row]:
    if node.type in ("fence", "code_block"):
        language = (node.info.split() or ["text"])[0].replace("source", "text")
        return hanging(highlight.rows_of(node.content.removesuffix("\n"), language, "", width - 2), _BAR, _BAR)
    if node.type in ("bullet_list", "ordered_list"):
        return _list(node, width)
    if node.type == "blockquote":
        return hanging(_blocks(node, width - 2), _BAR, _BAR)
    if node.type == "table":
        return _table(node, width)
    if node.type == "hr":
        return [[("class:faint", "─" * width)]]
    return _text(node, width, "class:heading" if node.type == "heading" else "")


def _list(node: Node, width: int) -> list[Row]:
    rows: list[Row] = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        item_rows = _blocks(item, width - len(mark), gaps=False) or [[]]
        rows += hanging(item_rows, ("class:dim", mark))
    return rows


def _table(node: Node, width: int) -> list[Row]:
    lines = [
        [list(_inline(cell, "class:strong" if cell.type == "th" else "")) for cell in table_row.children]
        for section in node.children
        for table_row in section.children
    ]
    widths = _column_widths(lines, width)
    rows: list[Row] = []
    for number, line in enumerate(lines):
        rows += _table_line(line, widths)
        if number == 0:
            rows.append([("class:faint", "  ".join("─" * size for size in widths))])
    return rows


def _column_widths(lines: list[list[Row]], width: int) -> list[int]:
    """Return a width for each column. While the table is too wide, narrow its widest column by a tenth."""
    widths = [max(2, *map(row_width, column)) for column in zip(*lines, strict=False)]
    while sum(widths) + 2 * len(widths) > width and max(widths) > _MIN_COLUMN_WIDTH:
        widest = max(widths)
        widths[widths.index(widest)] = max(_MIN_COLUMN_WIDTH, widest * 9 // 10)
    return widths


def _table_line(line: list[Row], widths: list[int]) -> list[Row]:
    """Draw one line of a table, on as many rows as its tallest cell needs."""
    cells = [wrapped(cell, size) for cell, size in zip(line, widths, strict=False)]
    rows: list[Row] = []
    for depth in range(max(map(len, cells))):
        row: Row = []
        for cell, size in zip(cells, widths, strict=False):
            row += padded(cell[depth] if depth < len(cell) else [], size + 2)
        rows.append(row)
    return rows

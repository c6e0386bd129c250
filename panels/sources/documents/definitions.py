"""Finds a file's definitions, or a Markdown file's headings, with their lines."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.documents.grammars import Grammar, grammar_for, suffix_of

if TYPE_CHECKING:
    from tree_sitter import Node, Query

_MARKDOWN = (".md", ".markdown", ".mdx")
_NAME_FIELDS = ("name", "declarator", "left", "key", "property", "type")
_WRAPPERS = ("decorated_definition", "export_statement")
_PREAMBLES = ("comment", "line_comment", "block_comment", "attribute_item", "decorator")
_LABEL_CHARS = 70


@dataclass(frozen=True)
class Definition:
    path: tuple[str, ...]  # its name, after the names of those that hold it
    label: str  # its line as far as the name
    line: int
    start: int  # with its decorators and its comment
    end: int
    depth: int


def has_definitions(name: str) -> bool:
    return suffix_of(name) in _MARKDOWN or grammar_for(name) is not None


@functools.lru_cache(maxsize=4)
def definitions_in(name: str, text: str) -> list[Definition]:
    """In the order of the file. Lines end in a bare line feed."""
    if grammar := grammar_for(name):
        return _in_source(grammar, text.encode())
    return _headings(text) if suffix_of(name) in _MARKDOWN else []


@functools.cache
def _query(grammar: Grammar) -> Query:
    from tree_sitter import Query

    return Query(grammar.language, grammar.definitions)


def _name_of(node: Node) -> Node:
    """C and Rust wrap a name in pointers, brackets and parameters."""
    while inner := next(filter(None, map(node.child_by_field_name, _NAME_FIELDS)), None):
        node = inner
    return _name_of(node.named_children[0]) if node.type == "parenthesized_declarator" else node


def _first_row(node: Node) -> int:
    while node.parent and (node.parent.type in _WRAPPERS or node.parent.start_point[0] == node.start_point[0] > 0):
        node = node.parent
    row = node.start_point[0]
    while (above := node.prev_named_sibling) and above.type in _PREAMBLES and _last_row(above) == row - 1:
        if (code := above.prev_sibling) and _last_row(code) == above.start_point[0]:
            break  # it remarks on the line that it ends
        node, row = above, above.start_point[0]
    return row


def _last_row(node: Node) -> int:
    row, column = node.end_point
    return row if column else row - 1


def _in_source(grammar: Grammar, source: bytes) -> list[Definition]:
    from tree_sitter import QueryCursor

    nodes = {node.id: node for node in QueryCursor(_query(grammar)).captures(grammar.parse(source)).get("it", [])}
    found: list[Definition] = []
    holders: list[tuple[int, tuple[str, ...]]] = []  # the end and the path of each that is still open
    for node in sorted(nodes.values(), key=lambda node: (node.start_byte, -node.end_byte)):
        if (name := _name_of(node)) == node:
            continue
        holders = [holder for holder in holders if holder[0] > node.start_byte]
        receiver = node.child_by_field_name("receiver")  # a Go method stands outside its type
        owner = (
            [_name_of(each.child_by_field_name("type") or each) for each in receiver.named_children] if receiver else []
        )
        own = (
            source[each.start_byte : each.end_byte].decode().strip("*'\"").partition("[")[0] for each in (*owner, name)
        )
        path = (*(holders[-1][1] if holders else ()), *own)
        row, column = name.start_point
        label = source[name.start_byte - min(column, 200) : name.end_byte].decode(errors="ignore").strip()
        label = label if len(label) <= _LABEL_CHARS else "…" + label[-_LABEL_CHARS:]
        found.append(
            Definition(path, one_line(label), row + 1, _first_row(node) + 1, _last_row(node) + 1, len(holders))
        )
        holders.append((node.end_byte, path))
    return found


def _headings(text: str) -> list[Definition]:
    from markdown_it import MarkdownIt

    if text.startswith("---\n") and (end := text.find("\n---\n")) > 0:  # front matter would read as a heading
        text = "\n" * text.count("\n", 0, end + 4) + text[end + 4 :]
    tokens = MarkdownIt().disable("inline").parse(text.replace("\r", " "))
    heads = [
        (int(token.tag[1]), token.map[0] + 1, one_line(tokens[n + 1].content, _LABEL_CHARS))
        for n, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    ends = [text.count("\n") + 1] * len(heads)
    paths, holders = [], list[int]()
    for n, (level, line, _) in enumerate(heads):
        while holders and heads[holders[-1]][0] >= level:
            ends[holders.pop()] = line - 1
        holders.append(n)
        paths.append(tuple(heads[each][2] for each in holders))
    return [
        Definition(path, f"{'#' * level} {title}", line, line, end, len(path) - 1)
        for (level, line, title), path, end in zip(heads, paths, ends, strict=True)
    ]

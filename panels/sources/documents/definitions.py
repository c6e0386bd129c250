"""Finds a file's definitions, or a Markdown file's headings, with their lines."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.documents.grammars import Grammar, grammar_for, suffix_of

if TYPE_CHECKING:
    from tree_sitter import Node, Query

_MARKDOWN = (".md", ".markdown", ".mdx")
_NAME_FIELDS = ("name", "declarator", "left", "key", "property", "type")
_WRAPPERS = ("decorated_definition", "export_statement")
_PREAMBLES = ("comment", "line_comment", "block_comment", "attribute_item", "decorator")
_LABEL_CHARS = 70
_LABEL_LOOK_BEHIND_BYTES = 200  # how much of the line before a name is read for its label


@dataclass(frozen=True)
class Definition:
    """A function, class, heading or the like. Its lines are numbered from 1."""

    path: tuple[str, ...]  # its name, after the names of those that hold it
    label: str  # its line as far as the name
    line: int  # of its name
    start: int  # its first line, with its decorators and its comment
    end: int
    depth: int  # how many definitions hold it


def has_definitions(name: str) -> bool:
    """Tell whether definitions can be found in a file of this name."""
    return suffix_of(name) in _MARKDOWN or grammar_for(name) is not None


@functools.lru_cache(maxsize=4)
def definitions_in(name: str, text: str) -> list[Definition]:
    """Return the definitions in the order of the file. The text's lines must end in a bare line feed."""
    if grammar := grammar_for(name):
        return _in_source(grammar, text.encode())
    return _headings(text) if suffix_of(name) in _MARKDOWN else []


@functools.cache
def _query(grammar: Grammar) -> Query:
    from tree_sitter import Query

    return Query(grammar.language, grammar.definitions)


def _name_node(node: Node) -> Node:
    """Return the node of a definition's name, or the node itself if it has none.

    C and Rust wrap a name in pointers, brackets and parameters.
    """
    while inner := _named_part(node):
        node = inner
    if node.type == "parenthesized_declarator":
        return _name_node(node.named_children[0])
    return node


def _named_part(node: Node) -> Node | None:
    for field in _NAME_FIELDS:
        if child := node.child_by_field_name(field):
            return child
    return None


def _first_row(node: Node) -> int:
    """Return the row on which a definition starts, counting its decorators and the comments just above it."""
    while node.parent and (node.parent.type in _WRAPPERS or node.parent.start_point[0] == node.start_point[0] > 0):
        node = node.parent
    while above := _preamble_above(node):
        node = above
    return node.start_point[0]


def _preamble_above(node: Node) -> Node | None:
    """Return the comment or decorator that ends on the row above the node, if it belongs to the node."""
    above = node.prev_named_sibling
    if not above or above.type not in _PREAMBLES or _last_row(above) != node.start_point[0] - 1:
        return None
    code = above.prev_sibling
    if code and _last_row(code) == above.start_point[0]:
        return None  # it is a comment at the end of a line of code
    return above


def _last_row(node: Node) -> int:
    row, column = node.end_point
    return row if column else row - 1


def _own_names(node: Node, name: Node, source: bytes) -> list[str]:
    """Return what a definition adds to its path: its name, after the receiver's type if it is a Go method."""
    parts = []
    if receiver := node.child_by_field_name("receiver"):  # a Go method stands outside its type
        parts = [_name_node(child.child_by_field_name("type") or child) for child in receiver.named_children]
    parts.append(name)
    texts = [source[part.start_byte : part.end_byte].decode() for part in parts]
    return [text.strip("*'\"").partition("[")[0] for text in texts]


def _label(name: Node, source: bytes) -> str:
    """Return the name's line as far as the name, cut at the front if it is long."""
    start = name.start_byte - min(name.start_point[1], _LABEL_LOOK_BEHIND_BYTES)
    label = source[start : name.end_byte].decode(errors="ignore").strip()
    if len(label) > _LABEL_CHARS:
        label = "…" + label[-_LABEL_CHARS:]
    return one_line(label)


def _in_source(grammar: Grammar, source: bytes) -> list[Definition]:
    from tree_sitter import QueryCursor

    captures = QueryCursor(_query(grammar)).captures(grammar.parse(source))
    nodes = {node.id: node for node in captures.get("it", [])}
    found: list[Definition] = []
    enclosing: list[tuple[int, tuple[str, ...]]] = []  # the last byte and the path of each definition still open
    for node in sorted(nodes.values(), key=lambda node: (node.start_byte, -node.end_byte)):
        name = _name_node(node)
        if name == node:
            continue
        enclosing = [(end, path) for end, path in enclosing if end > node.start_byte]
        outer_path = enclosing[-1][1] if enclosing else ()
        definition = Definition(
            path=(*outer_path, *_own_names(node, name, source)),
            label=_label(name, source),
            line=name.start_point[0] + 1,
            start=_first_row(node) + 1,
            end=_last_row(node) + 1,
            depth=len(enclosing),
        )
        found.append(definition)
        enclosing.append((node.end_byte, definition.path))
    return found


class _Heading(NamedTuple):
    level: int
    line: int
    title: str


def _without_front_matter(text: str) -> str:
    """Replace front matter, which would read as a heading, with as many empty lines."""
    if not text.startswith("---\n"):
        return text
    closing = text.find("\n---\n")
    if closing < 0:
        return text
    end = closing + len("\n---")
    return "\n" * text.count("\n", 0, end) + text[end:]


def _headings(text: str) -> list[Definition]:
    """Return a definition for each Markdown heading. It lasts until the next heading that is no deeper."""
    from markdown_it import MarkdownIt

    text = _without_front_matter(text)
    tokens = MarkdownIt().disable("inline").parse(text.replace("\r", " "))
    headings = [
        _Heading(int(token.tag[1]), token.map[0] + 1, one_line(tokens[index + 1].content, _LABEL_CHARS))
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    ends = [text.count("\n") + 1] * len(headings)
    paths = []
    enclosing: list[int] = []  # the index of each heading whose section is still open
    for index, heading in enumerate(headings):
        while enclosing and headings[enclosing[-1]].level >= heading.level:
            ends[enclosing.pop()] = heading.line - 1
        enclosing.append(index)
        paths.append(tuple(headings[outer].title for outer in enclosing))
    return [
        Definition(path, f"{'#' * level} {title}", line, line, end, len(path) - 1)
        for (level, line, title), path, end in zip(headings, paths, ends, strict=True)
    ]

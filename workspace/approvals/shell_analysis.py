"""Judges a shell command with a real parser. Only what is wholly understood can go unasked."""

from __future__ import annotations

import functools
import glob
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from paneldeck.panels.sources.secrets.secret_files import holds_secrets
from paneldeck.workspace.approvals.read_only_commands import is_reader, paths_read

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_CHARS, _MAX_MATCHES = 10_000, 2_000
_JOINERS = {"&&", "||", ";", "|", "|&", "\n"}
_UNPLAIN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\xa0]|\\\n")  # here the parser and the shell may disagree
_PLAIN_WORD = re.compile(r"(?:[^\s\\$`'\"{}~<>|&;()#]|(?<=[^=:])~|(?<=.)#|\\[!-~ ])+")
_FIRST_WORD = re.compile(r"[\w./+-]+(?= |$)")
Words = tuple[str, ...]


class _Unclear(Exception):
    pass


@dataclass(frozen=True)
class Verdict:
    understood: bool
    acting: tuple[Words, ...] = ()  # the commands in it that may do more than read the project
    writes_nothing: bool = False  # though it may read elsewhere, or a secret
    commands: tuple[Words, ...] = ()  # all that are in it, apart from `cd`

    @property
    def reads_only(self) -> bool:
        return self.understood and not self.acting


@functools.cache
def parser() -> Parser:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def analyze(command: str, root: Path) -> Verdict:
    if len(command) > MAX_CHARS or _UNPLAIN.search(command):
        return Verdict(False)
    walk = _Walk(root, command.encode())
    try:
        walk.statement(parser().parse(walk.source).root_node)
    except (_Unclear, RecursionError):
        return Verdict(False)
    return Verdict(True, tuple(walk.acting), not walk.may_write, tuple(walk.commands))


def writes_nothing(command: str, root: Path) -> bool:
    """Most commands that may write are known by their first word, with no parsing."""
    if (first := _FIRST_WORD.match(command)) and not (first[0] == "cd" or is_reader(first[0])):
        return False
    return analyze(command, root).writes_nothing


class _Walk:
    def __init__(self, root: Path, source: bytes) -> None:
        self.root, self.source = root, source
        self.folders = {root}  # where the shell may be: a `cd` can fail, be skipped, or sit in a subshell
        self.acting: list[Words] = []
        self.commands: list[Words] = []
        self.may_write = False

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def _children(self, node: Node, gap: bytes) -> list[Node]:
        """They must account for every byte: only `gap` may lie between them."""
        start, end = (0, len(self.source)) if node.parent is None else (node.start_byte, node.end_byte)
        edges = [start, *(edge for child in node.children for edge in (child.start_byte, child.end_byte)), end]
        if node.has_error or any(self.source[a:b].strip(gap) for a, b in zip(edges[::2], edges[1::2], strict=True)):
            raise _Unclear
        return node.children

    def statement(self, node: Node) -> None:
        if node.type == "command":
            self._command(node)
        elif node.type == "file_redirect":
            self._redirect(node)
        elif node.type == "comment" and self.source[node.start_byte - 1 : node.start_byte].strip():
            raise _Unclear
        elif node.type in ("program", "list", "pipeline", "subshell", "redirected_statement"):
            for child in self._children(node, b" \t" if node.type == "redirected_statement" else b" \t\n"):
                if child.is_named or not (child.type in _JOINERS or node.type == "subshell"):
                    self.statement(child)
        elif node.type != "comment":
            raise _Unclear

    def _redirect(self, node: Node) -> None:
        parts = [child for child in self._children(node, b" \t") if child.type != "file_descriptor"]
        if len(parts) != 2:
            raise _Unclear
        operator, targets = parts[0].type, self._words(parts[1])
        discards = operator in (">", ">>", "&>") and targets == ["/dev/null"]
        joins = operator == ">&" and targets in (["1"], ["2"])
        if not (discards or joins or (operator == "<" and all(map(self._readable, targets)))):
            raise _Unclear

    def _command(self, node: Node) -> None:
        children = self._children(node, b" \t")
        if children[0].type != "command_name" or any(
            a.end_byte == b.start_byte for a, b in itertools.pairwise(children)
        ):
            raise _Unclear
        name = self._text(children[0])
        if not re.fullmatch(r"[\w./+-]+", name):
            raise _Unclear
        words = (name, *(word for child in children[1:] for word in self._words(child)))
        if name == "cd":
            return self._move(words)
        self.commands.append(words)
        paths = paths_read(words)
        if paths is None or not all(map(self._readable, paths)) or self._reaches_further(name, paths):
            self.acting.append(words)
            self.may_write |= paths is None or name == "git"  # another repository's config can start programs
        return None

    def _reaches_further(self, name: str, paths: list[str]) -> bool:
        if name == "diff":  # it follows the links in a folder
            return any(os.path.isdir(folder / path) for folder in self.folders for path in paths)
        return name == "git" and self._in_foreign_repository()

    def _move(self, words: Words) -> None:
        if len(words) != 2 or words[1].startswith("-") or not self._readable(words[1]) or os.environ.get("CDPATH"):
            raise _Unclear
        logical = {Path(os.path.normpath(folder / words[1])) for folder in self.folders}
        if len(self.folders) > 16 or any(
            os.path.realpath(f) != str(f) or not f.is_relative_to(self.root) for f in logical
        ):
            raise _Unclear
        self.folders |= logical

    def _in_foreign_repository(self) -> bool:
        """A folder can pass for a bare repository, whose config would then start programs."""
        inner = {
            path for folder in self.folders for path in (folder, *folder.parents) if path.is_relative_to(self.root)
        }
        return any(os.path.lexists(folder / "HEAD") for folder in inner)

    def _readable(self, path: str) -> bool:
        """A secret file asks too: masking cannot follow a value that a pipeline has cut up."""
        real = [Path(os.path.realpath(folder / path)) for folder in self.folders]
        names = (file.name.rpartition(":")[2] for file in real)  # git takes REVISION:NAME
        inside = all(file.is_relative_to(self.root) for file in real)
        return path == "/dev/null" or (inside and not any(map(holds_secrets, names)))

    def _words(self, node: Node) -> list[str]:
        """What the shell makes of one argument, with its wildcards expanded."""
        pieces = self._children(node, b"") if node.type == "concatenation" else [node]
        texts = [self._piece(piece) for piece in pieces]
        literal = "".join(text for text, _ in texts)
        if not any(wild for _, wild in texts):
            return [literal]
        pattern = "".join(text if wild else glob.escape(text) for text, wild in texts)
        if re.search(r"^/|(^|/)\.[^/]*[*?]|\.\.", pattern) or len(self.folders) > 1:
            raise _Unclear
        found = list(itertools.islice(glob.iglob(pattern, root_dir=self.root), _MAX_MATCHES + 1))
        if len(found) > _MAX_MATCHES or any(name.startswith("-") for name in found):
            raise _Unclear
        return sorted(found) or [literal]

    def _piece(self, node: Node) -> tuple[str, bool]:
        text = self._text(node)
        if node.type == "raw_string":
            return text[1:-1], False
        if node.type == "string" and not re.search(r"`|\$(?!\"$)|\\[$\"\\]", text):
            return text[1:-1], False
        wild = bool(re.search(r"[*?]", text))
        if (
            node.type in ("word", "number")
            and _PLAIN_WORD.fullmatch(text)
            and "[" not in text
            and not (wild and "\\" in text)
        ):
            return re.sub(r"\\(.)", r"\1", text), wild
        raise _Unclear

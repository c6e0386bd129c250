"""Analyzes a shell command with a real parser. Only a command that is wholly understood can run without asking."""

from __future__ import annotations

import functools
import glob
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files.reach import Reach
from paneldeck.panels.sources.secrets.secret_files import holds_secrets
from paneldeck.workspace.approvals.file_words import named_from_root
from paneldeck.workspace.approvals.read_only_commands import is_reader, paths_read

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_CHARS = 10_000  # a longer command is not analyzed
_MAX_MATCHES = 2_000  # of one wildcard
_MAX_FOLDERS = 16  # that the shell may be in, before another `cd`
_JOINERS = {"&&", "||", ";", "|", "|&", "\n"}
_AMBIGUOUS_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\xa0]|\\\n")  # here the parser and the shell may disagree
_PLAIN_WORD = re.compile(r"(?:[^\s\\$`'\"{}~<>|&;()#]|(?<=[^=:])~|(?<=.)#|\\[!-~ ])+")
_FIRST_WORD = re.compile(r"[\w./+-]+(?= |$)")
# Variables that change only how a program reports, and not what it runs, reads or writes to.
_HARMLESS_VARIABLE = re.compile(
    r"(CI|NO_COLOR|FORCE_COLOR|CLICOLOR|TERM|COLUMNS|LANG|LC_ALL|TZ|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE"
    r"|PYTHONHASHSEED|RUST_BACKTRACE|RUST_LOG)=(\w[\w.-]*)?|NODE_ENV=test",
    re.ASCII,
)
_UNCLEAR = "shell syntax whose effect is unknown"
Words = tuple[str, ...]


class _Unclear(Exception):
    """The command holds something whose effect the analysis cannot be sure of."""

    def __init__(self, what: str = _UNCLEAR, text: str = "") -> None:
        super().__init__(f"{what} `{one_line(text, 60)}`" if text else what)


@dataclass(frozen=True)
class Verdict:
    """What the analysis found out about a command. Its files are named as `named_from_root` names them."""

    understood: bool
    acting: tuple[Words, ...] = ()  # the commands in it that may do more than read the project
    writes_nothing: bool = False  # though it may read elsewhere, or a secret
    commands: tuple[Words, ...] = ()  # all that are in it, apart from `cd`
    obstacle: str = _UNCLEAR  # what in it was not understood, if anything

    @property
    def reads_only(self) -> bool:
        return self.understood and not self.acting


@functools.cache
def parser() -> Parser:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def analyze(command: str, root: Path, folder: str = ".", reach: Reach | None = None) -> Verdict:
    """Find out whether a command is wholly understood, and which of its parts may do more than read below `root`.

    `folder` is where it starts. With `reach`, it may read in the folders beside the project too.
    """
    if len(command) > MAX_CHARS or _AMBIGUOUS_TEXT.search(command):
        return Verdict(False)
    walk = _Walk(reach or Reach(root), command.encode())
    try:
        walk.start_in(folder)
        walk.statement(parser().parse(walk.source).root_node)
    except _Unclear as unclear:
        return Verdict(False, obstacle=str(unclear))
    except RecursionError:
        return Verdict(False)
    if walk.acting and not all(map(walk.reach.changes, walk.folders)):
        # What is allowed in this project is not allowed in the package next door.
        return Verdict(False, obstacle="a working folder outside the project")
    return Verdict(True, tuple(walk.acting), not walk.may_write, tuple(walk.commands))


def writes_nothing(command: str, root: Path, folder: str = ".", reach: Reach | None = None) -> bool:
    """Tell whether the command is sure to write nothing. Most that may write are known by their first word."""
    first = _FIRST_WORD.match(command)
    if first and not (first[0] == "cd" or is_reader(first[0])):
        return False
    return analyze(command, root, folder, reach).writes_nothing


class _Walk:
    """One pass over a command's syntax tree. It collects the simple commands, or raises `_Unclear`."""

    def __init__(self, reach: Reach, source: bytes) -> None:
        self.reach = reach
        self.root = reach.root
        self.source = source
        self.folders = {self.root}  # where the shell may be: a `cd` can fail, be skipped, or sit in a subshell
        self.acting: list[Words] = []
        self.commands: list[Words] = []
        self.may_write = False

    def start_in(self, folder: str) -> None:
        """Start in a folder to which a `cd` would be understood."""
        if folder != ".":
            self.folders = self._folders_after_cd(folder)

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def _children(self, node: Node, gap: bytes) -> list[Node]:
        """Return a node's children. They must account for every byte: only those in `gap` may lie between them."""
        start, end = (0, len(self.source)) if node.parent is None else (node.start_byte, node.end_byte)
        gap_starts = [start, *(child.end_byte for child in node.children)]
        gap_ends = [*(child.start_byte for child in node.children), end]
        between = (self.source[first:last] for first, last in zip(gap_starts, gap_ends, strict=True))
        if node.has_error or any(text.strip(gap) for text in between):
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
            raise _Unclear(f"the {node.type.replace('_', ' ')}", self._text(node))

    def _redirect(self, node: Node) -> None:
        """Accept only output to /dev/null, joining stdout and stderr, and input from a readable file."""
        parts = [child for child in self._children(node, b" \t") if child.type != "file_descriptor"]
        if len(parts) != 2:
            raise _Unclear
        operator = parts[0].type
        targets = self._words(parts[1])
        discards = operator in (">", ">>", "&>") and targets == ["/dev/null"]
        joins = operator == ">&" and targets in (["1"], ["2"])
        if not (discards or joins or (operator == "<" and all(map(self._readable, targets)))):
            raise _Unclear("the redirection", self._text(node))

    def _command(self, node: Node) -> None:
        children = self._children(node, b" \t")
        words_touch = any(left.end_byte == right.start_byte for left, right in itertools.pairwise(children))
        while len(children) > 1 and children[0].type == "variable_assignment":
            assignment, *children = children
            if not _HARMLESS_VARIABLE.fullmatch(self._text(assignment)):
                raise _Unclear("the variable", self._text(assignment).partition("=")[0] + "=")
        if children[0].type != "command_name" or words_touch:
            raise _Unclear
        name = self._text(children[0])
        if not re.fullmatch(r"[\w./+-]+", name):
            raise _Unclear
        words = (name, *(word for child in children[1:] for word in self._words(child)))
        if name == "cd":
            self._change_folder(words)
            return
        meanings = self._meanings(words)
        self.commands += meanings
        paths = paths_read(words)
        if paths is None or not all(map(self._readable, paths)) or self._reaches_further(name, paths):
            self.acting += meanings
            self.may_write |= paths is None or name == "git"  # another repository's config can start programs

    def _meanings(self, words: Words) -> list[Words]:
        """Name the command's files from the root, for each folder that it may run in. A script runs where it exists."""
        with_script = [folder for folder in self.folders if "/" in words[0] and os.path.lexists(folder / words[0])]
        return sorted({named_from_root(words, self.root, folder) for folder in with_script or self.folders})

    def _reaches_further(self, name: str, paths: list[str]) -> bool:
        """Tell whether a reader could get beyond the paths that it names."""
        if name == "diff":  # it follows the links in a folder
            return any(os.path.isdir(folder / path) for folder in self.folders for path in paths)
        return name == "git" and self._in_foreign_repository()

    def _change_folder(self, words: Words) -> None:
        if len(words) != 2 or words[1].startswith("-") or os.environ.get("CDPATH"):
            raise _Unclear
        self.folders |= self._folders_after_cd(words[1])

    def _folders_after_cd(self, path: str) -> set[Path]:
        logical = {Path(os.path.normpath(folder / path)) for folder in self.folders}
        through_link = any(os.path.realpath(folder) != str(folder) for folder in logical)
        leaves_reach = not all(map(self.reach.reads, logical))
        if len(self.folders) > _MAX_FOLDERS or through_link or leaves_reach or not self._readable(path):
            raise _Unclear("the change of folder to", path)
        return logical

    def _in_foreign_repository(self) -> bool:
        """Tell whether the shell may be in a folder that passes for a bare repository, whose config starts programs."""
        inner = {path for folder in self.folders for path in (folder, *folder.parents) if self.reach.reads(path)}
        return any(os.path.lexists(folder / "HEAD") for folder in inner)

    def _readable(self, path: str) -> bool:
        """Tell whether the path is /dev/null, or is within reach and is no secret file.

        A secret file asks, because masking cannot follow a value that a pipeline has cut up.
        """
        real = [Path(os.path.realpath(folder / path)) for folder in self.folders]
        names = (file.name.rpartition(":")[2] for file in real)  # git takes REVISION:NAME
        inside = all(map(self.reach.reads, real))
        return path == "/dev/null" or (inside and not any(map(holds_secrets, names)))

    def _words(self, node: Node) -> list[str]:
        """Return the words that the shell makes of one argument, with its wildcards expanded."""
        pieces = self._children(node, b"") if node.type == "concatenation" else [node]
        texts = [self._piece(piece) for piece in pieces]
        literal = "".join(text for text, _ in texts)
        if not any(wild for _, wild in texts):
            return [literal]
        pattern = "".join(text if wild else glob.escape(text) for text, wild in texts)
        below = re.sub(r"^(\.\./)+", "", pattern)
        if re.search(r"^/|(^|/)\.[^/]*[*?]|\.\.", below) or len(self.folders) > 1:
            raise _Unclear
        if below != pattern and not self._readable(pattern.removesuffix(below)):
            raise _Unclear
        (folder,) = self.folders
        found = list(itertools.islice(glob.iglob(pattern, root_dir=folder), _MAX_MATCHES + 1))
        if len(found) > _MAX_MATCHES or any(name.startswith("-") for name in found):
            raise _Unclear
        return sorted(found) or [literal]

    def _piece(self, node: Node) -> tuple[str, bool]:
        """Return the unquoted text of one piece of an argument, and whether it holds wildcards."""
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
        raise _Unclear("the shell's expansion of", text)

"""Finds every simple command within a command, and the files that each plainly names, even if the whole is unclear.

`shell_analysis` proves a command harmless. This does the opposite: it finds all that a deny or ask rule may be about.
"""

from __future__ import annotations

import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from paneldeck.workspace.approvals.shell_analysis import Words, parser

if TYPE_CHECKING:
    from tree_sitter import Node

# Programs that run another command, each with the letters of its options that take a value.
_WRAPPERS = {"timeout": "sk", "time": "", "nice": "n", "nohup": "", "stdbuf": "ioe", "xargs": ""}
# These can change what the command does, so an allow rule does not look through them.
_STRONG_WRAPPERS = {"sudo": "ug", "env": "uC", "command": "", "exec": "", "builtin": "", "xargs": "InPLd"}
_MAX_MATCHES = 2_000  # of one wildcard
_MAX_NESTING = 4  # of `sh -c` and `eval`
_MAX_FOLDERS = 32  # once the shell may be in so many, a further `cd` is not followed


def unwrapped(words: Words, any_wrapper: bool = False) -> Words:
    """Return the command without wrappers such as `timeout 5` in front. `any_wrapper` adds `sudo` and its like."""
    wrappers = _WRAPPERS | _STRONG_WRAPPERS if any_wrapper else _WRAPPERS
    while words:
        name = os.path.basename(words[0]) if any_wrapper else words[0]
        if name not in wrappers:
            break
        rest = words[1:]
        while rest and (rest[0].startswith("-") or (name == "env" and "=" in rest[0])):
            if name in ("xargs", "time") and not any_wrapper:  # their options can run or write something else
                return words
            takes_value = len(rest[0]) == 2 and rest[0][1] in wrappers[name]
            rest = rest[2:] if takes_value else rest[1:]
        if name == "timeout":
            rest = rest[1:]  # the duration
        if not rest:
            break
        words = rest
    return words


@dataclass
class Parts:
    """The simple commands within a command, and the files that it redirects from and to."""

    commands: list[Words] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)  # by redirection
    outputs: list[str] = field(default_factory=list)

    def folders(self, start: Path) -> list[Path]:
        """Return every folder that the shell may be in at some point of the command."""
        found = [start]
        for words in self.commands:
            if words[0] in ("cd", "pushd") and words[1:] and len(found) < _MAX_FOLDERS:
                found += [folder / os.path.expanduser(words[-1]) for folder in found]
        return found


def _unquoted(text: str) -> str:
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


def parts_of(command: str, depth: int = 0) -> Parts:
    """Collect the parts of a command, also from within `sh -c` and `eval`. A wrapped one is listed both ways."""
    source = command.replace("\\\n", "").encode(errors="replace")
    parts = Parts()
    queue = [parser().parse(source).root_node]
    for node in queue:
        queue += node.children
        if node.type == "file_redirect":
            _add_redirect(parts, _words_of(node, source))
        elif node.type == "command":
            _add_command(parts, _words_of(node, source), depth)
    return parts


def _words_of(node: Node, source: bytes) -> Words:
    return tuple(
        _unquoted(source[child.start_byte : child.end_byte].decode(errors="replace"))
        for child in node.children
        if child.type not in ("variable_assignment", "file_descriptor", "file_redirect")
    )


def _add_redirect(parts: Parts, words: Words) -> None:
    if len(words) < 2:
        return
    operator, target = words[:2]
    if operator in (">&", "<&") and target.isdigit():  # as in 2>&1, which names no file
        return
    if operator == "<":
        parts.inputs.append(target)
    else:
        parts.outputs.append(target)


def _add_command(parts: Parts, words: Words, depth: int) -> None:
    if not words:
        return
    parts.commands.append(words)
    bare = unwrapped(words, any_wrapper=True)
    if bare != words:
        parts.commands.append(bare)
    if depth >= _MAX_NESTING:
        return
    for script in _scripts_run_by(bare):
        inner = parts_of(script, depth + 1)
        parts.commands += inner.commands
        parts.inputs += inner.inputs
        parts.outputs += inner.outputs


def _scripts_run_by(words: Words) -> list[str]:
    """Return the texts that `eval` or `sh -c` may run. Options can come before a script, and arguments after it."""
    if words[0] == "eval":
        return [" ".join(words[1:])]
    if re.fullmatch(r"(.*/)?(ba|z|da)?sh", words[0]) and len(words) > 2:
        return [word for word in words[2:] if not word.startswith("-")]
    return []


def paths_in(word: str, folders: list[Path]) -> Iterator[Path]:
    """Yield the paths that a word may name: as typed and resolved, with wildcards expanded, and after `=` or `:`."""
    word = re.sub(r"\$PWD\b|\$\{PWD\}", ".", word)  # the shell's, not ours
    names = {word, word.partition("=")[2], word.partition(":")[2]}
    for name in (os.path.expanduser(os.path.expandvars(each)) for each in names if each and "\0" not in each):
        for folder in folders:
            matches = itertools.islice(glob.iglob(name, root_dir=folder), _MAX_MATCHES) if glob.has_magic(name) else ()
            for each in (name, *matches):
                yield from {Path(os.path.normpath(folder / each)), Path(os.path.realpath(folder / each))}

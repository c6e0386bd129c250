"""Every simple command within a command, and the files that each plainly names, also where the whole is unclear.

The judge proves a command harmless. This does the opposite job: it finds all that a deny or an ask rule may be about.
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

from paneldeck.workspace.approvals.shell_analysis import Words, parser

_WRAPPERS = {"timeout": "sk", "time": "", "nice": "n", "nohup": "", "stdbuf": "ioe", "xargs": ""}  # and valued options
_STRONG_WRAPPERS = {"sudo": "ug", "env": "uC", "command": "", "exec": "", "builtin": "", "xargs": "InPLd"}
_MOST_MATCHES, _MOST_NESTED = 2_000, 4


def unwrapped(words: Words, any_wrapper: bool = False) -> Words:
    """Without `timeout 5` and its like in front."""
    wrappers = _WRAPPERS | _STRONG_WRAPPERS if any_wrapper else _WRAPPERS
    while words and (name := os.path.basename(words[0]) if any_wrapper else words[0]) in wrappers:
        rest = words[1:]
        while rest and (rest[0].startswith("-") or (name == "env" and "=" in rest[0])):
            if name in ("xargs", "time") and not any_wrapper:  # their options can run or write something else
                return words
            rest = rest[2:] if len(rest[0]) == 2 and rest[0][1] in wrappers[name] else rest[1:]
        if not (rest := rest[1:] if name == "timeout" else rest):
            break
        words = rest
    return words


@dataclass
class Parts:
    commands: list[Words] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)  # by redirection
    outputs: list[str] = field(default_factory=list)

    def folders(self, root: Path) -> list[Path]:
        """Where the shell may be."""
        found = [root]
        for words in self.commands:
            if words[0] in ("cd", "pushd") and words[1:] and len(found) < 32:
                found += [folder / os.path.expanduser(words[-1]) for folder in found]
        return found


def _unquoted(text: str) -> str:
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


def parts_of(command: str, depth: int = 0) -> Parts:
    source, parts = command.replace("\\\n", "").encode(errors="replace"), Parts()
    waiting = [parser().parse(source).root_node]
    for node in waiting:
        waiting += node.children
        texts = (
            []
            if node.type not in ("command", "file_redirect")
            else [
                _unquoted(source[child.start_byte : child.end_byte].decode(errors="replace"))
                for child in node.children
                if child.type not in ("variable_assignment", "file_descriptor", "file_redirect")
            ]
        )
        if node.type == "file_redirect" and texts[1:]:
            (parts.inputs if texts[0] == "<" else parts.outputs).append(texts[1])
        elif node.type == "command" and texts:
            parts.commands += dict.fromkeys([tuple(texts), words := unwrapped(tuple(texts), any_wrapper=True)])
            runs_text = words[0] == "eval" or (re.fullmatch(r"(.*/)?(ba|z|da)?sh", words[0]) and len(words) > 2)
            if runs_text and depth < _MOST_NESTED:
                inner = parts_of(" ".join(words[1:]) if words[0] == "eval" else words[-1], depth + 1)
                parts = Parts(
                    parts.commands + inner.commands, parts.inputs + inner.inputs, parts.outputs + inner.outputs
                )
    return parts


def paths_in(word: str, folders: list[Path]) -> Iterator[Path]:
    """What a word may name: as typed and resolved, with its wildcards expanded, and after an `=` or a `:`."""
    names = {word, word.partition("=")[2], word.partition(":")[2]}
    for name in (os.path.expanduser(os.path.expandvars(each)) for each in names if each and "\0" not in each):
        for folder in folders:
            matches = itertools.islice(glob.iglob(name, root_dir=folder), _MOST_MATCHES) if glob.has_magic(name) else ()
            for each in (name, *matches):
                yield from {Path(os.path.normpath(folder / each)), Path(os.path.realpath(folder / each))}

"""Tells whether a change has added a syntax error. What was wrong before is not the change's doing."""

from __future__ import annotations

import ast
import functools
import json
import re
import sys
import tomllib
import warnings
from collections.abc import Callable
from typing import NamedTuple

from paneldeck.panels.sources.documents.grammars import Grammar, grammar_for, suffix_of

MAX_CHARS = 1_000_000
_CHECKED = "<edited>"


class Fault(NamedTuple):
    line: int
    what: str


def _in_python(text: str) -> Fault | None:
    warnings.filterwarnings("ignore", module=_CHECKED)  # such as of an invalid escape, which would reach the screen
    try:
        ast.parse(text, _CHECKED)
    except SyntaxError as error:
        return Fault(error.lineno or 1, f"{error.msg}, says Python {sys.version_info[0]}.{sys.version_info[1]}")
    return None


def _in_json(text: str) -> Fault | None:
    try:
        json.loads(text if text.strip() else "0")
    except json.JSONDecodeError as error:
        return Fault(error.lineno, error.msg)
    return None


def _in_toml(text: str) -> Fault | None:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        return Fault(int(line[1]) if line else text.count("\n") + 1, str(error).partition(" (at")[0])
    return None


def _in_yaml(text: str) -> Fault | None:
    import yaml

    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        return Fault(mark.line + 1 if mark else 1, getattr(error, "problem", "it is no YAML"))
    return None


_PARSERS: dict[str, Callable[[str], Fault | None]] = {
    **dict.fromkeys((".py", ".pyi", ".pyw"), _in_python),
    **dict.fromkeys((".yaml", ".yml"), _in_yaml),
    ".json": _in_json,
    ".toml": _in_toml,
}


@functools.lru_cache(maxsize=4)
def _by_parser(suffix: str, text: str) -> Fault | None:
    try:
        return _PARSERS[suffix](text)
    except (ValueError, RecursionError, MemoryError):
        return Fault(1, "it cannot be parsed")


@functools.lru_cache(maxsize=4)
def _by_grammar(grammar: Grammar, text: str) -> list[Fault]:
    found, waiting = [], [grammar.parse(text.encode() + b"\n")]
    while waiting:
        node = waiting.pop()
        inner = [child for child in reversed(node.children) if child.has_error]
        if node.is_missing or node.is_error:
            found.append(
                Fault(node.start_point[0] + 1, f"{node.type} is missing" if node.is_missing else "it does not parse")
            )
        waiting += inner
    return found


def verdict(name: str, before: str, after: str) -> str:
    """A sentence for the model, or nothing. The language's own parser is trusted, and tree-sitter only in part."""
    suffix, grammar = suffix_of(name), grammar_for(name)
    if max(len(before), len(after)) > MAX_CHARS:
        return "It is too large for its syntax to be checked." if grammar or suffix in _PARSERS else ""
    if suffix in _PARSERS:
        was, now = _by_parser(suffix, before), _by_parser(suffix, after)
        if now is None:
            return "Its syntax error is gone." if was else ""
        if was is None:
            return f"This added a syntax error at line {now.line}: {now.what}."
    if grammar is None or not (faults := _by_grammar(grammar, after)):
        return ""
    old_lines, new_lines, known = before.split("\n"), after.split("\n"), _by_grammar(grammar, before)
    if len(faults) <= len(known):
        return ""
    faulty = {"".join(old_lines[fault.line - 1 : fault.line]) for fault in known}
    new = next((each for each in faults if "".join(new_lines[each.line - 1 : each.line]) not in faulty), faults[0])
    return f"This seems to have added a syntax error near line {min(new.line, len(new_lines))}: {new.what}."

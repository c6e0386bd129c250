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
_FILE_NAME = "<edited>"


class SyntaxFlaw(NamedTuple):
    """A syntax error."""

    line: int
    what: str


def _python_error(text: str) -> SyntaxFlaw | None:
    warnings.filterwarnings("ignore", module=_FILE_NAME)  # such as of an invalid escape, which would reach the screen
    try:
        ast.parse(text, _FILE_NAME)
    except SyntaxError as error:
        return SyntaxFlaw(error.lineno or 1, f"{error.msg}, says Python {sys.version_info[0]}.{sys.version_info[1]}")
    return None


def _json_error(text: str) -> SyntaxFlaw | None:
    try:
        json.loads(text if text.strip() else "0")
    except json.JSONDecodeError as error:
        return SyntaxFlaw(error.lineno, error.msg)
    return None


def _toml_error(text: str) -> SyntaxFlaw | None:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        position = re.search(r"at line (\d+)", str(error))
        line = int(position[1]) if position else text.count("\n") + 1
        return SyntaxFlaw(line, str(error).partition(" (at")[0])
    return None


def _yaml_error(text: str) -> SyntaxFlaw | None:
    import yaml

    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        return SyntaxFlaw(mark.line + 1 if mark else 1, getattr(error, "problem", "it is not YAML"))
    return None


_PARSERS: dict[str, Callable[[str], SyntaxFlaw | None]] = {
    **dict.fromkeys((".py", ".pyi", ".pyw"), _python_error),
    **dict.fromkeys((".yaml", ".yml"), _yaml_error),
    ".json": _json_error,
    ".toml": _toml_error,
}


@functools.lru_cache(maxsize=4)
def _parser_error(suffix: str, text: str) -> SyntaxFlaw | None:
    try:
        return _PARSERS[suffix](text)
    except (ValueError, RecursionError, MemoryError):
        return SyntaxFlaw(1, "it cannot be parsed")


@functools.lru_cache(maxsize=4)
def _grammar_errors(grammar: Grammar, text: str) -> list[SyntaxFlaw]:
    """Return the errors that tree-sitter finds, in the order of the file."""
    errors = []
    waiting = [grammar.parse(text.encode() + b"\n")]
    while waiting:
        node = waiting.pop()
        if node.is_missing or node.is_error:
            what = f"{node.type} is missing" if node.is_missing else "it does not parse"
            errors.append(SyntaxFlaw(node.start_point[0] + 1, what))
        waiting += [child for child in reversed(node.children) if child.has_error]
    return errors


def verdict(name: str, before: str, after: str) -> str:
    """Return a sentence for the model on how a change affected a file's syntax, or "" if there is nothing to say.

    The language's own parser is trusted, and tree-sitter only in part.
    """
    suffix = suffix_of(name)
    grammar = grammar_for(name)
    if max(len(before), len(after)) > MAX_CHARS:
        return "It is too large for its syntax to be checked." if grammar or suffix in _PARSERS else ""
    if suffix in _PARSERS:
        old_error = _parser_error(suffix, before)
        new_error = _parser_error(suffix, after)
        if new_error is None:
            return "Its syntax error is gone." if old_error else ""
        if old_error is None:
            return f"This added a syntax error at line {new_error.line}: {new_error.what}."
    return _grammar_verdict(grammar, before, after) if grammar else ""


def _grammar_verdict(grammar: Grammar, before: str, after: str) -> str:
    """Report an error if tree-sitter finds more than before. Prefer one on a line that had none."""
    new_errors = _grammar_errors(grammar, after)
    if not new_errors:
        return ""
    old_errors = _grammar_errors(grammar, before)
    if len(new_errors) <= len(old_errors):
        return ""
    old_lines = before.split("\n")
    new_lines = after.split("\n")
    already_wrong = {_line_of(error, old_lines) for error in old_errors}
    added = next((error for error in new_errors if _line_of(error, new_lines) not in already_wrong), new_errors[0])
    return f"This seems to have added a syntax error near line {min(added.line, len(new_lines))}: {added.what}."


def _line_of(error: SyntaxFlaw, lines: list[str]) -> str:
    return lines[error.line - 1] if error.line <= len(lines) else ""

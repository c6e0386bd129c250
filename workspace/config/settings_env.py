"""Reads the `env` of Claude Code's settings: the variables for commands and hooks."""

from __future__ import annotations

import json
import re

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, one_line, without_surrogates
from paneldeck.workspace.config.policy import Variable
from paneldeck.workspace.config.policy_file import PolicyFile

_FOR_CLAUDE_CODE = re.compile(r"(ANTHROPIC|CLAUDE_CODE)_\w+|(BASH|MCP|API)_\w*TIMEOUT(_MS)?|MAX_\w+_TOKENS")
MAX_VALUE_CHARS = 100_000  # Linux starts no program with a much longer value


def read_variables(file: PolicyFile, table: object) -> None:
    """Add the trusted variables to the policy, and name those that cannot be set."""
    if not isinstance(table, dict):
        if table:
            file.skip(f"{file.place('env')}: env must be an object, in braces.")
        return
    unset: dict[str, list[str]] = {}  # the names, by the reason
    for name, given in table.items():
        file.policy.every_variable.append((name, str(given)))
        try:
            value = _value_of(name, given)
        except Problem as problem:
            unset.setdefault(str(problem), []).append(one_line(name, 60))
            continue
        if file.is_managed or file.check_trust(f"set in the env of commands and hooks: {name}={value}"):
            file.policy.variables.append(Variable(name, value, file.path, _rank_of(file)))
    for why, names in unset.items():
        file.skip(f"{file.place('env', names[0])}: env does not set {join_first(names, 5)}: {why}.")


def _rank_of(file: PolicyFile) -> int:
    """Rank an organisation's file above a project's, and that above the user's."""
    if file.is_managed:
        return 2
    return 1 if file.base in file.paths.levels else 0


def _value_of(name: str, given: object) -> str:
    """Return the variable's value as text. Raise `Problem`, without quoting the value, if it is not to be set."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise Problem("that is not a valid name for a variable")
    if _FOR_CLAUDE_CODE.fullmatch(name):
        raise Problem("it is for Claude Code itself")
    if not isinstance(given, str | int | float):
        raise Problem("its value must be text")
    value = given if isinstance(given, str) else json.dumps(given)
    if "\0" in value or value != without_surrogates(value) or len(value) > MAX_VALUE_CHARS:
        raise Problem("no program can be given that value")
    if name == "PATH" and "$" in value:
        raise Problem("values are not expanded, so no program would be found. A SessionStart hook can extend PATH")
    return value

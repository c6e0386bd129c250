"""Reads a hook's matcher that is written like a permission rule, as in `Bash(rm *)`.

As a regex, such a matcher takes no tool's name, so its guard would never run.
"""

from __future__ import annotations

import re
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.config.permissions import Rule, takes_specifier

_NAME_WITH_BRACKETS = re.compile(r"([A-Za-z][\w-]*)\s*\((?=([^)]*))")
_REGEX_SYNTAX = re.compile(r"[|\\^$]|\.[*+]")
# Claude Code's tools that start with the name of a rule's tool. A regex such as `Task(Create|Update)` means these.
_LONGER_NAMES = ("BashOutput", "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate")


def looks_like_rule(matcher: str) -> bool:
    """Tell whether the matcher has a tool's name with brackets, and fails to match that tool as a regex."""
    for name, inside in _NAME_WITH_BRACKETS.findall(matcher):
        if name.startswith("mcp__") and " " in inside:  # no tool's name has a space
            return True
        if takes_specifier(name) and not _matches_as_regex(matcher, name):
            return True
    return False


def _matches_as_regex(matcher: str, name: str) -> bool:
    names = [name, *(longer for longer in _LONGER_NAMES if longer.startswith(name))]
    try:
        return any(re.search(matcher, each) for each in names)
    except re.error:
        return False


def split_rule(matcher: str, condition: object) -> tuple[str, str]:
    """Return the matcher and the `if` that a rule in place of a matcher stands for. `condition` is the hook's own `if`.

    Raise `Problem` if the meaning is in doubt: with several rules, with regex syntax, or with an `if` as well.
    """
    unclear = Problem(
        f"its matcher {one_line(matcher, 60)} is not clear. Put tool names in `matcher`, and one rule in `if`"
    )
    if condition or _REGEX_SYNTAX.search(matcher):
        raise unclear
    try:
        rule = Rule.of("ask", matcher, "matcher", Path("/"))
    except Problem:
        raise unclear from None
    name = matcher.partition("(")[0].strip()
    if name.lower() != rule.tool:  # an alias, such as Shell, which no call is named by
        name += f"|{rule.tool}"
    return name, matcher

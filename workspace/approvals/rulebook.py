"""Holds an action against the allow, ask and deny rules. Deny beats ask, and ask beats allow."""

from __future__ import annotations

import fnmatch
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from paneldeck.panels.agent_tools import THEIR_AGENTS
from paneldeck.panels.web import site_of
from paneldeck.tools.context import Permission
from paneldeck.workspace.approvals import reach
from paneldeck.workspace.approvals.judge import Words
from paneldeck.workspace.approvals.parts import parts_of, unwrapped
from paneldeck.workspace.config.permissions import Rule

_RUNS = ("command", "callback", "live", "keys", "outside")


class Rulebook:
    def __init__(self, rules: Sequence[Rule], root: Path) -> None:
        self._rules, self._root = rules, root
        self._read_denials = [rule for rule in rules if rule.verdict == "deny" and rule.tool in ("read", "*")]

    @property
    def denies_reads(self) -> bool:
        return bool(self._read_denials)

    def denying_read(self, path: Path) -> str:
        return next((str(rule) for rule in self._read_denials if rule.matches_path(path)), "")

    def denied_places(self, tool: str) -> list[Path]:
        """The files and folders that deny rules name outright, for the sandbox."""
        return [place for rule in self._rules if rule.verdict == "deny" and rule.tool == tool for place in rule.places]

    def tool_rules(self, verdict: str) -> list[Rule]:
        """The rules that are only a tool's name."""
        return [rule for rule in self._rules if rule.verdict == verdict and not rule.specifier]

    def about_tool(self, verdict: str, tool: str) -> Rule | None:
        return next((rule for rule in self.tool_rules(verdict) if rule.names(tool)), None)

    def objection(self, verdict: str, permission: Permission, imported: bool = True) -> str:
        """The deny or ask rule that the action meets, and how."""
        rules = [rule for rule in self._rules if rule.verdict == verdict and (imported or not rule.imported)]
        if rules and permission.kind in _RUNS:
            return next(self._objections_to_command(rules, permission.subject), "")
        return next((str(rule) for rule in rules if self.meets(rule, permission)), "")

    def allows(self, permission: Permission) -> bool:
        rules = [rule for rule in self._rules if rule.verdict == "allow"]
        if permission.kind not in _RUNS:
            return any(self.meets(rule, permission) for rule in rules)
        exact = (rule for rule in rules if rule.names("run_command") and permission.kind == "command")
        return any(rule.specifier in ("", permission.subject.strip()) for rule in exact)

    def allows_part(self, words: Words) -> bool:
        """Of a command that is wholly understood."""
        spellings = [join(each) for each in (words, unwrapped(words)) for join in (shlex.join, " ".join)]
        return any(
            r.verdict == "allow" and r.names("run_command") and r.matches_command(spellings) for r in self._rules
        )

    def meets(self, rule: Rule, permission: Permission) -> bool:
        kind, subject = permission.kind, permission.subject
        if kind in _RUNS:
            return next(self._objections_to_command([rule], subject), None) is not None
        if kind == "web":
            return rule.names("open_url") and rule.matches_site(site_of(subject))
        if kind == "mcp":
            return rule.names("mcp__" + "__".join(subject.rsplit(" ", 1)))
        if kind == "skill":
            return rule.names("load_skill") and fnmatch.fnmatch(
                subject.lower(), re.sub(r"[ :]\*$", "", rule.specifier.lower()) or "*"
            )
        if kind == "tool":
            return rule.tool == "*"
        if kind == "agent":
            wanted = rule.specifier.lower() or "*"
            patterns = (wanted, THEIR_AGENTS.get(wanted, wanted))
            return rule.names("delegate") and any(fnmatch.fnmatch(subject.lower(), each) for each in patterns)
        tools = {
            "read": ("read", "*"),
            "edit": ("edit", "*", *(("write",) if rule.specifier or rule.verdict == "allow" else ())),
        }[kind]
        if rule.tool == "write" and not rule.specifier and os.path.exists(subject):
            return False  # it allows new files, not every edit
        unreadable = kind == "edit" and rule.verdict == "deny" and rule.tool == "read"
        searched = kind == "read" and rule.tool == "grep" and bool(rule.specifier)
        return (rule.tool in tools or unreadable or searched) and rule.matches_path(Path(subject))

    def _objections_to_command(self, rules: Sequence[Rule], command: str) -> Iterator[str]:
        parts = parts_of(command)
        spellings = [command]
        for words in parts.commands:
            plain = reach.plainly(words)
            spellings += [join(each) for each in (words, plain) for join in (shlex.join, " ".join)]
        yield from (str(rule) for rule in rules if rule.names("run_command") and rule.matches_command(spellings))
        for verb, tools, paths in (
            ("read", ("read",), reach.read_by),
            ("change", ("read", "edit", "write"), reach.changed_by),
        ):
            if about := [rule for rule in rules if rule.tool in tools and (rule.specifier or rule.tool == "read")]:
                for path in paths(parts, self._root):
                    if rule := next((rule for rule in about if rule.matches_path(path)), None):
                        yield f"{rule}, as it would {verb} {os.path.relpath(path, self._root)}"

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
from paneldeck.workspace.approvals import command_paths
from paneldeck.workspace.approvals.shell_analysis import Words
from paneldeck.workspace.approvals.subcommands import parts_of, unwrapped
from paneldeck.workspace.config.cursor_ignore import CursorIgnores
from paneldeck.workspace.config.permissions import Rule

RUNS = ("command", "callback", "live", "keys", "outside")


class Rulebook:
    def __init__(self, rules: Sequence[Rule], root: Path, ignores: CursorIgnores | None = None) -> None:
        self._rules, self._root, self.ignores = rules, root, ignores
        about_reading = (
            rule for rule in rules if rule.tool in ("read", "*") or (rule.tool == "grep" and rule.specifier)
        )
        self._read_denials = [rule for rule in about_reading if rule.verdict == "deny"]

    @property
    def denies_reads(self) -> bool:
        """Tell whether any denial is known. `denying_read` may yet meet a .cursorignore in a subfolder."""
        return bool(self._read_denials or (self.ignores and self.ignores.paths))

    def denying_read(self, path: Path) -> str:
        for rule in self._read_denials:
            if rule.matches_path(path):
                return str(rule)
        return self.ignores.excluding(path) if self.ignores else ""

    def denied_places(self, tool: str) -> list[Path]:
        """Return the files and folders that the sandbox must keep from being read, or from being edited."""
        rules = (rule for rule in self._rules if rule.verdict == "deny" and rule.tool == tool)
        places = [place for rule in rules for place in rule.places]
        if self.ignores and tool == "read":
            places += self.ignores.places()
        return places

    def tool_rules(self, verdict: str) -> list[Rule]:
        """The rules that are only a tool's name."""
        return [rule for rule in self._rules if rule.verdict == verdict and not rule.specifier]

    def about_tool(self, verdict: str, tool: str) -> Rule | None:
        return next((rule for rule in self.tool_rules(verdict) if rule.names(tool)), None)

    def objection(self, verdict: str, permission: Permission, imported: bool = True) -> str:
        """The deny or ask rule that the action meets, and how."""
        rules = [rule for rule in self._rules if rule.verdict == verdict and (imported or not rule.imported)]
        objection = self._objection_among(rules, permission)
        if verdict == "deny" and self.ignores and not objection:
            return self._ignored_by(self.ignores, permission)
        return objection

    def _objection_among(self, rules: Sequence[Rule], permission: Permission) -> str:
        if rules and permission.kind in RUNS:
            return next(self._objections_to_command(rules, permission.subject), "")
        return next((str(rule) for rule in rules if self.meets(rule, permission)), "")

    def _ignored_by(self, ignores: CursorIgnores, permission: Permission) -> str:
        """Name the pattern that the action meets. A command may write or delete there, as builds and clean-ups do."""
        if permission.kind in ("read", "edit"):
            return ignores.excluding(Path(permission.subject))
        if permission.kind in RUNS:
            parts = parts_of(permission.subject)
            for verb, paths in (("read", command_paths.read_by), ("move", command_paths.moved_by)):
                for path in paths(parts, self._root):
                    if pattern := ignores.excluding(path):
                        return f"{pattern}, as it would {verb} {os.path.relpath(path, self._root)}"
        return ""

    def allows(self, permission: Permission) -> bool:
        rules = [rule for rule in self._rules if rule.verdict == "allow"]
        if permission.kind not in RUNS:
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
        if kind in RUNS:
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
            plain = command_paths.plainly(words)
            spellings += [join(each) for each in (words, plain) for join in (shlex.join, " ".join)]
        yield from (str(rule) for rule in rules if rule.names("run_command") and rule.matches_command(spellings))
        for verb, tools, paths in (
            ("read", ("read",), command_paths.read_by),
            ("change", ("read", "edit", "write"), command_paths.changed_by),
        ):
            if about := [rule for rule in rules if rule.tool in tools and (rule.specifier or rule.tool == "read")]:
                for path in paths(parts, self._root):
                    if rule := next((rule for rule in about if rule.matches_path(path)), None):
                        yield f"{rule}, as it would {verb} {os.path.relpath(path, self._root)}"

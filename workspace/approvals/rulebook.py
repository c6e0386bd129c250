"""Checks an action against the allow, ask and deny rules. Deny beats ask, and ask beats allow."""

from __future__ import annotations

import fnmatch
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from paneldeck.panels.agent_tools import THEIR_AGENTS
from paneldeck.panels.web import site_of
from paneldeck.tools.context import Permission
from paneldeck.workspace.approvals import command_paths
from paneldeck.workspace.approvals.file_words import named_from_root
from paneldeck.workspace.approvals.shell_analysis import Words
from paneldeck.workspace.approvals.subcommands import parts_of, unwrapped
from paneldeck.workspace.config.cursor_ignore import CursorIgnores
from paneldeck.workspace.config.neighbour_rules import NeighbourRules
from paneldeck.workspace.config.permissions import Rule

RUNS = ("command", "callback", "live", "keys", "outside")  # the kinds of action whose subject is a command
# The ways in which a command touches files, each with the tools whose rules speak about that.
_TOUCHES = (
    ("read", ("read",), command_paths.read_by),
    ("change", ("read", "edit", "write"), command_paths.changed_by),
)


class Rulebook:
    """A fixed list of rules, with the `.cursorignore` files and the rules of the folders beside the project."""

    def __init__(
        self,
        rules: Sequence[Rule],
        root: Path,
        ignores: CursorIgnores | None = None,
        neighbours: NeighbourRules | None = None,
    ) -> None:
        self._rules = rules
        self._root = root
        self.ignores = ignores
        self._neighbours = neighbours
        self._read_denials = [rule for rule in rules if _denies_reading(rule)]

    @property
    def denies_reads(self) -> bool:
        """Tell whether any denial is known. `denying_read` may yet meet a .cursorignore in a subfolder."""
        beside = any(map(_denies_reading, self._known_beside()))
        return bool(self._read_denials or beside or (self.ignores and self.ignores.paths))

    def _known_beside(self) -> list[Rule]:
        return self._neighbours.known() if self._neighbours else []

    def _beside(self, path: Path) -> list[Rule]:
        return self._neighbours.about(path) if self._neighbours else []

    @property
    def allow_rules(self) -> list[Rule]:
        return [rule for rule in self._rules if rule.verdict == "allow"]

    def with_rules(self, rules: Sequence[Rule]) -> Rulebook:
        return Rulebook([*self._rules, *rules], self._root, self.ignores, self._neighbours)

    def denying_read(self, path: Path) -> str:
        """Name the rule or pattern that denies reading the path, or return an empty string."""
        for rule in (*self._read_denials, *filter(_denies_reading, self._beside(path))):
            if rule.matches_path(path):
                return str(rule)
        return self.ignores.excluding(path) if self.ignores else ""

    def denied_places(self, tool: str) -> list[Path]:
        """Return the files and folders that the sandbox must keep from being read, or from being edited."""
        rules = (rule for rule in (*self._rules, *self._known_beside()) if rule.verdict == "deny" and rule.tool == tool)
        places = [place for rule in rules for place in rule.places]
        if self.ignores and tool == "read":
            places += self.ignores.places()
        return places

    def tool_rules(self, verdict: str) -> list[Rule]:
        """Return the rules with that verdict that are only a tool's name, with no brackets."""
        return [rule for rule in self._rules if rule.verdict == verdict and not rule.specifier]

    def about_tool(self, verdict: str, tool: str) -> Rule | None:
        """Return the first rule with that verdict that covers every use of the tool."""
        return next((rule for rule in self.tool_rules(verdict) if rule.names(tool)), None)

    def objection(self, verdict: str, permission: Permission, imported: bool = True) -> str:
        """Name the deny or ask rule that matches the action, and how it does. Return an empty string if none does.

        Without `imported`, the rules from Claude Code's settings are left out.
        """

        def counted(rules: Sequence[Rule]) -> list[Rule]:
            return [rule for rule in rules if rule.verdict == verdict and (imported or not rule.imported)]

        objection = self._objection_among(counted(self._rules), permission)
        if not objection and self._neighbours and self._neighbours.may_exist:
            objection = self._objection_beside(lambda path: counted(self._beside(path)), permission)
        if verdict == "deny" and self.ignores and not objection:
            return self._ignored_by(self.ignores, permission)
        return objection

    def _objection_among(self, rules: Sequence[Rule], permission: Permission) -> str:
        if rules and permission.kind in RUNS:
            return next(self._objections_to_command(rules, permission), "")
        return next((str(rule) for rule in rules if self.meets(rule, permission)), "")

    def _objection_beside(self, rules_about: Callable[[Path], list[Rule]], permission: Permission) -> str:
        """Name the rule that a folder beside the project has against touching one of its files."""
        if permission.kind in ("read", "edit"):
            return self._objection_among(rules_about(Path(permission.subject)), permission)
        if permission.kind in RUNS:
            parts = parts_of(permission.subject)
            for verb, tools, find_paths in _TOUCHES:
                for path in find_paths(parts, self._root / permission.folder):
                    for rule in _about_paths(rules_about(path), tools):
                        if rule.matches_path(path):
                            return f"{rule}, as it would {verb} {os.path.relpath(path, self._root)}"
        return ""

    def _ignored_by(self, ignores: CursorIgnores, permission: Permission) -> str:
        """Name the pattern that the action meets. A command may write or delete there, as builds and clean-ups do."""
        if permission.kind in ("read", "edit"):
            return ignores.excluding(Path(permission.subject))
        if permission.kind in RUNS:
            parts = parts_of(permission.subject)
            for verb, paths in (("read", command_paths.read_by), ("move", command_paths.moved_by)):
                for path in paths(parts, self._root / permission.folder):
                    if pattern := ignores.excluding(path):
                        return f"{pattern}, as it would {verb} {os.path.relpath(path, self._root)}"
        return ""

    def allows(self, permission: Permission) -> bool:
        """Tell whether an allow rule covers the whole action. For the parts of a command, see `allows_part`."""
        rules = self.allow_rules
        if permission.kind not in RUNS:
            return any(self.meets(rule, permission) for rule in rules)
        specifiers = {rule.specifier for rule in rules if rule.names("run_command") and permission.kind == "command"}
        if not specifiers.isdisjoint(("", permission.written.strip())):
            return True
        return permission.subject.strip() in specifiers and self._reads_as_at_root(permission)

    def _reads_as_at_root(self, permission: Permission) -> bool:
        """Tell whether a command starts in the project, and names no file that it would not name at the root."""
        start = self._root / permission.folder
        parts = parts_of(permission.subject)
        lists = [*parts.commands, ("<", *parts.inputs), (">", *parts.outputs)]
        renamed = (named_from_root(words, self._root, at) != words for words in lists for at in parts.folders(start))
        return start.is_relative_to(self._root) and not any(renamed)

    def allows_part(self, words: Words) -> bool:
        """Tell whether an allow rule covers one simple command. The command around it must be wholly understood."""
        texts = _as_texts(words, unwrapped(words))
        allowing = (rule for rule in self.allow_rules if rule.names("run_command"))
        return any(rule.matches_command(texts) for rule in allowing)

    def meets(self, rule: Rule, permission: Permission) -> bool:
        """Tell whether the rule matches the action. For a command, a match with any part of it is enough."""
        kind = permission.kind
        subject = permission.subject
        if kind in RUNS:
            return next(self._objections_to_command([rule], permission), None) is not None
        if kind == "web":
            return rule.names("open_url") and rule.matches_site(site_of(subject))
        if kind == "websearch":  # brackets mean nothing here, so they must neither widen an allow nor narrow a deny
            return rule.names("web_search") and not (rule.specifier and rule.verdict == "allow")
        if kind == "mcp":
            return rule.names(mcp_tool_name(subject))
        if kind == "skill":
            names = [pattern.lower().removesuffix(" *") or "*" for pattern in rule.word_patterns]
            return rule.names("load_skill") and any(fnmatch.fnmatch(subject.lower(), name) for name in names)
        if kind == "tool":
            return rule.tool == "*"
        if kind == "agent":
            wanted = rule.specifier.lower() or "*"
            patterns = (wanted, THEIR_AGENTS.get(wanted, wanted))
            return rule.names("delegate") and any(fnmatch.fnmatch(subject.lower(), each) for each in patterns)
        applies = {"read": _is_about_reading(rule), "edit": _is_about_editing(rule, subject)}[kind]
        return applies and rule.matches_path(Path(subject))

    def _objections_to_command(self, rules: Sequence[Rule], permission: Permission) -> Iterator[str]:
        """Name the rules that match a part of the command, and then those that match a file that it would touch."""
        parts = parts_of(permission.subject)
        start = self._root / permission.folder
        texts = [permission.subject]
        for words in parts.commands:
            texts += _as_texts(words, command_paths.normalized(words))
            texts += _as_texts(*{named_from_root(words, self._root, folder) for folder in parts.folders(start)})
        yield from (str(rule) for rule in rules if rule.names("run_command") and rule.matches_command(texts))
        for verb, tools, find_paths in _TOUCHES:
            path_rules = _about_paths(rules, tools)
            if not path_rules:
                continue
            for path in find_paths(parts, start):
                if rule := next((rule for rule in path_rules if rule.matches_path(path)), None):
                    yield f"{rule}, as it would {verb} {os.path.relpath(path, self._root)}"


def mcp_tool_name(subject: str) -> str:
    """Convert the subject of an MCP action, `SERVER TOOL`, to the name that rules use."""
    return "mcp__" + "__".join(subject.rsplit(" ", 1))


def _as_texts(*commands: Words) -> list[str]:
    """Format each command twice, with shell quoting and without, since a rule may be written either way."""
    return [join(words) for words in commands for join in (shlex.join, " ".join)]


def _about_paths(rules: Sequence[Rule], tools: Sequence[str]) -> list[Rule]:
    return [rule for rule in rules if rule.tool in tools and (rule.specifier or rule.tool == "read")]


def _denies_reading(rule: Rule) -> bool:
    return rule.verdict == "deny" and _is_about_reading(rule)


def _is_about_reading(rule: Rule) -> bool:
    return rule.tool in ("read", "*") or (rule.tool == "grep" and bool(rule.specifier))


def _is_about_editing(rule: Rule, path: str) -> bool:
    if rule.tool == "read":
        return rule.verdict == "deny"  # a file that cannot be read cannot be edited either
    if rule.tool == "write" and not rule.specifier:
        return rule.verdict == "allow" and not os.path.exists(path)  # it allows new files, not every edit
    return rule.tool in ("edit", "write", "*")

"""Decides which actions go ahead, which ask the user, and what the answer "always" then covers."""

from __future__ import annotations

import copy
import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded, one_line
from paneldeck.panels.sources.files.reach import Reach
from paneldeck.panels.sources.processes.sandbox import Sandbox
from paneldeck.panels.web import site_of
from paneldeck.tools.context import Permission
from paneldeck.workspace.approvals import grant_questions
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.approvals.rulebook import Rulebook
from paneldeck.workspace.approvals.sandbox_settings import sandbox_settings
from paneldeck.workspace.approvals.shell_analysis import Verdict, Words, analyze
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.neighbour_rules import SETTINGS_FILES
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.settings import Approve, Settings

LIVE_COMMANDS = "live commands"  # the kind of grant that lets a deck run a command whenever files change
EDITS = ("edit", "")  # the answer "always" to an edit
_GUARDED_NAMES = {".git", ".paneldeck", ".mcp.json", ".cursorignore"}
_CHECKED_PER_ACTION = ("bash", "read", "edit", "webfetch", "websearch", "skill", "agent", "*")
_SANDBOXED_KINDS = ("command", "keys", "callback")
_GRANTS_FOR_TOOLS = {"mcp": "mcp", "tool": "tools"}  # the kind of grant, by the kind of action
_TITLES = {
    "read": "Read this",
    "edit": "Change {}",
    "web": "Open this page",
    "websearch": "Search the web for this",
    "mcp": "Call {}",
    "skill": "Load this skill",
    "agent": "Delegate to this agent",
}


def _within(path: Path, places: Iterable[Path | str]) -> bool:
    """Tell whether the path is one of those places or lies below one, in any letter case."""
    prefixes = tuple(folded(os.path.join(os.path.realpath(place), "")) for place in places)
    return folded(f"{path}/").startswith(prefixes)


def _refuse_if_denied(permission: Permission, rulebook: Rulebook) -> None:
    """Raise `Problem` if a deny rule matches the action. That holds in every mode."""
    if denial := rulebook.objection("deny", permission):
        remedy = " search, open_file and git skip what is denied." if "it would read" in denial else ""
        raise Problem(f"Denied by {denial}. Nothing was done.{remedy}")


def _question_for_ask_rule(permission: Permission, rule: str) -> Question:
    kind = permission.kind
    action = _TITLES.get(kind, "Run this").format(permission.subject)
    detail = permission.preview() if kind in ("edit", "mcp") else permission.written
    return Question(f"{action}? It matches {rule}.", detail, "diff" if kind == "edit" else "text", "")


class Gate:
    """Applies the rules, the approval mode and the user's earlier answers to each action."""

    def __init__(
        self,
        paths: Paths,
        settings: Callable[[], Settings],
        rulebook: Callable[[], Rulebook],
        rule_files: Callable[[], list[str]],
        sandbox: Sandbox,
        reach: Callable[[], Reach],
    ) -> None:
        self._reach = reach
        self._rule_files = rule_files
        self._paths = paths
        self._settings = settings
        self._rulebook = rulebook
        self._sandbox = sandbox
        sandbox.wanted = lambda: settings().approve == "auto"
        sandbox.settings = lambda: sandbox_settings(paths, settings(), rulebook(), rule_files(), reach())
        self.grants = Grants(paths.project)
        self.for_session: set[tuple[str, str]] = set()  # "always" answers: ("read", folder) and EDITS
        self._mode = settings().approve  # as `follow_mode` last saw it

    def follow_mode(self) -> None:
        """Ask about edits again, if the user has just gone back to the mode `ask`."""
        mode = self._settings().approve
        if mode == "ask" and self._mode != "ask":
            self.for_session.discard(EDITS)
        self._mode = mode

    def analyze(self, command: str, folder: str = ".") -> Verdict:
        return analyze(command, self._paths.root, folder, self._reach())

    def check(self, permission: Permission) -> None:
        """Raise `Problem` if a deny rule matches the action."""
        _refuse_if_denied(permission, self._rulebook())

    def asks_for_tool(self, tool: str) -> str:
        """Return why every call of a tool must ask, or an empty string.

        Rules about the tools that request a permission are left to `question`, which sees the action itself.
        """
        rule = self._rulebook().about_tool("ask", tool)
        if not rule or rule.tool in _CHECKED_PER_ACTION or rule.tool.startswith("mcp__"):
            return ""
        return "" if rule.imported and self._settings().approve == "all" else f"It matches {rule}."

    def question(
        self, permission: Permission, read_only: bool, readable: Callable[[], list[Path]], allowed_by_hook: bool = False
    ) -> Question | None:
        """Return what to ask the user, or None if the action may go ahead. Raise `Problem` if it is refused.

        `readable` returns the folders of the loaded skills.
        """
        kind = permission.kind
        rulebook = self._rulebook()
        _refuse_if_denied(permission, rulebook)
        if read_only and not self._only_reads(permission):
            raise Problem("This agent is read-only, and that might change something.")
        if kind == "outside":
            why = one_line(permission.preview(), 200)
            title = f"Run this outside the sandbox, with all your rights? The model says: {why}"
            return Question(title, permission.written, "bash", "")
        if ask_rule := rulebook.objection("ask", permission, imported=self._settings().approve != "all"):
            return _question_for_ask_rule(permission, ask_rule)
        sandboxed = permission.confined and self._settings().approve == "auto"
        allowed = allowed_by_hook or sandboxed or rulebook.allows(permission)
        if kind == "edit":
            return self._edit(Path(permission.subject), permission, allowed)
        if allowed or kind in ("skill", "agent") or self._settings().approve == "all":
            return None
        if read_only and kind == "command":  # it was found above to only read
            return None
        return self._question_by_kind(permission, readable)

    def would_allow(
        self, permission: Permission, mode: Approve, rules: Sequence[Rule], readable: Callable[[], list[Path]]
    ) -> bool:
        """Tell whether the action would go ahead without asking in that mode, with those further rules."""
        if mode == "auto" and not self._sandbox.wanted() and permission.kind in _SANDBOXED_KINDS:
            permission = replace(permission, confined=not self._sandbox.fault())
        settings = replace(self._settings(), approve=mode)
        rulebook = self._rulebook().with_rules(rules)
        supposed = copy.copy(self)
        supposed._settings = lambda: settings
        supposed._rulebook = lambda: rulebook
        try:
            return supposed.question(permission, False, readable) is None
        except Problem:
            return False

    def _only_reads(self, permission: Permission) -> bool:
        if permission.kind == "command":
            return self.analyze(permission.subject, permission.folder).reads_only
        return permission.kind in ("read", "web", "websearch", "skill", "agent")

    def _question_by_kind(self, permission: Permission, readable: Callable[[], list[Path]]) -> Question | None:
        """Return the question for an action that no rule or mode has settled, or None if it needs none."""
        kind = permission.kind
        subject = permission.subject
        if kind == "read":
            return self._read(Path(subject), readable)
        if kind == "command":
            return self._command(permission)
        if kind == "web":
            question = Question("Open this page?", subject, "text", "")
            return grant_questions.for_name(question, "open", "sites", site_of(subject), self.grants)
        if kind == "websearch":
            question = Question("Search the web for this? The provider charges for it.", subject, "text", "")
            return grant_questions.for_name(question, "call", "tools", "web_search", self.grants)
        if kind == "tool" and permission.only_edits and self._settings().approve != "ask":
            return None
        if kind in _GRANTS_FOR_TOOLS:
            question = Question(f"Call {subject}?", permission.preview(), "text", "")
            return grant_questions.for_name(question, "call", _GRANTS_FOR_TOOLS[kind], subject, self.grants)
        if kind == "live":
            return self._live(subject, permission.preview())
        verb = "Send these keys" if kind == "keys" else "Run this"
        return Question(f"{verb} {permission.preview()}?", subject, "bash", "")

    def _live(self, command: str, source: str) -> Question | None:
        if self.grants.has(LIVE_COMMANDS, command) or self.analyze(command).reads_only:
            return None
        title = f"Run this command from {source}, now and whenever files change?"
        always = "let decks run exactly this command in this project"
        labels = {"y": "Yes, while its panel is open"}
        return Question(title, command, "bash", always, lambda: self.grants.add(LIVE_COMMANDS, command), labels)

    def _read(self, path: Path, readable: Callable[[], list[Path]]) -> Question | None:
        allowed = [Path(name) for kind, name in self.for_session if kind == "read"]
        if (
            self._reach().reads(path)
            or any(map(path.is_relative_to, allowed))
            or any(map(path.is_relative_to, readable()))
        ):
            return None
        return grant_questions.for_folder(
            path, self._paths.root, lambda folder: self.for_session.add(("read", str(folder)))
        )

    def _edit(self, path: Path, permission: Permission, allowed: bool) -> Question | None:
        root = self._paths.root
        mode = self._settings().approve
        inside = self._reach().changes(path)
        name = path.relative_to(root) if path.is_relative_to(root) else path
        guarded_by_sandbox = inside and mode == "auto" and self._sandbox.policy().guards(path)
        guarded_by_name = mode != "all" and not _GUARDED_NAMES.isdisjoint(map(folded, name.parts))
        if self._governs_paneldeck(path) or guarded_by_sandbox or guarded_by_name:
            title = f"Change {name}? It controls git, paneldeck or another program."
            return Question(title, permission.preview(), "diff", "")
        if allowed or mode == "all":
            return None
        if not inside:
            return Question(f"Change {name}, outside the project?", permission.preview(), "diff", "")
        if mode in ("edits", "auto") or EDITS in self.for_session:
            return None
        always = "edit project files for this session"
        return Question(f"Change {name}?", permission.preview(), "diff", always, lambda: self.for_session.add(EDITS))

    def _governs_paneldeck(self, path: Path) -> bool:
        """Tell whether the path is in paneldeck's own config or state, or is a JSON file of rules."""
        paths = self._paths
        places = [f"{paths.config}/config.toml", f"{paths.config}/mcp.json", str(paths.state)]
        places += [file for file in self._rule_files() if file.endswith(".json")]
        if not path.is_relative_to(paths.root):
            holders = (*self._reach().added, path.parent.parent)
            places += [f"{folder}/{name}" for folder in holders for name in SETTINGS_FILES if name.endswith(".json")]
        if _within(path, places):
            return True
        return _within(path, [paths.config]) and not _within(paths.root, [paths.config])

    def _command(self, permission: Permission) -> Question | None:
        verdict = self.analyze(permission.subject, permission.folder)
        command = permission.written
        acting = [words for words in verdict.acting if not self.allows_part(words)]
        if (verdict.understood and not acting) or self.grants.has(grant_questions.EXACT_COMMANDS, command):
            return None
        return grant_questions.for_command(command, acting if verdict.understood else None, self.grants)

    def allows_part(self, words: Words) -> bool:
        """Tell whether a setting, a grant or an allow rule covers one simple command."""
        prefixes = [tuple(prefix.split()) for prefix in self._settings().allow_commands]
        prefixes += [
            tuple(shlex.split(prefix)) for prefix in self.grants.all().get(grant_questions.COMMAND_PREFIXES, ())
        ]
        return grant_questions.covered(words, prefixes) or self._rulebook().allows_part(words)

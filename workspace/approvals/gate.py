"""Which actions go ahead, which ask, and what "always" then covers."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded, one_line
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.processes.sandbox import Sandbox
from paneldeck.panels.sources.processes.sandbox_policy import SandboxSettings
from paneldeck.panels.web import site_of
from paneldeck.tools.context import Permission
from paneldeck.workspace.approvals import rules
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.approvals.read_only_commands import READER_NAMES
from paneldeck.workspace.approvals.rulebook import Rulebook
from paneldeck.workspace.approvals.shell_analysis import analyze
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import Settings

LIVE_COMMANDS = "live commands"
_GUARDED = {".git", ".paneldeck", ".mcp.json", ".cursorignore"}
_MET_AT_THE_DEED = ("bash", "read", "edit", "webfetch", "skill", "agent", "*")
_VERBS = {
    "read": "Read this",
    "edit": "Change {}",
    "web": "Open this page",
    "mcp": "Call {}",
    "skill": "Load this skill",
    "agent": "Delegate to this agent",
}


def _within(path: Path, places: Iterable[Path | str]) -> bool:
    return folded(f"{path}/").startswith(
        tuple(folded(os.path.join(real, "")) for real in map(os.path.realpath, places))
    )


def _refuse_if_denied(permission: Permission, rulebook: Rulebook) -> None:
    """A deny holds in every mode."""
    if denial := rulebook.objection("deny", permission):
        remedy = " search, open_file and git pass over what is denied." if "it would read" in denial else ""
        raise Problem(f"Denied by {denial}. Nothing was done.{remedy}")


class Gate:
    def __init__(
        self,
        paths: Paths,
        settings: Callable[[], Settings],
        rulebook: Callable[[], Rulebook],
        rule_files: Callable[[], list[str]],
        sandbox: Sandbox,
    ) -> None:
        self._rule_files = rule_files
        self._paths, self._settings, self._rulebook, self._sandbox = paths, settings, rulebook, sandbox
        sandbox.wanted, sandbox.wishes = lambda: settings().approve == "auto", self._wishes
        self.grants = Grants(paths.project)
        self.for_session: set[tuple[str, str]] = set()

    def _wishes(self) -> SandboxSettings:
        paths = self._paths
        listed = tuple(disk.resolve(paths.root, each) for each in self._settings().sandbox_writable)
        own = [paths.config / name for name in ("config.toml", "mcp.json", "credentials.json")]
        rulebook = self._rulebook()
        governing = (
            paths.config,
            *map(Path, self._rule_files()),
            *(rulebook.ignores.paths if rulebook.ignores else ()),
        )
        hidden = (paths.state, *own, *rulebook.denied_places("read"))
        return SandboxSettings(listed, governing, tuple(rulebook.denied_places("edit")), hidden, READER_NAMES)

    def check(self, permission: Permission) -> None:
        _refuse_if_denied(permission, self._rulebook())

    def asks_for_tool(self, tool: str) -> str:
        """Why a tool asks whatever it is about to do. The rules for the other tools are met at the deed."""
        rule = self._rulebook().about_tool("ask", tool)
        if not rule or rule.tool in _MET_AT_THE_DEED or rule.tool.startswith("mcp__"):
            return ""
        return "" if rule.imported and self._settings().approve == "all" else f"It meets {rule}."

    def question(
        self, permission: Permission, read_only: bool, readable: Callable[[], list[Path]], vouched: bool = False
    ) -> Question | None:
        """None if it may go ahead. `readable` gives the folders of the loaded skills, and a hook may have `vouched`."""
        kind, subject, rulebook = permission.kind, permission.subject, self._rulebook()
        _refuse_if_denied(permission, rulebook)
        if read_only and kind not in ("read", "web", "skill", "agent"):
            if kind != "command" or not analyze(subject, self._paths.root).reads_only:
                raise Problem("This agent is read-only, and that might change something.")
        if kind == "outside":
            why = one_line(permission.preview(), 200)
            return Question(
                f"Run this outside the sandbox, with all your rights? The model says: {why}", subject, "bash", ""
            )
        if why := rulebook.objection("ask", permission, imported=self._settings().approve != "all"):
            title = f"{_VERBS.get(kind, 'Run this').format(subject)}? It meets {why}."
            shown = permission.preview() if kind in ("edit", "mcp") else subject
            return Question(title, shown, "diff" if kind == "edit" else "text", "")
        allowed = vouched or (permission.confined and self._sandbox.wanted()) or rulebook.allows(permission)
        if kind == "edit":
            return self._edit(Path(subject), permission, allowed)
        if (
            allowed
            or kind in ("skill", "agent")
            or self._settings().approve == "all"
            or (read_only and kind == "command")
        ):
            return None
        if kind == "read":
            return self._read(Path(subject), readable)
        if kind == "command":
            return self._command(subject)
        if kind == "web":
            asked = Question("Open this page?", subject, "text", "")
            return rules.for_name(asked, "open", "sites", site_of(subject), self.grants)
        if kind == "mcp":
            asked = Question(f"Call {subject}?", permission.preview(), "text", "")
            return rules.for_name(asked, "call", "mcp", subject, self.grants)
        if kind == "tool":
            if permission.only_edits and self._settings().approve != "ask":
                return None
            asked = Question(f"Call {subject}?", permission.preview(), "text", "")
            return rules.for_name(asked, "call", "tools", subject, self.grants)
        if kind == "live":
            return self._live(subject, permission.preview())
        verb = "Send these keys" if kind == "keys" else "Run this"
        return Question(f"{verb} {permission.preview()}?", subject, "bash", "")

    def _live(self, command: str, source: str) -> Question | None:
        if self.grants.has(LIVE_COMMANDS, command) or analyze(command, self._paths.root).reads_only:
            return None
        title = f"Run this command from {source}, now and whenever files change?"
        always, labels = "let decks run exactly this command in this project", {"y": "Yes, while its panel is open"}
        return Question(title, command, "bash", always, lambda: self.grants.add(LIVE_COMMANDS, command), labels)

    def _read(self, path: Path, readable: Callable[[], list[Path]]) -> Question | None:
        allowed = [self._paths.root, *(Path(name) for kind, name in self.for_session if kind == "read")]
        if any(map(path.is_relative_to, allowed)) or any(map(path.is_relative_to, readable())):
            return None
        return rules.for_folder(path, self._paths.root, lambda folder: self.for_session.add(("read", str(folder))))

    def _edit(self, path: Path, permission: Permission, allowed: bool) -> Question | None:
        paths, mode = self._paths, self._settings().approve
        inside = path.is_relative_to(paths.root)
        name = path.relative_to(paths.root) if inside else path
        places = [f"{paths.config}/config.toml", f"{paths.config}/mcp.json", str(paths.state)]
        own = _within(path, places + [each for each in self._rule_files() if each.endswith(".json")])
        own |= _within(path, [paths.config]) and not _within(paths.root, [paths.config])
        own |= inside and mode == "auto" and self._sandbox.policy().guards(path)
        if own or (mode != "all" and _GUARDED & set(map(folded, name.parts))):
            return Question(
                f"Change {name}? It governs git, paneldeck or another program.", permission.preview(), "diff", ""
            )
        if allowed or mode == "all" or (inside and (mode in ("edits", "auto") or ("edit", "") in self.for_session)):
            return None
        if not inside:
            return Question(f"Change {name}, outside the project?", permission.preview(), "diff", "")
        always = "edit project files for this session"
        return Question(
            f"Change {name}?", permission.preview(), "diff", always, lambda: self.for_session.add(("edit", ""))
        )

    def _command(self, command: str) -> Question | None:
        verdict, grants = analyze(command, self._paths.root), self.grants.all()
        allowed = [tuple(prefix.split()) for prefix in self._settings().allow_commands]
        allowed += [tuple(shlex.split(prefix)) for prefix in grants.get("commands", ())]
        acting = [words for words in verdict.acting if not rules.covered(words, allowed)]
        acting = [words for words in acting if not self._rulebook().allows_part(words)]
        if (verdict.understood and not acting) or command in grants.get("exact commands", ()):
            return None
        return rules.for_command(command, acting if verdict.understood else None, self.grants)

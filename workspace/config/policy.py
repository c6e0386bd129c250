"""The permission rules and hooks in force, from our own config and from Claude Code's settings.

Denying and asking hold at once. Whatever allows or runs something waits for the person's trust, item by item, unless
it is in their own paneldeck config.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from paneldeck.panels.errors import Problem
from paneldeck.panels.sources.setup_files import Found, spelt
from paneldeck.panels.text import one_line, plural
from paneldeck.panels.values import frozen
from paneldeck.tools.built_in import built_in
from paneldeck.workspace.config.files import member, object_in, place_of, plain_key, text_of
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.load import PROJECT_FILE
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.settings import Amount, Settings

TRUSTED_ITEMS = "trusted items"
EVENTS = ("PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop", "SessionStart", "SessionEnd", "PreCompact")
_MISPLACED = r"deny|ask|allow(edtools)?|ignorepatterns|perm\w*|hook|(pre|post)tooluse|stop|userpromptsubmit"
_THEIR_TOOLS = "Bash Read Edit Write Grep Glob WebFetch Skill TodoWrite AskUserQuestion Agent Task"
_UNREAD = {
    ".codex/agents": "only the agents in .claude/agents and .paneldeck/agents are read",
    **{f".claude/{name}": f"the folder must be called {name}s" for name in ("command", "skill", "rule", "agent")},
    **dict.fromkeys((".cursorignore", ".cursor/cli.json", ".codex/rules"), "it restricts nothing here; deny rules do"),
    ".cursor/hooks.json": "only hooks in .claude/settings*.json are run",
    **dict.fromkeys((".github/copilot-instructions.md", "GEMINI.md"), "it is read only if AGENTS.md imports it with @"),
}
_VERDICTS = ("deny", "ask", "allow")


@frozen
class Waiting:
    """Something that the person has yet to trust. Its mark changes with it."""

    path: Path
    what: str

    @property
    def mark(self) -> str:
        return Grants.fingerprint(f"{self.path}\n{self.what}")


@frozen
class Hook:
    event: str
    matcher: str
    command: str
    place: str
    project: Path
    folder: Path | None = (
        None  # where it runs, if not in the working folder: that of the project whose settings hold it
    )
    args: tuple[str, ...] | None = None
    timeout: Amount | None = None
    only_if: Rule | None = None
    waits: bool = True

    def matches(self, *names: str) -> bool:
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w\s|,-]+", self.matcher):
            return not set(re.split(r"[\s|,]+", self.matcher.lower())).isdisjoint(map(str.lower, names))
        return any(re.search(self.matcher, name) for name in names)


@dataclass
class Policy:
    rules: list[Rule] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)
    waiting: list[Waiting] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)


def files_of(paths: Paths, settings: Settings) -> dict[Path, Path]:
    """Each file that may hold rules, with the folder that its `/x` starts from."""
    own = {paths.config / "config.toml": paths.root, paths.root / PROJECT_FILE: paths.root}
    home = Path(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))
    names = ("settings.json", "settings.local.json")
    theirs = {spelt(level / ".claude", name): level for level in paths.levels for name in names}
    return own | (theirs | {spelt(home, name): home for name in names} if settings.other_agents else {})


def _unread(paths: Paths) -> Iterator[Found]:
    for level in dict.fromkeys((*paths.levels, Path(os.path.expanduser("~")))):
        for name, why in _UNREAD.items():
            if os.path.lexists(f"{level}/{name}") and (level in paths.levels or name[0] == "."):
                yield Found("other", level / name, "skipped", f"{level / name}: {why}.")


def load_policy(paths: Paths, settings: Settings) -> Policy:
    policy, trusted = Policy(), set(Grants(paths.project).all().get(TRUSTED_ITEMS, ()))
    for verdict in _VERDICTS:
        given = (
            Rule.of(verdict, text, "permissions", paths.root, True) for text in getattr(settings.permissions, verdict)
        )
        policy.rules += [replace(rule, root=paths.root) for rule in given]
    policy.found += _unread(paths) if settings.other_agents else []
    silenced = False
    for path, base in files_of(paths, settings).items():
        if os.path.lexists(path):
            (reader := _Reader(policy, paths, path, base, trusted)).read()
            silenced |= reader.silences_hooks
    policy.hooks = (
        []
        if silenced
        else list(
            {(h.event, h.matcher, h.command, h.args, h.only_if and h.only_if.text): h for h in policy.hooks}.values()
        )
    )
    return policy


def _tool_names() -> list[str]:
    return [*_THEIR_TOOLS.split(), *(tool.name for tool in built_in())]


class _Reader:
    def __init__(self, policy: Policy, paths: Paths, path: Path, base: Path, trusted: set[str]) -> None:
        self._policy, self._paths, self._path, self._base, self._trusted = policy, paths, path, base, trusted
        self._text, self._notes, self._imported = "", list[str](), path.suffix != ".toml"
        self.silences_hooks = False

    def read(self) -> None:
        policy = self._policy
        rules, hooks, waiting = len(policy.rules), len(policy.hooks), len(policy.waiting)
        try:
            self._text = text_of(self._path)
            data = object_in(self._path, self._text)
        except Problem as problem:
            return self._skip(f"{problem} None of its rules or hooks is in force.")
        for key, value in self._table(member(data, "permissions", {}), "permissions"):
            self._permissions(key, value)
        for event, groups in self._table(member(data, "hooks", {}) if self._imported else {}, "hooks"):
            self._hooks(event, groups)
        if member(data, "disableAllHooks") is True:
            self.silences_hooks = self._in_force("switch off all hooks")
        unread = [
            key
            for key in data
            if plain_key(key) not in ("permissions", "hooks", "disableallhooks", "disabledmcpjsonservers", "$schema")
        ]
        for key in (key for key in unread if self._imported and re.fullmatch(_MISPLACED, plain_key(key))):
            self._skip(
                f'{self._place(key)}: {key} has no effect there. Rules go in "permissions", and hooks in "hooks".'
            )
        self._notes += [f"ignores {', '.join(unread)}"] if unread and self._imported else []
        rules, hooks, waiting = len(policy.rules) - rules, len(policy.hooks) - hooks, len(policy.waiting) - waiting
        counts = [
            f"{plural(rules, 'rule')} and {plural(hooks, 'hook')} in force",
            *([f"{waiting} waiting for /trust"] if waiting else []),
        ]
        if self._imported or rules or waiting:
            policy.found.append(
                Found("permissions", self._path, "waiting" if waiting else "loaded", "; ".join([*counts, *self._notes]))
            )
        return None

    def _place(self, *trail: object) -> str:
        return place_of(self._path, self._text, *trail)

    def _skip(self, why: str) -> None:
        self._policy.found.append(Found("permissions", self._path, "skipped", why))

    def _table(self, value: object, *trail: object) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            yield from value.items()
        elif value:
            self._skip(f"{self._place(*trail)}: {trail[-1]} must be an object, in braces.")

    def _in_force(self, what: str) -> bool:
        if (
            self._path == self._paths.config / "config.toml"
            or (item := Waiting(self._path, what)).mark in self._trusted
        ):
            return True
        self._policy.waiting.append(item)
        return False

    def _permissions(self, key: str, value: object) -> None:
        verdict, items = plain_key(key), value if isinstance(value, list) else [value]
        if verdict not in (*_VERDICTS, "additionaldirectories"):
            if verdict.startswith(("default", "disable")):
                return self._notes.append(f"ignores {key}, since approve sets the mode")
            return self._skip(f"{self._place('permissions', key)}: {key} is none of allow, ask and deny.")
        for item in items:
            place = self._place("permissions", key, item)
            if verdict == "additionaldirectories":
                item = f"Read(/{os.path.realpath(self._base / os.path.expanduser(str(item).replace(chr(0), '')))})"
            try:
                rule = Rule.of(verdict if verdict in _VERDICTS else "allow", item, place, self._base)
                rule = replace(rule, root=self._paths.root, imported=self._imported)
            except Problem as problem:
                self._skip(str(problem))
                continue
            if not rule.tool or (
                rule.verdict == "allow" and rule.tool == "write" and rule.specifier and self._imported
            ):
                self._notes.append(f"{rule.text} has no effect here")
            elif rule.verdict != "allow" or self._in_force(f"allow {str(item).strip()}"):
                self._policy.rules.append(rule)
        return None

    def _hooks(self, key: str, groups: object) -> None:
        if not (event := next((each for each in EVENTS if plain_key(each) == plain_key(key)), None)):
            return self._skip(f"{self._place('hooks', key)}: {key} hooks are not run, as there is no such event here.")
        for group in groups if isinstance(groups, list) else [groups]:
            listed = member(group, "hooks", [group]) if isinstance(group, dict) else [group]
            for entry in listed if isinstance(listed, list) else [listed]:
                command = member(entry, "command") if isinstance(entry, dict) else None
                place = self._place(
                    "hooks", key, command or (member(entry, "type") if isinstance(entry, dict) else entry)
                )
                try:
                    hook = self._hook(event, member(group, "matcher") if isinstance(group, dict) else "", entry, place)
                except (Problem, msgspec.ValidationError, re.error) as problem:
                    self._skip(
                        f"{place}: this {event} hook is not run: {str(problem).rstrip('.').replace('`$.', '`')}."
                    )
                    continue
                if (
                    event.endswith("ToolUse")
                    and "__" not in hook.matcher
                    and "mcp" not in hook.matcher
                    and not hook.matches(*_tool_names())
                ):
                    self._skip(f"{place}: this {event} hook never runs, as {hook.matcher} matches none of our tools.")
                    continue
                scope = " ".join(filter(None, [event, hook.matcher, f"if {hook.only_if.text}" if hook.only_if else ""]))
                if self._in_force(f"run on {scope}: {hook.command}{f' {json.dumps(hook.args)}' if hook.args else ''}"):
                    self._policy.hooks.append(hook)
        return None

    def _hook(self, event: str, matcher: object, entry: object, place: str) -> Hook:
        if not isinstance(entry, dict):
            raise Problem("it must be an object with a command")
        if (kind := str(member(entry, "type", "command")).lower()) != "command":
            raise Problem(f"its type is {one_line(kind, 30)}, and only commands are run")
        given = {name: member(entry, name) for name in ("command", "args", "timeout")}
        given |= {"event": event, "matcher": matcher or "", "place": place, "waits": member(entry, "async") is not True}
        hook = msgspec.convert(given | {"project": self._base}, Hook, strict=False, dec_hook=lambda _, value: value)
        if not hook.command.strip():
            raise Problem("its command is empty")
        hook.matches("")
        condition = member(entry, "if")
        only_if = replace(Rule.of("ask", condition, "if", self._base), root=self._paths.root) if condition else None
        folder = self._base if self._base in self._paths.levels else None
        project = folder or self._paths.levels[0]
        return replace(hook, matcher=hook.matcher.strip(), only_if=only_if, project=project, folder=folder)

"""The permission rules and hooks in force, from our own config and from Claude Code's settings.

Deny and ask rules hold at once. Whatever allows or runs something waits for the user's trust, item by item,
unless it is in their own paneldeck config.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files.claude_folders import claude_home, managed_settings
from paneldeck.panels.sources.files.globs import Matcher
from paneldeck.panels.sources.files.setup_files import Found, with_disk_case
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.load import PROJECT_FILE
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.settings import Amount, Settings

TRUSTED_ITEMS = "trusted items"  # the kind of grant that holds the marks of `Waiting` items
REDACTING_HOOKS = "redacting hooks"  # the kind under which the hooks that have replaced a result are remembered
KINDS_OF_MARKS = ("trust", TRUSTED_ITEMS, REDACTING_HOOKS)  # these hold fingerprints, and no "always" answers
GUARD_EVENT = "PreToolUse"
TOOL_EVENTS = (GUARD_EVENT, "PostToolUse")
OUTPUT_FIELDS = ("updatedToolOutput", "updatedMCPToolOutput")  # by which a hook replaces a result
EVENTS = (*TOOL_EVENTS, "UserPromptSubmit", "Stop", "SessionStart", "SessionEnd", "PreCompact")


@dataclass(frozen=True)
class Waiting:
    """An allow rule, a hook, a variable or a switch that the user has yet to trust."""

    path: Path
    what: str
    protects: bool = False  # it is a hook that guards or redacts

    @property
    def mark(self) -> str:
        """The fingerprint under which trust is stored. It changes whenever the item does."""
        return Grants.fingerprint(f"{self.path}\n{self.what}")


def guarded_mark(path: Path) -> str:
    """Return the fingerprint under which it is stored that the user has trusted a guard or a redactor in the file."""
    return Waiting(path, "has a hook that protects").mark


@dataclass(frozen=True)
class Hook:
    """One command that is to run on an event."""

    event: str
    matcher: str
    command: str
    place: str  # the file and line, for messages
    project: Path  # its CLAUDE_PROJECT_DIR
    folder: Path | None = None  # it runs in the project whose settings hold it, or with None in the working folder
    args: tuple[str, ...] | None = None
    timeout: Amount | None = None
    only_if: Rule | None = None
    waits: bool = True  # False for an async hook
    file: Path | None = None  # the settings that hold it
    fault: str = ""  # why it cannot be run; only one that protects is kept in spite of one
    replaces: tuple[str, ...] = ()  # those of OUTPUT_FIELDS that its text mentions

    def __str__(self) -> str:
        return f"the {self.event} hook `{one_line(self.command, 60)}` ({self.place})"

    @property
    def guards(self) -> bool:
        """Tell whether a call waits for its verdict."""
        return self.event == GUARD_EVENT and self.waits

    @property
    def protects(self) -> bool:
        """Tell whether it guards or redacts, so that nothing may go on without it."""
        return self.guards or (self.waits and bool(self.replaces))

    @property
    def identity(self) -> tuple[object, ...]:
        """Return what makes two entries the same hook, wherever they are written."""
        condition = self.only_if.text if self.only_if else None
        return self.event, self.matcher, self.command, self.args, condition, self.waits, self.fault

    def matches(self, *names: str) -> bool:
        """Tell whether the matcher takes one of the names. It is a list of names in any letter case, or a regex."""
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w\s|,-]+", self.matcher):
            return not set(re.split(r"[\s|,]+", self.matcher.lower())).isdisjoint(map(str.lower, names))
        return any(re.search(self.matcher, name) for name in names)


@dataclass(frozen=True)
class Variable:
    """An entry of a settings file's `env`."""

    name: str
    value: str = field(repr=False)
    file: Path
    rank: int  # of two with one name the higher wins, and of equals the later


@dataclass(frozen=True)
class SettingsError:
    """Something that may be meant to restrict the agent, and cannot be read."""

    path: Path
    why: str  # a whole sentence that names the file


@dataclass
class Policy:
    """All that the settings files hold: what is in force, what waits for trust, and what could not be read."""

    rules: list[Rule] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    every_variable: list[tuple[str, str]] = field(default_factory=list, repr=False)  # trusted or not, for masking
    excluded_rules: list[Matcher] = field(default_factory=list)  # each takes a path from the file system's root
    hooks_are_off: bool = False  # all but an organisation's
    waiting: list[Waiting] = field(default_factory=list)
    untrusted_rules: list[Rule] = field(default_factory=list)  # the allow rules among those
    # Hooks that always fail, in place of the untrusted guards and redactors of files that had trusted ones.
    stand_ins: list[Hook] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)
    faults: list[SettingsError] = field(default_factory=list)

    def excludes(self, rules_file: Path) -> bool:
        """Tell whether `claudeMdExcludes` covers the file, by its own path or by the one that it links to."""
        spellings = str(rules_file).lstrip("/"), os.path.realpath(rules_file).lstrip("/")
        return any(matches(*spellings) for matches in self.excluded_rules)

    @property
    def environment(self) -> dict[str, str]:
        return {each.name: each.value for each in sorted(self.variables, key=lambda each: each.rank)}


def files_of(paths: Paths, settings: Settings) -> dict[Path, Path]:
    """Return each file that may hold rules, with the folder that a path such as `/x` in its rules starts from."""
    own = {paths.config / "config.toml": paths.root} | {level / PROJECT_FILE: level for level in paths.levels}
    if not settings.other_agents:
        return own
    home = claude_home()
    names = ("settings.json", "settings.local.json")
    in_project = {with_disk_case(level / ".claude", name): level for level in paths.levels for name in names}
    at_home = {with_disk_case(home, name): home for name in names}
    return own | in_project | at_home | dict.fromkeys(managed_settings(), paths.root)

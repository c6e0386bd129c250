"""The rules and hooks in force while paneldeck runs.

A change to their files tightens at once. It never loosens by itself: a deny, an ask rule, a guard hook or a pattern of
`.cursorignore` that leaves its file holds until the user lifts it, and a file that breaks keeps all that it had.
"""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first
from paneldeck.panels.sources.files import disk
from paneldeck.workspace.approvals.rulebook import Rulebook
from paneldeck.workspace.config.cursor_ignore import CursorIgnores
from paneldeck.workspace.config.folders import reach_of
from paneldeck.workspace.config.neighbour_rules import NeighbourRules
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.policy import Hook, Policy, SettingsError, files_of
from paneldeck.workspace.config.settings import Settings
from paneldeck.workspace.config.settings_files import load_policy

Item = TypeVar("Item", Rule, Hook)
_MAX_NAMED = 5  # in one message


class Guards:
    """The rules and hooks in force. One object is handed on from session to session, so that /new lifts nothing."""

    def __init__(self, paths: Paths, settings: Settings) -> None:
        self._paths = paths
        self._lock = threading.RLock()  # sub-agents ask from threads of their own
        self._news: list[str] = []
        self._as_written = Policy()
        self._held: list[Rule | Hook] = []  # in force, though their files no longer have them
        self._protecting: dict[str, list[Hook]] = {}  # all that each agent and skill has had
        self._left_entries: list[Hook] = []  # those that are no longer in their front matter
        self._ignores: CursorIgnores | None = None
        self._neighbours = NeighbourRules(paths)
        self._edition = 0  # of the ignores that the rulebook was made with
        self.policy = Policy()
        self.adopt(settings)
        # A guard that changed between two runs cannot be held as it was, so a hook that fails is held in its place.
        self._stand_ins = _missing(self.policy.stand_ins, self.policy.hooks)
        self._held += self._stand_ins
        self.policy = replace(self.policy, hooks=[*self.policy.hooks, *self._stand_ins])

    @property
    def faults(self) -> list[SettingsError]:
        """The errors in files that may be meant to restrict the agent."""
        return [*self.policy.faults, *(self._ignores.faults if self._ignores else ())]

    def require_readable(self, consequence: str) -> None:
        """Raise `Problem` if a file that may restrict the agent cannot be read."""
        if faults := self.faults:
            reasons = " ".join(fault.why for fault in faults[:_MAX_NAMED])
            raise Problem(f"{reasons} {consequence}, because a restriction could be lost. Fix the file, or remove it.")

    def take_news(self) -> list[str]:
        """Return what the user has yet to be told."""
        with self._lock:
            news, self._news = self._news, []
        return news

    def adopt(self, settings: Settings) -> None:
        """Read the files again, as those settings choose them."""
        with self._lock:
            self._settings = settings
            self.reach = reach_of(self._paths, settings.add_dirs)
            self._neighbours.adopt(settings, self.reach)
            self.files = list(map(str, files_of(self._paths, settings)))
            if settings.other_agents and not self._ignores:
                self._ignores = CursorIgnores(self._paths, lambda text: self._news.append(text))
            if self._ignores:
                self._ignores.added = self.reach.added
            self._read()
            self.refresh()

    def refresh(self) -> Rulebook:
        """Take in what has changed in the files, and return the rules that are then in force."""
        with self._lock:
            if list(map(disk.stamp, self.files)) != self._stamps:
                self._read()
            self._neighbours.refresh()
            if self._ignores:
                self._ignores.refresh()
                if self._ignores.edition != self._edition:
                    self._edition = self._ignores.edition
                    self.rulebook = Rulebook(self.policy.rules, self._paths.root, self._ignores, self._neighbours)
            return self.rulebook

    def with_held(self, kind: str, name: str, hooks: list[Hook]) -> list[Hook]:
        """Return the hooks of an agent or a skill, with those that guarded or redacted and have left its file."""
        entry = f"{kind} {name}"
        with self._lock:
            held = _missing(self._protecting.get(entry, []), hooks)
            self._protecting[entry] = [*held, *(hook for hook in hooks if hook.protects)]
            for hook in _missing(held, self._left_entries):
                self._left_entries.append(hook)
                self._news.append(f"The {entry} no longer has {hook}. That still applies until you /trust.")
        return [*hooks, *held]

    def lift(self) -> list[str]:
        """Put the files in force just as they were last read. Return the names of the restrictions that this ends."""
        with self._lock:
            lifted = [str(item) for item in (*self._held, *self._left_entries) if item not in self._stand_ins]
            self._forget_entries()
            self._neighbours.lift()
            if self._ignores:
                lifted += self._ignores.lift()
            if not self._settings.other_agents:
                self._ignores = None
            self.policy = self._as_written
            self._news.clear()
            self.adopt(self._settings)
        return lifted

    def end_trust(self) -> None:
        """Drop the hooks, variables and allow rules, which were in force only by the user's trust."""
        with self._lock:
            rules = [rule for rule in self.policy.rules if _restricts(rule)]
            self.policy = replace(self.policy, rules=rules, hooks=[], variables=[])
            self._forget_entries()
            self._read()

    def _forget_entries(self) -> None:
        self._protecting = {}
        self._left_entries = []

    def _read(self) -> None:
        """Load the files. Keep the restrictions that have left them, and all that a file had before it broke."""
        stamps = list(map(disk.stamp, self.files))
        old = self.policy
        new = load_policy(self._paths, self._settings)
        broken = {fault.path for fault in new.faults}
        rules = [rule for rule in _missing(old.rules, new.rules) if _restricts(rule) or rule.file in broken]
        hooks = [hook for hook in _missing(old.hooks, new.hooks) if hook.protects or hook.file in broken]
        variables = [each for each in old.variables if each.file in broken and each not in new.variables]
        kept: list[Rule | Hook] = [*hooks, *rules]
        held = [item for item in kept if item.file not in broken]
        for fault in new.faults:
            if fault not in old.faults:
                self._news.append(f"{fault.why} Until it is fixed, its earlier rules and hooks still apply.")
        if gone := [str(item) for item in held if item not in self._held]:
            self._news.append(
                f"The settings have changed, and no longer have {join_first(gone, _MAX_NAMED)}. "
                "That still applies until you /trust the files as they are now."
            )
        self._stamps = stamps
        self._as_written = new
        self._held = held
        self.policy = replace(
            new, rules=[*new.rules, *rules], hooks=[*new.hooks, *hooks], variables=[*variables, *new.variables]
        )
        self.rulebook = Rulebook(self.policy.rules, self._paths.root, self._ignores, self._neighbours)


def _restricts(rule: Rule) -> bool:
    return rule.verdict != "allow"


def _missing(old: list[Item], new: list[Item]) -> list[Item]:
    present = {item.identity for item in new}
    return [item for item in old if item.identity not in present]

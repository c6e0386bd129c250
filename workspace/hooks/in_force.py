"""Which hooks a session has: those of the settings, of its agent, and of the skills and commands that it has used."""

from __future__ import annotations

from collections.abc import Callable

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.library import Skill, agent_named, entries_named
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.world import World
from paneldeck.workspace.approvals.guards import Guards
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.policy import TOOL_EVENTS, Hook
from paneldeck.workspace.config.settings_files import load_entry_policy
from paneldeck.workspace.engine.state import State

SUBAGENT_EVENTS = (*TOOL_EVENTS, "Stop")  # for which a sub-agent's own hooks run


class HooksInForce:
    """The hooks of one session. `agent` returns the name of its agent, and a sub-agent's has a `parent`."""

    def __init__(
        self,
        paths: Paths,
        guards: Guards,
        world: World,
        agent: Callable[[], str],
        state: Callable[[], State],
        parent: HooksInForce | None,
    ) -> None:
        self._paths = paths
        self._guards = guards
        self._world = world
        self._agent = agent
        self._state = state
        self._parent = parent
        self._skills: frozenset[str] = frozenset()  # a skill's hooks last for the session, whether or not it is open
        self._commands: frozenset[str] = frozenset()  # and so do a command's

    def all(self) -> list[Hook]:
        """Return the hooks. A sub-agent has its own, and its parent's for tools."""
        own = [] if self._guards.policy.hooks_are_off else self._own()
        if self._parent:
            inherited = [hook for hook in self._parent.all() if hook.event in TOOL_EVENTS]
            own = [hook for hook in own if hook.event in SUBAGENT_EVENTS]
        else:
            inherited = self._guards.policy.hooks
        return list({hook.identity: hook for hook in (*inherited, *own)}.values())

    def _own(self) -> list[Hook]:
        hooks = []
        for (kind, name), entry in self._entries().items():
            written = load_entry_policy(self._paths, entry).hooks if entry else []
            hooks += self._guards.with_held(kind, name, written)
        return hooks

    def _entries(self) -> dict[tuple[str, str], LibraryEntry | None]:
        """Return the agent and the skills and commands that are in use, by kind and name. One that has gone is None."""
        self._skills |= {card.panel.title for card in self._state().of_kind(Skill)}
        used = [("skill", name) for name in sorted(self._skills)]
        used += [("command", name) for name in sorted(self._commands)]
        skills = entries_named(self._world, "skills", self._skills)
        commands = entries_named(self._world, "commands", self._commands)
        existing = {(entry.noun, entry.name): entry for entry in (*skills, *commands)}
        agent = {("agent", self._agent()): agent_named(self._world, self._agent())}
        return {**agent, **{key: existing.get(key) for key in used}}

    def use(self, entry: LibraryEntry) -> None:
        """Put a skill's or a command's hooks in force. Raise `Problem` if it has a guard that cannot be."""
        self.require_guards_of(entry)
        if entry.noun == "skill":
            self._skills |= {entry.name}
        elif entry.hooks:
            self._commands |= {entry.name}

    def require_guards(self) -> None:
        """Raise `Problem` if the agent, or a skill or command in use, has a guard that is not in force."""
        for entry in filter(None, self._entries().values()):
            self.require_guards_of(entry)

    def require_guards_of(self, entry: LibraryEntry) -> None:
        if self._guards.policy.hooks_are_off:
            return
        policy = load_entry_policy(self._paths, entry)
        name = f"The {entry.noun} {entry.name}"
        if policy.faults:
            raise Problem(f"{name} cannot be used, since a guard could be lost. {policy.faults[0].why}")
        if any(item.protects for item in policy.waiting):
            file = self._world.name(entry.path)
            raise Problem(f"{name} cannot be used until the hooks in {file} are trusted, with /trust or --trust.")

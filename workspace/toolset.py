"""Which tools the model has. Rare groups are off, and cost a few words in `enable_tools` until it asks for them."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from paneldeck.panels.agent_tools import AgentTools
from paneldeck.panels.base.deck import LIBRARY, SYSTEM, Actor
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.library import PLANNER, Library, agent_named
from paneldeck.panels.system import System
from paneldeck.panels.world import World
from paneldeck.tools import tool_aliases
from paneldeck.tools.built_in import built_in_by_name
from paneldeck.tools.context import Permission
from paneldeck.tools.tool import Effect, Tool
from paneldeck.workspace.approvals.agent_limits import AgentLimits, ReadDenial, limits_of
from paneldeck.workspace.approvals.plain_edits import plainly_edits
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.state import Setup, State
from paneldeck.workspace.engine.wire import Call, Definition
from paneldeck.workspace.project import Project

SERVER_TOKENS = 2_000  # up to this size, an MCP server's tools are on by default
MOST_SERVER_TOKENS = 12_000  # above it, only the mcp tool reaches them
_TOOLS_SHARE = 0.55  # of the ceiling, that the model may fill with tools
_LISTED_WHEN_OFF = 8
_UNKNOWN_BUDGET = 10**6  # stands in for the budget while the window is unknown
_ON_BY_DEFAULT = ("skills", "mcp", "sandbox", "delegation", "program", "packages")
_PURPOSES = {"notes": "todos, memories", "deck": "pins, sizes", "web": "search, pages"}
_NO_LIMIT = AgentTools()


@dataclass(frozen=True)
class Group:
    name: str
    tools: tuple[Tool, ...]
    on: bool
    forbidden: bool = False  # by the user
    too_large: bool = False

    @property
    def barred(self) -> str:
        """Why the model cannot switch it on, if it cannot."""
        if self.forbidden:
            return "switched off by the user"
        return "too large: the mcp tool reaches it" if self.too_large else ""

    @property
    def status(self) -> str:
        """Whether its tools are sent, can be loaded by the model, or neither."""
        if self.on:
            return "on"
        return f"off, {self.barred}" if self.barred else "on demand"


class Toolset:
    """A session's tools. A method that takes a state answers for that state, which may be a draft's."""

    def __init__(
        self,
        project: Project,
        world: World,
        conversation: Conversation,
        tools: Sequence[Tool],
        parent: Toolset | None,
        takes_patches: Callable[[], bool],
    ) -> None:
        """Make a session's toolset. A sub-agent's has a `parent`, whose agent binds it too."""
        self.own_tools = tuple(tools)  # all but those of MCP servers
        self._project = project
        self._world = world
        self._conversation = conversation
        self._parent = parent
        self._takes_patches = takes_patches  # the model is trained to edit with apply_patch
        self._edits_forbidden = False
        self._definitions: dict[tuple[str, str], Definition] = {}  # a large MCP server's take 100 ms to count

    # What the agent's file allows

    def _agents(self, state: State) -> list[System]:
        states = [state, self._parent._conversation.state] if self._parent else [state]
        return [each.core(SYSTEM, System) for each in states]

    def forbid_edits(self) -> None:
        """Make the agent read-only, whatever its file says. It may still run tests, if it could before."""
        self._edits_forbidden = True

    def read_only(self, state: State) -> bool:
        return self._edits_forbidden or any(agent.read_only for agent in self._agents(state))

    def must_only_read(self, state: State, permission: Permission) -> bool:
        """Tell whether the action is refused unless it plainly reads. A test run is left to the usual approvals."""
        if not self.read_only(state):
            return False
        runs_tests = all(agent.runs_tests for agent in self._agents(state) if agent.read_only)
        return not (runs_tests and permission.kind == "command" and not plainly_edits(permission.subject))

    def _is_planning(self, state: State) -> bool:
        return not self._parent and state.core(SYSTEM, System).agent == PLANNER

    def _has(self, state: State, tool: Tool) -> bool:
        """Tell whether the agent has the tool. The planner keeps those that write, since the cache starts with them."""
        if tool.writes and self.read_only(state) and not self._is_planning(state):
            return False
        if tool.effect == "delegates" and self._parent:
            return False
        return all(agent.tools == _NO_LIMIT or agent.tools.has(tool.full_name) for agent in self._agents(state))

    def check_rights(self, state: State, tool: Tool) -> None:
        """Raise `Problem` if a rule or the agent's file keeps the tool from the model."""
        if rule := self._project.rulebook().about_tool("deny", tool.full_name):
            raise Problem(f"Denied by {rule}. Nothing was done.")
        if tool.effect == "delegates" and self._parent:
            raise Problem("A sub-agent cannot delegate. Do the task yourself.")
        if tool.writes and self.read_only(state):
            advice = " Answer with your plan, for the user to approve." if self._is_planning(state) else ""
            raise Problem(f"This agent is read-only, so {tool.name} did nothing.{advice}")
        if not self._has(state, tool):
            raise Problem(f"This agent does not have the tool {tool.name}.")

    def _agent_limits(self) -> list[AgentLimits]:
        """Return the limits that the brackets in the agent's file set, as in `Bash(git log *)`."""
        limits = self._parent._agent_limits() if self._parent else []
        if self._conversation.agent:
            tools = agent_named(self._world, self._conversation.agent).tools
        else:
            tools = self._conversation.state.core(SYSTEM, System).tools
        if tools.only_for or tools.never_for:
            limits.insert(0, limits_of(tools, self._world.root))
        return limits

    def check_limits(self, permission: Permission, tool: str, actor: Actor) -> None:
        """Raise `Problem` if the agent's file rules the action out. The user is bound only in what the model gets."""
        if actor == "model" or permission.kind == "read":
            for limits in self._agent_limits():
                limits.check(permission, tool)

    def read_denial(self) -> ReadDenial | None:
        """Return what says which files the model must not see, or None if it may see all."""
        rulebook = self._project.guards.rulebook
        limits = tuple(each for each in self._agent_limits() if each.limits_reading)
        return ReadDenial(rulebook, limits) if limits or rulebook.denies_reads else None

    # Groups

    def _every_tool(self) -> tuple[Tool, ...]:
        return (*self.own_tools, *self._project.servers.tools())

    def groups(self, state: State) -> list[Group]:
        denies = self._project.rulebook().tool_rules("deny")
        members: dict[str, list[Tool]] = {}
        for tool in self._every_tool():
            if self._has(state, tool) and not any(rule.names(tool.full_name) for rule in denies):
                members.setdefault(tool.group, []).append(tool)
        useful = (name for name in members if self._has_use(name, state))
        return [self._group(name, members[name], state) for name in useful]

    def _has_use(self, group: str, state: State) -> bool:
        if group == "skills":
            return bool(state.core(LIBRARY, Library).skills)
        if group == "sandbox":
            return self._world.processes.sandbox.active
        return group != "github" or shutil.which("gh") is not None

    def _group(self, name: str, tools: Sequence[Tool], state: State) -> Group:
        setup = state.setup
        budget = setup.limits.budget or _UNKNOWN_BUDGET
        is_cached = any(listed.name == tools[0].name for listed in state.fixture.tools)
        by_default = name in _ON_BY_DEFAULT or is_cached
        too_large = False
        if name.startswith("mcp:"):
            tokens = self._tokens(tools)
            by_default = tokens <= min(SERVER_TOKENS, budget // 20)
            too_large = tokens > min(MOST_SERVER_TOKENS, budget // 5)
        configured = self._project.settings.tools
        forbidden = name in setup.forbidden or (name not in setup.groups and configured.get(name) is False)
        wanted = setup.groups.get(name, configured.get(name, by_default))
        on = name == "core" or (wanted and not forbidden and not too_large)
        return Group(name, tuple(tools), on, forbidden, too_large)

    def switched(self, state: State, name: str, on: bool, by_person: bool) -> Setup:
        """Return the setup with a group switched on or off."""
        groups = self.groups(state)
        group = _group_named(name.strip(), groups)
        if group.name == "core" and not on:
            raise Problem("The core tools cannot be switched off.")
        if on and (group.too_large or (group.forbidden and not by_person)):
            raise Problem(f"The group {group.name} is {group.barred}.")
        setup = state.setup
        if on and not group.on and not by_person and setup.limits.ceiling:
            tools = (tool for each in groups if each.on or each is group for tool in self._offered(each))
            if self._tokens(tools) * state.scale > setup.limits.ceiling * _TOOLS_SHARE:
                raise Problem(f"There is no room for the {group.name} tools in this window, so they stay off.")
        forbidden = [other for other in setup.forbidden if other != group.name]
        if not on:
            forbidden.append(group.name)
        described = () if by_person else setup.described
        return replace(setup, groups={**setup.groups, group.name: on}, forbidden=tuple(forbidden), described=described)

    # What the model is sent

    def _offered(self, group: Group) -> list[Tool]:
        """Return the group's tools, with only the way of editing that the model knows best. A call to any works."""
        patches = self._takes_patches() and any(tool.name == "apply_patch" for tool in group.tools)
        left_out = ("edit_file", "write_file") if patches else ("apply_patch",)
        return [tool for tool in group.tools if group.name != "core" or tool.name not in left_out]

    def _definition(self, tool: Tool, addition: str = "") -> Definition:
        known = self._definitions.get((tool.name, addition))
        if known is None or known.parameters is not tool.parameters:
            known = Definition(tool.name, tool.description + addition, tool.parameters, tool.grammar)
            self._definitions[tool.name, addition] = known
        return known

    def _tokens(self, tools: Iterable[Tool]) -> int:
        return sum(self._definition(tool).tokens for tool in tools)

    def definitions(self, state: State) -> tuple[Definition, ...]:
        """Return the tools that are on. `enable_tools` lists the groups that are off, and is left out if none is."""
        groups = self.groups(state)
        off = [_with_purpose(group.name) for group in groups if not group.on and not group.barred]
        definitions = []
        for tool in (tool for group in groups if group.on for tool in self._offered(group)):
            if tool.group == "sandbox" and self._world.reach().added:
                definitions.append(self._definition(tool, " The sandbox also writes in the other working folders."))
            elif not tool.lists_groups:
                definitions.append(self._definition(tool))
            elif off:
                definitions.append(self._definition(tool, f" {', '.join(off)}."))
        return tuple(definitions)

    def report(self, state: State) -> str:
        lines = []
        for group in self.groups(state):
            tools = self._offered(group)
            lines.append(f"{group.name}: {group.status}; {self._tokens(tools):,} tokens")
            listed = tools if group.on else tools[:_LISTED_WHEN_OFF]
            for tool in listed:
                lines.append(f"  {tool.name:<22}{self._definition(tool).tokens:>6,}  {one_line(tool.description, 70)}")
            if len(tools) > len(listed):
                lines.append(f"  … and {len(tools) - len(listed)} more")
        return "\n".join([*lines, *self._project.servers.statuses()])

    # What a call means

    def named(self, call: Call) -> Tool | None:
        """Find the tool that a call means, however the model spelt its name, and whether or not it may be used."""
        by_name = {tool.name.lower(): tool for tool in reversed(self._every_tool())}
        exact = next((tool for tool in self.own_tools if tool.name == call.name), None)
        own = exact or by_name.get(call.name.lower().removeprefix("functions."))
        if own and own is not built_in_by_name()["run_command"]:  # whose command may be a patch
            return own
        return by_name.get(tool_aliases.own_name(call.name, arguments_of(call.arguments) or {}), own)

    def effect_of(self, call: Call) -> Effect | None:
        tool = self.named(call)
        return tool.effect if tool else None

    def find(self, state: State, call: Call) -> Tool:
        """Return the tool that a call may run, or raise `Problem`. A group that is merely off is no obstacle."""
        tool = self.named(call)
        if tool:
            self.check_rights(state, tool)
        groups = self.groups(state)
        for group in groups:
            if tool and any(tool is member for member in group.tools):
                if group.barred and not group.on:
                    raise Problem(f"{tool.name} is not available: its group is {group.barred}.")
                return tool
        known = ", ".join(tool.name for group in groups if group.on for tool in self._offered(group))
        raise Problem(f"There is no tool {call.name[:80]!r}. The tools are: {known}.")


def _group_named(name: str, groups: Sequence[Group]) -> Group:
    by_name = {group.name: group for group in groups}
    group = by_name.get(name.lower()) or by_name.get(name)
    if group:
        return group
    if name.lower() == "github" and shutil.which("gh") is None:
        raise Problem("The github tools need GitHub's `gh`, which is not installed.")
    raise Problem(f"There is no group {name!r}. The groups are: {', '.join(by_name)}.")


def _with_purpose(group: str) -> str:
    return f"{group} ({_PURPOSES[group]})" if group in _PURPOSES else group


def only_reworded(stored: tuple[Definition, ...], fresh: tuple[Definition, ...]) -> bool:
    """Tell whether the tools are the same but for our own wording and order, as they are after an upgrade."""
    if {each.name for each in stored} != {each.name for each in fresh}:
        return False
    built_in = built_in_by_name()
    return all(new.name in built_in or new in stored for new in fresh)


def own_arguments(call: Call, tool: Tool) -> dict[str, Any]:
    """Return the call's arguments as the tool takes them."""
    arguments = arguments_of(call.arguments) or {}
    if built_in_by_name().get(tool.name) is not tool:
        return arguments
    return tool_aliases.own_arguments(call.name, tool.name, tool.takes, arguments)

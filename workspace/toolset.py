"""Which tools the model has. Rare groups are off, and cost a few words in `enable_tools` until it asks for them."""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from paneldeck.panels.agent_tools import AgentTools
from paneldeck.panels.base.deck import LIBRARY, SYSTEM, Actor
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.library import Library
from paneldeck.panels.system import System
from paneldeck.tools import tool_aliases
from paneldeck.tools.built_in import built_in_by_name
from paneldeck.tools.context import Permission
from paneldeck.tools.tool import Effect, Tool
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.state import Setup, State
from paneldeck.workspace.engine.wire import Call, Definition
from paneldeck.workspace.session import Session

SMALL_BUDGET = 16_384
SERVER_TOKENS, MOST_SERVER_TOKENS = 2_000, 12_000  # an MCP server's tools are on unasked, and can be on at all
_LISTED_WHEN_OFF, _TOOLS_SHARE = 8, 0.55
_USUAL = ("git", "notes", "tree", "consoles", "questions")
_ALWAYS_USUAL = ("skills", "mcp", "sandbox", "delegation", "program", "packages")
_PURPOSES = {"notes": "todos, memories", "consoles": "background processes", "questions": "ask the person"}
_ANY = AgentTools()
_has_gh = functools.cache(lambda path: shutil.which("gh", path=path) is not None)


@dataclass(frozen=True)
class Group:
    name: str
    tools: tuple[Tool, ...]
    on: bool
    forbidden: bool = False  # by the person
    too_large: bool = False

    @property
    def barred(self) -> str:
        """Why the model cannot switch it on."""
        if self.forbidden:
            return "switched off by the person"
        return "too large: the mcp tool reaches it" if self.too_large else ""


@dataclass(frozen=True)
class _Rights:
    read_only: bool
    limits: tuple[AgentTools, ...]
    delegating: bool

    def cover(self, tool: Tool) -> bool:
        if (self.read_only and tool.writes) or (tool.effect == "delegates" and not self.delegating):
            return False
        return all(each == _ANY or each.has(tool.full_name) for each in self.limits)


@dataclass(frozen=True)
class _Basis:
    """All that decides which tools are on. It seldom changes from one request to the next."""

    tools: tuple[Tool, ...]
    rights: _Rights
    denied: list[Rule]
    configured: Mapping[str, bool]
    setup: Setup
    absent: Mapping[str, bool]  # by group, whether it has nothing to work with


def _definition(session: Session, tool: Tool, addition: str = "") -> Definition:
    known = session.definitions.get((tool.name, addition))
    if known is None or known.parameters is not tool.parameters:
        known = Definition(tool.name, tool.description + addition, tool.parameters)
        session.definitions[tool.name, addition] = known
    return known


def _tokens(session: Session, tools: Iterable[Tool]) -> int:
    return sum(_definition(session, tool).tokens for tool in tools)


def _every_tool(session: Session) -> tuple[Tool, ...]:
    return (*session.tools, *session.project.servers.tools())


def _rights(session: Session, state: State) -> _Rights:
    """A sub-agent is bound by its parent's agent as well as its own."""
    agents = [each.core(SYSTEM, System) for each in (state, *([session.parent.state] if session.parent else []))]
    return _Rights(any(each.read_only for each in agents), tuple(each.tools for each in agents), not session.parent)


def read_only(session: Session, state: State) -> bool:
    return _rights(session, state).read_only


def check_rights(session: Session, state: State, tool: Tool) -> None:
    if not _rights(session, state).cover(tool):
        raise Problem(f"This agent does not have the tool {tool.name}.")


def check_limits(session: Session, permission: Permission, tool: str, actor: Actor) -> None:
    """Raise `Problem` if the agent's file rules the action out. The person is bound only in what the model gets."""
    if actor == "model" or permission.kind == "read":
        for limits in session.agent_limits():
            limits.check(permission, tool)


def _basis(session: Session, state: State) -> _Basis:
    absent = {
        "skills": not state.core(LIBRARY, Library).skills,
        "sandbox": not session.world.processes.sandbox.active,
        "github": not _has_gh(os.environ.get("PATH")),
    }
    denied, configured = session.project.rulebook().tool_rules("deny"), session.settings.tools
    return _Basis(_every_tool(session), _rights(session, state), denied, configured, state.setup, absent)


def groups(session: Session, state: State) -> list[Group]:
    return _groups(session, _basis(session, state))


def _groups(session: Session, basis: _Basis) -> list[Group]:
    setup, configured = basis.setup, basis.configured
    budget = setup.limits.budget or 10**6
    members: dict[str, list[Tool]] = {}
    for tool in basis.tools:
        if basis.rights.cover(tool) and not any(rule.names(tool.full_name) for rule in basis.denied):
            members.setdefault(tool.group, []).append(tool)
    found = []
    for name, tools in members.items():
        usual, too_large = name in _ALWAYS_USUAL or (name in _USUAL and budget > SMALL_BUDGET), False
        if name.startswith("mcp:"):
            usual = _tokens(session, tools) <= min(SERVER_TOKENS, budget // 20)
            too_large = _tokens(session, tools) > min(MOST_SERVER_TOKENS, budget // 5)
        forbidden = name in setup.forbidden or (name not in setup.groups and configured.get(name) is False)
        wanted = setup.groups.get(name, configured.get(name, usual))
        if not basis.absent.get(name):
            on = name == "core" or (wanted and not (forbidden or too_large))
            found.append(Group(name, tuple(tools), on, forbidden, too_large))
    return found


def definitions(session: Session, state: State) -> tuple[Definition, ...]:
    return _definitions(session, groups(session, state))


def _definitions(session: Session, every: list[Group]) -> tuple[Definition, ...]:
    off = [
        g.name + (f" ({_PURPOSES[g.name]})" if g.name in _PURPOSES else "") for g in every if not g.on and not g.barred
    ]
    return tuple(
        _definition(session, tool, f" {', '.join(off)}." if tool.lists_groups else "")
        for group in every
        for tool in group.tools
        if group.on and (off or not tool.lists_groups)
    )


def reworded(stored: tuple[Definition, ...], fresh: tuple[Definition, ...]) -> bool:
    """Whether the tools are the same, and only our own wording of them differs, as it does after an upgrade."""
    own = built_in_by_name()
    same_names = [each.name for each in stored] == [each.name for each in fresh]
    return same_names and all(new.name in own or old == new for old, new in zip(stored, fresh, strict=True))


def named(session: Session, call: Call) -> Tool | None:
    """Finds the tool that a call means, however the model spelt its name, and whether or not it may be used."""
    if exact := next((tool for tool in session.tools if tool.name == call.name), None):
        return exact
    tools = {tool.name.lower(): tool for tool in reversed(_every_tool(session))}
    own = tools.get(call.name.lower().removeprefix("functions."))
    return own or tools.get(tool_aliases.own_name(call.name, arguments_of(call.arguments) or {}))


def effect_of(session: Session, call: Call) -> Effect | None:
    return tool.effect if (tool := named(session, call)) else None


def runs_of(call: Call, tool: Tool) -> list[dict[str, Any]]:
    """The call's arguments as the tool takes them. Another agent's list of edits is one run for each."""
    arguments = arguments_of(call.arguments) or {}
    if built_in_by_name().get(tool.name) is not tool:
        return [arguments]
    return tool_aliases.own_arguments(call.name, tool.name, tool.parameters["properties"], arguments)


def find(session: Session, state: State, call: Call) -> Tool:
    """A tool in a group that is merely off is there for a model that knows its name."""
    tool = named(session, call)
    if tool and (rule := session.project.rulebook().about_tool("deny", tool.full_name)):
        raise Problem(f"Denied by {rule}. Nothing was done.")
    if tool and tool.group == "core" and _rights(session, state).cover(tool):
        return tool
    for group in (every := groups(session, state)):
        if tool and any(tool is member for member in group.tools):
            if group.barred and not group.on:
                raise Problem(f"{tool.name} is not available: its group is {group.barred}.")
            return tool
    known = ", ".join(tool.name for group in every if group.on for tool in group.tools)
    if tool and session.parent and tool.effect == "delegates":
        raise Problem("A sub-agent cannot delegate. Do the task yourself.")
    raise Problem(f"There is no tool {call.name[:80]!r}. The tools are: {known}.")


def switched(session: Session, state: State, name: str, on: bool, by_person: bool) -> Setup:
    every, setup = {group.name: group for group in groups(session, state)}, state.setup
    if (group := every.get(name.strip().lower()) or every.get(name.strip())) is None:
        if name.strip().lower() == "github" and not _has_gh(os.environ.get("PATH")):
            raise Problem("The github tools need GitHub's `gh`, which is not installed.")
        raise Problem(f"There is no group {name!r}. The groups are: {', '.join(every)}.")
    if group.name == "core" and not on:
        raise Problem("The core tools cannot be switched off.")
    if on and (group.too_large or (group.forbidden and not by_person)):
        raise Problem(f"The group {group.name} is {group.barred}.")
    if on and not group.on and not by_person and (ceiling := setup.limits.ceiling):
        tools = tuple(tool for each in every.values() if each.on or each is group for tool in each.tools)
        if _tokens(session, tools) * state.scale > ceiling * _TOOLS_SHARE:
            raise Problem(f"There is no room for the {group.name} tools in this window, so they stay off.")
    forbidden = tuple(other for other in setup.forbidden if other != group.name) + (() if on else (group.name,))
    return replace(setup, groups={**setup.groups, group.name: on}, forbidden=forbidden)


def report(session: Session, state: State) -> str:
    lines = []
    for group in groups(session, state):
        status = "on" if group.on else f"off, {group.barred}" if group.barred else "off"
        lines.append(f"{group.name}: {status}; {_tokens(session, group.tools):,} tokens")
        listed = group.tools if group.on else group.tools[:_LISTED_WHEN_OFF]
        lines += [
            f"  {tool.name:<22}{_definition(session, tool).tokens:>6,}  {one_line(tool.description, 70)}"
            for tool in listed
        ]
        if len(group.tools) > len(listed):
            lines.append(f"  … and {len(group.tools) - len(listed)} more")
    return "\n".join([*lines, *session.project.servers.statuses()])

"""Builds the parts of a session, and closes them. Each function below this layer takes only the parts that it uses."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from paneldeck.panels.base.deck import SYSTEM
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.library import entry_named
from paneldeck.panels.system import System
from paneldeck.tools.built_in import with_built_in
from paneldeck.tools.tool import Tool
from paneldeck.workspace.approvals.advice import Refusal
from paneldeck.workspace.approvals.gate import Gate
from paneldeck.workspace.config.settings import Settings
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.front_end import EventBus, FrontEnd
from paneldeck.workspace.hooks.claude_code_format import MODES
from paneldeck.workspace.hooks.in_force import HooksInForce
from paneldeck.workspace.hooks.running import Hooks
from paneldeck.workspace.model_selection import ModelSelection
from paneldeck.workspace.project import Project
from paneldeck.workspace.providers.choice import Choice
from paneldeck.workspace.providers.model import Model
from paneldeck.workspace.toolset import Toolset
from paneldeck.workspace.undo.recorder import Recorder


@dataclass
class Approvals:
    """What became of the questions that the session had for the user."""

    seconds_waited: float = 0  # for the answers. It does not count towards a task's time limit
    refused: list[Refusal] = field(default_factory=list)  # the actions that nobody could be asked about

    def add_wait(self, seconds: float) -> None:
        self.seconds_waited += seconds

    def take_refused(self) -> list[Refusal]:
        refused = self.refused
        self.refused = []
        return refused


class Session:
    """Use `open_session` or `open_subagent` to make one, on the running event loop."""

    def __init__(
        self,
        project: Project,
        events: EventBus,
        conversation: Conversation,
        tools: Sequence[Tool],
        parent: Session | None = None,
    ) -> None:
        self.project = project
        self.events = events
        self.conversation = conversation
        self.parent = parent  # only a sub-agent has one
        self.approvals = Approvals()
        world = project.new_world()
        self.world = world
        self.hooks_in_force: HooksInForce = HooksInForce(
            project.paths,
            project.guards,
            world,
            lambda: conversation.current_agent,
            lambda: conversation.state,
            parent.hooks_in_force if parent else None,
        )
        self.hooks = Hooks(world, conversation.journal, self.hooks_in_force.all, self._permission_mode, events.notice)
        self.models = ModelSelection(project, world, conversation, events, lambda: self.settings, parent is None)
        self.toolset: Toolset = Toolset(
            project, world, conversation, tools, parent.toolset if parent else None, self.models.takes_patches
        )
        self.deck = Deck(project, world, conversation, events, self.models, self.toolset, self.hooks)
        world.denial = self.toolset.read_denial
        if parent:
            world.work_beside(parent.world)
            self.gate: Gate = parent.gate
            self.recorder: Recorder = parent.recorder
        else:
            world.processes.guard.tell = events.notice
            world.processes.variables.tell = partial(events.notice, once=True)
            sandbox = world.processes.sandbox
            self.gate = Gate(
                project.paths, lambda: project.settings, project.rulebook, project.rule_files, sandbox, world.reach
            )
            self.recorder = Recorder(world, conversation.journal, lambda: self.settings.snapshot_exclude, events.emit)
        self._agent_setting: str | None = None  # as it was last applied

    @property
    def root(self) -> Session:
        """The session that the user works in. It has the bill, and what undo needs."""
        return self.parent or self

    @property
    def settings(self) -> Settings:
        """The project's settings, as they hold for this session."""
        if self.parent:
            settings = self.parent.settings
            window = settings.window if self.models.choice.spec == self.parent.models.choice.spec else None
            return replace(settings, agent=None, append_system_prompt="", keep_alives=0, window=window)
        kept: dict[str, Any] = self.models.kept_limits()
        return replace(self.project.settings, **kept) if kept else self.project.settings

    def _permission_mode(self) -> str:
        """Return the mode by the name that hooks know it by."""
        if self.conversation.state.core(SYSTEM, System).read_only:
            return "plan"
        return MODES[self.settings.approve]

    def apply_settings(self) -> None:
        """Apply each setting that has changed since the last call. One that fails holds up no other."""
        self.world.other_agents = self.settings.other_agents
        self.gate.follow_mode()
        self.world.appended_prompt = without_surrogates(self.settings.append_system_prompt).strip()
        errors = []
        for apply in (self._apply_agent_setting, self.models.apply_settings):
            try:
                apply()
            except Problem as problem:
                errors.append(str(problem))
        if errors:
            raise Problem(" ".join(errors))

    def _apply_agent_setting(self) -> None:
        name = self.settings.agent
        has_changed = name != self._agent_setting
        self._agent_setting = name
        if name and has_changed:
            self.conversation.switch_agent(entry_named(self.world, "agents", name).name)

    async def end_processes(self, reason: str = "other") -> list[str]:
        """End all that the session has running, and return what the user must be told. `reason` is for hooks."""
        await asyncio.to_thread(self.hooks.end, reason)
        ended = await asyncio.to_thread(self.world.close)
        if self.parent is None:
            await asyncio.to_thread(self.recorder.finish)
        return [f"Ended with the session: {one_line(self.world.secrets.mask(command))}" for command in ended]

    async def close(self) -> None:
        try:
            self.models.stop_keep_alive()
            with contextlib.suppress(Problem):
                self.models.settle_bill()
            for text in await self.end_processes():
                self.events.notice(text)
            await self.project.leave(self.events)
            await self.models.close()
        finally:
            self.events.dismiss()
            if self.parent:
                self.conversation.journal.close()
            else:
                _close_journal(self.project, self.conversation)


def open_session(
    project: Project,
    front: FrontEnd,
    resume: str | bool = False,
    model: Model | None = None,
    tools: Sequence[Tool] = (),
    kinds: Sequence[type[Panel]] = (),
    lock: asyncio.Lock | None = None,
) -> Session:
    """Open a new session, or resume the one with that id, or with True the newest.

    `tools` and `kinds` of panel are added to the built-in ones. `lock` is that of a session which this one replaces,
    so that what waits for it goes on in order.
    """
    events = EventBus(front)
    if not resume:
        journal_path = project.create_journal()
    elif resume is True:
        journal_path = project.newest_journal()
    else:
        journal_path = project.find_journal(resume)
    conversation = Conversation(journal_path, (*project.packages.kinds, *kinds), events.changed, lock)
    session = Session(project, events, conversation, with_built_in([*project.packages.tools, *tools]))
    if model:
        session.models.set_model(Choice(model.spec), model)
    try:
        session.apply_settings()
    except Problem:
        _close_journal(project, conversation)
        raise
    project.join(events)
    return session


def open_subagent(parent: Session, front: FrontEnd, journal_path: Path, agent: str) -> Session:
    """Open a session with a deck and a journal of its own, and its parent's rights. It has no model yet."""
    events = EventBus(front, parent.events)
    conversation = Conversation(journal_path, parent.conversation.kinds, events.changed)
    conversation.switch_agent(agent)
    return Session(parent.project, events, conversation, parent.toolset.own_tools, parent)


def _close_journal(project: Project, conversation: Conversation) -> None:
    """Close the journal, and delete it if nothing has happened in it."""
    is_unused = conversation.is_unused
    conversation.journal.close()
    if is_unused:
        with contextlib.suppress(Problem):
            project.sessions.delete(conversation.journal.id)

"""One conversation: its state, the journal that state is folded from, its model and its events.

State changes only through `commit`, which writes first. Whoever drafts a change holds `lock` until it is committed.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paneldeck.panels.base import deck
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line
from paneldeck.panels.library import agent_named, entry_named
from paneldeck.panels.sources.system.worker import Worker
from paneldeck.panels.system import System
from paneldeck.panels.world import SizeLimits
from paneldeck.tools.built_in import built_in
from paneldeck.tools.tool import Tool
from paneldeck.workspace.approvals.agent_limits import AgentLimits, ReadDenial, limits_of
from paneldeck.workspace.approvals.gate import Gate
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.config.settings import LIMITS, Settings
from paneldeck.workspace.engine.blank import blank_state, worth_keeping
from paneldeck.workspace.engine.changes import Billed, Change, Checkpoint, Configured, Draft
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.prices import rates_for
from paneldeck.workspace.engine.state import Setup
from paneldeck.workspace.engine.wire import Definition
from paneldeck.workspace.events import Event, Notice
from paneldeck.workspace.front_end import Audience, FrontEnd
from paneldeck.workspace.hooks.claude_code_format import MODES
from paneldeck.workspace.hooks.running import Hooks
from paneldeck.workspace.project import Project
from paneldeck.workspace.providers.choice import Choice, completed, first_choice
from paneldeck.workspace.providers.current import CurrentModel
from paneldeck.workspace.providers.model import Custom, Model
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import Child
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.recall import Recall
from paneldeck.workspace.undo.recorder import Recorder

CHILDREN_SHOWN = 8


class Session:
    parent: Session | None = None  # a sub-agent has one

    def __init__(
        self,
        project: Project,
        front: FrontEnd,
        resume: str | bool = False,
        model: Model | None = None,
        tools: Sequence[Tool] = (),
        kinds: Sequence[type[Panel]] = (),
    ) -> None:
        """Opens it, on the running event loop. `resume` is a session's id, or True for the newest.

        `tools` and `kinds` of panel are added to the built-in ones, for this session alone.
        """
        self.project, self.front, self.audience = project, front, Audience(front)
        self.world = project.new_world()
        self.gate = self._new_gate()
        self.tools, kinds = (*built_in(), *project.packages.tools, *tools), (*project.packages.kinds, *kinds)
        self.definitions: dict[tuple[str, str], Definition] = {}  # kept, so that each is counted once
        self.agent: str | None = None
        self.seconds_waited = 0.0  # for the person's answers
        self.refused: list[str] = []  # the actions that nobody could be asked about, since a task last ended
        self.named = set[str]()  # the skipped files that the person has been told of
        self.lock, self.in_thread = asyncio.Lock(), Worker().do
        self.snapshot: dict[str, Any] | None = None  # the usage of the latest model call
        self._current, self._said = CurrentModel(self._confirm, self.emit), set[str]()
        self.warming: asyncio.Task[None] | None = None
        self._applied: Settings | None = None
        self._resumed = Setup()
        if model:
            self._current.replace(Choice(model.spec), model)
        self.kinds, path = kinds, self._journal_path(resume)
        self.journal, self._titled = Journal(path, writing=True, kinds=kinds), bool(resume)
        self.children: dict[str, Child] = {each.id: each for each in children.latest(path, CHILDREN_SHOWN)}
        try:
            self.state = self.shown = self.journal.state()
            self.cache_key = self.journal.about().get("origin", self.journal.id)  # a fork shares a prefix
            self._titled &= self.state.turn > 0
            self._resumed = self.state.setup
            if not self.state.cards:
                self.apply(Checkpoint(blank_state()))
            self.apply_settings()
        except Problem:
            self._close_journal()
            raise
        self.world.denial = self._denial
        self.recall = Recall(self.journal)
        self.hooks = Hooks(self.world, self.journal, lambda: project.policy.hooks, self._mode, self.notice)
        self.recorder: Recorder = (
            self.parent.recorder
            if self.parent
            else Recorder(self.world, self.journal, lambda: self.settings.snapshot_exclude, self.emit)
        )
        if self.parent is None:
            self.world.processes.guard.tell = self.notice
            project.join(self)

    def _new_gate(self) -> Gate:
        project, sandbox = self.project, self.world.processes.sandbox
        return Gate(project.paths, lambda: project.settings, project.rulebook, project.rule_files, sandbox)

    def agent_limits(self) -> tuple[AgentLimits, ...]:
        """Return what the brackets in its agent's file leave it. A sub-agent is bound by its parent's too."""
        tools = agent_named(self.world, self.agent).tools if self.agent else self.state.core(deck.SYSTEM, System).tools
        own = (limits_of(tools, self.world.root),) if tools.only_for or tools.never_for else ()
        return own + (self.parent.agent_limits() if self.parent else ())

    def _denial(self) -> ReadDenial | None:
        rulebook = self.project.guards.rulebook
        limits = tuple(each for each in self.agent_limits() if each.limits_reading)
        return ReadDenial(rulebook, limits) if limits or rulebook.denies_reads else None

    def _journal_path(self, resume: str | bool) -> Path:
        return self.project.journal_path(resume)

    @property
    def root(self) -> Session:
        """The session that the person works in. It has the bill, and what undo needs."""
        return self.parent or self

    @property
    def settings(self) -> Settings:
        kept: dict[str, Any] = self._kept_limits() if self._resumed.chosen else {}
        return replace(self.project.settings, **kept) if kept else self.project.settings

    def _kept_limits(self) -> dict[str, int]:
        """A resumed session keeps the limits that it was given, unless it is given others. A window is its model's."""
        old, given = self._resumed, self.project.config.chosen
        spec = self.choice.spec or (self.project.settings.model if "model" in given else old.model)
        return {k: v for k, v in old.chosen.items() if k not in given and (k != "window" or spec == old.model)}

    @property
    def model(self) -> Model | None:
        return self._current.model

    @property
    def choice(self) -> Choice:
        return self._current.choice

    def _mode(self) -> str:
        return "plan" if self.state.core(deck.SYSTEM, System).read_only else MODES[self.settings.approve]

    def apply_settings(self, choice: Choice | None = None) -> None:
        """Puts in force each setting that has changed since the last call, and the person's `choice` of model.

        Start-up, /trust, /set, /model and the first run all come through here. A part that fails holds up no other.
        """
        settings, earlier, stored = self.settings, self._applied, self.state.setup
        if settings is earlier and not choice:
            return
        self.world.other_agents = settings.other_agents
        self._applied, changes, faults = settings, dict[str, Any](), []
        if settings.agent and settings.agent != (earlier and earlier.agent):
            try:
                self.agent = entry_named(self.world, "agents", settings.agent).name
            except Problem as problem:
                faults.append(str(problem))
        if earlier is None and "effort" not in self.project.config.chosen:
            changes["effort"] = stored.effort or settings.effort
        elif earlier is None or settings.effort != earlier.effort:
            changes["effort"] = settings.effort
        if earlier is None and "window" in self.project.config.chosen:
            changes["learnt"] = {}
        try:
            if choice := completed(choice, self._current.choice, settings) if choice else self._model_due(earlier):
                self._current.choose(choice, settings, self.project.access)
        except Problem as problem:
            faults.append(str(problem))
        if earlier or not faults:
            self._record_model(**changes)
        if faults:
            raise Problem(" ".join(faults))

    def _model_due(self, earlier: Settings | None) -> Choice | None:
        """The model that the settings call for, unless it is the one in use, just as it is."""
        settings, current = self.settings, self._current.choice
        if isinstance(self.model, Custom):
            return None
        if earlier is None:
            return first_choice(self.project.config, self.state.setup, self.project.access.stored)
        if (settings.model, settings.base_url) != (earlier.model, earlier.base_url):
            return Choice(settings.model or current.spec, settings.base_url)
        old, new = ((each.models.get(current.spec or ""), each.timeout) for each in (earlier, settings))
        return current if old != new else None

    async def _confirm(self, question: str) -> bool:
        return (await self.front.approve(Question(question, "", "text", ""))).verdict != "no"

    def _record_model(self, **changes: Any) -> None:
        spec, url = self._current.choice.spec, self._current.choice.url
        self.configure(model=spec, base_url=None if url and ("@" in url or "?" in url) else url, **changes)

    async def use_model(self, spec: str | None, url: str | None = None) -> None:
        self.apply_settings(Choice(spec, url))
        await self._current.close_replaced()

    def take_model_from(self, old: Session) -> None:
        """Goes on with another session's model, loaded as it is."""
        self._current, old._current = old._current, self._current
        self._current.emit = self.emit
        self._record_model(effort=old.state.setup.effort, learnt=old.state.setup.learnt, told=old.state.setup.told)

    async def ready(self) -> Model:
        """Waits until the model's window and prices, and the servers' tools, are known."""
        model = await self._current.prepare()
        await self.priced()
        await self.project.servers.settle()
        for name in self.project.servers.connecting():
            self.notice(f"MCP server {name} is still connecting, so the model starts without its tools.", once=True)
        self.pass_on_notices(model)
        if model.window and (told := self.settings.window_for(model.spec) or 0) > model.window:
            mismatch = f"The window is set to {told:,} tokens, but the server has only {model.window:,}"
            self.notice(f"{mismatch}. Past that it will refuse a request, or silently cut it.", once=True)
        return model

    async def priced(self) -> bool:
        """Gives whether the catalogue has said anything new."""
        known = self._current.listing
        await self._current.look_up(self.project.paths.cache)
        return self._current.listing is not known

    def settle_bill(self) -> None:
        """Adds what failed replies and keep-alives have cost."""
        while (model := self.model) and model.unbilled:
            usage = model.unbilled.pop(0)
            self.apply(Billed(usage, rates_for(model.prices, usage.input), aside=True))

    def pass_on_notices(self, model: Model) -> None:
        while model.notices:
            self.notice(model.notices.pop(0), once=True)

    def configure(self, **changes: Any) -> None:
        """Changes the setup, and works out the limits again."""
        setup, settings = replace(self.state.setup, **changes), self.settings
        if (told := settings.window_for(setup.model)) != setup.told:  # the person knows better than a refusal did
            stale = setup.model if told and setup.model == self.state.setup.model else None
            setup = replace(setup, told=told, learnt={k: v for k, v in setup.learnt.items() if k != stale})
        window = told or (self.model.get_context_window_tokens() if self.model else None)
        if not window and self._current.listing:
            window = self._current.listing.window
        elif not window and setup.model == self.state.setup.model:
            window = setup.limits.window  # until the server has been asked, what it said last time
        window = min(filter(None, (window, setup.learnt.get(setup.model or ""))), default=None)
        given = {name: getattr(settings, name) for name in LIMITS if name in self.project.config.chosen}
        chosen = self._kept_limits() | {name: value for name, value in given.items() if value}
        setup = replace(setup, limits=Limits.of(window, settings.budget, settings.threshold), chosen=chosen)
        self.world.numbered_every = 1 if settings.number_every_line else 5
        self.world.reruns.seconds = settings.live_seconds
        self.world.size_limits = SizeLimits.within(setup.limits.budget)
        if setup != self.state.setup:
            self.apply(Configured(setup))

    def draft(self) -> Draft:
        return Draft(self.state)

    def commit(self, draft: Draft) -> None:
        if draft.base is not self.state:
            raise Problem("A change was worked out from an older state of the session, so it was not made. Try again.")
        if draft.changes:
            self.journal.append(draft.changes)
        elif self.shown is self.state:
            return
        self.state = self.shown = draft.state
        if not self._titled and worth_keeping(self.state):
            said = next((unit.parts[0].text for unit in self.state.units if unit.speaker == "person"), "")
            self.journal.label(title=one_line(said, 80) or self.journal.about().get("title", "(no message yet)"))
            self._titled = bool(said)
        self.changed()

    @property
    def worth_resuming(self) -> bool:
        return worth_keeping(self.state)

    def apply(self, *changes: Change) -> None:
        draft = self.draft()
        for change in changes:
            draft.add(change)
        self.commit(draft)

    def emit(self, event: Event) -> None:
        self.audience.emit(event)

    def changed(self) -> None:
        self.audience.changed()

    def notice(self, text: str, once: bool = False) -> None:
        if not (once and text in self._said):
            self._said.update([text] if once else ())
            self.emit(Notice(text))

    async def ask(self, question: str, options: Sequence[str]) -> str | None:
        return await self.front.ask(question, options)

    async def end_processes(self, reason: str = "other") -> list[str]:
        """Ends all that the session has running, and gives what the person must be told. `reason` is for hooks."""
        await asyncio.to_thread(self.hooks.end, reason)
        ended = await asyncio.to_thread(self.world.close)
        if self.parent is None:
            await asyncio.to_thread(self.recorder.finish)
        return [f"Ended with the session: {one_line(self.world.secrets.mask(command))}" for command in ended]

    async def close(self) -> None:
        try:
            if self.warming:
                self.warming.cancel()
            with contextlib.suppress(Problem):
                self.settle_bill()
            for text in await self.end_processes():
                self.notice(text)
            await self.project.leave(self)
            self._current.replace(Choice(), None)
            await self._current.close_replaced()
        finally:
            self.audience.dismiss()
            self._close_journal()

    def _close_journal(self) -> None:
        unused = not self._titled and not self.journal.about()
        self.journal.close()
        if unused:
            with contextlib.suppress(Problem):
                self.project.sessions.delete(self.journal.id)

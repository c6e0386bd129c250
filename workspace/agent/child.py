"""A sub-agent's session. It has its own deck and journal, and its parent's rights, bill and person."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.base.deck import CALLBACKS, SYSTEM, Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.system import System
from paneldeck.tools.context import Brief
from paneldeck.workspace.approvals.gate import Gate
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.config.policy import Hook
from paneldeck.workspace.config.settings import Settings
from paneldeck.workspace.deck import prepare
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Added, Billed, Checkpoint, Dealt, Draft, Sent
from paneldeck.workspace.engine.wire import Unit
from paneldeck.workspace.events import Called, Event, FromChild, Prompted, Returned
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.hooks.running import Hooks
from paneldeck.workspace.providers.choice import Choice, completed
from paneldeck.workspace.providers.subagent_model import spec_for
from paneldeck.workspace.session import CHILDREN_SHOWN, Session
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import Child

_HOOKED, _LANDING_SECONDS = ("PreToolUse", "PostToolUse"), 2


class Asking:
    """The questions of one reply's children, which come one at a time."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.approved: Question | None = None

    async def settled(self) -> None:
        """Gives the edit that was last approved a moment to land, since it may outdate the next question."""
        deadline = time.monotonic() + _LANDING_SECONDS
        while (last := self.approved) and last.edit and not last.moot() and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        self.approved = None


class _ThroughParent(FrontEnd):
    """Labels what a child says and asks."""

    def __init__(self, child: ChildSession, asking: Asking) -> None:
        self._child, self._parent, self._asking = child, child.parent, asking
        self.attended = self._parent.front.attended

    def take(self, event: Event) -> None:
        if isinstance(event, Called | Returned):
            self._child.show(doing=event.summary if isinstance(event, Called) else "")
        self._parent.emit(FromChild(self._child.row.id, self._child.row.name, event))

    def changed(self) -> None:
        self._child.show()

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[str]:
        async with self._asking.lock:
            began = time.monotonic()
            self._child.show(status="asking")
            try:
                yield f"{self._child.row.id} {self._child.row.name} ({one_line(self._child.row.task, 40)})"
            finally:
                self._child.show(status="working")
                self._parent.seconds_waited += time.monotonic() - began

    async def approve(self, question: Question) -> Answer:
        async with self._turn() as label:
            await self._asking.settled()
            if question.moot():
                return Answer("no", cause="the file has changed meanwhile, so look at it again")
            if question.granted():  # by an "always" for another child, while this one waited
                return Answer("once")
            call = question.call and f"{self._child.row.id} {question.call}"
            answer = await self._parent.front.approve(replace(question, title=f"{label}: {question.title}", call=call))
            self._asking.approved = None if answer.verdict == "no" else question
            return answer

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        async with self._turn() as label:
            return await self._parent.front.ask(f"{label}: {question}", options)


class ChildSession(Session):
    parent: Session

    def __init__(self, parent: Session, brief: Brief, call: str, asking: Asking) -> None:
        self.parent, self._brief, self._path = parent, brief, children.create(parent.journal.path)
        task = one_line(parent.world.secrets.mask(without_surrogates(brief.task)), 200)
        self.row = Child(self._path.stem, brief.agent.name, task, call)
        own = parent.choice.spec or ""
        self._spec, why = spec_for(brief.agent.model, own, parent.settings.child_model)
        self._borrows = self._spec == own
        model = parent.model if self._borrows else None
        super().__init__(parent.project, _ThroughParent(self, asking), model=model, kinds=parent.kinds)
        self.tools, self.definitions, self.agent = parent.tools, parent.definitions, brief.agent.name
        self.named, self._said = parent.named, parent._said
        self.hooks = Hooks(self.world, self.journal, self._tool_hooks, self._mode, self.notice)
        self.journal.label(**self.row.labels())
        self.show(status="working")
        if why:
            parent.notice(f"The agent {self.agent} runs on {self._spec}: {why}.", once=True)
        if brief.agent.ignored:
            parent.notice(
                f"Of the agent {self.agent}, this has no effect: {', '.join(brief.agent.ignored)}.", once=True
            )

    def _new_gate(self) -> Gate:
        self.world.work_beside(self.parent.world)
        return self.parent.gate

    def _journal_path(self, resume: str | bool) -> Path:
        return self._path

    def _tool_hooks(self) -> list[Hook]:
        return [hook for hook in self.project.policy.hooks if hook.event in _HOOKED]

    @property
    def settings(self) -> Settings:
        settings = self.parent.settings
        return replace(settings, agent=None, keep_alives=0, window=settings.window if self._borrows else None)

    def _model_due(self, earlier: Settings | None) -> Choice | None:
        return None

    def show(self, **changes: str) -> None:
        """Brings its row in the parent up to date."""
        self.row = replace(self.row, **changes, tokens=self.state.estimate)
        rows = {**self.parent.children, self.row.id: self.row}
        ended = [id for id, row in rows.items() if not row.at_work and id != self.row.id]
        dropped = ended[: max(0, len(rows) - CHILDREN_SHOWN)]
        self.parent.children = {id: row for id, row in rows.items() if id not in dropped}
        self.parent.changed()

    def commit(self, draft: Draft) -> None:
        super().commit(draft)
        for billed in (change for change in draft.changes if isinstance(change, Billed)):
            self.parent.apply(replace(billed, aside=True))
        if any(isinstance(change, Sent) for change in draft.changes):  # for its row, should paneldeck be killed
            self.journal.label(tokens=str(self.state.estimate))

    async def begin(self) -> None:
        """Deals the hand, and puts the task. No `@path` in it is opened, as it is not the person's."""
        parent, setup = self.parent, self.parent.state.setup
        if self._borrows:
            self._current.choice, self._current.listing = parent.choice, parent._current.listing
        else:
            self.apply_settings(completed(Choice(self._spec), parent.choice, self.settings))
        self.configure(effort=setup.effort, forbidden=setup.forbidden, groups=setup.groups, learnt=setup.learnt)
        await self.ready()
        self.configure()
        served = [tool.full_name for tool in self.project.servers.tools()]
        if lacking := self._brief.agent.tools.unmet_by(served):
            parent.notice(
                f"The agent {self.agent} goes without {', '.join(lacking)}: no MCP server has that.", once=True
            )
        await self.in_thread(self._deal)

    def _deal(self) -> None:
        theirs, editor = self.parent.state, DeckEditor(self)
        ruled = theirs.core(SYSTEM, System)
        system = System(self._brief.agent.name, folders=ruled.folders, matched=ruled.matched)
        editor.draft.add(Checkpoint(replace(self.state, next_id=theirs.next_id)))
        for card in (Card(SYSTEM, system), theirs.cards[CALLBACKS]):
            editor.draft.add(Dealt(card))
        editor.attaching = True
        for id, panel in self._brief.hand:
            if panel.source:
                system = system.touching(self.world.resolve(panel.source), self.world)
            editor.show(panel, id or editor.id_for(panel))
        editor.change(SYSTEM, system)
        editor.annex()
        task = self.world.secrets.mask(without_surrogates(self._brief.task))
        editor.draft.add(Added(Unit("person", 1, parts=(frames.plain(task),))))
        self.journal.label(handed=" ".join(id for id, _ in self._brief.hand))
        prepare.prepare(self, editor)
        self.emit(Prompted(task, 1))

    async def end(self, status: str, reason: str) -> None:
        """Closes it, with its processes. The model stays with the parent if it is the parent's."""
        with contextlib.suppress(Problem):
            self.settle_bill()
        ended = await asyncio.to_thread(self.world.close)
        told = [f"Its process was ended with it: {one_line(self.world.secrets.mask(each))}" for each in ended]
        self.show(status=status, reason=" ".join(filter(None, [reason, *told])), doing="")
        self.parent.hooks.halt = self.parent.hooks.halt or self.hooks.halt
        if self._borrows:
            self._current.model = None
        try:
            self.journal.label(**self.row.labels())
        finally:
            await self.close()

    def _close_journal(self) -> None:
        self.journal.close()

"""A sub-agent's session. It has its own deck and journal, and its parent's rights, bill and user."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial

from paneldeck.panels.base.deck import CALLBACKS, SYSTEM, Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.panels.system import System
from paneldeck.tools.context import Brief
from paneldeck.workspace.agent import agent_skills
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.config.settings_files import load_entry_policy
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Added, Billed, Change, Checkpoint, Dealt, Sent
from paneldeck.workspace.engine.wire import Unit
from paneldeck.workspace.events import Called, Event, FromChild, Prompted, Returned
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.hooks.in_force import SUBAGENT_EVENTS
from paneldeck.workspace.providers.choice import Choice, completed
from paneldeck.workspace.providers.subagent_model import spec_for
from paneldeck.workspace.session import Session, open_subagent
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import Child

_EDIT_WAIT_SECONDS = 2  # for an approved edit to be written
_POLL_SECONDS = 0.01


class QuestionQueue:
    """The questions of one reply's sub-agents, which come one at a time."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.approved: Question | None = None

    async def wait_for_edit(self) -> None:
        """Wait briefly for the edit that was last approved to be written, since it may outdate the next question."""
        deadline = time.monotonic() + _EDIT_WAIT_SECONDS
        while self._edit_is_pending() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        self.approved = None

    def _edit_is_pending(self) -> bool:
        return bool(self.approved and self.approved.edit and not self.approved.moot())


class Subagent(FrontEnd):
    """Opens a sub-agent's session, and is its front end: what it says and asks goes to the parent's, with a label."""

    def __init__(self, parent: Session, brief: Brief, call: str, questions: QuestionQueue) -> None:
        self.attended = parent.events.front.attended
        self._parent = parent
        self._brief = brief
        self._questions = questions
        path = children.create(parent.conversation.journal.path)
        task = one_line(parent.world.secrets.mask(without_surrogates(brief.task)), 200)
        self._row = Child(path.stem, brief.agent.name, task, call)
        self._is_open = False
        self.session = open_subagent(parent, self, path, brief.agent.name)
        self._is_open = True
        if brief.read_only:
            self.session.toolset.forbid_edits()
        self.session.conversation.after_commit.append(self._pass_on_bill)
        self.session.conversation.journal.label(**self._row.labels())
        self._update_row(status="working")

    def take(self, event: Event) -> None:
        if isinstance(event, Called):
            self._update_row(doing=event.summary)
        elif isinstance(event, Returned):
            self._update_row(doing="")
        self._parent.events.emit(FromChild(self._row.id, self._row.name, event))

    def changed(self) -> None:
        if self._is_open:
            self._update_row()

    def _update_row(self, **changes: str) -> None:
        self._row = replace(self._row, **changes, tokens=self.session.conversation.state.estimate)
        self._parent.conversation.update_child(self._row)

    def _pass_on_bill(self, changes: Sequence[Change]) -> None:
        conversation = self.session.conversation
        for change in changes:
            if isinstance(change, Billed):
                self._parent.conversation.apply(replace(change, aside=True))
            elif isinstance(change, Sent):  # for its row, should paneldeck be killed
                conversation.journal.label(tokens=str(conversation.state.estimate))

    @contextlib.asynccontextmanager
    async def _turn_to_ask(self) -> AsyncIterator[str]:
        """Wait until no sibling is asking, and yield the label for the question."""
        async with self._questions.lock:
            began = time.monotonic()
            self._update_row(status="asking")
            try:
                yield f"{self._row.id} {self._row.name} ({one_line(self._row.task, 40)})"
            finally:
                self._update_row(status="working")
                self._parent.approvals.add_wait(time.monotonic() - began)

    async def approve(self, question: Question) -> Answer:
        async with self._turn_to_ask() as label:
            await self._questions.wait_for_edit()
            if question.moot():
                return Answer("no", cause="the file has changed meanwhile, so look at it again")
            if question.granted():  # by an "always" for another child, while this one waited
                return Answer("once")
            call = question.call and f"{self._row.id} {question.call}"
            labelled = replace(question, title=f"{label}: {question.title}", call=call)
            answer = await self._parent.events.front.approve(labelled)
            self._questions.approved = None if answer.verdict == "no" else question
            return answer

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        async with self._turn_to_ask() as label:
            return await self._parent.events.front.ask(f"{label}: {question}", options)

    async def begin(self) -> None:
        """Give it its model, its panels and its task. No `@path` in the task is opened, as it is not the user's."""
        models = self.session.models
        await self._choose_model()
        setup = self._parent.conversation.state.setup
        models.configure(effort=setup.effort, forbidden=setup.forbidden, groups=setup.groups, learnt=setup.learnt)
        await models.ready()
        models.configure()
        agent = self._brief.agent
        notice = partial(self._parent.events.notice, once=True)
        if agent.ignored:
            notice(f"In the definition of the agent {agent.name}, this has no effect: {', '.join(agent.ignored)}.")
        own_hooks = load_entry_policy(self.session.project.paths, agent).hooks
        if idle := sorted({hook.event for hook in own_hooks} - set(SUBAGENT_EVENTS)):
            notice(f"As a sub-agent, {agent.name} runs without its hooks for {', '.join(idle)}.")
        lacking = agent.tools.unmet_by([tool.full_name for tool in self.session.project.servers.tools()])
        if lacking:
            notice(f"The agent {agent.name} runs without {', '.join(lacking)}: no MCP server has that.")
        await in_thread(self._hand_over)
        await agent_skills.preload(self.session)

    async def _choose_model(self) -> None:
        parent = self._parent
        agent = self._brief.agent
        parents_spec = parent.models.choice.spec or ""
        spec, why = spec_for(agent.model, parents_spec, parent.settings.child_model)
        if why:
            parent.events.notice(f"The agent {agent.name} runs on {spec}: {why}.", once=True)
        if spec == parents_spec:
            self.session.models.borrow(parent.models)
            self.session.apply_settings()
        else:
            choice = completed(Choice(spec), parent.models.choice, self.session.settings)
            await self.session.models.use(choice.spec, choice.url)

    def _hand_over(self) -> None:
        """Open the panels that the parent has passed on, and add the task as the first message."""
        session = self.session
        parents = self._parent.conversation.state
        editor = session.deck.editor()
        parents_system = parents.core(SYSTEM, System)
        system = System(self._brief.agent.name, folders=parents_system.folders, matched=parents_system.matched)
        editor.draft.add(Checkpoint(replace(session.conversation.state, next_id=parents.next_id)))
        editor.draft.add(Dealt(Card(SYSTEM, system)))
        editor.draft.add(Dealt(parents.cards[CALLBACKS]))
        editor.attaching = True
        for id, panel in self._brief.hand:
            if panel.source:
                system = system.touching(session.world.resolve(panel.source), session.world)
            editor.show(panel, id or editor.id_for(panel))
        editor.change(SYSTEM, system)
        editor.flush_parts()
        task = session.world.secrets.mask(without_surrogates(self._brief.task))
        editor.draft.add(Added(Unit("person", 1, parts=(frames.plain(task),))))
        session.conversation.journal.label(handed=" ".join(id for id, _ in self._brief.hand))
        session.deck.prepare(editor)
        session.events.emit(Prompted(task, 1))

    async def end(self, status: str, reason: str) -> None:
        """Close it, with its processes."""
        session = self.session
        with contextlib.suppress(Problem):
            session.models.settle_bill()
        ended = await asyncio.to_thread(session.world.close)
        told = [f"Its process was ended with it: {one_line(session.world.secrets.mask(each))}" for each in ended]
        self._update_row(status=status, reason=" ".join(filter(None, [reason, *told])), doing="")
        session.hooks.pass_halt_to(self._parent.hooks)
        try:
            session.conversation.journal.label(**self._row.labels())
        finally:
            await session.close()

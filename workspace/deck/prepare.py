"""Brings the panels up to date before a request, asks the engine for a plan, and commits it.

All of it reads the disk and counts tokens, so it is called through `in_thread`.
"""

from __future__ import annotations

import hashlib
import math
import os
import re
import time
from concurrent import futures
from dataclasses import replace

from paneldeck.panels.base.deck import CALLBACKS, CORE, SYSTEM, Actor, Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, one_line
from paneldeck.panels.callbacks import Callback, Callbacks
from paneldeck.panels.library import PLANNER
from paneldeck.panels.sources.secrets.masking import PLACEHOLDER
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal
from paneldeck.panels.system import System
from paneldeck.panels.world import World
from paneldeck.workspace import engine
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine import planning
from paneldeck.workspace.engine.changes import Compacted, Draft
from paneldeck.workspace.engine.fitting import TooLarge, tokens_with_images
from paneldeck.workspace.engine.ledger import Record
from paneldeck.workspace.engine.planning import EXPIRED, PAYS, THRESHOLD, NextHead, RepackPolicy, RepackRequest
from paneldeck.workspace.engine.repack import Repack
from paneldeck.workspace.engine.state import RequestHead, State
from paneldeck.workspace.events import Progress, Repacked
from paneldeck.workspace.front_end import EventBus
from paneldeck.workspace.hooks.running import Hooks
from paneldeck.workspace.model_selection import ModelSelection
from paneldeck.workspace.project import Project
from paneldeck.workspace.toolset import Toolset, only_reworded

_SILENT_WAIT_SECONDS = 1.5  # before the user is told what the request waits for
_SKIPS_EXPLAINED = 3
_NOTE_TOKENS = 60  # room for the note that the threshold was reached


class Deck:
    """A session's panels, as they go into its next request."""

    def __init__(
        self,
        project: Project,
        world: World,
        conversation: Conversation,
        events: EventBus,
        models: ModelSelection,
        toolset: Toolset,
        hooks: Hooks,
    ) -> None:
        self.project = project
        self.world = world
        self.conversation = conversation
        self.toolset = toolset
        self._events = events
        self._models = models
        self._hooks = hooks

    def editor(self, actor: Actor = "model", draft: Draft | None = None) -> DeckEditor:
        """Return an editor of a new draft, or of the one that is given."""
        return DeckEditor(self.conversation, self.world, self.project.sessions, actor, draft)

    @property
    def policy(self) -> RepackPolicy:
        mode = self.project.settings.repack
        model = self._models.model
        return RepackPolicy(mode, model.prices, model.cache_seconds, model.warmed) if model else RepackPolicy(mode)

    def catch_up(self, seconds: float = math.inf) -> None:
        """Wait for the slow answers, such as git's, that open panels need. An interrupt ends the wait."""
        began = time.monotonic()
        has_told = False
        answers = self._ask([card for card in self.conversation.state.dynamic() if not card.standing.closing])
        while answers:
            while unanswered := futures.wait(answers, 0.02).not_done:
                if stop_signal().is_set():
                    raise Interrupted
                waited = time.monotonic() - began
                if waited > seconds:
                    return
                if waited > _SILENT_WAIT_SECONDS and not has_told:
                    card = next(card for answer, card in answers.items() if answer in unanswered)
                    self._events.emit(Progress(f"Waiting for {card.id}: {card.panel.kind} {card.panel.title}"))
                    has_told = True
            outdated_meanwhile = [card for answer, card in answers.items() if not answer.result()]
            answers = self._ask(outdated_meanwhile)
        if has_told:
            self._events.emit(Progress(""))

    def _ask(self, cards: list[Card]) -> dict[futures.Future[bool], Card]:
        answers = ((card.panel.start_slow_refresh(self.world), card) for card in cards)
        return {answer: card for answer, card in answers if answer}

    def refresh(self, editor: DeckEditor) -> None:
        """Bring every panel of the editor's draft up to date."""
        self.project.rulebook()
        sandbox = self.world.processes.sandbox
        if sandbox.wanted() and sandbox.fault():
            text = f"There is no sandbox: {sandbox.fault()} Until then, commands ask as under --approve edits."
            self._events.notice(text, once=True)
        system = editor.core(SYSTEM, System)
        if self.conversation.agent:
            editor.change(SYSTEM, replace(system, agent=self.conversation.agent))
        mask = self.world.secrets.mask
        listed = () if system.given else self.project.settings.callbacks
        configured = tuple(Callback(each.name, each.glob, mask(each.command), each.blocking) for each in listed)
        editor.change(CALLBACKS, replace(editor.core(CALLBACKS, Callbacks), configured=configured))
        self.world.secrets.learn_project()
        for id in list(editor.draft.state.cards):
            editor.refresh(id)
        editor.flush_parts()
        system = editor.core(SYSTEM, System)
        if not system.masking and _meets_a_placeholder(editor.draft.state):
            editor.change(SYSTEM, replace(system, masking=True).refresh(self.world))
            editor.flush_parts()

    def plan(self, editor: DeckEditor, asked: RepackRequest | None = None, sending: bool = False) -> Repack | None:
        """Refresh the editor's draft, and repack it if there is cause. Nothing is committed."""
        if not (asked and asked.state):  # whoever made that state has refreshed first
            self.refresh(editor)
        state = editor.draft.state
        head = self._next_head(asked.state if asked and asked.state else state, sending)
        plan = engine.plan(state, self.policy, time.time(), head, asked, sending)
        for change in plan.changes:
            editor.draft.add(change)
        return plan.repack and planning.priced(plan.repack, state, self.policy, time.time())

    def _next_head(self, state: State, sending: bool) -> NextHead:
        """Return the model, agent and tools for the next request.

        New wording of the tools waits for a repack with a cause of its own, and so do tools that a result has
        described. Other new tools wait for the end of a train of thought.
        """
        old_tools = state.fixture.tools
        if state.started and self.project.servers.awaited and not sending:
            tools = old_tools  # a request waits for servers that are connecting, so their tools stay meanwhile
        else:
            tools = self.toolset.definitions(state)
        agent = state.core(SYSTEM, System).agent
        if agent == PLANNER:  # planning comes and goes as a correction to the prompt, which keeps the cache
            agent = state.fixture.agent or System.agent
        appended = self.world.appended_prompt
        instructions = hashlib.sha256(appended.encode()).hexdigest() if appended else ""
        head = RequestHead(state.setup.model, state.setup.effort, agent, tools, instructions)
        reworded = old_tools == tools or only_reworded(old_tools, tools)
        staying = {tool.name for tool in tools} | {tool.name for tool in self.toolset.own_tools if tool.lists_groups}
        only_added = all(tool.name in staying for tool in old_tools)
        known = {*(tool.name for tool in old_tools), *state.setup.described}
        can_wait = state.in_signed_round or all(tool.name in known for tool in tools)
        return NextHead(head, reworded or (only_added and can_wait), reworded)

    def prepare(
        self, editor: DeckEditor | None = None, asked: RepackRequest | None = None, sending: bool = False
    ) -> Repack | None:
        """Commit the editor's draft together with its plan. If the request cannot fit, nothing is committed."""
        editor = editor or self.editor()
        editor.flush_parts()
        packed = self.plan(editor, asked, sending)
        if packed and asked and editor.actor == "model" and editor.repack_wanted:
            for change in planning.statistics_note(editor.draft.state, packed.report()):
                editor.draft.add(change)
        if packed and packed.cause == THRESHOLD:
            self._note_threshold(editor.draft, packed)
        self.commit(editor)
        for card in self.conversation.state.cards.values():  # not at each commit, which would be quadratic in a reply
            for error in card.panel.faults:
                self._events.notice(error, once=True)
        if packed:
            for text in packed.notices:
                self._events.notice(text)
            if packed.state.started or (asked and packed.before):
                self._record_repack(packed, editor.actor)
        return packed

    def _note_threshold(self, draft: Draft, packed: Repack) -> None:
        """Run the PreCompact hooks, and tell the model that the threshold was reached."""
        decision = self._hooks.run(self._hooks.of("PreCompact", "auto"), trigger="auto", custom_instructions="")
        if decision.blocks:
            objection = self.world.secrets.mask(one_line(" ".join(decision.blocks), 300))
            self._events.notice(f"A PreCompact hook objects, but a repack loses nothing and goes ahead: {objection}")
        editor = self.editor(draft=draft)
        editor.notify(f"The context reached the threshold, and was repacked to {packed.state.estimate:,} tokens.")
        ceiling = packed.state.setup.limits.ceiling
        if ceiling is None or tokens_with_images(draft.state) + _NOTE_TOKENS <= ceiling:
            editor.flush_parts()

    def _record_repack(self, packed: Repack, actor: Actor) -> None:
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        after = packed.state.estimate
        try:
            self.conversation.apply(Compacted(Record(now, packed.cause, packed.before, after)))
        except Problem as problem:
            self._events.notice(f"The repack is done, but its record was not saved. {problem}")
        by_user = actor == "person" and packed.cause not in (THRESHOLD, PAYS, EXPIRED)
        self._events.emit(
            Repacked(packed.cause, packed.before, after, packed.rebilled, packed.closed, by_user, packed.rebilled_usd)
        )

    def commit(self, editor: DeckEditor) -> None:
        """Commit the editor's draft as it is, and tell the user what it has found."""
        self.conversation.commit(editor.draft)
        for text in editor.announcements:
            self._events.notice(text)
        editor.announcements.clear()
        for error in self.world.secrets.faults.copy().values():
            self._events.notice(error, once=True)
        self._name_what_was_skipped(self.conversation.state)

    def _name_what_was_skipped(self, state: State) -> None:
        """Tell the user, in one line, of the skipped files that they have not yet heard of."""
        by_panels = (why for id in CORE if id in state.cards for why in state.cards[id].panel.passed_over)
        root = os.path.join(self.world.root, "")
        reasons = [why.replace(root, "") for why in self._events.take_unsaid([*self.project.skipped, *by_panels])]
        if not reasons:
            return
        text = " ".join(one_line(why, 300) for why in reasons[:_SKIPS_EXPLAINED])
        other_files = [re.split(r"[,:]? ", why)[0] for why in reasons[_SKIPS_EXPLAINED:]]
        if other_files:
            text += f" Also {join_first(other_files, 10)}."
        self._events.notice(self.world.secrets.mask(f"Skipped: {text} `paneldeck doctor` lists every file."))

    def view(self) -> State:
        """Return the state that the next request would be made from. Call it only between steps.

        It commits only what the user must be told of, so a file that is saved ten times is still corrected once.
        """
        editor = self.editor()
        try:
            self.plan(editor)
            if editor.announcements or not self.conversation.state.system.text:
                self.prepare()
                return self.conversation.state
        except TooLarge as problem:
            self._events.notice(str(problem), once=True)
        self._name_what_was_skipped(editor.draft.state)
        self.conversation.show(editor.draft.state)
        return editor.draft.state


def _meets_a_placeholder(state: State) -> bool:
    """Tell whether the next request shows the model a masked secret that it has not seen."""
    coming = [part.text for unit in state.units[state.first_unseen :] for part in unit.all_parts()]
    if not state.started:
        coming += [card.panel.content for card in state.cards.values()]
    return any(map(PLACEHOLDER.search, coming))

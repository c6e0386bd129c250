"""Brings the wire up to date before a request, and decides whether to repack it.

All of it reads the disk and counts tokens, so it is called through `Session.in_thread`.
"""

from __future__ import annotations

import math
import os
import re
import time
from concurrent import futures
from dataclasses import dataclass, replace

from paneldeck.panels.base.deck import CALLBACKS, CORE, STATISTICS, SYSTEM, Actor, Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, some
from paneldeck.panels.callbacks import Callback, Callbacks
from paneldeck.panels.sources.secrets.masking import PLACEHOLDER
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal
from paneldeck.panels.system import System
from paneldeck.workspace import toolset
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine import caps, frames, repack_cost, statistics
from paneldeck.workspace.engine.changes import Annexed, Checkpoint, Compacted, Dealt, Noted
from paneldeck.workspace.engine.fitting import TooLarge, load
from paneldeck.workspace.engine.ledger import Record
from paneldeck.workspace.engine.repack import Repack, repack
from paneldeck.workspace.engine.state import RequestHead, State
from paneldeck.workspace.engine.wire import Definition
from paneldeck.workspace.events import Progress, Repacked
from paneldeck.workspace.session import Session

THRESHOLD, PAYS, EXPIRED, BY_MODEL = "threshold", "it pays", "cache expired", "asked by the model"
_PATIENCE_SECONDS, _EXPLAINED = 1.5, 3


@dataclass(frozen=True)
class RepackRequest:
    """A repack that someone has asked for."""

    cause: str
    tidy: bool = True
    state: State | None = None  # to be packed in place of the draft's
    archive: tuple[Card, ...] = ()  # cards that were made and closed on the way to that state
    size: int = 0  # that the request should fit


def catch_up(session: Session, seconds: float = math.inf) -> None:
    """Waits for the slow answers, such as git's, that open panels are due. An interrupt ends the wait."""
    stop, began, told = stop_signal(), time.monotonic(), False
    waiting = [card for card in session.state.dynamic() if not card.standing.closing]
    while asked := [(card, answer) for card in waiting if (answer := card.panel.awaited(session.world))]:
        while futures.wait([answer for _, answer in asked], 0.02).not_done:
            if stop.is_set():
                raise Interrupted
            if (waited := time.monotonic() - began) > seconds:
                return
            if waited > _PATIENCE_SECONDS and not told:
                card, told = next((card for card, answer in asked if not answer.done()), asked[0][0]), True
                session.emit(Progress(f"Waiting for {card.id}: {card.panel.kind} {card.panel.title}"))
        waiting = [card for card, answer in asked if not answer.result()]  # outdated while it was being asked
    if told:
        session.emit(Progress(""))


def refresh(session: Session, editor: DeckEditor) -> None:
    session.project.rulebook()
    if (sandbox := session.world.processes.sandbox).wanted() and (fault := sandbox.fault()):
        session.notice(f"There is no sandbox: {fault} Until then, commands ask as under --approve edits.", once=True)
    system = editor.core(SYSTEM, System)
    if session.agent and session.agent != system.agent:
        editor.change(SYSTEM, replace(system, agent=session.agent))
    mask = session.world.secrets.mask
    listed = () if system.given else session.settings.callbacks
    configured = tuple(Callback(c.name, c.glob, mask(c.command), c.blocking) for c in listed)
    editor.change(CALLBACKS, replace(editor.core(CALLBACKS, Callbacks), configured=configured))
    editor.refresh_all()
    editor.annex()
    system = editor.core(SYSTEM, System)
    if not system.masking and _meets_a_placeholder(editor.draft.state):
        editor.change(SYSTEM, replace(system, masking=True).refresh(session.world))
        editor.annex()


def _meets_a_placeholder(state: State) -> bool:
    coming = [part.text for unit in state.units[state.unseen :] for part in unit.all_parts()]
    coming += [] if state.started else [card.panel.content for card in state.cards.values()]
    return any(map(PLACEHOLDER.search, coming))


def expired(session: Session) -> bool:
    last = session.state.ledger.last_sent
    return bool(session.model and last and time.time() - max(last, session.model.warmed) > session.model.cache_seconds)


def _pays(session: Session, state: State) -> bool:
    prices = session.model.prices if session.model else ()
    return session.settings.repack == "auto" and repack_cost.pays(
        state, repack_cost.forecast(state), prices, expired(session)
    )


def _tools_can_wait(session: Session, state: State, tools: tuple[Definition, ...]) -> bool:
    """New wording waits for a repack with a cause of its own, and new tools for the end of a train of thought."""
    old = state.fixture.tools
    if old == tools or toolset.reworded(old, tools):
        return True
    kept = {tool.name for tool in tools} | {tool.name for tool in session.tools if tool.lists_groups}
    return state.in_signed_round and all(tool.name in kept for tool in old)


def plan(
    session: Session, editor: DeckEditor, asked: RepackRequest | None = None, sending: bool = False
) -> Repack | None:
    """Refreshes the editor's draft, and repacks it if there is cause. Nothing is committed."""
    if not (asked and asked.state):  # whoever made that state has refreshed first
        refresh(session, editor)
    draft, mode = editor.draft, session.settings.repack
    before = draft.state
    state = asked.state if asked and asked.state else before
    # A request waits for servers that are connecting, so their tools are not taken away meanwhile.
    settled = sending or not (state.started and session.project.servers.awaited)
    tools = toolset.definitions(session, state) if settled else state.fixture.tools
    fixture = RequestHead(state.setup.model, state.setup.effort, editor.core(SYSTEM, System).agent, tools)
    limits, size = state.setup.limits, load(state)
    old = replace(state.fixture, tools=tools) if _tools_can_wait(session, state, tools) else state.fixture
    state = state if fixture == state.fixture else replace(state, fixture=fixture)
    if fixture != old or not state.started:
        what = next((name for name in vars(fixture) if vars(fixture)[name] != vars(old)[name]), "")
        asked = asked or RepackRequest(f"change of {what}", mode != "threshold")
    if caps.too_many_pictures(state):
        asked = asked or RepackRequest("too many images")
    over = limits.ceiling is not None and size > limits.ceiling
    packed = None
    if asked:
        packed = repack(state, before, asked.cause, asked.tidy or size >= limits.threshold, size=asked.size)
        if asked.cause == BY_MODEL and not (over or _is_worth_it(packed, before)):
            freed = f"it would free only {max(0, packed.freed):,} of {packed.before:,} tokens"
            _add_note(editor, f"Not repacked: {freed}, which is not worth the loss of the prompt cache.")
            return None
    elif size >= limits.threshold:
        packed = repack(state, before, THRESHOLD, to_threshold=True)
        stuck = packed.state.estimate >= limits.threshold * 0.9  # pins may hold it up there for good
        if not over and packed.freed < (size // 2 if stuck and not _pays(session, state) else size // 10):
            packed = None
    elif sending and mode == "always":
        packed = repack(state, before, "every request")
    elif sending and _pays(session, state):
        packed = repack(state, before, EXPIRED if expired(session) else PAYS)
        packed = packed if packed.freed > 0 else None
    if packed:
        for card in (*(asked.archive if asked else ()), *packed.written):
            draft.add(Dealt(card))
        draft.add(Checkpoint(packed.state))
    elif sending and not state.frozen and statistics.worth_noting(state):
        _add_note(editor, statistics.brief(state))
    return packed


def _is_worth_it(packed: Repack, before: State) -> bool:
    """Tell whether a repack that the model asked for frees a tenth, or has a cause besides, such as new tools."""
    old, new = before.fixture, packed.state.fixture
    same_head = replace(old, tools=new.tools) == new and (old == new or toolset.reworded(old.tools, new.tools))
    needed = not same_head or caps.too_many_pictures(before)
    return needed or packed.freed >= packed.before * repack_cost.WORTH_REMOVING


def _add_note(editor: DeckEditor, text: str) -> None:
    note = Annexed((frames.note(text, STATISTICS),))
    noted, ceiling = note.apply(editor.draft.state), editor.draft.state.setup.limits.ceiling
    if ceiling is None or load(noted) <= ceiling:
        editor.draft.add(note)
        editor.draft.add(Noted(noted.estimate))


def prepare(
    session: Session, editor: DeckEditor | None = None, asked: RepackRequest | None = None, sending: bool = False
) -> Repack | None:
    """Commits the editor's draft together with its plan. If the request cannot fit, nothing is committed."""
    editor = editor or DeckEditor(session)
    editor.annex()
    return carry_out(session, editor, plan(session, editor, asked, sending), asked)


def carry_out(
    session: Session, editor: DeckEditor, packed: Repack | None, asked: RepackRequest | None = None
) -> Repack | None:
    """Commits a plan, with the hooks and notices that its repack calls for."""
    if packed and asked and editor.actor == "model" and editor.repack_wanted:
        _add_note(editor, packed.report())
    if packed and packed.cause == THRESHOLD:
        hooks = session.hooks.of("PreCompact", "auto")
        if reasons := session.hooks.run(hooks, trigger="auto", custom_instructions="").blocks:
            objection = session.world.secrets.mask(one_line(" ".join(reasons), 300))
            session.notice(f"A PreCompact hook objects, but a repack loses nothing and goes ahead: {objection}")
        spine = DeckEditor(session, draft=editor.draft)
        spine.notify(f"The context reached the threshold, and was repacked to {packed.state.estimate:,} tokens.")
        ceiling = packed.state.setup.limits.ceiling
        if ceiling is None or load(editor.draft.state) + 60 <= ceiling:
            spine.annex()
    commit(session, editor)
    if packed:
        _announce(
            session, packed, editor.actor, counts=packed.state.started or (asked is not None and bool(packed.before))
        )
    return packed


def commit(session: Session, editor: DeckEditor, every: bool = True) -> None:
    """Without `every`, the faults of panels that are not core wait for the next request."""
    session.commit(editor.draft)
    for text in editor.announcements:
        session.notice(text)
    editor.announcements.clear()
    cards = session.state.cards
    looked_at = cards.values() if every else (cards[id] for id in CORE if id in cards)
    faults = [fault for card in looked_at for fault in card.panel.faults]
    for fault in (*faults, *session.world.secrets.faults.copy().values()):
        session.notice(fault, once=True)
    _name_what_was_skipped(session, session.state)


def _name_what_was_skipped(session: Session, state: State) -> None:
    """In one line, and each thing once."""
    panels = (why for id in CORE if id in state.cards for why in state.cards[id].panel.passed_over)
    if new := [why for why in dict.fromkeys([*session.project.skipped, *panels]) if why not in session.named]:
        session.named.update(new)
        short = [why.replace(os.path.join(session.world.root, ""), "") for why in new]
        more = (
            f" Also {some([re.split(r'[,:]? ', why)[0] for why in short[_EXPLAINED:]], 10)}."
            if short[_EXPLAINED:]
            else ""
        )
        told = " ".join(one_line(why, 300) for why in short[:_EXPLAINED])
        session.notice(session.world.secrets.mask(f"Skipped: {told}{more} `paneldeck doctor` lists every file."))


def _announce(session: Session, packed: Repack, actor: Actor, counts: bool) -> None:
    for text in packed.notices:
        session.notice(text)
    if counts:
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        try:
            session.apply(Compacted(Record(now, packed.cause, packed.before, packed.state.estimate)))
        except Problem as problem:
            session.notice(f"The repack is done, but its record was not saved. {problem}")
        asked = actor == "person" and packed.cause not in (THRESHOLD, PAYS, EXPIRED)
        session.emit(
            Repacked(packed.cause, packed.before, packed.state.estimate, packed.rebilled, packed.closed, asked)
        )


def view(session: Session) -> State:
    """The state that the next request would be made from. Between steps only.

    A file saved ten times while nobody asks is still corrected once, so this commits only an auto-suicide.
    """
    editor = DeckEditor(session)
    try:
        plan(session, editor)
        if editor.announcements or not session.state.system.text:
            prepare(session)
            return session.state
    except TooLarge as problem:
        session.notice(str(problem), once=True)
    session.shown = editor.draft.state
    _name_what_was_skipped(session, session.shown)
    session.changed()
    return session.shown

"""Deals, refreshes, closes and reopens panels on a draft, for the model or for the person."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from paneldeck.panels.base.console import Console
from paneldeck.panels.base.deck import (
    CHAT,
    CLOSED_BY_MODEL,
    CORE,
    FRAMING,
    LIBRARY,
    MEMORIES,
    REASONING,
    SPINE,
    SYSTEM,
    TREE,
    Actor,
    Card,
    normal_id,
)
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.history import History
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Gone, Panel
from paneldeck.panels.base.ranges import Range, Use
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.base.tokens import fits
from paneldeck.panels.file import File
from paneldeck.panels.kinds import is_ours
from paneldeck.panels.sources.system.cancellation import Interrupted
from paneldeck.panels.spine import Alarm, Spine
from paneldeck.panels.system import System
from paneldeck.panels.world import World
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import other_sessions, reports
from paneldeck.workspace.deck.reports import Said
from paneldeck.workspace.engine import appending, frames, outdating, ranking
from paneldeck.workspace.engine.changes import Annexed, Cut, Dealt, Draft, Marked
from paneldeck.workspace.engine.wire import Part
from paneldeck.workspace.store import codec
from paneldeck.workspace.store.sessions import Sessions

P = TypeVar("P", bound=Panel)
INLINE_TOKENS, MAX_HITS = 200, 12
_MOST_WORDS_DROPPED = 8  # in turn, from a search that finds nothing
NO_HITS = "Nothing has all of those words. Try fewer."
_OF_THE_PROJECT = (LIBRARY, MEMORIES, TREE)  # which a program with a prompt of its own has not asked for
_STRETCH = re.compile(r"[ST]\d+")


class DeckEditor:
    """`parts` gathers what the model must be sent, and `said` what the one who asked is told.

    Whatever a tool or a panel's refresh brings in is masked here, so that none of them can forget to.
    """

    def __init__(
        self, conversation: Conversation, world: World, sessions: Sessions, actor: Actor, draft: Draft | None
    ) -> None:
        self.actor = actor
        self.draft = draft or conversation.draft()
        self._conversation = conversation
        self._world = world
        self._sessions = sessions
        self.seen = self.draft.state  # what the model had before it; a reply's later calls are given the first's
        self.parts: list[Part] = []
        self.said: list[Said] = []
        self.announcements: list[str] = []
        self.edits: list[FileChange] = []  # that the call has made
        self.words: list[str] = []  # that the person said during it
        self.attaching = actor == "person"  # what is shown is meant for the next message, and stays for its turn
        self.pinning = self.repack_wanted = self.quoting = False

    def annex(self) -> None:
        if self.parts:
            self.draft.add(Annexed(tuple(self.parts)))
            self.parts = []

    def _mask(self, text: str) -> str:
        return self._world.secrets.mask(without_surrogates(text))

    def say(self, text: str, gist: str = "") -> None:
        if text := self._mask(text):
            self.said.append(Said(text, gist=self._mask(gist)))
            self.parts += [frames.plain(text)] if self.actor == "model" else []

    def announce(self, text: str) -> None:
        self.say(text)
        self.announcements.append(self.said[-1].text)

    def keep_words(self, words: str) -> None:
        """Keep what the person said in the course of a call, so that it outlasts the call's result."""
        self.words.append(self._mask(words))

    def id_for(self, panel: Panel) -> str:
        known = self.last_card(panel.key)
        return known.id if known else f"P{self.draft.state.next_id}"

    def show(self, panel: Panel, id: str = "", asked: bool = True) -> str | None:
        panel, is_new = panel.masked(self._mask), not id
        if is_new:
            outdating.mark_replaced(self.draft, panel)
        answering = self.actor == "model" and is_new
        text = panel.inline() if answering and not self.holding(panel.key) else None
        if text is not None and fits(text, INLINE_TOKENS):
            self.say(text, panel.gist)
            return None
        id = id or self.id_for(panel)
        if id in self.draft.state.cards:
            self.refresh(id)
        closed = self._closed(id)
        card = self._card_for(id, panel, is_new)
        if asked:
            card = replace(card, panel=panel.asked_for(self.draft.state.step, self.draft.state.turn))
        if closed and not is_new:
            card = outdating.outdated_by_paths(card, self._conversation.journal.paths_changed_since(id))
        part = appending.opened(self.draft, card, closed, answering)
        self.parts += [frames.added(id), part] if self.actor == "person" else [part]
        self.said.append(Said(part.label, id))
        return id

    def _card_for(self, id: str, panel: Panel, is_new: bool) -> Card:
        state = self.draft.state
        card = state.cards.get(id) or Card(id, panel)
        if is_new or card.panel.detail != panel.detail:  # it is not the snapshot that was outdated
            card = card.marked(changed_files=(), replaced=False)
        if self.pinning:
            card = card.marked(pin="person")
        if self.attaching:
            card = card.marked(attached_until=state.turn + panel.attached_turns)
        return replace(card, panel=panel)

    def _closed(self, id: str) -> Panel | None:
        """Return the last panel of an id that is no longer open."""
        state = self.draft.state
        card = None if id in state.cards or id == f"P{state.next_id}" else self._conversation.journal.card(id)
        return card.panel if card else None

    def put(self, panel: Panel) -> str:
        panel = panel.masked(self._mask)
        id, state = self.id_for(panel), self.draft.state
        card = replace(state.cards.get(id) or Card(id, panel), panel=panel)
        self.draft.add(Dealt(card.used(state.step, state.turn).marked(changed=True, closing=False, gone=False)))
        return id

    def put_edited(self, panel: File, places: Sequence[Range], change: FileChange) -> str:
        state = self.draft.state
        if isinstance(closed := self._closed(self.id_for(panel)), File):
            panel, _ = panel.succeeding(closed, still_open=False)
        edit = [Use(place, state.step, state.turn, wrote=True) for place in places]
        self.edits.append(change)
        return self.put(panel.with_edit(edit, partial(ranking.is_recent, state=state)))

    def outdate(self, change: FileChange, just_now: bool = True) -> None:
        if note := outdating.mark_outdated(self.draft, change, just_now):
            self.parts.append(note)

    def put_away(self, panel: Panel, source: str = "") -> str:
        id = self.put(panel)
        self.draft.add(Cut(id, f"from {source}" if source else "kept aside", 0, None, len(self.draft.state.units), ()))
        return id

    def change(self, id: str, panel: Panel, tell: bool = True) -> None:
        card = self.draft.state.cards[id]
        if panel == card.panel or (panel := panel.masked(self._mask)) == card.panel:
            return
        if (not tell and self.actor == "model") or not self.draft.state.started:  # the first request shows it whole
            self.draft.add(Dealt(replace(card.marked(changed=True), panel=panel)))
        elif part := appending.corrected(self.draft, card, panel):
            self.parts.append(part)

    def refresh(self, id: str) -> None:
        card = self.draft.state.cards[id]
        if card.standing.gone:
            return
        try:
            unwanted = id in _OF_THE_PROJECT and self.core(SYSTEM, System).given
            fresh = type(card.panel)() if unwanted else card.panel.refresh(self._world)
            if fresh is not card.panel and not (isinstance(fresh, Gone) or is_ours(type(card.panel))):
                codec.check(fresh)
        except Exception as error:  # someone else's kind must not stop every request
            if is_ours(type(card.panel)) or isinstance(error, Interrupted):
                raise
            fresh = Gone(one_line(f"its refresh failed: {type(error).__name__}: {error}", 200))
        if isinstance(fresh, Gone):
            self.retire(card, fresh.reason)
        elif fresh is not card.panel:
            self.change(id, fresh)
            if isinstance(fresh, File) and isinstance(card.panel, File):
                self.outdate(FileChange(fresh.title, card.panel.lines, fresh.lines), just_now=False)
            if type(fresh) is type(card.panel) and (news := fresh.news(card.panel)):
                self.announcements.append(self._mask(f"{id} {news}"))

    def refresh_all(self) -> None:
        self._world.secrets.look_around()
        for id in list(self.draft.state.cards):
            self.refresh(id)

    def end_turn(self) -> None:
        """Let each panel go on as its kind does after its turn, unless the person has pinned or attached it."""
        state = self.draft.state
        for card in state.dynamic():
            if not (card.standing.pin or card.standing.closing or card.standing.attached_until > state.turn):
                self.change(card.id, card.panel.after_its_turn())

    def retire(self, card: Card, reason: str) -> None:
        """Auto-suicide. Until it is off the wire, the model is told not to rely on it."""
        self._remove(replace(card, standing=replace(card.standing, pin=None, gone=True, outdated=True)), reason)
        self.notify(f"{card.id} closed: {reason}")

    def notify(self, text: str, over: Alarm | None = None) -> None:
        card, text = self.draft.state.cards[SPINE], self._mask(text)
        self.draft.add(Dealt(replace(card, panel=self.core(SPINE, Spine).notified(text, over))))
        self.parts.append(frames.note(text))
        self.announcements.append(text)

    def _remove(self, card: Card, reason: str) -> bool:
        spine = self.core(SPINE, Spine)
        for alarm in [alarm for alarm in spine.alarms if alarm.console == card.id]:
            if isinstance(card.panel, Console) and card.panel.callback:  # nobody set that watcher
                self.change(SPINE, self.core(SPINE, Spine).without(alarm), tell=False)
            else:
                self.notify(f"Watcher on {card.id} closed: its console has gone", alarm)
        self.draft.add(Marked(card.id, card.marked(closing=True, reason=reason).standing))
        unsent = any(part.owner == card.id for part in self.parts)
        waits = unsent or self.actor == "person" or isinstance(card.panel, History)  # a repack saves its words
        cut = None if waits else appending.cut(self.draft.state, card, reason)
        if cut:
            self.draft.add(cut)
        return cut is not None

    def core(self, id: str, kind: type[P]) -> P:
        return self.draft.state.core(id, kind)

    def _open(self, id: str) -> Card:
        id = normal_id(id)
        if card := self.draft.state.cards.get(id):
            return card
        raise Problem(
            f"{id} is closed." if self._conversation.journal.card(id) else f"There is no panel {one_line(id, 30)}."
        )

    def card(self, id: str) -> Card:
        card, state = self._open(id), self.draft.state
        if (used := card.used(state.step, state.turn)).standing != card.standing:
            self.draft.add(Marked(card.id, used.standing))
        return self.draft.state.cards[card.id]

    def panel(self, id: str) -> Panel:
        id = normal_id(id)
        if _STRETCH.fullmatch(id):
            return reports.stretch(self._conversation.journal, self._world, id)
        known = None if id in self.draft.state.cards else self._conversation.journal.card(id)
        return (known or self.card(id)).panel

    def holding(self, key: str) -> Card | None:
        return self.draft.state.holding(key)

    def open_cards(self) -> list[Card]:
        return list(self.draft.state.dynamic())

    def last_card(self, key: str) -> Card | None:
        return self.holding(key) or (self._conversation.journal.card_for(key) if key else None)

    def last_known(self, key: str) -> Panel | None:
        card = self.last_card(key)
        return card.panel if card else None

    def as_seen(self, key: str) -> Panel | None:
        card = self.seen.holding(key) or (None if self.holding(key) else self._conversation.journal.card_for(key))
        return card.panel if card else None

    def follow_lead(self, path: str) -> None:
        state = self.draft.state
        naming = rf"(?m)^[ +?AMRU]{{0,3}}(?:\./)?{re.escape(path)}(?![\w./])"
        for card in state.of_kind(Output) if self.actor == "model" else ():
            if path in card.panel.content and re.search(naming, card.panel.content):
                if not (card.standing.closing or card.standing.replaced or path in card.standing.changed_files):
                    used = card.used(state.step, state.turn).marked(leads=card.standing.leads + 1)
                    self.draft.add(Marked(card.id, used.standing))

    def _dynamic(self, id: str, verb: str) -> Card:
        if normal_id(id) in (*CORE, CHAT, REASONING, FRAMING):
            raise Problem(f"{normal_id(id)} is always present, and cannot be {verb}.")
        card = self._open(id)
        if card.standing.pin == "person" and self.actor == "model":
            raise Problem(f"{card.id} is pinned by the person, and cannot be {verb} by you.")
        return card

    def close(self, id: str, note: str = "", release: bool = True) -> str:
        card = self._dynamic(id, "closed").marked(note=one_line(self._mask(note), 600), pin=None)
        if self.actor == "model" and isinstance(card.panel, History) and card.panel.form == "digest":
            raise Problem(f"{card.id} holds the person's words, and cannot be closed by you.")
        if (card.panel.live or card.panel.acts) and release:
            card.panel.release(self._world)
            if isinstance(last := card.panel.refresh(self._world), Console):
                self.draft.add(Dealt(card := replace(card, panel=last)))
        tokens = self.draft.state.estimate
        if self._remove(card, CLOSED_BY_MODEL if self.actor == "model" else "closed by the person"):
            return f"{card.id} closed: {max(0, tokens - self.draft.state.estimate):,} tokens freed."
        return f"{card.id} is closing: it leaves at the next repack."

    def reopen(self, id: str) -> None:
        if self.actor == "person" and (reference := other_sessions.REFERENCE.fullmatch(id.lower())):
            self.show(other_sessions.copy_of(self._sessions, self._world, reference))
            return
        id = normal_id(id)
        if id in CORE:
            raise Problem(f"{id} is always open.")
        old = self.panel(id)
        if old.acts and self.actor == "model":
            running = (card := self.holding(old.key)) and not card.standing.closing
            panel = old if running else Output(f"{old.title}, as last run", old.content, len(old.content))
        else:
            panel = old.reopened(self._world)
        if _STRETCH.fullmatch(id):
            self.show(panel)
        elif type(panel) is not type(old):  # a copy of what has gone; the id stays with the thing itself
            self.show(panel, f"P{self.draft.state.next_id}")
        else:
            self.show(panel, (self.holding(panel.key) or Card(id, panel)).id)

    def pin(self, id: str, on: bool) -> str:
        card = self._dynamic(id, "pinned" if on else "unpinned")
        if card.standing.gone:
            raise Problem(f"{card.id} is closed.")
        if self.actor == "person":
            card = card.marked(attached_until=0)
        self.draft.add(Marked(card.id, card.marked(pin=self.actor if on else None, closing=False).standing))
        return f"{card.id} {'pinned' if on else 'unpinned'}."

    def recall(self, words: str) -> str:
        state, self.quoting = self.draft.state, True
        search, each = (
            partial(self._conversation.recall.search, before_step=state.step if self.actor == "model" else None),
            words.split(),
        )
        reopen = "reopen_panel" if self.actor == "model" else "/reopen"
        hits, lines = search(words), [f"As they were at the time, the best first. {reopen} shows one whole:"]
        for missing in each if not hits and 2 < len(each) <= _MOST_WORDS_DROPPED else ():
            if hits := search(" ".join(word for word in each if word != missing) or words):
                lines[:0] = [f"Nothing has all of those words. These lack only {missing!r}."]
                break
        if not hits:
            return NO_HITS
        for hit in hits[:MAX_HITS]:
            mark = " (open)" if hit.reference in state.cards else " (undone)" if hit.undone else ""
            lines.append(f"{hit.reference}{mark} {hit.title}: {hit.snippet}")
        return "\n".join(lines + (["There are more. Add words to narrow it."] if hits[MAX_HITS:] else []))

    def statistics(self) -> str:
        text = reports.statistics(self._world, self.draft.state, for_model=True)
        self.show(Output(f"statistics at step {self.draft.state.step}", text, self._world.size_limits.output_chars))
        return ""

    def ask_for_repack(self) -> None:
        self.repack_wanted = True

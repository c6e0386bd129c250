"""Adds, refreshes, closes and reopens panels on a draft, for the model or for the user."""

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
    CLOSED_BY_USER,
    CORE,
    FRAMING,
    REASONING,
    SPINE,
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
from paneldeck.panels.seen_lines import SeenLines
from paneldeck.panels.spine import Alarm, Spine
from paneldeck.panels.world import World
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import other_sessions, recalling, reports
from paneldeck.workspace.deck.refreshing import fresh_panel
from paneldeck.workspace.deck.reports import ToolMessage
from paneldeck.workspace.engine import appending, frames, listings, outdating, ranking
from paneldeck.workspace.engine.changes import Annexed, Cut, Dealt, Draft, Marked
from paneldeck.workspace.engine.wire import Part
from paneldeck.workspace.store.sessions import Sessions

P = TypeVar("P", bound=Panel)
_STEP_OR_TURN = re.compile(r"[ST]\d+")


class DeckEditor:
    """Changes the deck on a draft. The methods that tools call are described in `tools.context.Deck`.

    `parts` gathers what the model must be sent, and `said` what the one who asked is told. Whatever a tool or a
    panel's refresh brings in is masked here, so that none of them can forget to.
    """

    def __init__(
        self, conversation: Conversation, world: World, sessions: Sessions, actor: Actor, draft: Draft | None
    ) -> None:
        self.actor = actor
        self.draft = draft or conversation.draft()
        self._conversation = conversation
        self._world = world
        self._sessions = sessions
        self.seen = self.draft.state  # what the model saw when it wrote the reply; shared by all of its calls
        self.seen_lines: dict[str, SeenLines] = {}  # likewise shared
        self.parts: list[Part] = []
        self.said: list[ToolMessage] = []
        self.announcements: list[str] = []
        self.edits: list[FileChange] = []  # that the call has made
        self.words: list[str] = []  # that the user said during it
        self.attaching = actor == "person"  # what is shown is meant for the next message, and stays for its turn
        self.pinning = False  # what is shown is pinned for the user
        self.repack_wanted = False
        self.has_retracted = False  # text was taken out of the result again, and must not be stored with it
        self.quoting = False  # the result only repeats what the session holds, so recall passes over it

    def flush_parts(self) -> None:
        """Move the gathered parts into the draft, so that they go out with the next request."""
        if self.parts:
            self.draft.add(Annexed(tuple(self.parts)))
            self.parts = []

    def _mask(self, text: str) -> str:
        return self._world.secrets.mask(without_surrogates(text))

    def say(self, text: str, gist: str = "") -> None:
        if text := self._mask(text):
            self.said.append(ToolMessage(text, gist=self._mask(gist)))
            if self.actor == "model":
                self.parts.append(frames.plain(text))

    def announce(self, text: str) -> None:
        self.say(text)
        self.announcements.append(self.said[-1].text)

    def keep_words(self, words: str) -> None:
        """Keep what the user said in the course of a call, so that it outlasts the call's result."""
        self.words.append(self._mask(words))

    def id_for(self, panel: Panel) -> str:
        """Return the id that a panel with this key has had before, or else the next free id."""
        known = self.last_card(panel.key)
        return known.id if known else f"P{self.draft.state.next_id}"

    def show(self, panel: Panel, id: str = "", asked: bool = True) -> str | None:
        panel = panel.masked(self._mask)
        is_new = not id
        if is_new:
            outdating.mark_replaced(self.draft, panel)
        answering = self.actor == "model" and is_new
        text = panel.inline() if answering and not self.holding(panel.key) else None
        if text is not None and fits(text, appending.INLINE_TOKENS):
            self.say(text, panel.gist)
            return None
        id = id or self.id_for(panel)
        if id in self.draft.state.cards:
            self.refresh(id)
        closed = self._closed_panel(id)
        card = self._card_for(id, panel, is_new)
        if asked:
            card = replace(card, panel=panel.asked_for(self.draft.state.step, self.draft.state.turn))
        if closed and not is_new:
            card = outdating.outdated_by_paths(card, self._conversation.journal.paths_changed_since(id))
        part = appending.opened(self.draft, card, closed, answering)
        if self.actor == "person":
            self.parts.append(frames.added(id))
        self.parts.append(part)
        self.said.append(ToolMessage(part.label, id))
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

    def _closed_panel(self, id: str) -> Panel | None:
        """Return the last panel of an id that is no longer open."""
        state = self.draft.state
        if id in state.cards or id == f"P{state.next_id}":
            return None
        card = self._conversation.journal.card(id)
        return card.panel if card else None

    def put(self, panel: Panel) -> str:
        panel = panel.masked(self._mask)
        id = self.id_for(panel)
        state = self.draft.state
        card = replace(state.cards.get(id) or Card(id, panel), panel=panel)
        self.draft.add(Dealt(card.used(state.step, state.turn).marked(changed=True, closing=False, gone=False)))
        return id

    def put_edited(self, panel: File, places: Sequence[Range], change: FileChange) -> str:
        state = self.draft.state
        closed = self._closed_panel(self.id_for(panel))
        if isinstance(closed, File):
            panel, _ = panel.take_over_from(closed, still_open=False)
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
        if panel == card.panel:
            return
        panel = panel.masked(self._mask)
        if panel == card.panel:
            return
        model_knows = not tell and self.actor == "model"
        if model_knows or not self.draft.state.started:  # the first request shows it whole
            self.draft.add(Dealt(replace(card.marked(changed=True), panel=panel)))
        elif part := appending.corrected(self.draft, card, panel):
            self.parts.append(part)

    def refresh(self, id: str) -> None:
        """Bring a panel up to date, and close it if its subject has gone."""
        card = self.draft.state.cards[id]
        if card.standing.gone:
            return
        fresh = fresh_panel(card, self.draft.state, self._world)
        if isinstance(fresh, Gone):
            self.retire(card, fresh.reason)
        elif fresh is not card.panel:
            self.change(id, fresh)
            if isinstance(fresh, File) and isinstance(card.panel, File):
                self.outdate(FileChange(fresh.title, card.panel.lines, fresh.lines), just_now=False)
            news = fresh.news(card.panel) if type(fresh) is type(card.panel) else ""
            if news:
                self.announcements.append(self._mask(f"{id} {news}"))

    def end_turn(self) -> None:
        """Let each panel go on as its kind does after its turn, unless the user has pinned or attached it."""
        state = self.draft.state
        for card in state.dynamic():
            if not (card.standing.pin or card.standing.closing or card.standing.attached_until > state.turn):
                self.change(card.id, card.panel.after_its_turn())

    def retire(self, card: Card, reason: str) -> None:
        """Close a panel whose subject has gone. Until it has left the request, the model is told not to rely on it."""
        self._remove(replace(card, standing=replace(card.standing, pin=None, gone=True, outdated=True)), reason)
        self.notify(f"{card.id} closed: {reason}")

    def notify(self, text: str, over: Alarm | None = None) -> None:
        """Tell the model and the user, and list the text in the spine. `over` is an alarm that has ended with it."""
        card = self.draft.state.cards[SPINE]
        text = self._mask(text)
        self.draft.add(Dealt(replace(card, panel=self.core(SPINE, Spine).notified(text, over))))
        self.parts.append(frames.note(text))
        self.announcements.append(text)

    def _remove(self, card: Card, reason: str) -> bool:
        """Mark a card as closing, and end its watchers. Tell whether it could be cut from the request at once."""
        spine = self.core(SPINE, Spine)
        for alarm in [alarm for alarm in spine.alarms if alarm.console == card.id]:
            if isinstance(card.panel, Console) and card.panel.callback:  # nobody set that watcher
                self.change(SPINE, self.core(SPINE, Spine).without(alarm), tell=False)
            else:
                self.notify(f"Watcher on {card.id} closed: its process has gone", alarm)
        self.draft.add(Marked(card.id, card.marked(closing=True, reason=reason).standing))
        unsent = any(part.owner == card.id for part in self.parts)
        waits = unsent or self.actor == "person" or isinstance(card.panel, History)  # a repack saves its words
        cut = None if waits else appending.cut(self.draft.state, card, reason)
        if cut:
            self.draft.add(cut)
        return cut is not None

    def core(self, id: str, kind: type[P]) -> P:
        return self.draft.state.core(id, kind)

    def _open_card(self, id: str) -> Card:
        id = normal_id(id)
        if card := self.draft.state.cards.get(id):
            return card
        if self._conversation.journal.card(id):
            raise Problem(f"{id} is closed. It can be reopened.")
        raise Problem(f"There is no panel {one_line(id, 30)}.")

    def card(self, id: str) -> Card:
        card = self._open_card(id)
        state = self.draft.state
        used = card.used(state.step, state.turn)
        if used.standing != card.standing:
            self.draft.add(Marked(card.id, used.standing))
        return self.draft.state.cards[card.id]

    def panel(self, id: str) -> Panel:
        id = normal_id(id)
        if _STEP_OR_TURN.fullmatch(id):
            return reports.transcript_panel(self._conversation.journal, self._world, id)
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
        card = self.seen.holding(key)
        if card is None and not self.holding(key):
            card = self._conversation.journal.card_for(key)
        return card.panel if card else None

    def mark_listings_used(self, path: str) -> None:
        if self.actor == "model":
            listings.mark_used(self.draft, path)

    def _changeable_card(self, id: str, verb: str) -> Card:
        """Return an open card that the actor may change. `verb` names the change, for the error."""
        if normal_id(id) in (*CORE, CHAT, REASONING, FRAMING):
            raise Problem(f"{normal_id(id)} is always present, and cannot be {verb}.")
        card = self._open_card(id)
        if card.standing.pin == "person" and self.actor == "model":
            raise Problem(f"{card.id} is pinned by the user, and cannot be {verb} by you.")
        return card

    def close(self, id: str, note: str = "", release: bool = True) -> str:
        """Close a panel, and return what to say of that. Unless `release`, its process goes on running."""
        card = self._changeable_card(id, "closed").marked(note=one_line(self._mask(note), 600), pin=None)
        if self.actor == "model" and isinstance(card.panel, History) and card.panel.form == "digest":
            raise Problem(f"{card.id} holds the user's words, and cannot be closed by you.")
        if (card.panel.live or card.panel.acts) and release:
            card.panel.release(self._world)
            ended = card.panel.refresh(self._world)
            if isinstance(ended, Console):
                card = replace(card, panel=ended)
                self.draft.add(Dealt(card))
        tokens = self.draft.state.estimate
        if self._remove(card, CLOSED_BY_MODEL if self.actor == "model" else CLOSED_BY_USER):
            return f"{card.id} closed: {max(0, tokens - self.draft.state.estimate):,} tokens freed."
        return f"{card.id} is closing: it leaves at the next repack."

    def reopen(self, id: str) -> None:
        reference = other_sessions.REFERENCE.fullmatch(id.lower())
        if reference and self.actor == "person":
            self.show(other_sessions.copy_of(self._sessions, self._world, reference))
            return
        id = normal_id(id)
        if id in CORE:
            raise Problem(f"{id} is always open.")
        old = self.panel(id)
        if old.acts and self.actor == "model":
            card = self.holding(old.key)
            running = card is not None and not card.standing.closing
            panel = old if running else Output(f"{old.title}, as last run", old.content, len(old.content))
        else:
            panel = old.reopened(self._world)
        if _STEP_OR_TURN.fullmatch(id):
            self.show(panel)
        elif type(panel) is not type(old):  # a copy of what has gone; the id stays with the thing itself
            self.show(panel, f"P{self.draft.state.next_id}")
        else:
            already_open = self.holding(panel.key)
            self.show(panel, already_open.id if already_open else id)

    def pin(self, id: str, on: bool) -> str:
        card = self._changeable_card(id, "pinned" if on else "unpinned")
        if card.standing.gone:
            raise Problem(f"{card.id} is closed.")
        if self.actor == "person":
            card = card.marked(attached_until=0)
        self.draft.add(Marked(card.id, card.marked(pin=self.actor if on else None, closing=False).standing))
        return f"{card.id} {'pinned' if on else 'unpinned'}."

    def recall(self, words: str) -> str:
        """Search all that the session has held, and list the best hits."""
        self.quoting = True
        return recalling.report(self._conversation.recall, self.draft.state, words, self.actor)

    def show_statistics(self) -> None:
        text = reports.statistics(self._world, self.draft.state, for_model=True)
        self.show(Output(f"statistics at step {self.draft.state.step}", text, self._world.size_limits.output_chars))

    def ask_for_repack(self) -> None:
        self.repack_wanted = True

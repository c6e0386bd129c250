"""Carries out what the user or the model has asked of a host's deck: closing, pinning, reopening and cleaning."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from paneldeck.panels.base.deck import CHAT, CLOSED_BY_MODEL, CLOSED_BY_USER, CORE, FRAMING, REASONING, Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.size_limits import SizeLimits
from paneldeck.panels.base.text import one_line
from paneldeck.panels.file import File
from paneldeck.workspace.engine import appending, repack_cost
from paneldeck.workspace.engine.changes import Annexed, Draft, Marked, Ordered
from paneldeck.workspace.engine.planning import RepackRequest
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.hosts.host import Host
from paneldeck.workspace.hosts.live_files import LiveFiles
from paneldeck.workspace.hosts.results import CHARS_PER_TOKEN
from paneldeck.workspace.store.branching import BranchingJournal

_STEP_OR_TURN = re.compile(r"[ST]\d+")


class Orders:
    """Carries out orders on a draft."""

    def __init__(self, draft: Draft, journal: BranchingJournal, host: Host) -> None:
        self._draft = draft
        self._journal = journal
        self._host = host
        self._asked: RepackRequest | None = None

    def obey_all(self, orders: Iterable[Ordered]) -> RepackRequest | None:
        """Carry out orders that were checked when they were given. Return the repack that they call for, if any."""
        for order in orders:
            with suppress(Problem):  # the host has since gone back to before that panel
                self.obey(order)
        return self._asked or self._repack_for_closing()

    def obey(self, order: Ordered) -> None:
        """Carry out one order. Raise `Problem` if it cannot be."""
        if order.verb == "clean":
            self._asked = RepackRequest("asked by the user")
        elif order.verb == "restart":  # the reasoning was signed against a request that this deck did not make
            self._asked = self._asked or RepackRequest("a request was not packed here", tidy=False)
        elif order.verb == "reopen":
            self._reopen(order)
        elif order.verb == "close":
            self._close(order)
        else:
            card = self._changeable(order, f"{order.verb}ned")
            pin = order.actor if order.verb == "pin" else None
            self._draft.add(Marked(card.id, card.marked(pin=pin, closing=card.standing.gone).standing))

    def panel(self, id: str) -> Panel:
        """Return an open or a closed panel, or a step or a turn as one."""
        if _STEP_OR_TURN.fullmatch(id):
            noun = "step" if id[0] == "S" else "turn"
            text = transcript(self._journal.units(id), panels=False)
            if not text:
                raise Problem(f"There is no {noun} {id}.")
            return Output(f"{noun} {id[1:]}, as it happened", text, len(text))
        card = self._draft.state.cards.get(id) or self._journal.card(id)
        if card is None:
            raise Problem(f"There is no panel {one_line(id, 30)}.")
        return card.panel

    def reopened(self, id: str) -> Card:
        """Return the card that reopening the id shows."""
        if id in CORE:
            raise Problem(f"{id} is always open.")
        state = self._draft.state
        panel = self.panel(id)
        if _STEP_OR_TURN.fullmatch(id):
            id = f"P{state.next_id}"
        if isinstance(panel, File) and self._host.files:
            current = LiveFiles(self._draft, self._journal, self._host.files).current(panel)
            if current is None:
                raise Problem(f"{panel.title} was deleted or has changed. /show {id} prints it as it was last seen.")
            panel = current
        elif isinstance(panel, Output):
            chars = SizeLimits.within(state.setup.limits.budget).page_tokens * CHARS_PER_TOKEN
            chars = max(chars, SizeLimits.command_chars) if self._host.reopening else len(panel.text)
            panel = replace(panel, chars=chars, remedy=self._host.paging.format(id=id))
        elif isinstance(panel, History):
            panel = replace(panel, entries=tuple(replace(entry, below=False) for entry in panel.entries))
        last = state.cards.get(id) or self._journal.card(id) or Card(id, panel)
        return replace(last, panel=panel).marked(idle=False, reason="")

    def _reopen(self, order: Ordered) -> None:
        card = self.reopened(order.id)
        before = self._draft.state
        if order.actor == "person":
            card = card.marked(attached_until=before.turn)
        part = appending.opened(self._draft, card)
        if card.id not in before.cards or before.cards[card.id].panel.content != card.panel.content:
            self._draft.add(Annexed((part,)))

    def _close(self, order: Ordered) -> None:
        card = self._changeable(order, "closed")
        by_model = order.actor == "model"
        if by_model and isinstance(card.panel, History) and card.panel.form == "digest":
            raise Problem(f"{card.id} holds the user's words, and cannot be closed by you.")
        reason = CLOSED_BY_MODEL if by_model else CLOSED_BY_USER
        self._draft.add(Marked(card.id, card.marked(closing=True, reason=reason, pin=None).standing))
        can_cut = by_model and not isinstance(card.panel, History)
        if can_cut and (cut := appending.cut(self._draft.state, card, reason)):
            self._draft.add(cut)

    def _changeable(self, order: Ordered, done: str) -> Card:
        """Return the open card that the order names, if whoever gave the order may change it."""
        id = order.id
        if id in (*CORE, CHAT, REASONING, FRAMING):
            raise Problem(f"{id} is always present, and cannot be {done}.")
        if _STEP_OR_TURN.fullmatch(id):
            raise Problem(f"{id} is not a panel, and cannot be {done}. Old steps and turns fold by themselves.")
        card = self._draft.state.cards.get(id)
        if card is None:
            self.panel(id)  # raises if it has never existed
            raise Problem(f"{id} is closed. It can be reopened.")
        if card.standing.pin == "person" and order.actor == "model":
            raise Problem(f"{id} is pinned by the user, and cannot be {done} by you.")
        return card

    def _repack_for_closing(self) -> RepackRequest | None:
        """Return a repack if the user has closed a panel, or if what the model has closed is worth the cache."""
        state = self._draft.state
        closing = [card for card in state.dynamic() if card.standing.closing]
        if any(card.standing.reason == CLOSED_BY_USER for card in closing):
            return RepackRequest(CLOSED_BY_USER, tidy=False)
        tokens = sum(state.rows.get(card.id, 0) for card in closing if card.standing.reason == CLOSED_BY_MODEL)
        is_worth_it = tokens > state.estimate * repack_cost.WORTH_REMOVING
        return RepackRequest(CLOSED_BY_MODEL) if is_worth_it and not state.in_signed_round else None

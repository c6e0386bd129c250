"""One host's conversation as a deck. It takes the whole list of messages each time, and returns the list to send."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from paneldeck.panels.base.deck import GUIDE, STATISTICS, SYSTEM, TOOLS, Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.notes import Statistics, Tools
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.prompt import Guide, PlainPrompt
from paneldeck.workspace.engine import frames, planning
from paneldeck.workspace.engine.blank import blank_state
from paneldeck.workspace.engine.changes import (
    Annexed,
    Billed,
    Branched,
    Change,
    Checkpoint,
    Compacted,
    Cut,
    Dealt,
    Draft,
    Ordered,
    Reached,
    Shortened,
)
from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.ledger import Record
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.planning import RepackPolicy
from paneldeck.workspace.engine.prices import Prices, Usage, rates_for
from paneldeck.workspace.engine.repack import Repack
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.hosts.host import Host
from paneldeck.workspace.hosts.intake import Intake
from paneldeck.workspace.hosts.introduction import Introducer
from paneldeck.workspace.hosts.live_files import LiveFiles
from paneldeck.workspace.hosts.masking import Masker
from paneldeck.workspace.hosts.messages import Digester, HostRequest
from paneldeck.workspace.hosts.orders import Orders
from paneldeck.workspace.hosts.results import Results
from paneldeck.workspace.hosts.writing import Writer
from paneldeck.workspace.store.branching import BranchingJournal
from paneldeck.workspace.store.recall import Hit, scan, words_in

_UNREAD = -1  # no row of a journal has this number
_EXPIRED = -1  # a lifetime that any cache has outlived
_CORE_PANELS: dict[str, Panel] = {SYSTEM: PlainPrompt(""), TOOLS: Tools(), STATISTICS: Statistics()}


@dataclass(frozen=True)
class Packed:
    """A request as it should be sent."""

    messages: list[Json]
    tokens: int  # the estimate, with the system prompt and the tools
    rewritten: bool = False  # we have changed what was sent before, so the request does not extend the last one
    repack: Repack | None = None
    mark: int = 0  # tells `record` which request a usage belongs to


class HostDeck:
    """Keeps the state for a host's messages in a journal, with a `Reached` row for each start of the list.

    A request goes on from the longest start that the journal knows. That one rule covers the next step, a retry, a
    rewind, a side request and a later run.
    """

    def __init__(self, journal: BranchingJournal, host: Host = Host()) -> None:  # noqa: B008
        self.journal = journal
        self.host = host
        self.state = State()
        self._masker = Masker(host.secrets)
        self._introducer = Introducer(self._masker)
        self._digester = Digester()
        self._digests: list[str] = []  # of the request that is being packed
        self._newest = _UNREAD  # the journal's row that `state` stands at
        self._mark = 0  # its last `Reached` row
        self._last_order = 0  # the last order that `state` has obeyed
        self._reasoning_tokens = 0  # of the last reply, as reported

    def pack(self, request: HostRequest, limits: Limits, policy: RepackPolicy, now: float) -> Packed:
        """Return the request to send. Raise `Problem` if it cannot be read or cannot fit; nothing changes then."""
        self._digests = self._digester.digests(request)
        self.catch_up()
        try:
            return self._pack(request, limits, policy, now)
        except BaseException:
            self.journal.follow(self._newest)
            raise

    def _pack(self, request: HostRequest, limits: Limits, policy: RepackPolicy, now: float) -> Packed:
        draft, known, last_order = self._draft_for_known_start()
        before = draft.state
        is_retry = known == len(request.conversation) and before.frozen
        self._introducer.update(draft, request, limits, self.host.reopening)
        orders = self.journal.orders(after=last_order)
        repack = None
        if not is_retry or orders or draft.state is not before:
            if before.started and draft.state.fixture != before.fixture:  # the host has lost the cache itself
                policy = replace(policy, cache_seconds=_EXPIRED)
            self._take_messages(draft, request, known, last_order, refresh=not is_retry)
            last_order = max(orders, default=last_order)
            to_obey = list(orders.values())
            if not self.host.sends_unpacked and _may_be_signed_for_another_packing(draft.state, known):
                to_obey.append(Ordered("restart"))
            asked = Orders(draft, self.journal, self.host).obey_all(to_obey)
            plan = planning.plan(draft.state, policy, now, asked=asked, sending=not is_retry)
            self._add_plan(draft, request, plan, now, last_order)
            repack = plan.repack
            draft.add(planning.sent(draft.state, policy, now))
        messages = Writer(request, partial(self._masker.unmask, request=request)).messages(draft.state)
        if draft.changes:
            draft.add(Reached(self._digests[-1], last_order))
            self._commit(draft)
            self._mark = self._newest
            self._last_order = last_order
        # What is reopened goes before a last system message, which may have been sent already.
        is_inserted = is_retry and bool(orders) and messages[-1]["role"] in ("system", "developer")
        rewritten = repack is not None or is_inserted or any(isinstance(change, Cut) for change in draft.changes)
        return Packed(messages, self.state.estimate, rewritten, repack, self._mark)

    def record(self, usage: Usage | None, prices: Prices, mark: int | None = None) -> None:
        """Bill a request: the last one, or the one with that mark. If another came between, it calibrates nothing."""
        self.catch_up()
        is_last = mark in (None, self._mark)
        draft = Draft(self.state)
        draft.add(Billed(usage, rates_for(prices, usage.input) if usage else None, aside=not is_last))
        self._commit(draft)
        if is_last:
            self._reasoning_tokens = usage.reasoning if usage else 0

    def order(self, order: Ordered) -> None:
        """Ask for a change at the next request. Raise `Problem` if it cannot be made."""
        _, orders = self._with_orders()
        orders.obey(order)
        self.journal.append([order])

    def view(self) -> State:
        """Return the state as the orders that are waiting will leave it."""
        draft, orders = self._with_orders()
        if asked := orders.obey_all(()):
            for change in planning.plan(draft.state, RepackPolicy(), 0, asked=asked, sending=False).changes:
                draft.add(change)
        return draft.state

    def panel(self, id: str) -> Panel:
        """Return an open or a closed panel, or a step or a turn as one."""
        _, orders = self._with_orders()
        is_on_this_branch = id in self.state.cards or self.journal.card(id)
        if not is_on_this_branch and (card := self.journal.card_on_any_branch(id)):
            return card.panel
        return orders.panel(id)

    def reopened(self, id: str) -> Card:
        """Return the card that reopening the id shows."""
        _, orders = self._with_orders()
        return orders.reopened(id)

    def recall(self, words: str) -> list[Hit]:
        """Search all that the conversation has held, and return the best hits first."""
        self.catch_up()
        return scan(self.journal, words_in(words)) or []

    def catch_up(self) -> None:
        """Read the state from the journal, if this is the first use or another process has written since."""
        newest = self.journal.newest()
        if newest == self._newest:
            return
        self.journal.follow(newest)
        self.state = self.journal.state() if newest else blank_state(_CORE_PANELS)
        self._newest = newest
        if last := self.journal.last_reached():
            self._mark, reached = last
            self._last_order = reached.last_order

    def _commit(self, draft: Draft) -> None:
        self.journal.append(draft.changes)
        self.state = draft.state
        self._newest = self.journal.newest()

    def _with_orders(self) -> tuple[Draft, Orders]:
        self.catch_up()
        draft = Draft(self.state)
        orders = Orders(draft, self.journal, self.host)
        orders.obey_all(self.journal.orders(after=self._last_order).values())
        return draft, orders

    def _draft_for_known_start(self) -> tuple[Draft, int, int]:
        """Return a draft of the state for the longest known start, how long that is, and the last order obeyed."""
        for known in reversed(range(len(self._digests))):
            if found := self.journal.reached(self._digests[known]):
                break
        else:
            draft = Draft(self.state)
            draft.add(Checkpoint(self.state))
            draft.add(Reached(self._digests[0], 0))
            return draft, 0, 0
        seq, reached = found
        if seq == self._mark:
            return Draft(self.state), known, reached.last_order
        self.journal.follow(seq)
        draft = Draft(self.journal.state())
        draft.add(Branched(seq, self.state.ledger, self.state.calibration, self.state.next_id))
        self._reasoning_tokens = 0
        return draft, known, reached.last_order

    def _take_messages(self, draft: Draft, request: HostRequest, known: int, last_order: int, refresh: bool) -> None:
        """Add the new messages, and then the corrections to files."""
        files = LiveFiles(draft, self.journal, self.host.files) if self.host.files else None
        reopened = partial(_reopened_or_none, Orders(draft, self.journal, self.host))
        results = Results(draft, request, self.host, self._masker, files, reopened)
        intake = Intake(draft, request, results, self._masker)
        if known < len(request.conversation):
            self._masker.learn_project()
        for index in range(known, len(request.conversation)):
            if index == max(known, request.last_reply) and files:
                intake.expect_edits()
            intake.take(index, self._reasoning_tokens if index == known else 0)
            draft.add(Reached(self._digests[index + 1], last_order))
        if not refresh or request.ends_with_reply:  # nothing may follow a reply's start
            return
        parts = files.refresh_all() if files else []
        if self.host.guide and GUIDE not in draft.state.cards and any(draft.state.dynamic()):
            draft.add(Dealt(Card(GUIDE, Guide(self.host.guide))))
            parts.insert(0, frames.note(self.host.guide, GUIDE))
        if parts:
            draft.add(Annexed(tuple(parts)))
            draft.add(Shortened(-sum(part.tokens for part in parts)))

    def _add_plan(self, draft: Draft, request: HostRequest, plan: planning.Plan, now: float, last_order: int) -> None:
        """Add the engine's plan to the draft. Short of a repack, that is only for a model that can close panels."""
        if plan.repack is None:
            if "close_panel" in request.tool_names and not request.ends_with_reply:
                for change in plan.changes:
                    draft.add(change)
            return
        *cards, _ = plan.changes
        answer_reached = Reached(self._digests[request.last_reply + 1], last_order)
        for change in (*cards, *_checkpoint(plan.repack.state, request.last_reply, answer_reached)):
            draft.add(change)
        time = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        draft.add(Compacted(Record(time, plan.repack.cause, plan.repack.before, draft.state.estimate)))


def _may_be_signed_for_another_packing(state: State, known: int) -> bool:
    """Tell whether signed reasoning follows a panel, in a reply to a request that this deck did not pack.

    An earlier engine showed that panel in a way that is not known here, and the provider would refuse any other.
    """
    follows_a_panel = False
    for unit in state.units:
        if follows_a_panel and unit.reply and unit.reply.signed and (unit.source or 0) > known:
            return True
        follows_a_panel = follows_a_panel or any(part.panel for result in unit.results for part in result.parts)
    return False


def _reopened_or_none(orders: Orders, id: str) -> Card | None:
    try:
        return orders.reopened(id)
    except Problem:
        return None


def _checkpoint(repacked: State, last_reply: int, answer_reached: Reached) -> list[Change]:
    """Return the changes that make the repacked state.

    If the model had answered, the checkpoint comes before the user's new message. A host may send a side request
    there, and then the real one; both get the same prefix, so the cache is written once.
    """
    units = repacked.units
    answer = next((n for n, unit in enumerate(units) if unit.source == last_reply and not unit.step), None)
    if answer is None or any(part.panel for unit in units[answer + 1 :] for part in unit.parts):
        return [Checkpoint(repacked)]
    answered = replace(repacked, units=units[: answer + 1], turn=units[answer].turn)
    return [Checkpoint(answered), answer_reached, Checkpoint(repacked)]

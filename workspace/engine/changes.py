"""Everything that can happen to a session. The journal stores these by class name, and state is their fold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from paneldeck.panels.base.deck import SYSTEM, Actor, Card, CardStatus
from paneldeck.panels.base.prompt import PlainPrompt
from paneldeck.workspace.engine.calibration import Calibration
from paneldeck.workspace.engine.ledger import COLD_REQUESTS, Ledger, Record
from paneldeck.workspace.engine.prices import Rates, Usage
from paneldeck.workspace.engine.savings import RequestFacts
from paneldeck.workspace.engine.state import RequestHead, Setup, State
from paneldeck.workspace.engine.wire import Part, Result, Unit


class Change:
    """One entry of the journal. By default it is only a record, and leaves the state as it is."""

    def apply(self, state: State) -> State:
        return state

    @property
    def subject(self) -> tuple[str, str]:
        """The reference and the key that the journal can find it by."""
        return "", ""


# The conversation and the deck


@dataclass(frozen=True)
class Added(Change):
    """A message, a reply or a note joins the conversation."""

    unit: Unit
    steers: bool = False  # the message came while the agent worked on the one before, and is undone along with it
    typed: str = ""  # what the user typed, if the message was made from a command or holds a paste's chip
    rows_before: int = 0  # how many of the changes before it came with the message, as its attachments do

    def apply(self, state: State) -> State:
        unit = self.unit
        if unit.speaker == "person" and not state.at_work:
            state = replace(state, task_start=unit.turn)
        return replace(state, units=(*state.units, unit), frozen=False, turn=unit.turn, step=unit.step or state.step)

    @property
    def subject(self) -> tuple[str, str]:
        reference = f"S{self.unit.step}" if self.unit.step else self.unit.speaker
        return reference, f"T{self.unit.turn}"


@dataclass(frozen=True)
class EditedText:
    """A file's masked text, or an excerpt of it, before and after a call."""

    path: str  # from the project's root if it is inside
    old: str | None  # None if the file was new
    new: str


@dataclass(frozen=True)
class Answered(Change):
    """One call of the last reply gets its result."""

    step: int
    turn: int
    result: Result
    lasting: bool = False  # the step must never be folded
    edits: tuple[EditedText, ...] = ()  # for an editor that loads the session. They are no part of the state

    def apply(self, state: State) -> State:
        last = state.units[-1].answered(self.result)
        if self.lasting:
            last = replace(last, lasting=True)
        return replace(state, units=(*state.units[:-1], last))

    @property
    def subject(self) -> tuple[str, str]:
        return f"S{self.step}", f"T{self.turn}"


@dataclass(frozen=True)
class Annexed(Change):
    """Corrections and notes. They join the last tool result while it is unsent, so they start no new turn."""

    parts: tuple[Part, ...]

    def apply(self, state: State) -> State:
        last = state.units[-1] if state.units and not state.frozen else None
        if last and (last.results or last.speaker == "note"):
            return replace(state, units=(*state.units[:-1], last.annexed(self.parts)))
        return Added(Unit("note", state.turn, parts=self.parts)).apply(state)


@dataclass(frozen=True)
class Dealt(Change):
    """A card is added to the deck, or replaces the one with its id."""

    card: Card
    again: int = 0  # the tokens sent with it that had been sent before, and were tidied away

    def apply(self, state: State) -> State:
        if self.again:
            state = state.with_savings(state.ledger.savings.sent_again(round(self.again * state.scale)))
        return state.with_card(self.card)

    @property
    def subject(self) -> tuple[str, str]:
        return self.card.id, self.card.panel.key


@dataclass(frozen=True)
class Marked(Change):
    """A card's status changes, and its panel does not."""

    id: str
    standing: CardStatus

    def apply(self, state: State) -> State:
        return state.with_card(replace(state.cards[self.id], standing=self.standing))


@dataclass(frozen=True)
class Cut(Change):
    """A panel leaves between repacks. The wire is rewritten from where it first stood."""

    id: str
    reason: str
    tokens: int
    head: tuple[Part, ...] | None  # None if the head is untouched
    start: int  # the index of the first unit that is replaced
    units: tuple[Unit, ...]  # what replaces the units from there on

    def apply(self, state: State) -> State:
        head = state.head if self.head is None else self.head
        units = (*state.units[: self.start], *self.units)
        state = state.without(self.id, self.reason, self.tokens)
        if self.head is None and self.start == len(state.units):  # it never stood on the wire
            return state
        state = state.with_savings(state.ledger.savings.tidied(self.tokens))
        stable = min(state.stable, len(head))
        return replace(state, head=head, units=units, stable=stable, rewritten=f"{self.id} closed")


@dataclass(frozen=True)
class Checkpoint(Change):
    """The whole state after a repack, an undo or a handoff. Resuming folds from the last one."""

    state: State

    def apply(self, state: State) -> State:
        return self.state


@dataclass(frozen=True)
class Kept(Change):
    """An image's data. Later rows name it by its digest."""

    digest: str
    text: str

    @property
    def subject(self) -> tuple[str, str]:
        return self.digest, ""


# The meter, the bill and the setup


@dataclass(frozen=True)
class Compacted(Change):
    """A compaction is recorded in the ledger."""

    record: Record

    def apply(self, state: State) -> State:
        return replace(state, ledger=state.ledger.compacted(self.record))


@dataclass(frozen=True)
class Noted(Change):
    """The model has been told the size of its context."""

    size: int

    def apply(self, state: State) -> State:
        return replace(state, noted=self.size)


@dataclass(frozen=True)
class Counted(Change):
    """The provider has counted the request that stands on the wire, before or after taking it."""

    tokens: int
    exact: bool = False

    def apply(self, state: State) -> State:
        if state.size.pictures:
            return state  # their tokens are in the figure, and in no text
        totals = state.size.tokens.total(), state.size.chars.total()
        return replace(state, calibration=state.calibration.observed(*totals, self.tokens, self.exact))


@dataclass(frozen=True)
class Sent(Change):
    """A request has been sent. `waste` is what its `removable` tokens cost, and `expired` is about the cache."""

    time: float
    waste: float
    expired: bool
    removable: int = 0

    def apply(self, state: State) -> State:
        ledger = state.ledger.with_size(state.estimate, after_repack=bool(state.rewritten) and state.started)
        miss = self._cause_of_miss(state)
        savings = ledger.savings.missed_by_both() if self.expired else ledger.savings
        ledger = replace(
            ledger,
            last_sent=self.time,
            miss=miss or ledger.miss,
            rows={} if miss else ledger.rows,
            savings=replace(savings, removable=self.removable),
        )
        return replace(state, started=True, frozen=True, rewritten="", waste=state.waste + self.waste, ledger=ledger)

    def _cause_of_miss(self, state: State) -> str:
        """Return why the request cannot hit the cache, or an empty string if it can."""
        if self.expired:
            return "the cache had expired"
        return state.rewritten if state.started else "first request"


@dataclass(frozen=True)
class Billed(Change):
    """A model call is added to the bill."""

    usage: Usage | None
    rates: Rates | None
    aside: bool = False  # a summary, a failed reply or a keep-alive: it is paid for, but says nothing about the context
    tidying: bool = False  # a summary, or a step that only moved panels about: it counts against the savings
    presumed_cost: float = 0  # where no usage was reported: by our own count of the tokens, for the cost limit

    def apply(self, state: State) -> State:
        usage = self.usage
        ledger = state.ledger.charged(usage, self.rates, self.presumed_cost)
        if usage and self.tidying:
            ledger = replace(ledger, savings=ledger.savings.spent_on_tidying(usage, self.rates))
        if self.aside:
            return replace(state, ledger=ledger)
        if usage and not self.tidying:
            fixed_tokens = round((state.tool_tokens + state.system.tokens) * state.scale)
            caching = ledger.cold < COLD_REQUESTS and bool(ledger.cached or usage.written)
            twin_limit = state.setup.host_limit or state.setup.limits.threshold
            request = RequestFacts(state.estimate, twin_limit, fixed_tokens, caching)
            ledger = replace(ledger, savings=ledger.savings.billed(usage, self.rates, request))
        if usage and usage.cached is not None:
            ledger = ledger.with_cache_read(usage.cached)
        ledger = replace(ledger.attributed(state.rows, usage, self.rates), last_input=usage.input if usage else None)
        state = replace(state, ledger=ledger)
        return Counted(usage.input, state.calibration.exact).apply(state) if usage else state


@dataclass(frozen=True)
class Configured(Change):
    """The setup changes. Another model starts with no calibration and no cache."""

    setup: Setup

    def apply(self, state: State) -> State:
        if self.setup.model == state.setup.model:
            return replace(state, setup=self.setup)
        ledger = replace(state.ledger, last_input=None, cold=0, savings=state.ledger.savings.missed_by_both())
        return replace(state, setup=self.setup, calibration=Calibration(), ledger=ledger)


@dataclass(frozen=True)
class Invoked(Change):
    """A skill or a command with hooks has been used. They apply for the rest of the session, also once it resumes."""

    noun: str  # "skill" or "command"
    name: str


# Records for undo and /diff, which leave the state as it is


@dataclass(frozen=True)
class Saved(Change):
    """A file as it was before the agent or its command changed it. Only undo and /diff read this."""

    turn: int
    path: str  # from the project's root if it is inside; format 1 has only absolute ones
    before: bytes | None  # None if it did not exist
    after: str  # the digest of what was written; empty if it was deleted
    blob: str = ""  # in place of `before`, the copy that a snapshot holds
    mode: int | None = None  # with its type. None where the agent's own edit left it as it was
    after_mode: int | None = None
    agent: str = ""  # the sub-agent that did it
    before_digest: str = ""  # of what `blob` holds, or would hold
    no_copy: str = ""  # why a snapshot has none. With the path ".", there was no snapshot at all
    unsure: bool = False  # it changed while a command ran that does not name it, so it may be someone else's work

    @property
    def subject(self) -> tuple[str, str]:
        return self.path, f"T{self.turn}"


@dataclass(frozen=True)
class RefMoved(Change):
    """A git ref as it was before and after a command. `git_refs` has the names and values. An empty one is no ref."""

    turn: int
    repository: str  # its git folder, named as `Saved.path` is
    ref: str
    before: str
    after: str
    unsure: bool


@dataclass(frozen=True)
class Undone(Change):
    """A turn has been undone."""

    turn: int

    @property
    def subject(self) -> tuple[str, str]:
        return "", f"T{self.turn}"


@dataclass(frozen=True)
class Undoing(Change):
    """The start of an undo's rows. The state before it is what /redo goes back to."""

    turns: tuple[int, ...]


@dataclass(frozen=True)
class Withdrawn(Change):
    """A file as it was before an undo changed it, and what the undo left."""

    path: str
    data: bytes | None
    mode: int | None
    left: str  # a digest; empty if nothing
    left_mode: int | None
    kept: str = ""  # in place of `data`, the file that holds it, from the project's state folder


@dataclass(frozen=True)
class Redone(Change):
    """An undone turn has been brought back."""

    turn: int

    @property
    def subject(self) -> tuple[str, str]:
        return "", f"T{self.turn}"


# For a host: another program, whose messages the library or the wrapper packs


@dataclass(frozen=True)
class Introduced(Change):
    """A host's model, tools and system prompt. They are the host's to change, so that calls for no repack."""

    head: RequestHead
    prompt: PlainPrompt

    def apply(self, state: State) -> State:
        system = Part(self.prompt.content, self.prompt.tokens, SYSTEM)
        tool_tokens = sum(tool.tokens for tool in self.head.tools)
        state = state.with_card(Card(SYSTEM, self.prompt))
        return replace(state, fixture=self.head, system=system, tool_tokens=tool_tokens, started=True)


@dataclass(frozen=True)
class Shortened(Change):
    """A host's new messages go out with fewer tokens than they came with or, below zero, with more."""

    tokens: int

    def apply(self, state: State) -> State:
        savings = state.ledger.savings
        return state.with_savings(replace(savings, removed=savings.removed + round(self.tokens * state.scale)))


@dataclass(frozen=True)
class Reached(Change):
    """The state now stands for the start of a host's messages that has this digest."""

    digest: str
    last_order: int  # the `seq` of the last `Ordered` row that the state has obeyed

    @property
    def subject(self) -> tuple[str, str]:
        return self.digest, ""


@dataclass(frozen=True)
class Branched(Change):
    """A host has gone back to an earlier row, and the state with it. The bill and the ids go on from the newest."""

    seq: int
    ledger: Ledger
    calibration: Calibration
    next_id: int

    def apply(self, state: State) -> State:
        newest = self.ledger.savings
        savings = replace(state.ledger.savings, tokens=newest.tokens, dollars=newest.dollars)
        ledger = replace(self.ledger, savings=savings)
        return replace(state, ledger=ledger, calibration=self.calibration, next_id=self.next_id)

    @property
    def subject(self) -> tuple[str, str]:
        return str(self.seq), ""


@dataclass(frozen=True)
class Ordered(Change):
    """Someone wants a host's deck changed. That waits for the next request, since a reply may be on its way."""

    verb: Literal["close", "reopen", "pin", "unpin", "clean", "restart"]
    id: str = ""
    actor: Actor = "person"


# Making changes


class Draft:
    """Changes in the making. They take effect together when the session commits them, or not at all."""

    def __init__(self, state: State) -> None:
        self.base = state
        self.state = state  # with the changes applied
        self.changes: list[Change] = []

    def add(self, change: Change) -> None:
        self.state = change.apply(self.state)
        self.changes.append(change)

    def rebase(self, state: State) -> None:
        """Make the same changes to a later state."""
        self.base = state
        self.state = state
        for change in self.changes:
            self.state = change.apply(self.state)

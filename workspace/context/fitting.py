"""Makes any session fit, with no model call, by giving up what matters least until the request is small enough."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

from paneldeck.panels.deck import CHAT, STATISTICS, SYSTEM, TODO, TOOLS, Card
from paneldeck.panels.errors import Problem
from paneldeck.panels.history import History
from paneldeck.panels.panel import Panel
from paneldeck.panels.search import Search
from paneldeck.panels.system import System
from paneldeck.workspace.context import caps, folding
from paneldeck.workspace.context.limits import PICTURE_TOKENS
from paneldeck.workspace.context.packing import laid_out, unseen_panels
from paneldeck.workspace.context.state import State

_STATISTICS_TOKENS = 110  # P3 is written last, since it describes the outcome
_HISTORY_SHARE, _GUIDE_SHARE = 0.25, 0.15
_SMALLEST_PAGE = 60
_FRAME_TOKENS = 200  # more than a panel's frame and the pointers to it are likely to take


class TooLarge(Problem):
    pass


def load(state: State) -> int:
    """The estimate, with room for images."""
    return state.estimate + PICTURE_TOKENS * state.size.pictures


def _guides(state: State) -> set[str]:
    """The searches and listings that the model is working through. Without them it would lose its place."""
    listing = [
        card
        for card in state.dynamic()
        if (card.standing.leads or isinstance(card.panel, Search))
        and card.standing.turn == state.turn
        and state.step - card.standing.step < folding.RECENT_STEPS
    ]
    listing.sort(key=lambda card: (card.standing.leads, card.standing.step), reverse=True)
    sizes = itertools.accumulate(card.panel.tokens * state.scale for card in listing)
    fitting = sum(size <= state.setup.limits.threshold * _GUIDE_SHARE for size in sizes)
    return {card.id for card in listing[: max(1, fitting)]}


class Fitting:
    def __init__(self, state: State, before: State) -> None:
        self.state, self._before = state, before
        self.notices: list[str] = []
        self.digested: list[Card] = []
        self._unseen = unseen_panels(state)
        self._guides, self.paged = _guides(state), list[str]()
        self._measured: tuple[State, int] | None = None
        self._goal = 0
        self._slack: tuple[State, int] | None = None  # at most this much has been freed since the last measuring

    def fit(self, to_threshold: bool) -> None:
        limits = self.state.setup.limits
        ceiling = limits.ceiling or 10**9
        self._cap_histories(min(folding.HISTORY_TOKENS / self._before.scale, limits.threshold * _HISTORY_SHARE))
        for card in caps.spare_pictures(self.state):
            self.notices.append(f"{card.id} closed: one request can hold no more images.")
            self._swap(card, None, "too many images")
        self.state = caps.with_core_capped(self.state, self._before.scale)
        if to_threshold or self._load() > limits.threshold:
            self._make_room(ceiling)
        self.notices[:0] = caps.newly_cut(self.state, self._before)

    def fit_to(self, size: int) -> None:
        """For the person, who has asked. Only pins, and the results that the model is waiting for, are spared."""
        results = (result for unit in self.state.units[self.state.unseen :] for result in unit.results)
        parts = [part for result in results for part in result.parts]
        added = {part.label for part in parts if not part.panel}  # by the person, after a turn that was stopped
        self._unseen, self._guides = self._unseen & {part.panel for part in parts} - added, set()
        self._until(size, self._gently)
        self._until(size, self._firmly)
        if not self.state.units[self.state.unseen :] or not self.state.units[self.state.unseen].step:
            self._until(size, self._drop_the_last_step)

    def _make_room(self, ceiling: int) -> None:
        limits = self.state.setup.limits
        floor = self._floor()
        top = limits.threshold if floor < limits.threshold * 0.9 else min(ceiling, floor + limits.threshold)
        self._until(int(max(top * 0.6, floor + (top - floor) * 0.4)), self._gently)
        self._until(int(max(top * 0.85, floor + (top - floor) * 0.6)), self._firmly)
        self._until(ceiling, self._at_any_cost)
        if self._load() > ceiling:
            raise TooLarge(self._what_is_too_large(ceiling))

    def _until(self, goal: int, reliefs: Callable[[], Iterable[None]]) -> None:
        self._goal = goal
        for _ in reliefs() if self._excess(0) > 0 else ():
            if self._excess(0) <= 0:
                return

    def _load(self) -> int:
        if self._measured is None or self._measured[0] is not self.state:
            self._measured = self.state, load(laid_out(self.state, self._before)) + _STATISTICS_TOKENS
            self._slack = None
        return self._measured[1]

    def _excess(self, enough: int) -> int:
        """In o200k tokens, which is what panels are cut by. Above `enough`, it may be an understatement.

        Measuring lays out the whole request, so doing it after each of many panels would be quadratic.
        """
        if self._measured and self._slack and self._slack[0] is self.state:
            if (least := self._over(self._measured[1]) - self._slack[1]) > enough:
                return least
        over = self._over(self._load())
        self._slack = self.state, 0
        return over

    def _over(self, load: int) -> int:
        return int((load - self._goal) / self._before.scale) + (load > self._goal)

    def _swap(self, card: Card, panel: Panel | None, reason: str = "to fit") -> None:
        """Puts a smaller panel in the card's place, or none."""
        state, tokens = self.state, card.panel.tokens
        if panel:
            self.state = state.dealt(replace(card, panel=panel))
        else:
            self.state = state.without(card.id, reason, round(tokens * self._before.scale))
        if self._slack and self._slack[0] is state and not card.panel.picture:
            self._slack = self.state, self._slack[1] + int(tokens * 1.5) + _FRAME_TOKENS

    def _floor(self) -> int:
        """The size with nothing but what only the last resort may touch."""
        state = self.state
        cards = {id: card for id, card in state.cards.items() if card.core or self._guarded(card)}
        return load(laid_out(replace(state, cards=cards, units=state.units[state.unseen :]), self._before))

    def _guarded(self, card: Card) -> bool:
        return card.standing.pin is not None or card.panel.lasting or card.id in self._unseen or card.id in self._guides

    def _largest(self, wanted: Callable[[Card], bool]) -> list[Card]:
        return sorted(filter(wanted, self.state.cards.values()), key=lambda card: -card.panel.tokens)

    def _loose(self, card: Card) -> bool:
        return not (card.core or self._guarded(card) or isinstance(card.panel, History))

    def _gently(self) -> Iterable[None]:
        for idle in (folding.RECENT_STEPS, 3):
            yield from self._close(idle)
        yield from self._page(self._loose, self._goal // 8)
        yield from self._shorten(5)
        yield from self._close(0)
        yield from self._shorten(3)
        yield from self._digest(spare=1)

    def _firmly(self) -> Iterable[None]:
        yield from self._shorten(1)
        yield from self._digest(spare=0)
        self.state = folding.indexed(self.state, self._goal // 12)
        yield None

    def _at_any_cost(self) -> Iterable[None]:
        yield from self._page(lambda card: card.core and card.id not in (SYSTEM, TODO, STATISTICS), _SMALLEST_PAGE)
        yield from self._cut_rules_and_todos(self._goal // 3)
        if sum(unit.size.tokens[CHAT] + unit.reasoning_tokens for unit in self.state.units) > self._goal // 3:
            yield from self._drop_the_last_step()
        for smallest in (self._goal // 4, self._goal // 16, _SMALLEST_PAGE):
            yield from self._page(lambda card: not card.core and card.id not in self._unseen, smallest)
            yield from self._page(lambda card: not card.core, smallest)
        yield from self._drop_the_last_step()
        self.state = folding.indexed(self.state, 100, keep_first=False)
        yield None
        yield from self._cut_rules_and_todos(_SMALLEST_PAGE)
        for card in sorted(self._largest(lambda card: not card.core), key=lambda card: card.panel.live):
            self.digested += [card] if isinstance(card.panel, History) else []
            running = " Its process still runs, and it can be reopened." if card.panel.live else ""
            self.notices.append(f"{card.id} closed: there is no room for it.{running}")
            self._swap(card, None, "no room")
            yield None
        for card in self._largest(lambda card: card.core):  # a cut by the estimated excess can fall short
            self._swap(card, card.panel.shrunk(0))
            yield None

    def _cut_rules_and_todos(self, smallest: int) -> Iterable[None]:
        """Rules too long from the start are the person's to shorten. Later, the model may have written them."""
        if self.state.started:
            system = replace(self.state.core(SYSTEM, System), strict=True)
            self.state = self.state.dealt(replace(self.state.cards[SYSTEM], panel=system))
        yield from self._page(lambda card: card.id in (SYSTEM, TODO), smallest)

    def _drop_the_last_step(self) -> Iterable[None]:
        yield from self._shorten(0)
        yield from self._digest(spare=0)
        self.state = folding.indexed(self.state, self._goal // 12)
        yield None

    def _close(self, idle: int) -> Iterable[None]:
        for card in self._largest(lambda card: self._loose(card) and self.state.step - card.standing.step >= idle):
            self._swap(card, card.panel.shrunk(_SMALLEST_PAGE) if card.panel.live else None)
            yield None

    def _page(self, wanted: Callable[[Card], bool], smallest: int) -> Iterable[None]:
        for card in self._largest(lambda card: wanted(card) and card.panel.tokens > smallest):
            tokens = card.panel.tokens
            panel = card.panel.shrunk(max(smallest, tokens - self._excess(tokens - smallest) - 40))
            if panel is not card.panel:
                self._swap(card, panel)
                first = card.id not in self.paged
                self.paged += [card.id] if first else []
                if self._guarded(card) and not card.core and first:
                    self.notices.append(
                        f"{card.id} was paged down to fit: only a part is shown, and the rest can be paged."
                    )
                yield None

    def _shorten(self, keep: int) -> Iterable[None]:
        self.state = folding.folded(self.state, folding.fold_point(self.state, keep))
        yield None

    def _foldable(self) -> list[tuple[Card, History]]:
        found = [pair for pair in folding.histories(self.state) if pair[1].form != "digest"]
        return sorted(
            (pair for pair in found if not self._guarded(pair[0])), key=lambda pair: pair[1].form == "summary"
        )

    def _digest(self, spare: int) -> Iterable[None]:
        foldable = self._foldable()
        for card, panel in foldable[: len(foldable) - spare]:
            self._fold_down(card, panel)
            yield None

    def _fold_down(self, card: Card, panel: History) -> None:
        self.digested.append(card)
        self.state = folding.digested(self.state, card, panel)

    def _cap_histories(self, tokens: float) -> None:
        """Histories never close by themselves, so without a cap they would crowd out the work in hand."""
        answers = folding.last_answers(self.state)
        full = [(card, panel) for card, panel in self._foldable() if panel.form == "full"]
        excess = sum(folding.expendable(panel, answers) for _, panel in full) - tokens
        excess += tokens / 3 if excess > 0 else 0  # room for the next stretch
        for card, panel in full[:-1]:
            if excess > 0:
                excess -= folding.expendable(panel, answers)
                self._fold_down(card, panel)
        self.state = folding.pruned(self.state)

    def _what_is_too_large(self, ceiling: int) -> str:
        packed = laid_out(self.state, self._before)
        rules = sorted(self.state.core(SYSTEM, System).rules, key=lambda rule: -len(rule[1]))
        names = {
            SYSTEM: "the system prompt" + "".join(f" with {name}" for name, _ in rules[:1]),
            TOOLS: "the tools",
            CHAT: "your message",
        }
        sizes = [(round(tokens * packed.scale), names.get(id, id)) for id, tokens in packed.size.tokens.most_common(3)]
        setup = self.state.setup
        advice = ": this one was learnt from a refusal, and --window replaces it" * (setup.model in setup.learnt)
        limit = f"window{advice}" if setup.limits.budget == setup.limits.window else "budget"
        listed = ", ".join(f"{name} {tokens:,}" for tokens, name in sizes)
        return (
            f"The request is too large: it needs {self._load():,} tokens ({listed}), and {ceiling:,} can be sent. "
            f"Shorten the largest, or choose a larger {limit}."
        )

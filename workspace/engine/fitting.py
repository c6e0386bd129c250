"""Makes any session fit, with no model call, by giving things up in the ranking's order until the request is small."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from paneldeck.panels.base.deck import CHAT, STATISTICS, SYSTEM, TODO, TOOLS, Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import Entry, History
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.engine import caps, digest, folding, long_messages
from paneldeck.workspace.engine.limits import NO_CEILING, PICTURE_TOKENS
from paneldeck.workspace.engine.losses import Losses
from paneldeck.workspace.engine.packing import laid_out
from paneldeck.workspace.engine.ranking import IN_USE_STEPS, RECENT_STEPS, Ranked, Tier, ranked, unseen_panels
from paneldeck.workspace.engine.state import State

_STATISTICS_TOKENS = 110  # P3 is written last, since it describes the outcome
_MAX_CURRENT_WORK_TOKENS = 25_000
_SMALLEST_PAGE = 60  # tokens
_SHORT_ANSWERS_TOKENS = 300  # enough to show that the last turns were answered, and roughly how
_FRAME_TOKENS = 200  # more than a panel's frame and the pointers to it are likely to take
_WHOLE_MARGIN = 10**9  # a margin so large that a cut goes down to its minimum

# A relief is a generator that gives something up each time it is advanced. It is left as soon as the request fits.
Relief = Iterable[None]


class TooLarge(Problem):
    """The request does not fit, even with everything given up that can be."""


def tokens_with_images(state: State) -> int:
    """Return the estimated tokens of the request, with room for its images."""
    return state.estimate + PICTURE_TOKENS * state.size.pictures


def _named(card: Card) -> str:
    return f"{card.id} ({one_line(card.panel.title, 30)})"


class _TokensAt(NamedTuple):
    """A number of tokens that is valid for one state only."""

    state: State
    tokens: int


class Fitting:
    """One run of fitting. `state` shrinks as it goes, and `before` is the state whose request was last on the wire."""

    def __init__(self, state: State, before: State) -> None:
        self.state = state
        self._before = before
        self.losses = Losses()
        self.closed_histories: list[Card] = []
        self.pastes: list[Card] = []
        self._unseen = unseen_panels(state)
        self._history_tokens = digest.cap(state, before.scale)
        self._goal = 0  # the load that the current stage aims at
        self._measured: _TokensAt | None = None  # the load at the last measuring
        self._slack: _TokensAt | None = None  # at most this much has been freed since then

    def fit(self, to_threshold: bool) -> None:
        """Hold everything to its cap, and make room if the request is still past the threshold."""
        held = digest.expendable_tokens(self.state)
        self._cap_histories(digest.size_after_repack(held, self._history_tokens))
        self._close_old_edits(min(self.state.setup.limits.threshold / 3, _MAX_CURRENT_WORK_TOKENS) / self._before.scale)
        for card in caps.spare_pictures(self.state):
            self.losses.images.append(card.id)
            self._swap(card, None, "too many images")
        self.state = caps.with_core_capped(self.state, self._before.scale)
        if to_threshold or self._load() > self.state.setup.limits.threshold:
            self._make_room()
        self.losses.others += caps.newly_cut(self.state, self._before)

    def fit_to(self, size: int) -> None:
        """Come as near to a size that the user has asked for as their pins, their words and awaited results allow."""
        unseen_units = self.state.units[self.state.first_unseen :]
        parts = [part for unit in unseen_units for result in unit.results for part in result.parts]
        added = {part.label for part in parts if not part.panel}  # by the user, after a turn that was stopped
        self._unseen &= {part.panel for part in parts} - added
        self._shrink_to(
            size, self._close_tiers(Tier.SPENT, Tier.IDLE), self._fold_older_steps(), self._give_up_in_use()
        )
        self._shrink_to(size, self._give_up_histories(_SHORT_ANSWERS_TOKENS), self._page_then_close(Tier.CURRENT_WORK))

    # The stages

    def _make_room(self) -> None:
        """Aim well below the threshold with what is idle, and less far with what is not, so that repacks stay rare."""
        limits = self.state.setup.limits
        ceiling = limits.ceiling or NO_CEILING
        self.state, self.pastes = long_messages.paged(self.state, ceiling, self._before.scale)
        self.losses.pastes += [card.id for card in self.pastes]
        floor = self._floor()
        # If what must stay nearly fills the threshold, the goals are set between that and a higher top.
        top = limits.threshold if floor < limits.threshold * 0.9 else min(ceiling, floor + limits.threshold)
        idle_goal = int(max(top * 0.6, floor + (top - floor) * 0.4))
        in_use_goal = int(max(top * 0.75, floor + (top - floor) * 0.6))
        self._shrink_to(idle_goal, self._close_tiers(Tier.SPENT, Tier.IDLE))
        self._shrink_to(in_use_goal, self._fold_older_steps(), self._give_up_in_use())
        if self._load() > ceiling:
            self._fit_under(ceiling)

    def _fit_under(self, ceiling: int) -> None:
        """Go through the upper tiers twice. At first each keeps a share, so that no one of them starves the others."""
        room = int(ceiling / self._before.scale)
        self._shrink_to(ceiling, self._cut_unranked(room))
        if self._load() > ceiling:  # with a margin, or each step would cut a little more
            self._shrink_to(int(ceiling * 0.9), self._page_to_share(Tier.CURRENT_WORK, room // 4))
        message = sum(unit.size.tokens[CHAT] for unit in self.state.units if unit.speaker == "person")
        self._shrink_to(
            ceiling, self._page_to_share(Tier.PROTECTED, room // 4), self._shorten_user_words(room // 2 - message)
        )
        self._shrink_to(ceiling, self._give_up_everything(room))
        if self._load() > ceiling:
            raise TooLarge(self._too_large_message(ceiling))

    def _fold_older_steps(self) -> Relief:
        """Fold ever newer steps. Keep a quarter of the histories' cap, since the model must know what it just did."""
        for keep in (RECENT_STEPS, 5, IN_USE_STEPS):
            self.state = folding.folded(self.state, folding.fold_point(self.state, keep))
            yield None
            yield from self._close_tiers(Tier.SPENT, Tier.IDLE)  # an earlier task's edits go once their steps have
            expendable = digest.expendable_tokens(self.state)
            self._cap_histories(max(expendable - self._excess(expendable), self._history_tokens / 4))
            yield None

    def _give_up_in_use(self) -> Relief:
        yield from self._page_then_close(Tier.IN_USE)
        self.state = folding.folded(self.state, folding.with_its_message(self.state, self.state.first_unseen))
        self._cap_histories(self._history_tokens / 4)
        yield None
        yield from self._close_tiers(Tier.SPENT, Tier.IDLE, Tier.IN_USE)

    def _cut_unranked(self, room: int) -> Relief:
        """Cut what has no tier: the lists in core panels, oversized rules, long answers and an oversized call."""
        yield from self._page_core(lambda id: id not in (SYSTEM, TODO, STATISTICS), _SMALLEST_PAGE)
        yield from self._cut_rules_and_todos(room // 3)
        yield from self._shorten(digest.is_answer, room // 8)
        replies = (unit for unit in self.state.units if unit.reply)
        if sum(unit.size.tokens[CHAT] + unit.reasoning_tokens for unit in replies) > room // 3:
            yield from self._drop_the_last_step(self._history_tokens / 4)

    def _give_up_histories(self, answer_tokens: int) -> Relief:
        self._cap_histories(0)
        yield None
        yield from self._shorten(digest.is_answer, answer_tokens)

    def _give_up_everything(self, room: int) -> Relief:
        yield from self._give_up_histories(0)
        for share in (room // 16, 0):
            yield from self._page_to_share(Tier.CURRENT_WORK, share)
            yield from self._page_to_share(Tier.PROTECTED, share)
        yield from self._drop_the_last_step(0)
        yield from self._cut_rules_and_todos(_SMALLEST_PAGE)
        panels = {layer.card.id: layer.card for layer in self._ranked(Tier.CURRENT_WORK, Tier.PROTECTED)}
        yield from self._close_for_want_of_room(sorted(panels.values(), key=lambda card: card.panel.live))
        yield from self._shorten_user_words(0)
        yield from self._close_for_want_of_room(list(self.state.dynamic()))
        for card in [card for card in self.state.cards.values() if card.core]:  # a cut by estimate can fall short
            self._swap(card, card.panel.shrunk(0))
            yield None

    # The ways to give something up

    def _close_tiers(self, *tiers: Tier) -> Relief:
        yield from self._close(self._ranked(*tiers))

    def _page_then_close(self, tier: Tier) -> Relief:
        """Page down and then close one step's panels after another, so that the latest stay whole the longest."""
        for _, group in itertools.groupby(self._ranked(tier), lambda layer: layer.card.standing.step):
            layers = list(group)
            yield from self._page(layers, self._goal // 8)
            yield from self._close(layers)

    def _close(self, layers: Iterable[Ranked]) -> Relief:
        """Close each panel, or cut it down to the lines that rank higher."""
        for layer in layers:
            card = self.state.cards[layer.card.id]
            self._cut(layer, card, layer.remainder(card.panel))
            yield None

    def _page(self, layers: Iterable[Ranked], smallest: int) -> Relief:
        """Cut each panel by as much as is needed, but not below `smallest`."""
        for layer in layers:
            card = layer.card
            if card.panel.tokens > smallest:
                self._cut(layer, card, card.panel.cut_down(self._size_for(card, smallest), layer.keep))
                yield None

    def _page_to_share(self, tier: Tier, share: int) -> Relief:
        """Page the tier's panels, but leave them `share` tokens between them. The small ones stay whole."""
        layers = self._ranked(tier)
        sizes = (layer.card.panel.tokens for layer in layers)
        yield from self._page(layers, max(digest.level(sizes, share), _SMALLEST_PAGE))

    def _page_core(self, wanted: Callable[[str], bool], smallest: int) -> Relief:
        cards = [card for card in self.state.cards.values() if card.core and wanted(card.id)]
        for card in sorted(cards, key=lambda card: -card.panel.tokens):
            if card.panel.tokens > smallest:
                self._swap(card, card.panel.shrunk(self._size_for(card, smallest)))
                yield None

    def _cut_rules_and_todos(self, smallest: int) -> Relief:
        """Cut the rules and the todo list.

        Rules that are too long from the start are left for the user to shorten. Later, the model may have written them.
        """
        if self.state.started:
            system = self.state.cards[SYSTEM].panel.fully_shrinkable()
            self.state = self.state.with_card(replace(self.state.cards[SYSTEM], panel=system))
        yield from self._page_core(lambda id: id in (SYSTEM, TODO), smallest)

    def _drop_the_last_step(self, history_tokens: float) -> Relief:
        dropped = [unit.step for unit in self.state.units[self.state.first_unseen :] if unit.step]
        self.state = folding.folded(self.state, folding.fold_point(self.state, 0))
        self._cap_histories(history_tokens)
        self.losses.steps += [f"S{step}" for step in dropped]
        yield None

    def _shorten_user_words(self, least: int) -> Relief:
        yield from self._shorten(digest.is_persons, least, self.losses.words)

    def _shorten(self, wanted: Callable[[Entry], bool], least: int, cut_references: list[str] | None = None) -> Relief:
        """Cut entries of the histories by the excess, and again if the marks of the cuts have used up the gain."""
        for margin in (_FRAME_TOKENS, 4 * _FRAME_TOKENS, _WHOLE_MARGIN):
            tokens = digest.tokens_of(self.state, wanted)
            if tokens > max(least, 0):
                target = max(least, tokens - self._excess(tokens) - margin)
                self.state, cut = digest.shortened(self.state, wanted, target)
                if cut_references is not None:
                    cut_references += cut
                yield None

    def _close_for_want_of_room(self, cards: Iterable[Card]) -> Relief:
        for card in (self.state.cards[each.id] for each in cards):
            self.losses.closed.append(_named(card))
            if isinstance(card.panel, History) and card.panel.form == "full":
                self.closed_histories.append(card)
                self.state = digest.digested(self.state, card)
            else:
                if isinstance(card.panel, History):
                    self.closed_histories.append(card)
                if card.panel.live:
                    self.losses.running.append(card.id)
                self._swap(card, None, "no room")
            yield None

    def _close_old_edits(self, tokens: float) -> None:
        """Bound the current work. In a task of hundreds of steps, edits long unused would crowd out all the rest."""
        layers = self._ranked(Tier.CURRENT_WORK)
        excess = sum(layer.card.panel.tokens for layer in layers) - tokens
        for layer in layers:
            if layer.expired and excess > 0:
                excess -= layer.card.panel.tokens
                self._cut(layer, layer.card, layer.remainder(layer.card.panel))

    def _cap_histories(self, tokens: float) -> None:
        self.state, closed = digest.capped(self.state, tokens)
        self.closed_histories += closed

    def _cut(self, layer: Ranked, card: Card, panel: Panel | None) -> None:
        """Swap the card's panel for a smaller one or none, and record the loss."""
        if panel is card.panel:
            return
        self._swap(card, panel)
        if panel:
            self.losses.paged.append(card.id)
        if layer.tier >= Tier.CURRENT_WORK:
            losses = self.losses.cut if panel else self.losses.closed
            losses.append(_named(card))

    def _swap(self, card: Card, panel: Panel | None, reason: str = "to fit") -> None:
        """Put a smaller panel in the card's place, or none."""
        state = self.state
        tokens = card.panel.tokens
        if panel:
            self.state = state.with_card(replace(card, panel=panel))
        else:
            self.state = state.without(card.id, reason, round(tokens * self._before.scale))
        if self._slack and self._slack.state is state and not card.panel.picture:
            freed_at_most = int(tokens * 1.5) + _FRAME_TOKENS
            self._slack = _TokensAt(self.state, self._slack.tokens + freed_at_most)

    # Measuring

    def _ranked(self, *tiers: Tier) -> list[Ranked]:
        return [layer for layer in ranked(self.state, self._unseen) if layer.tier in tiers]

    def _shrink_to(self, goal: int, *reliefs: Relief) -> None:
        """Advance the reliefs in order, and stop as soon as the load is within `goal`."""
        self._goal = goal
        for relief in reliefs:
            if self._excess(0) <= 0:
                return
            for _ in relief:
                if self._excess(0) <= 0:
                    return

    def _size_for(self, card: Card, smallest: int) -> int:
        """Return the size to cut a panel to: less by the excess and a margin, but not below `smallest`."""
        tokens = card.panel.tokens
        return max(smallest, tokens - self._excess(tokens - smallest) - _SMALLEST_PAGE)

    def _load(self) -> int:
        """Return the load that the state would have once laid out, with its statistics and notices."""
        if self._measured is None or self._measured.state is not self.state:
            self._measured = _TokensAt(
                self.state, tokens_with_images(laid_out(self.state, self._before)) + _STATISTICS_TOKENS
            )
            self._slack = None
        return self._measured.tokens + self.losses.tokens

    def _excess(self, enough: int) -> int:
        """Return the excess in o200k tokens, which panels are cut by. Above `enough`, it may be an understatement.

        Measuring lays out the whole request, so doing it after each of many panels would be quadratic.
        """
        if self._measured and self._slack and self._slack.state is self.state:
            least = self._tokens_over_goal(self._measured.tokens) - self._slack.tokens
            if least > enough:
                return least
        over = self._tokens_over_goal(self._load())
        self._slack = _TokensAt(self.state, 0)
        return over

    def _tokens_over_goal(self, tokens_with_images: int) -> int:
        """Return by how many o200k tokens a load exceeds the goal. Any excess at all counts as at least one."""
        return int((tokens_with_images - self._goal) / self._before.scale) + (tokens_with_images > self._goal)

    def _floor(self) -> int:
        """Return the load of what must stay: all that is given up only to get under the ceiling."""
        state = folding.folded(self.state, folding.with_its_message(self.state, self.state.first_unseen))
        state, _ = digest.capped(state, self._history_tokens / 4)
        cards = dict(state.cards)
        for layer in ranked(state, self._unseen):
            if layer.tier not in (Tier.SPENT, Tier.IDLE, Tier.IN_USE):
                continue
            if rest := layer.remainder(layer.card.panel):
                cards[layer.card.id] = replace(layer.card, panel=rest)
            else:
                del cards[layer.card.id]
        return tokens_with_images(laid_out(replace(state, cards=cards), self._before))

    def _too_large_message(self, ceiling: int) -> str:
        packed = laid_out(self.state, self._before)
        rules_file = self.state.cards[SYSTEM].panel.largest_part
        names = {
            SYSTEM: f"the system prompt with {rules_file}" if rules_file else "the system prompt",
            TOOLS: "the tools",
            CHAT: "your message",
        }
        sizes = [(round(tokens * packed.scale), names.get(id, id)) for id, tokens in packed.size.tokens.most_common(3)]
        setup = self.state.setup
        advice = (
            ": this one came from a provider's error, and --window replaces it" if setup.model in setup.learnt else ""
        )
        limit = f"window{advice}" if setup.limits.budget == setup.limits.window else "budget"
        listed = ", ".join(f"{name} {tokens:,}" for tokens, name in sizes)
        return (
            f"The request is too large: it needs {self._load():,} tokens ({listed}), and {ceiling:,} can be sent. "
            f"Shorten the largest, or choose a larger {limit}."
        )

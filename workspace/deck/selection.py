"""Turns the person's ids, ranges, kinds, paths, globs and `all` into ids. Each word that finds none is named."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from paneldeck.panels.base.deck import CHAT, CORE, FRAMING, REASONING, Card, normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Rank
from paneldeck.panels.base.text import one_line, typed_words
from paneldeck.panels.kinds import built_in_kinds
from paneldeck.panels.sources.files.globs import glob_matcher
from paneldeck.panels.world import World
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import close, other_sessions
from paneldeck.workspace.engine.meter import turns_of

_ID = re.compile(r"[PST]?[0-9]{1,9}", re.IGNORECASE)
_RANGE = re.compile(r"([PT]?)([0-9]{1,9})(?:-|\u2013|\.\.)\1?([0-9]{1,9})", re.IGNORECASE)
_RANKS = {"file": Rank.FILE, "result": Rank.RESULT}


@dataclass(frozen=True)
class Selection:
    ids: tuple[str, ...]
    faults: tuple[str, ...]
    swept: frozenset[str]  # the ids that only `all` named


def among_open(conversation: Conversation, world: World, text: str) -> Selection:
    turns = [f"T{turn.number}" for turn in turns_of(conversation.state)]
    cards = [card for card in conversation.state.dynamic() if not card.standing.gone]
    return _Selector(world, sorted(cards, key=_number), turns, "open").select(text)


def among_closed(conversation: Conversation, world: World, text: str) -> Selection:
    state, journal = conversation.state, conversation.journal
    known = (id for id in journal.card_ids() if id not in CORE)
    cards = (state.cards.get(id) or journal.card(id) for id in known) if not _only_ids(text) else iter(())
    closed = [card for card in cards if card and (card.id not in state.cards or card.standing.closing)]
    return _Selector(world, sorted(closed, key=_number), close.closed_turns(conversation), "closed").select(text)


def _number(card: Card) -> int:
    return int(card.id[1:])


def _only_ids(text: str) -> bool:
    return all(map(_ID.fullmatch, text.replace(",", " ").split()))


def _singulars(word: str) -> set[str]:
    return {word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)}


class _Selector:
    def __init__(self, world: World, cards: Sequence[Card], turns: Sequence[str], state: str) -> None:
        self._world, self._cards, self._turns, self._state = world, cards, turns, state

    def select(self, text: str) -> Selection:
        found, faults, named = list[str](), list[str](), set[str]()
        for word in [text] if " " in text and self._at_path(text) else typed_words(text):
            for each in [word] if "{" in word or self._at_path(word) else filter(None, word.split(",")):
                try:
                    found += (ids := self._ids(each))
                    named.update(ids if each.lower() != "all" else ())
                except Problem as problem:
                    faults.append(str(problem))
        return Selection(tuple(dict.fromkeys(found)), tuple(faults), frozenset(found) - named)

    def _ids(self, word: str) -> list[str]:
        lowered = word.lower()
        if _ID.fullmatch(word) or lowered in (*CORE, CHAT, REASONING, FRAMING):
            return [normal_id(word)]
        if other_sessions.REFERENCE.fullmatch(word):
            return [word]
        if span := _RANGE.fullmatch(word):
            low, high = sorted(map(int, span.groups()[1:]))
            ids = self._turns if span[1].upper() == "T" else [card.id for card in self._cards]
            return self._some([id for id in ids if low <= int(id[1:]) <= high], f"Nothing in {word} is {self._state}.")
        if lowered == "all":
            return self._some([card.id for card in self._cards], f"No panel is {self._state}.")
        names = _singulars(lowered)
        if "turn" in names:
            return self._some(self._turns, f"No turn is {self._state}.")
        ranks = [rank for name, rank in _RANKS.items() if name in names]
        if ids := [card.id for card in self._cards if card.panel.kind in names or card.panel.rank in ranks]:
            return ids
        if ids := self._at_path(word) or self._matching(word):
            return ids
        if kind := next((name for name in (*(k.kind for k in built_in_kinds()), *_RANKS) if name in names), None):
            raise Problem(f"No {kind} panel is {self._state}.")
        forms = "Give ids (P8), ranges (P8-P12), paths, globs, kinds (files, consoles, turns) or all"
        raise Problem(f"No {self._state} panel matches {one_line(word, 60)}. {forms}.")

    def _some(self, ids: Sequence[str], otherwise: str) -> list[str]:
        if not ids:
            raise Problem(otherwise)
        return list(ids)

    def _at_path(self, word: str) -> list[str]:
        """The panel of that file, or those of the files in that folder."""
        if not word.strip() or "\0" in word or len(word) > 1_000:
            return []
        world = self._world
        place = world.resolve(word.removeprefix("@") or word)
        return [c.id for c in self._cards if c.panel.source and (world.root / c.panel.source).is_relative_to(place)]

    def _matching(self, word: str) -> list[str]:
        """As in .gitignore, a name with no slash holds at any depth."""
        wanted = glob_matcher(word.removeprefix("@") or word)
        return [card.id for card in self._cards if word.strip() and card.panel.source and wanted(card.panel.source)]

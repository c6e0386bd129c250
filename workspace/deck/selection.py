"""Turns the user's ids, ranges, kinds, paths, globs and `all` into ids. Each word that finds none is named."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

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
_MAX_PATH_CHARS = 1_000
_RANKS = {"file": Rank.FILE, "result": Rank.RESULT}


@dataclass(frozen=True)
class Selection:
    ids: tuple[str, ...]
    faults: tuple[str, ...]  # an error for each word that named nothing
    swept: frozenset[str]  # the ids that only `all` named


def among_open(conversation: Conversation, world: World, text: str) -> Selection:
    """Return the open panels and turns that the user's text names."""
    turns = [f"T{turn.number}" for turn in turns_of(conversation.state)]
    cards = [card for card in conversation.state.dynamic() if not card.standing.gone]
    return Selector(world.root, world.resolve, cards, turns, "open").select(text)


def among_closed(conversation: Conversation, world: World, text: str) -> Selection:
    """Return the closed or closing panels, and the closed turns, that the user's text names."""
    state = conversation.state
    journal = conversation.journal
    closed = []
    if not _only_ids(text):  # ids need no search, so the journal's cards are not read for them
        cards = (state.cards.get(id) or journal.card(id) for id in journal.card_ids() if id not in CORE)
        closed = [card for card in cards if card and (card.id not in state.cards or card.standing.closing)]
    return Selector(world.root, world.resolve, closed, close.closed_turns(conversation), "closed").select(text)


def _number(card: Card) -> int:
    return int(card.id[1:])


def _only_ids(text: str) -> bool:
    return all(map(_ID.fullmatch, text.replace(",", " ").split()))


def _singulars(word: str) -> set[str]:
    return {word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)}


class Selector:
    """Chooses among some cards and turns. `resolve` turns a path that the user typed into a real one."""

    def __init__(
        self, root: Path, resolve: Callable[[str], Path], cards: Sequence[Card], turns: Sequence[str], adjective: str
    ) -> None:
        self._root = root
        self._resolve = resolve
        self._cards = sorted(cards, key=_number)
        self._turns = turns
        self._adjective = adjective  # "open" or "closed", for errors

    def select(self, text: str) -> Selection:
        found: list[str] = []
        named: set[str] = set()  # by a word other than `all`
        errors = []
        for word in self._words(text):
            try:
                ids = self._ids(word)
            except Problem as problem:
                errors.append(str(problem))
                continue
            found += ids
            if word.lower() != "all":
                named.update(ids)
        return Selection(tuple(dict.fromkeys(found)), tuple(errors), frozenset(found) - named)

    def _words(self, text: str) -> list[str]:
        """Split the text at spaces and commas, except for those within a panel's path or a glob with braces."""
        is_one_path = " " in text and self._at_path(text)
        typed = [text] if is_one_path else typed_words(text)
        words = []
        for word in typed:
            if "{" in word or self._at_path(word):
                words.append(word)
            else:
                words += filter(None, word.split(","))
        return words

    def _ids(self, word: str) -> list[str]:
        lowered = word.lower()
        if _ID.fullmatch(word) or lowered in (*CORE, CHAT, REASONING, FRAMING):
            return [normal_id(word)]
        if other_sessions.REFERENCE.fullmatch(word):
            return [word]
        if span := _RANGE.fullmatch(word):
            low, high = sorted(map(int, span.groups()[1:]))
            ids = self._turns if span[1].upper() == "T" else [card.id for card in self._cards]
            return self._at_least_one(
                [id for id in ids if low <= int(id[1:]) <= high], f"Nothing in {word} is {self._adjective}."
            )
        if lowered == "all":
            return self._at_least_one([card.id for card in self._cards], f"No panel is {self._adjective}.")
        return self._by_kind_or_path(word)

    def _by_kind_or_path(self, word: str) -> list[str]:
        names = _singulars(word.lower())
        if "turn" in names:
            return self._at_least_one(self._turns, f"No turn is {self._adjective}.")
        ranks = [rank for name, rank in _RANKS.items() if name in names]
        if ids := [card.id for card in self._cards if card.panel.kind in names or card.panel.rank in ranks]:
            return ids
        if ids := self._at_path(word) or self._matching(word):
            return ids
        known_kinds = [each.kind for each in built_in_kinds()]
        for kind in (*known_kinds, *_RANKS):
            if kind in names:
                raise Problem(f"No {kind} panel is {self._adjective}.")
        forms = "Use ids (P8), ranges (P8-P12), paths, globs, kinds (files, consoles, turns) or all"
        raise Problem(f"No {self._adjective} panel matches {one_line(word, 60)}. {forms}.")

    def _at_least_one(self, ids: Sequence[str], otherwise: str) -> list[str]:
        if not ids:
            raise Problem(otherwise)
        return list(ids)

    def _at_path(self, word: str) -> list[str]:
        """Return the id of that file's panel, or the ids of the panels of the files in that folder."""
        if not word.strip() or "\0" in word or len(word) > _MAX_PATH_CHARS:
            return []
        place = self._resolve(word.removeprefix("@") or word)
        with_source = (card for card in self._cards if card.panel.source)
        return [card.id for card in with_source if (self._root / card.panel.source).is_relative_to(place)]

    def _matching(self, word: str) -> list[str]:
        """Return the ids of the panels that a glob matches. As in .gitignore, a bare name holds at any depth."""
        wanted = glob_matcher(word.removeprefix("@") or word)
        return [card.id for card in self._cards if word.strip() and card.panel.source and wanted(card.panel.source)]

"""Takes text out of a call's result again before it is committed, for a hook that redacts."""

from __future__ import annotations

from collections.abc import Callable

from paneldeck.panels.base.deck import CORE, Card
from paneldeck.panels.base.panel import Panel
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine.changes import Change, Cut, Dealt, Draft, Marked


def new_panels(editor: DeckEditor) -> list[Panel]:
    """Return the panels that the editor has added or changed, apart from the core ones."""
    return [card.panel for card in _new_cards(editor.draft)]


def retract(editor: DeckEditor, is_unwanted: Callable[[Panel], bool]) -> bool:
    """Take the unwanted panels that the editor has opened out of its draft and result. Tell whether there were any."""
    opened = (card for card in _new_cards(editor.draft) if card.id not in editor.draft.base.cards)
    ids = {card.id for card in opened if is_unwanted(card.panel)}
    if ids:
        _drop(editor, ids)
    return bool(ids)


def retract_all(editor: DeckEditor) -> None:
    """Empty the result, and take every panel's new text out of the draft. Changes to the core panels stay."""
    _drop(editor, {card.id for card in _new_cards(editor.draft)})
    editor.parts = [part for part in editor.parts if part.owner in CORE]
    editor.said = []


def _new_cards(draft: Draft) -> list[Card]:
    before = draft.base.cards
    dealt = (change.card for change in draft.changes if isinstance(change, Dealt) and not change.card.core)
    return [card for card in dealt if card.id not in before or before[card.id].panel != card.panel]


def _drop(editor: DeckEditor, ids: set[str]) -> None:
    def is_about_one(change: Change) -> bool:
        if isinstance(change, Dealt):
            return change.card.id in ids
        return isinstance(change, Marked | Cut) and change.id in ids

    draft = editor.draft
    draft.changes = [change for change in draft.changes if not is_about_one(change)]
    draft.rebase(draft.base)
    editor.has_retracted = True
    editor.parts = [part for part in editor.parts if ids.isdisjoint((part.owner, part.panel))]
    editor.said = [said for said in editor.said if said.panel not in ids]

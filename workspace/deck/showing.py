"""Prints one element of the context, or a sub-agent's deck, for `/show`."""

from __future__ import annotations

import re
from collections.abc import Callable

from paneldeck.panels.base.deck import CHAT, FRAMING, REASONING, STATISTICS, SYSTEM, TOOLS, normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import MAX_CHARS, excerpt
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import other_sessions
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.deck.reports import rule_costs, statistics, stretch
from paneldeck.workspace.engine import statistics as words
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.events import Shown
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import Child


def element(deck: Deck, state: State, id: str) -> Shown:
    """What the model gets of it, or got before it closed."""
    if reference := other_sessions.REFERENCE.fullmatch(id):
        return Shown(deck.world.secrets.mask(other_sessions.copy_of(deck.project.sessions, deck.world, reference).text))
    if reference := re.fullmatch(r"(A[0-9]{1,9})(?::(\w+))?", id.strip(), re.IGNORECASE):
        return _of_child(deck.conversation, reference[1].upper(), normal_id(reference[2] or ""))
    id = normal_id(id)
    special: dict[str, Callable[[], str]] = {
        STATISTICS: lambda: statistics(deck.world, state),
        TOOLS: lambda: deck.toolset.report(state),
        CHAT: lambda: transcript(state.units, panels=False),
        REASONING: lambda: "\n\n".join(u.reply.reasoning for u in state.units if u.reply and u.reasoning_tokens),
        FRAMING: lambda: "The role and delimiters that go round each message and call.",
    }
    if id in special:
        return Shown(special[id]() or "(empty)")
    if id[:1] in "ST" and id[1:].isdigit():
        return Shown(stretch(deck.conversation.journal, deck.world, id).text)
    if (card := state.cards.get(id) or deck.conversation.journal.card(id)) is None:
        raise Problem(f"There is no panel {id}.")
    panel = card.panel
    if id == SYSTEM and (costs := rule_costs(state)):
        return Shown("\n".join([*costs, "", panel.whole_text()]), panel.syntax)
    return Shown((panel.whole_text() if card.core else panel.content) or "(empty)", panel.syntax, panel.title)


def _of_child(conversation: Conversation, id: str, element: str) -> Shown:
    """Its deck and its steps, or one of its panels."""
    with children.reading(conversation.journal.path, id, conversation.kinds) as journal:
        if element:
            if (card := journal.card(element)) is None:
                raise Problem(f"{id} has no panel {element}.")
            return Shown(card.panel.content or "(empty)", card.panel.syntax, card.panel.title)
        child, state = conversation.children.get(id) or Child.of(journal), journal.state()
        steps = excerpt(transcript(journal.units(), panels=False), MAX_CHARS)
    heading = f"{id} {child.name} on {state.setup.model}: {child.status}. {child.reason}".strip()
    lines = [heading, words.bill(state)[0], "", *words.table(state, empty=False), f"/show {id}:ID prints a panel."]
    return Shown("\n".join([*lines, "", steps.replace("[T1] Person:", "Task:", 1)]))


def of_children(conversation: Conversation) -> list[str]:
    rows = (
        f"  {c.id} {c.name}: {c.status}, {c.tokens:,} tokens; {one_line(c.task, 50)}"
        for c in conversation.children.values()
    )
    return ["Sub-agents, each with a deck of its own, which /show ID prints:", *rows] if conversation.children else []

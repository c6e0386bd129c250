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
from paneldeck.workspace.deck.reports import rule_costs, statistics, transcript_panel
from paneldeck.workspace.engine import statistics as words
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.events import Shown
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import Child


def element(deck: Deck, state: State, id: str) -> Shown:
    """Return an element as the model gets it, or as it got it before it closed."""
    if reference := other_sessions.REFERENCE.fullmatch(id):
        copy = other_sessions.copy_of(deck.project.sessions, deck.world, reference)
        return Shown(deck.world.secrets.mask(copy.text))
    if reference := re.fullmatch(r"(A[0-9]{1,9})(?::(\w+))?", id.strip(), re.IGNORECASE):
        return _show_child(deck.conversation, reference[1].upper(), normal_id(reference[2] or ""))
    id = normal_id(id)
    special: dict[str, Callable[[], str]] = {
        STATISTICS: lambda: statistics(deck.world, state),
        TOOLS: lambda: deck.toolset.report(state),
        CHAT: lambda: transcript(state.units, panels=False),
        REASONING: lambda: "\n\n".join(u.reply.reasoning for u in state.units if u.reply and u.reasoning_tokens),
        FRAMING: lambda: "The role and delimiters around each message and call.",
    }
    if id in special:
        return Shown(special[id]() or "(empty)")
    journal = deck.conversation.journal
    if id[:1] in "ST" and id[1:].isdigit():
        return Shown(transcript_panel(journal, deck.world, id).text)
    card = state.cards.get(id) or journal.card(id)
    if card is None:
        raise Problem(f"There is no panel {id}.")
    panel = card.panel
    costs = rule_costs(state) if id == SYSTEM else []
    if costs:
        return Shown("\n".join([*costs, "", panel.whole_text()]), panel.syntax)
    text = panel.whole_text() if card.core else panel.content
    return Shown(text or "(empty)", panel.syntax, panel.title)


def _show_child(conversation: Conversation, id: str, element: str) -> Shown:
    """Show a sub-agent's deck and its steps, or with `element` one of its panels."""
    with children.reading(conversation.journal.path, id, conversation.kinds) as journal:
        if element:
            card = journal.card(element)
            if card is None:
                raise Problem(f"{id} has no panel {element}.")
            return Shown(card.panel.content or "(empty)", card.panel.syntax, card.panel.title)
        child = conversation.children.get(id) or Child.of(journal)
        state = journal.state()
        steps = excerpt(transcript(journal.units(), panels=False), MAX_CHARS)
    heading = f"{id} {child.name} on {state.setup.model}: {child.status}. {child.reason}".strip()
    lines = [heading, words.bill(state)[0], "", *words.table(state, empty=False), f"/show {id}:ID prints a panel."]
    return Shown("\n".join([*lines, "", steps.replace("[T1] User:", "Task:", 1)]))


def of_children(conversation: Conversation) -> list[str]:
    """List the latest sub-agents, a line each."""
    if not conversation.children:
        return []
    lines = ["Sub-agents, each with a deck of its own, which /show ID prints:"]
    for child in conversation.children.values():
        lines.append(f"  {child.id} {child.name}: {child.status}, {child.tokens:,} tokens; {one_line(child.task, 50)}")
    return lines

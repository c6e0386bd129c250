"""Searches all that a session has held, and lists the hits for the model or the user."""

from __future__ import annotations

from functools import partial

from paneldeck.panels.base.deck import Actor
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.store.recall import Recall, listed

_MAX_WORDS_DROPPED = 8  # a longer query that finds nothing is not tried again


def report(recall: Recall, state: State, query: str, actor: Actor) -> str:
    """List the best hits. If there is none, try the query without each of its words in turn."""
    search = partial(recall.search, before_step=state.step if actor == "model" else None)
    reopen = "reopen_panel" if actor == "model" else "/reopen"
    hits = search(query)
    words = query.split()
    if not hits and 2 < len(words) <= _MAX_WORDS_DROPPED:
        for dropped in words:
            shorter = " ".join(word for word in words if word != dropped)
            if near_hits := search(shorter or query):
                heading = f"Nothing has all of those words. These lack only {dropped!r}."
                return "\n".join([heading, *listed(near_hits, state.cards, reopen)])
    return "\n".join(listed(hits, state.cards, reopen))

"""Notices that the model is working through a search or a listing, so that the ranking keeps it open."""

from __future__ import annotations

import re

from paneldeck.panels.base.output import Output
from paneldeck.workspace.engine.changes import Draft, Marked


def mark_used(draft: Draft, path: str) -> None:
    """Mark each current snapshot that lists the file as used, because the model has gone on to that file."""
    state = draft.state
    line_with_path = rf"(?m)^[ +?AMRU]{{0,3}}(?:\./)?{re.escape(path)}(?![\w./])"
    for card in state.of_kind(Output):
        standing = card.standing
        lists_path = path in card.panel.content and re.search(line_with_path, card.panel.content)
        is_stale = standing.closing or standing.replaced or path in standing.changed_files
        if lists_path and not is_stale:
            used = card.used(state.step, state.turn).marked(leads=standing.leads + 1)
            draft.add(Marked(card.id, used.standing))

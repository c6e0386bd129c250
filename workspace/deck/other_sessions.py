"""This project's other sessions: searching them, and copying a hit, named as SESSION:ID, into a panel."""

from __future__ import annotations

import re

from paneldeck.panels.base.deck import normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.text import one_line, plural
from paneldeck.panels.world import World
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.store.sessions import Sessions

REFERENCE = re.compile(r"([0-9a-f]{4,8}):([PST][0-9]{1,9}|logs|scratchpad)", re.IGNORECASE)
_MAX_SESSIONS = 8
_MAX_HITS = 3  # for each session


def recall(sessions: Sessions, world: World, own_id: str, words: str) -> str:
    """Search the other sessions, and list the hits of each. Return "" if there is nothing to report."""
    lines = []
    sessions_found = 0
    example = ""
    for listed, hits in sessions.search(words, but=own_id):
        if listed.fault:
            lines.append(f"{listed.id} was not searched. {listed.fault}")
            continue
        sessions_found += 1
        if sessions_found > _MAX_SESSIONS:
            lines.append(f"Older sessions have them too. `paneldeck sessions search {words}` lists all.")
            break
        lines.append(f"{listed.id}, {listed.updated[:10]}: {one_line(listed.title, 60)}")
        lines += [f"  {listed.id}:{hit.reference} {hit.title}: {hit.snippet}" for hit in hits[:_MAX_HITS]]
        if len(hits) > _MAX_HITS:
            lines.append(f"  … and {plural(len(hits) - _MAX_HITS, 'other hit')}")
        if hits and not example:
            example = f"{listed.id}:{hits[0].reference}"
    if example:
        lines.append(f"/reopen {example} opens that hit as a panel.")
    return world.secrets.mask("\n".join(lines))


def copy_of(sessions: Sessions, world: World, reference: re.Match[str]) -> Output:
    """Copy a panel, step or turn of another session, named by a match of `REFERENCE`.

    The copy is a snapshot: what it says of a file may be outdated, and its ids mean nothing here.
    """
    id = normal_id(reference[2])
    title = ""
    text = ""
    with sessions.reading(reference[1]) as journal:
        if id[0] in "ST":
            title = "turn" if id[0] == "T" else "step"
            text = transcript(journal.units(id), panels=False)
        elif card := journal.card(id):
            title = f"{card.panel.kind} {card.panel.title}"
            text = card.panel.whole_text()
    if not text:
        raise Problem(f"Session {journal.id} has no {id}.")
    preface = "(From another session, as it was then. Its ids mean nothing here.)\n"
    return Output(f"{journal.id}:{id} {title}", preface + excerpt(text, MAX_CHARS), world.size_limits.output_chars)

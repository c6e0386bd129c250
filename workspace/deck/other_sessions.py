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
_SESSIONS, _HITS = 8, 3


def recall(sessions: Sessions, world: World, own_id: str, words: str) -> str:
    """Empty if no other session has them."""
    lines, found, example = list[str](), 0, ""
    for listed, hits in sessions.search(words, but=own_id):
        if listed.fault:
            lines.append(f"{listed.id} was not searched. {listed.fault}")
        elif (found := found + 1) > _SESSIONS:
            lines.append(f"Older sessions have them too. `paneldeck sessions search {words}` lists all.")
            break
        else:
            lines.append(f"{listed.id}, {listed.updated[:10]}: {one_line(listed.title, 60)}")
            lines += [f"  {listed.id}:{hit.reference} {hit.title}: {hit.snippet}" for hit in hits[:_HITS]]
            lines += [f"  … and {plural(len(hits) - _HITS, 'other hit')}"] if hits[_HITS:] else []
            example = example or (f"{listed.id}:{hits[0].reference}" if hits else "")
    hint = [f"/reopen {example} brings that hit in as a panel."] if example else []
    return world.secrets.mask("\n".join([*lines, *hint]))


def copy_of(sessions: Sessions, world: World, reference: re.Match[str]) -> Output:
    """A snapshot: what it says of a file may be outdated, and its ids mean nothing here."""
    id = normal_id(reference[2])
    with sessions.reading(reference[1]) as journal:
        if id[0] in "ST":
            title, text = "turn" if id[0] == "T" else "step", transcript(journal.units(id), panels=False)
        else:
            card = journal.card(id)
            title, text = (f"{card.panel.kind} {card.panel.title}", card.panel.whole_text()) if card else ("", "")
    if not text:
        raise Problem(f"Session {journal.id} has no {id}.")
    preface = "(From another session, as it was then. Its ids mean nothing here.)\n"
    return Output(f"{journal.id}:{id} {title}", preface + excerpt(text, MAX_CHARS), world.size_limits.output_chars)

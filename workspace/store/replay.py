"""A stored conversation, or its latest stretch, as the events that a screen would have drawn."""

from __future__ import annotations

from collections.abc import Iterator

from paneldeck.workspace.engine import frames
from paneldeck.workspace.events import Event, Notice, Prompted, Replied, Returned, Shown
from paneldeck.workspace.store.journal import Journal

_CHANGES_READ = 2_000


def past_events(journal: Journal, whole: bool = False) -> Iterator[Event]:
    standing, start = journal.turns(), journal.query("SELECT max(seq) FROM events")[0][0] - _CHANGES_READ
    start = 0 if whole else start
    if not standing and (title := journal.title):
        yield Shown(f"Resumed session {journal.id} {title}.")
    if start > 0:
        yield Shown("Earlier steps are not shown here; /recall searches them.")
    for unit in journal.units(after=max(0, start), annexes=True):
        if unit.turn not in standing:
            continue
        if unit.speaker == "person":
            yield Prompted(unit.parts[0].text, unit.turn)
        elif unit.speaker == "note":
            yield from map(Notice, filter(None, map(frames.notification, unit.parts)))
        elif unit.reply:
            yield Replied(unit.reply.text, unit.reply.reasoning)
            for call, result in zip(unit.reply.calls, unit.results, strict=False):
                text = "\n".join(part.text for part in result.parts)
                yield Returned(
                    call.id,
                    call.name,
                    result.line,
                    text,
                    result.failed,
                    outcome=result.outcome,
                    ended_badly=result.ended_badly,
                )

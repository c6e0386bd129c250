"""Sets off the watchers and timers that are due."""

from __future__ import annotations

import time
from dataclasses import replace

from paneldeck.panels.base.console import Console
from paneldeck.panels.base.deck import SPINE
from paneldeck.panels.spine import Alarm, Spine
from paneldeck.workspace.deck import prepare
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.session import Session


def pending(session: Session) -> tuple[Alarm, ...]:
    return session.state.core(SPINE, Spine).alarms


async def fire_due(session: Session) -> bool:
    """Sets off each alarm that is due, and gives whether the model has been told something to act on."""
    return bool(pending(session)) and await session.in_thread(lambda: _fire(session))


def _fire(session: Session) -> bool:
    editor = DeckEditor(session)
    woken = [_check(session, editor, alarm) for alarm in pending(session)]
    if editor.draft.changes:
        editor.annex()
        prepare.commit(session, editor)
    return any(woken)


def _check(session: Session, editor: DeckEditor, alarm: Alarm) -> bool:
    late = time.time() >= alarm.due
    if not alarm.console:
        if late:
            editor.notify(f"Timer: {alarm.text}", alarm)
        return late
    card = editor.draft.state.cards.get(alarm.console)
    console = card.panel.refresh(session.world) if card else None
    if card is None or not isinstance(console, Console):
        editor.notify(f"Watcher on {alarm.console} closed: its console has gone", alarm)
        return False
    line = console.matches(alarm.text, alarm.seen, session.world)
    if line is None and console.live and not late:
        return False
    if not console.callback:
        outcome = "gave up waiting" if console.live else f"saw it end: {console.status}"
        outcome = outcome if line is None else f"matched: {line}"
        editor.notify(f"Watcher on {card.id} {outcome}", alarm)
        return True
    console.release(session.world)
    passed = console.passed
    editor.notify(
        f"Callback {console.callback} {'passed' if passed else 'timed out' if console.live else 'failed'}.", alarm
    )
    editor.close(card.id)
    if not passed:
        status, chars = "timed out" if console.live else console.status, session.world.size_limits.command_chars
        editor.show(replace(console, status=status, chars=chars), card.id)
    return not passed

"""Sets off the watchers and timers that are due."""

from __future__ import annotations

import time
from dataclasses import replace

from paneldeck.panels.base.console import Console
from paneldeck.panels.base.deck import SPINE
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.panels.spine import Alarm, Spine
from paneldeck.panels.world import World
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine.state import State


def pending(state: State) -> tuple[Alarm, ...]:
    return state.core(SPINE, Spine).alarms


async def fire_due(deck: Deck) -> bool:
    """Sets off each alarm that is due, and gives whether the model has been told something to act on."""
    return bool(pending(deck.conversation.state)) and await in_thread(lambda: _fire(deck))


def _fire(deck: Deck) -> bool:
    editor = deck.editor()
    woken = [_check(deck.world, editor, alarm) for alarm in pending(deck.conversation.state)]
    if editor.draft.changes:
        editor.annex()
        deck.commit(editor)
    return any(woken)


def _check(world: World, editor: DeckEditor, alarm: Alarm) -> bool:
    late = time.time() >= alarm.due
    if not alarm.console:
        if late:
            editor.notify(f"Timer: {alarm.text}", alarm)
        return late
    card = editor.draft.state.cards.get(alarm.console)
    console = card.panel.refresh(world) if card else None
    if card is None or not isinstance(console, Console):
        editor.notify(f"Watcher on {alarm.console} closed: its console has gone", alarm)
        return False
    line = console.matches(alarm.text, alarm.seen, world)
    if line is None and console.live and not late:
        return False
    if not console.callback:
        outcome = "gave up waiting" if console.live else f"saw it end: {console.status}"
        outcome = outcome if line is None else f"matched: {line}"
        editor.notify(f"Watcher on {card.id} {outcome}", alarm)
        return True
    console.release(world)
    passed = console.passed
    editor.notify(
        f"Callback {console.callback} {'passed' if passed else 'timed out' if console.live else 'failed'}.", alarm
    )
    editor.close(card.id)
    if not passed:
        status, chars = "timed out" if console.live else console.status, world.size_limits.command_chars
        editor.show(replace(console, status=status, chars=chars), card.id)
    return not passed

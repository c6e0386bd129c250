"""Sets off the alarms that are due. The Spine panel holds them.

An alarm is a timer, whose `text` is its message, or a watcher on a console, whose `text` is the pattern that it waits
for. A callback, which is a command that runs after an edit, is watched in the same way if it runs in the background.
`editor.notify(text, alarm)` tells the model, and removes the alarm.
"""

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
    """Return the watchers and timers that are set."""
    return state.core(SPINE, Spine).alarms


async def fire_due(deck: Deck) -> bool:
    """Set off each alarm that is due, and tell whether the model has been told something to act on."""
    if not pending(deck.conversation.state):
        return False
    return await in_thread(lambda: _fire(deck))


def _fire(deck: Deck) -> bool:
    editor = deck.editor()
    woken = [_check(deck.world, editor, alarm) for alarm in pending(deck.conversation.state)]
    if editor.draft.changes:
        editor.flush_parts()
        deck.commit(editor)
    return any(woken)


def _check(world: World, editor: DeckEditor, alarm: Alarm) -> bool:
    """Set off the alarm if it is due, and tell whether the model should be woken."""
    is_late = time.time() >= alarm.due
    if not alarm.console:
        if is_late:
            editor.notify(f"Timer: {alarm.text}", alarm)
        return is_late
    card = editor.draft.state.cards.get(alarm.console)
    console = card.panel.refresh(world) if card else None
    if card is None or not isinstance(console, Console):
        editor.notify(f"Watcher on {alarm.console} closed: its process has gone", alarm)
        return False
    line = console.matches(alarm.text, alarm.seen, world)
    if line is None and console.live and not is_late:
        return False
    if console.callback:
        return _end_callback(world, editor, alarm, card.id, console)
    if line is not None:
        outcome = f"matched: {line}"
    elif console.live:
        outcome = "gave up waiting"
    else:
        outcome = f"saw it end: {console.status}"
    editor.notify(f"Watcher on {card.id} {outcome}", alarm)
    return True


def _end_callback(world: World, editor: DeckEditor, alarm: Alarm, id: str, console: Console) -> bool:
    """Close a background callback's console, and tell whether it failed. The output of one that failed is shown."""
    console.release(world)
    if console.passed:
        editor.notify(f"Callback {console.callback} passed.", alarm)
        editor.close(id)
        return False
    editor.notify(f"Callback {console.callback} {'timed out' if console.live else 'failed'}.", alarm)
    editor.close(id)  # so that `show` sends the whole output again, at the end of the request
    status = "timed out" if console.live else console.status
    editor.show(replace(console, status=status, chars=world.size_limits.command_chars), id)
    return True

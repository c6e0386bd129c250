"""Keeps the hooks of the skills and commands that a session has used, when it is resumed, forked or handed off."""

from __future__ import annotations

from paneldeck.panels.library import entries_named
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.world import World
from paneldeck.workspace.conversation import Conversation, invoked_in
from paneldeck.workspace.engine.changes import Invoked
from paneldeck.workspace.front_end import EventBus
from paneldeck.workspace.hooks.in_force import HooksInForce
from paneldeck.workspace.store.journal import Journal


def enable(in_force: HooksInForce, journal: Journal, entry: LibraryEntry) -> None:
    """Enable a skill's or a command's hooks, and record that. Raise `Problem` if one of its guards cannot run."""
    in_force.use(entry)
    row = Invoked(entry.noun, entry.name)
    if entry.hooks and row not in invoked_in(journal):
        journal.append([row])


def restore(in_force: HooksInForce, conversation: Conversation, world: World, events: EventBus) -> None:
    """Enable the hooks that an earlier process had, and tell the user of those that have gone.

    Raise `Problem` if a guard cannot run, as when it has changed and is not trusted. The next call tries it again.
    """
    while conversation.hooks_to_restore:
        row = conversation.hooks_to_restore[0]
        entries = entries_named(world, "skills" if row.noun == "skill" else "commands", [row.name])
        if entries and entries[0].hooks:
            in_force.use(entries[0])
        else:
            events.notice(f"This session ran the hooks of the {row.noun} {row.name}. They are gone, and no longer run.")
        conversation.hooks_to_restore.pop(0)


def inherit(conversation: Conversation, old: Journal) -> None:
    """Give a new session the hooks that an old one had enabled. They are restored before its first task."""
    rows = invoked_in(old)
    conversation.journal.append(rows)
    conversation.hooks_to_restore += rows

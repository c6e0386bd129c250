"""Opens a session for work: deals with what a crash cut off, starts the MCP servers, and restores hooks."""

from __future__ import annotations

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.agent import entry_hooks
from paneldeck.workspace.agent.tool_calls import answer_cut_calls
from paneldeck.workspace.events import Started
from paneldeck.workspace.session import Session


def start(session: Session) -> None:
    conversation = session.conversation
    session.events.emit(Started(conversation.journal.id, conversation.state.setup.model))
    answer_cut_calls(session)
    session.world.processes.guard.recover()
    session.recorder.recover()
    session.project.connect()
    try:
        entry_hooks.restore(session.hooks_in_force, conversation, session.world, session.events)
    except Problem as problem:  # each task tries again, and fails until the guard can run
        session.events.notice(str(problem))

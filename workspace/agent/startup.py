"""Opens a session for work: deals with what a crash cut off, and starts the MCP servers."""

from __future__ import annotations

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

"""A turn that the reviewer answers in place of the session's model, which then finds the review in its conversation."""

from __future__ import annotations

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first
from paneldeck.tools.context import Brief
from paneldeck.workspace.agent.attachments import Prompt
from paneldeck.workspace.agent.subagents import Delegate
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import subagent_result
from paneldeck.workspace.engine.changes import Added
from paneldeck.workspace.engine.wire import Reply, Unit
from paneldeck.workspace.events import Replied
from paneldeck.workspace.front_end import EventBus
from paneldeck.workspace.store import children
from paneldeck.workspace.store.turns import files_of, standing_turns

_MAX_NAMED = 10


class ReviewRequest(Prompt):
    """The message that /review sends."""

    brief: Brief


async def answer(conversation: Conversation, events: EventBus, brief: Brief, delegate: Delegate) -> Reply:
    """Run the reviewer, and add what it found as the turn's reply. The caller holds the session's lock."""
    journal = conversation.journal
    turn = conversation.state.turn
    key = f"S{conversation.state.step} review of T{turn}"
    errors = await delegate({key: brief})
    child = subagent_result.child_of(conversation, key)
    if child is None:
        raise Problem(f"The reviewer could not start. {errors.get(key, '')}".strip())
    with children.reading(journal.path, child.id, conversation.kinds) as steps:
        findings = subagent_result.answer_of(child, list(steps.units()))
    if changed := files_of(journal, standing_turns(journal)[-1]):
        events.notice(f"The reviewer's commands changed {join_first(changed, _MAX_NAMED)}. /undo reverts that.")
    unfinished = "" if child.status == "done" else f"The review is not complete. {child.reason}"
    reply = Reply("\n\n".join(filter(None, [findings, unfinished])) or "The reviewer gave no answer.")
    conversation.apply(Added(Unit.replying(reply, turn)))
    events.emit(Replied(reply.text, ""))
    if child.status == "failed":
        raise Problem(f"The reviewer failed. /show {child.id} has its steps.")
    return reply

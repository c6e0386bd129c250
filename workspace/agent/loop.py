"""The agent loop. It only emits events; whoever is watching draws them."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from paneldeck.panels.base.deck import TODO
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.panels.todo import Todo
from paneldeck.workspace.agent import (
    alarms,
    entry_hooks,
    hook_points,
    model_call,
    person_input,
    review,
    subagents,
    tool_calls,
)
from paneldeck.workspace.agent.output_schema import Mismatch, OutputSchema
from paneldeck.workspace.agent.task_limits import TaskLimits
from paneldeck.workspace.approvals import advice
from paneldeck.workspace.deck import refused_turn
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Annexed
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.events import Done, Failed
from paneldeck.workspace.front_end import EventBus, SubscriberFailed
from paneldeck.workspace.providers.faults import Blocked, Unavailable
from paneldeck.workspace.providers.text_calls import left_as_text
from paneldeck.workspace.session import Session

_MAX_NUDGES = 3  # replies in a row with no call, before auto-continuation gives up
_ALARM_POLL_SECONDS = 0.05
_MAX_CORRECTIONS = 2  # how often the model may correct an answer that does not match the schema
_CUT_OFF = "The reply was cut off at the length limit, which max_output sets, or at a limit of the provider's own."
_NOT_RUN = (
    "Your reply holds a tool call as text, and it was not run. If you meant it, make it as a real tool call. "
    "If it was an example, give your whole answer again."
)


@dataclass
class TaskState:
    """What the loop carries from one step of a task to the next."""

    begun: bool = False  # whether a message has been delivered, or a step taken
    repack_wanted: bool = False  # whether a call of the last step asked for a repack
    replies_without_calls: int = 0  # in a row
    stops_blocked: int = 0  # how often a Stop hook has kept the task going


async def _loop(session: Session, inbox: deque[str], task_limits: TaskLimits, waits_for_alarms: bool) -> Done:
    task = TaskState()
    session.hooks.take_halt()  # discard an earlier task's
    entry_hooks.restore(session.hooks_in_force, session.conversation, session.world, session.events)
    while True:
        if reason := task_limits.admit():
            return Done("limit", reason=reason)
        person_input.claim_first(inbox)  # it may be the only reason for this step
        async with session.conversation.lock:
            try:
                reply, note = await _step(session, inbox, task_limits, task)
            except Blocked as refusal:
                if session.parent:  # a sub-agent's context ends with it
                    raise
                raise Problem(f"{refusal} {await _take_out_refused(session.deck, session.events)}") from None
        if session.hooks.halt:
            return Done("limit", reply.text, session.world.secrets.mask(session.hooks.halt))
        goes_on = bool(reply.calls or note or inbox)
        if not goes_on and waits_for_alarms:
            goes_on = await _wait_for_alarms(session.deck, session.events, task_limits)
        if not goes_on:
            if reason := task_limits.used_up_by_child:
                return Done("limit", reply.text, f"A sub-agent could not finish. {reason}")
            return _ending(session.conversation.state, session.events, reply)
        if reason := task_limits.breach():
            return Done("limit", reply.text, reason)


async def _until_valid(
    deck: Deck, events: EventBus, work: Callable[[], Awaitable[Done]], schema: OutputSchema, task_limits: TaskLimits
) -> Done:
    """Do the work, and ask again while the answer does not match the schema. Only a valid answer is returned."""
    corrections = 0
    while (done := await work()).status == "done":
        try:
            return replace(done, answer=schema.json_in(done.answer))
        except Mismatch as mismatch:
            if corrections == _MAX_CORRECTIONS:
                raise
            corrections += 1
            reason = deck.world.secrets.mask(str(mismatch))
        if limit := task_limits.breach():
            return Done("limit", reason=f"{reason} {limit}")
        events.notice(f"{reason} The model is asked to fix it.")
        async with deck.conversation.lock:
            deck.conversation.apply(Annexed((frames.note(f"{reason} Answer again, with only the JSON."),)))
    return replace(done, answer="")


async def _step(
    session: Session, inbox: deque[str], task_limits: TaskLimits, task: TaskState
) -> tuple[Reply, str | None]:
    """Get one reply and run its calls. Return the reply, and the note that the model was left, if any.

    The caller holds the session's lock.
    """
    conversation = session.conversation
    delegate = partial(subagents.run, run, task_limits, session)
    tool_calls.answer_cut_calls(session)
    while inbox:
        message = inbox[0]
        await person_input.deliver(session, inbox, steers=task.begun and conversation.state.at_work)
        task.begun = True
        if isinstance(message, review.ReviewRequest):
            return await review.answer(conversation, session.events, message.brief, delegate), None
    task.begun = True
    await alarms.fire_due(session.deck)
    stage = f"iteration_{task_limits.requests}"
    reply = await model_call.ask(session, stage, task.repack_wanted, task_limits.seconds_left)
    result = await tool_calls.run_calls(session, delegate)
    if reply.stop == "refusal":  # its calls have been answered as not run
        raise Blocked("The provider stopped the reply as a refusal.")
    task.repack_wanted = result.repack_wanted
    task_limits.observe(conversation.state.units[-1])
    if reply.calls:
        task.replies_without_calls = 0
        note = task_limits.warning()
    else:
        task.replies_without_calls += 1
        auto_continue = session.settings.auto_continue
        note = _reason_to_go_on(conversation.state, session.events, reply, task.replies_without_calls, auto_continue)
    if not (note or reply.calls or inbox):
        note = await hook_points.reason_not_to_stop(
            session.hooks, session.world, session.events, reply.text, task.stops_blocked
        )
        if note:
            task.stops_blocked += 1
    if note:
        conversation.apply(Annexed((frames.note(note),)))
    return reply, note


async def _take_out_refused(deck: Deck, events: EventBus) -> str:
    """Take the refused turn out of the context, and hand its message back. Return what to tell the user."""
    taken = await in_thread(partial(refused_turn.take_out, deck))
    for message in taken.messages:
        events.front.restore_draft(message)
    return taken.report


async def run(
    session: Session,
    inbox: deque[str],
    waits_for_alarms: bool = False,
    task_limits: TaskLimits | None = None,
    schema: OutputSchema | None = None,
) -> Done:
    """Work until the model has answered. A message stays in `inbox` until it is in the conversation.

    A `waits_for_alarms` run also waits for the watchers and timers that are set, since nothing else would wake it.
    """
    task_limits = task_limits or TaskLimits(session)
    work = partial(_loop, session, inbox, task_limits, waits_for_alarms)
    try:
        done = await (_until_valid(session.deck, session.events, work, schema, task_limits) if schema else work())
    except asyncio.CancelledError:
        finish(session, Done("interrupted"))
        raise
    except SubscriberFailed as failure:  # whoever subscribed is told by the exception
        finish(session, Done("failed", reason=str(failure)))
        raise
    except model_call.OutOfTime as limit:
        done = Done("limit", reason=str(limit))
        task_limits.cut_short(done.reason)
    except Problem as problem:
        done = Done("failed", reason=session.world.secrets.mask(str(problem)))
        if isinstance(problem, Unavailable):
            async with session.conversation.lock:
                await session.models.use(None)
        session.events.emit(Failed(done.reason))
    return finish(session, done)


def finish(session: Session, done: Done) -> Done:
    """Add the refused actions to the task's ending, emit it, and return it."""
    refused = session.approvals.take_refused()
    if refused:
        done = replace(done, refused=len(refused), refusal=advice.report(refused))
        if not session.parent:  # the parent's notice has them all
            session.events.notice(done.refusal)
    session.events.emit(done)
    return done


def _ending(state: State, events: EventBus, reply: Reply) -> Done:
    """Return how the task ends, given its last reply. Raise `Problem` if that reply means that it has failed."""
    if reply.stop == "length":
        return Done("limit", reply.text, _CUT_OFF)
    if left_as_text(reply.text, state.fixture.tools) == "call":
        raise Problem("The model keeps writing tool calls as text that cannot be run. Check the server's tool parser.")
    if not reply.text.strip():
        has_called_a_tool = any(unit.step and unit.turn == state.turn for unit in state.units)
        if not has_called_a_tool:
            raise Problem("The model sent only empty replies.")
        events.notice("The model ended its turn without an answer.")
    return Done("done", reply.text)


def _reason_to_go_on(
    state: State, events: EventBus, reply: Reply, replies_without_calls: int, auto_continue: bool
) -> str | None:
    """Return a note that makes the model go on after a reply with no call, or None if it may stop."""
    if reply.stop == "paused":
        return "Continue."
    if reply.stop == "end":
        if not reply.text.strip() and replies_without_calls == 1:
            return "Your reply was empty. Continue, or answer."
        if stray := left_as_text(reply.text, state.fixture.tools):
            events.notice("The reply holds what looks like a tool call, as text. It was not run.")
            max_reminders = 2 if stray == "call" else 1
            if replies_without_calls <= max_reminders:
                return _NOT_RUN
    if not auto_continue or not state.core(TODO, Todo).unfinished or alarms.pending(state):
        return None
    if replies_without_calls > _MAX_NUDGES:
        events.notice("Auto-continuation has stopped, because the model is not working on the todos.")
        return None
    return "Some todos are not done. Do the next, or remove those that no longer apply."


async def _wait_for_alarms(deck: Deck, events: EventBus, task_limits: TaskLimits) -> bool:
    """Wait while any alarm is set. Return True as soon as one wakes the model, or the task reaches a limit."""
    conversation = deck.conversation
    has_told = False
    while alarms.pending(conversation.state):
        async with conversation.lock:
            if await alarms.fire_due(deck) or task_limits.breach():
                return True
        waiting = alarms.pending(conversation.state)
        if waiting and not has_told:
            events.notice(f"Not finished yet: {join_first([alarm.until_due() for alarm in waiting], 3)}.")
            has_told = True
        await asyncio.sleep(_ALARM_POLL_SECONDS)
    return False

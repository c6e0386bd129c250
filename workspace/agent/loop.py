"""The agent loop. It only emits events; whoever is watching draws them."""

from __future__ import annotations

import asyncio
from collections import deque
from dataclasses import replace
from functools import partial

from paneldeck.panels.base.deck import TODO
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import plural, some
from paneldeck.panels.todo import Todo
from paneldeck.workspace.agent import alarms, hook_points, model_call, person_input, subagents, tool_calls
from paneldeck.workspace.agent.task_limits import TaskLimits
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Annexed
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.events import Done, Failed
from paneldeck.workspace.front_end import SubscriberFailed
from paneldeck.workspace.providers.faults import Unavailable
from paneldeck.workspace.providers.text_calls import left_as_text
from paneldeck.workspace.session import Session

_MAX_NUDGES = 3
_REMEDIES = {"ask": "--approve edits, auto or all allows more", "edits": "--approve auto or all allows more"}
_NOT_RUN = (
    "Your reply holds a tool call as text, and it was not run. If you meant it, make it as a real tool call. "
    "If it was an example, give your whole answer again."
)


async def _loop(session: Session, inbox: deque[str], task_limits: TaskLimits, patient: bool) -> Done:
    after, nudges, blocked = tool_calls.StepResult(), 0, 0
    session.hooks.take_halt()  # an earlier task's
    delegate = partial(subagents.run, run, task_limits)
    while True:
        if reason := task_limits.admit():
            return Done("limit", reason=reason)
        async with session.conversation.lock:
            tool_calls.answer_cut_calls(session)
            while inbox:
                await person_input.deliver(session, inbox)
            await alarms.fire_due(session.deck)
            stage = f"iteration_{task_limits.requests}"
            reply = await model_call.ask(session, stage, after.repack_wanted, task_limits.seconds_left)
            after = await tool_calls.run_calls(session, delegate)
            task_limits.observe(session.conversation.state.units[-1])
            nudges = 0 if reply.calls else nudges + 1
            note = task_limits.warning() if reply.calls else _reason_to_go_on(session, reply, nudges)
            if not (note or reply.calls or inbox):
                note = await hook_points.reason_not_to_stop(session, reply.text, blocked)
                blocked += bool(note)
            if note:
                session.conversation.apply(Annexed((frames.note(note),)))
        if session.hooks.halt:
            return Done("limit", reply.text, session.world.secrets.mask(session.hooks.halt))
        if not (reply.calls or note or inbox or (patient and await _woken(session, task_limits))):
            if reason := task_limits.used_up_by_child:
                return Done("limit", reply.text, f"A sub-agent could not finish. {reason}")
            return _ending(session, reply)
        if reason := task_limits.breach():
            return Done("limit", reply.text, reason)


async def run(
    session: Session, inbox: deque[str], patient: bool = False, task_limits: TaskLimits | None = None
) -> Done:
    """Works until the model has answered. A message stays in `inbox` until it is in the conversation.

    A `patient` run also waits for the watchers and timers that are set, since nothing else would wake it.
    """
    task_limits = task_limits or TaskLimits(session)
    try:
        done = await _loop(session, inbox, task_limits, patient)
    except asyncio.CancelledError:
        _finish(session, Done("interrupted"))
        raise
    except SubscriberFailed as failure:  # whoever subscribed is told by the exception
        _finish(session, Done("failed", reason=str(failure)))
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
    return _finish(session, done)


def _finish(session: Session, done: Done) -> Done:
    refused = session.approvals.take_refused()
    if refused:
        what = f"{plural(len(refused), 'action')} needed approval, and {'was' if len(refused) == 1 else 'were'} refused"
        named, remedy = (
            some(list(dict.fromkeys(refused)), 3),
            _REMEDIES.get(session.settings.approve, "Only a person can allow that"),
        )
        done = replace(done, refused=len(refused), refusal=f"{what}, as nobody could be asked: {named}. {remedy}.")
        if not session.parent:  # the parent's notice has them all
            session.events.notice(done.refusal)
    session.events.emit(done)
    return done


def _ending(session: Session, reply: Reply) -> Done:
    if reply.stop == "refusal":
        raise Problem("The provider stopped the reply as a refusal.")
    if reply.stop == "length":
        return Done("limit", reply.text, "The reply was cut off at the length limit, which max_output sets.")
    if left_as_text(reply.text, session.conversation.state.fixture.tools) == "call":
        raise Problem("The model keeps writing tool calls as text that cannot be run. Check the server's tool parser.")
    if not reply.text.strip():
        if not any(
            unit.step and unit.turn == session.conversation.state.turn for unit in session.conversation.state.units
        ):
            raise Problem("The model sent only empty replies.")
        session.events.notice("The model ended its turn without an answer.")
    return Done("done", reply.text)


def _reason_to_go_on(session: Session, reply: Reply, nudges: int) -> str | None:
    if reply.stop == "paused":
        return "Go on."
    if reply.stop == "end" and not reply.text.strip() and nudges == 1:
        return "Your reply was empty. Go on, or give your answer."
    if reply.stop == "end" and (stray := left_as_text(reply.text, session.conversation.state.fixture.tools)):
        session.events.notice("The reply holds what looks like a tool call, as text. It was not run.")
        if nudges <= (2 if stray == "call" else 1):
            return _NOT_RUN
    if (
        not session.settings.auto_continue
        or not session.conversation.state.core(TODO, Todo).unfinished
        or alarms.pending(session.conversation.state)
    ):
        return None
    if nudges > _MAX_NUDGES:
        session.events.notice("Auto-continuation has stopped, as the model is not working on the todos.")
        return None
    return "Some todos are not done. Go on with the next, or remove those that no longer apply."


async def _woken(session: Session, task_limits: TaskLimits) -> bool:
    told = False
    while alarms.pending(session.conversation.state):
        async with session.conversation.lock:
            if await alarms.fire_due(session.deck) or task_limits.breach():
                return True
        if not told and (waiting := alarms.pending(session.conversation.state)):
            session.events.notice(f"Not finished yet: {some([alarm.until_due() for alarm in waiting], 3)}.")
            told = True
        await asyncio.sleep(0.05)
    return False

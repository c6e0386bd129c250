"""Runs the sub-agents of one reply side by side. However one ends, its journal says how."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Mapping

from paneldeck.panels.base.errors import Problem
from paneldeck.tools.context import Brief
from paneldeck.workspace.agent.child import QuestionQueue, Subagent
from paneldeck.workspace.agent.task_limits import TaskLimits
from paneldeck.workspace.events import Done
from paneldeck.workspace.session import Session

AT_ONCE = 4
Loop = Callable[[Session, deque[str], bool, TaskLimits], Awaitable[Done]]
Delegate = Callable[[Mapping[str, Brief]], Awaitable[dict[str, str]]]  # `run`, with only its briefs left to give


async def run(loop: Loop, limits: TaskLimits, parent: Session, briefs: Mapping[str, Brief]) -> dict[str, str]:
    """Run a sub-agent for each brief. Return the error of each whose session could not be opened.

    Both mappings are keyed by call.
    """
    if not briefs:  # as when a child tries to delegate, whose siblings' writes must stay on record
        return {}
    slots = asyncio.Semaphore(AT_ONCE)
    questions = QuestionQueue()
    not_opened: dict[str, str] = {}

    async def work(call: str, brief: Brief) -> None:
        async with slots:
            try:
                child = Subagent(parent, brief, call, questions)
            except Problem as problem:
                not_opened[call] = str(problem)
            else:
                await _run_and_close(loop, child, TaskLimits(child.session, limits, brief.agent.max_steps))

    parent.world.write_lock.writes.clear()
    tasks = [asyncio.create_task(work(call, brief)) for call, brief in briefs.items()]
    interrupted = await _wait_for_all(tasks)
    parent.world.invalidate_caches()
    exceptions = [task.exception() for task in tasks if not task.cancelled()]
    if interrupted:
        raise asyncio.CancelledError
    for exception in exceptions:
        if exception:
            raise exception
    return not_opened


async def _wait_for_all(tasks: list[asyncio.Task[None]]) -> bool:
    """Wait until every task has ended, and tell whether the wait was interrupted. An interrupt cancels them all."""
    interrupted = False
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            if not interrupted:  # a second interrupt must not cut their closing short
                for task in tasks:
                    task.cancel()
            interrupted = True
    return interrupted


async def _run_and_close(loop: Loop, child: Subagent, limits: TaskLimits) -> None:
    """Run a sub-agent's task, and close its session however the task ends."""
    done = Done("interrupted", reason="The user interrupted.")
    try:
        await child.begin()
        done = await loop(child.session, deque(), True, limits)
    except Exception as error:  # one child's error ends no other
        logging.getLogger("paneldeck").debug("A sub-agent failed", exc_info=True)
        why = str(error) if isinstance(error, Problem) else f"Unexpected {type(error).__name__}: {error}"
        done = Done("failed", reason=child.session.world.secrets.mask(why))
        child.session.events.emit(done)
    finally:
        ending = asyncio.ensure_future(child.end(done.status, done.reason))
        try:
            await asyncio.shield(ending)
        finally:
            await ending

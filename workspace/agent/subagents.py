"""Runs the sub-agents of one reply side by side. However one ends, its journal says how."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Mapping

from paneldeck.panels.base.errors import Problem
from paneldeck.tools.context import Brief
from paneldeck.workspace.agent.child import Asking, Subagent
from paneldeck.workspace.agent.task_limits import TaskLimits
from paneldeck.workspace.events import Done
from paneldeck.workspace.session import Session

AT_ONCE = 4
Loop = Callable[[Session, deque[str], bool, TaskLimits], Awaitable[Done]]


async def run(loop: Loop, limits: TaskLimits, parent: Session, briefs: Mapping[str, Brief]) -> dict[str, str]:
    """`briefs` are by call. Gives, for each whose session could not be opened, why not."""
    if not briefs:  # as when a child tries to delegate, whose siblings' writes must stay on record
        return {}
    places, asking, faults = asyncio.Semaphore(AT_ONCE), Asking(), dict[str, str]()

    async def work(call: str, brief: Brief) -> None:
        async with places:
            try:
                child = Subagent(parent, brief, call, asking)
            except Problem as problem:
                faults[call] = str(problem)
            else:
                await _see_through(loop, child, TaskLimits(child.session, limits, brief.agent.max_steps))

    parent.world.write_lock.writes.clear()
    tasks = [asyncio.create_task(work(call, brief)) for call, brief in briefs.items()]
    interrupted = False
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            for task in () if interrupted else tasks:  # a second one must not cut their closing short
                task.cancel()
            interrupted = True
    parent.world.invalidate_caches()
    errors = [error for task in tasks if not task.cancelled() and (error := task.exception())]
    if interrupted:
        raise asyncio.CancelledError
    if errors:
        raise errors[0]
    return faults


async def _see_through(loop: Loop, child: Subagent, limits: TaskLimits) -> None:
    done = Done("interrupted", reason="The person interrupted.")
    try:
        await child.begin()
        done = await loop(child.session, deque(), True, limits)
    except Exception as error:  # one child's fault ends no other
        logging.getLogger("paneldeck").debug("A sub-agent failed", exc_info=True)
        why = str(error) if isinstance(error, Problem) else f"Unexpected {type(error).__name__}: {error}"
        child.session.events.emit(done := Done("failed", reason=child.session.world.secrets.mask(why)))
    finally:
        ending = asyncio.ensure_future(child.end(done.status, done.reason))
        try:
            await asyncio.shield(ending)
        finally:
            await ending

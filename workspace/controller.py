"""Drives a session for a user: takes their lines, runs turns, and keeps the deck live in between.

Every front end that takes commands sits on this. Everything here runs on the session's event loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.library import PLANNER
from paneldeck.panels.sources.files.watching import Watch
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.agent import alarms, loop, startup, tool_calls
from paneldeck.workspace.agent.attachments import Typed
from paneldeck.workspace.agent.review import ReviewRequest
from paneldeck.workspace.agent.task_limits import TaskLimits
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.events import Failed
from paneldeck.workspace.project import Project
from paneldeck.workspace.session import Session, open_session

_TICK_SECONDS = 2  # between refreshes of an idle deck
_QUICK_TICK_SECONDS = 0.15  # the same, while a command is awaited or an alarm is set
_REST_SECONDS = 0.1  # the least time between two refreshes
_SLOW_ANSWER_SECONDS = 1  # how long `current` waits for slow panels, such as git's
_DEFAULT_AGENT = "default"


class Controller:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.front = session.events.front
        self.inbox: deque[str] = deque()
        self.after_task: deque[tuple[str, Callable[[str], None]]] = deque()  # lines, each with what submits it
        self.quitting = False
        self._turn: asyncio.Task[None] | None = None
        self._running_command: asyncio.Task[None] | None = None  # the command that holds the session's lock
        self._jobs: set[asyncio.Task[None]] = set()
        self._interrupted: set[asyncio.Task[None]] = set()
        self._task_limits: TaskLimits | None = None
        self._last_message = ""
        self._loop = asyncio.get_running_loop()
        self._refresh_due = asyncio.Event()
        self._watch = Watch(self._request_refresh)
        self._refresher: asyncio.Task[None] | None = None
        self.last_closed: list[str] = []  # the ids that the user closed last
        self.closed_while_pinned: set[str] = set()  # `/reopen` pins these again
        self._agent_before_planning = _DEFAULT_AGENT

    def start(self) -> None:
        """Start the session. The front end gets its first events from here."""
        self._attach()
        self._refresher = asyncio.create_task(self._keep_live())

    @property
    def working(self) -> bool:
        """Whether a turn is under way."""
        return self._turn is not None

    @property
    def in_a_step(self) -> bool:
        return self.working and self.session.conversation.lock.locked()

    @property
    def busy(self) -> bool:
        """Whether a turn or a command is under way."""
        return bool(self._jobs)

    def _attach(self) -> None:
        self.session.world.processes.subscribe(self._request_refresh)
        startup.start(self.session)
        journal = self.session.conversation.journal
        with contextlib.suppress(Problem):  # on a full disk it still opens, and the first save says so
            if journal.about():  # --continue takes the journal that was written last
                journal.label(entered=str(time.time()))
        self._task_limits = None
        self.last_closed = []
        self.closed_while_pinned = set()
        self._refresh_due.set()

    async def new_session(self) -> None:
        """Go to an empty session of this project, with the same model."""
        fresh = self._open(resume=False, same_model=True)
        fresh.hooks.follow_clear()
        await self._switch_to(fresh, "clear")

    async def resume(self, name: str, same_model: bool = False) -> None:
        """Go to this project's session with that id or name."""
        await self._switch_to(self._open(name, same_model), "resume")

    def _open(self, resume: str | bool, same_model: bool) -> Session:
        """Open the session that is to replace this one. The settings are read afresh, and the guards are kept."""
        old = self.session
        project = Project(old.project.paths, old.project.flags, old.project.guards)
        fresh = open_session(project, self.front, resume, lock=old.conversation.lock)
        if same_model and old.models.model:
            fresh.models.take_over(old.models)
        return fresh

    async def _switch_to(self, fresh: Session, reason: str) -> None:
        """Close this session and start the fresh one. `reason` is for hooks."""
        old = self.session
        ended = await old.end_processes(reason)
        await old.close()
        self.session = fresh
        self._attach()
        for text in ended:  # only now, since a screen starts afresh with each session
            fresh.events.notice(text)

    def _request_refresh(self) -> None:
        if not self._refresh_due.is_set():
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._refresh_due.set)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run the work as a job that can be interrupted, and report any error that it ends with."""

        def finished(task: asyncio.Task[None]) -> None:
            self._jobs.discard(task)
            self._interrupted.discard(task)
            if task is self._turn:
                self._turn = None
                self._hand_back_inbox()
            error = None if task.cancelled() else task.exception()
            if error:
                self.report(error)
            if (error or task.cancelled()) and not self.working:
                self._hand_back_after_task()
            self._submit_after_task()
            self._refresh_due.set()
            self.front.changed()

        task = asyncio.create_task(work)
        self._jobs.add(task)
        task.add_done_callback(finished)
        self.front.changed()
        return task

    def report(self, error: BaseException) -> None:
        """Show the user an error, with its secrets masked."""
        if not isinstance(error, Problem | OSError):
            logging.getLogger("paneldeck").debug("Unexpected failure", exc_info=error)
            error = Problem(f"Unexpected {type(error).__name__}: {error}. The session is saved.")
        self.session.events.emit(Failed(self.session.world.secrets.mask(str(error))))

    def say(self, text: str) -> None:
        """Send a message to the agent. During a turn, it waits for the next step."""
        self.inbox.append(text)
        self._last_message = text
        if any(child.at_work for child in self.session.conversation.children.values()):
            self.session.events.notice(
                "Sub-agents do not get your messages, so that one waits until they end. Esc or Ctrl-C stops them."
            )
        if self._turn is None:
            self._task_limits = None
        self._start_turn()

    def queue_after_task(self, line: str, submit: Callable[[str], None]) -> None:
        """Submit a line once all work has ended. If the work fails or is stopped, hand the line back instead."""
        self.after_task.append((line, submit))
        self._submit_after_task()
        self.front.changed()

    def _submit_after_task(self) -> None:
        while self.after_task and not (self.busy or self.quitting):
            line, submit = self.after_task.popleft()
            submit(line)

    def take_back(self) -> None:
        """Hand back the queued line that would be sent last."""
        newest = next(reversed(self.inbox.copy()), None)  # a copy, since another thread removes what is delivered
        if self.after_task:
            self.front.restore_draft(self.after_task.pop()[0])
        elif isinstance(newest, Typed) and not newest.is_claimed:
            self.front.restore_draft(self.inbox.pop())
        else:
            self.session.events.notice("That message is already on its way. Esc stops the turn.")
        self.front.changed()

    def _hand_back_inbox(self) -> None:
        while self.inbox:
            self.front.restore_draft(self.inbox.popleft())

    def _hand_back_after_task(self) -> None:
        while self.after_task:
            self.front.restore_draft(self.after_task.popleft()[0])

    def _start_turn(self) -> None:
        if self._turn is None:
            self._turn = self.spawn(self._run_turn(woken=not self.inbox))
        self.front.changed()

    async def _run_turn(self, woken: bool) -> None:
        async with self.session.conversation.lock:
            pass  # the running command may replace the session
        if not (woken or self.inbox):  # the message was taken back meanwhile
            return
        self._task_limits = self._task_limits or TaskLimits(self.session)  # being woken does not start a new allowance
        done = await loop.run(self.session, self.inbox, task_limits=self._task_limits)
        if done.status != "done":
            self._hand_back_inbox()
            self._hand_back_after_task()
            return
        is_review = isinstance(self._last_message, ReviewRequest)  # the reviewer has answered, and not the planner
        if done.answer and self.agent == PLANNER and not is_review and self.front.attended:
            self.spawn(self._offer_to_build(asyncio.current_task()))

    @property
    def agent(self) -> str:
        return self.session.conversation.current_agent

    def start_planning(self) -> None:
        if self.agent != PLANNER:
            self._agent_before_planning = self.agent
        self.session.conversation.switch_agent(PLANNER)

    def stop_planning(self) -> None:
        """Leave the planner, for the agent that was in use before it."""
        self.session.conversation.switch_agent(self._agent_before_planning if self.agent == PLANNER else self.agent)

    async def _offer_to_build(self, turn: asyncio.Task[Any] | None) -> None:
        """Once the turn has ended, ask whether to build the plan that it gave."""
        await asyncio.wait(filter(None, [turn]))
        labels = {"y": "Approve and build"}
        if self.session.settings.approve == "ask":
            labels["a"] = "Approve and build, and edit without asking"
        labels["n"] = "Keep planning"
        answer = await self.front.approve(Question("Build this plan?", "", "text", labels.get("a", ""), labels=labels))
        if answer.verdict == "always":
            self.set_approval("edits")
        if answer.verdict != "no":
            self.stop_planning()
            self.say("The plan is approved. Build it.")
        elif answer.reason:
            self.say(answer.reason)

    def set_approval(self, mode: str) -> None:
        """Set the approval mode. It holds from the next call on, also within a step."""
        self.session.project.set("approve", mode)
        self.front.changed()

    def move_to_background(self) -> None:
        try:
            self.session.world.processes.move_to_background()
        except Problem as problem:
            self.session.events.notice(str(problem))

    def interrupt(self) -> bool:
        """Cancel the turn and the command that holds the session, and tell whether any job was running.

        A command that was waiting goes ahead. With no turn, or one that is already stopping, cancel every job.
        """
        if self._turn and self._turn not in self._interrupted:
            jobs = [job for job in (self._running_command, self._turn) if job]
        else:
            jobs = list(self._jobs)
        for job in jobs:
            self._interrupted.add(job)
            job.cancel()
        return bool(self._jobs)

    @contextlib.asynccontextmanager
    async def hold_session(self, name: str) -> AsyncIterator[None]:
        """Hold the session for a command, once the step under way has ended."""
        async with self.session.conversation.lock:
            self._running_command = asyncio.current_task()
            try:
                yield
            except asyncio.CancelledError:
                self.session.events.notice(f"/{name} was stopped.")
                raise
            finally:
                self._running_command = None

    async def current(self) -> State:
        """Return the state that the next request would be made from. It is refreshed first only between steps."""
        if not (self._running_command or self.in_a_step):
            async with self.session.conversation.lock:
                await in_thread(partial(self.session.deck.catch_up, _SLOW_ANSWER_SECONDS))
                await in_thread(self.session.deck.view)
        return self.session.conversation.shown

    async def wait_for_interrupted_turn(self) -> None:
        """Wait for the turn to end, but only if it has been interrupted."""
        if self._turn in self._interrupted:
            await asyncio.wait([self._turn])

    async def wait_until_idle(self) -> None:
        """Wait until nothing is running."""
        while self._jobs:
            await asyncio.wait(self._jobs)
            await asyncio.sleep(0)

    async def _keep_live(self) -> None:
        """Refresh the deck between turns, whenever a file or a process changes and at least once a tick."""
        while True:
            was_awaited = self.session.world.processes.awaited
            is_urgent = was_awaited or alarms.pending(self.session.conversation.state)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_QUICK_TICK_SECONDS if is_urgent else _TICK_SECONDS):
                    await self._refresh_due.wait()
            self._refresh_due.clear()
            session = self.session
            conversation = session.conversation
            if was_awaited or session.world.processes.awaited:
                self.front.changed()  # to draw the command's last lines
            try:
                if not conversation.lock.locked() and not self.working:
                    async with conversation.lock:
                        await self._refresh_when_idle(session)
                watched = (card.panel.watched(session.world) for card in conversation.shown.dynamic())
                self._watch.follow(filter(None, watched))
            except (Problem, OSError) as problem:
                session.events.notice(str(problem), once=True)
            await asyncio.sleep(_REST_SECONDS)

    async def _refresh_when_idle(self, session: Session) -> None:
        tool_calls.answer_cut_calls(session)
        session.models.settle_bill()
        if await alarms.fire_due(session.deck) and session.models.model:
            reason = self._task_limits.breach() if self._task_limits else None
            if reason:
                session.events.notice(f"The agent was not woken. {reason}")
            else:
                self._start_turn()
        await in_thread(session.deck.view)
        session.events.check()

    async def close(self) -> None:
        for job in filter(None, [self._refresher, *self._jobs]):
            job.cancel()
        if self._refresher:
            await asyncio.wait([self._refresher])
        for job in self._jobs:  # an alarm may have woken the agent meanwhile
            job.cancel()
        await self.wait_until_idle()
        self._watch.close()
        await self.session.close()

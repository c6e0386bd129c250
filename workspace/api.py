"""The Python API: a deck for one's own loop, or the whole agent. It needs no terminal."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import logging
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self, TypeVar

from paneldeck.panels.base.deck import normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import visible
from paneldeck.panels.sources.system.cancellation import in_background
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import reading
from paneldeck.tools.built_in import reserved
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome, Tool
from paneldeck.workspace.agent import loop, person_input, startup
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.deck import close
from paneldeck.workspace.deck.importing import Importer
from paneldeck.workspace.engine import meter
from paneldeck.workspace.engine.meter import Element
from paneldeck.workspace.engine.request import Request, request_of
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.events import Done, Event, FromChild, Measured, Notice
from paneldeck.workspace.extensions.functions import awaited, tool_from
from paneldeck.workspace.front_end import FrontEnd, SubscriberFailed
from paneldeck.workspace.model_selection import HOW_TO_GET_ONE
from paneldeck.workspace.project import Project
from paneldeck.workspace.providers.model import Custom, Provider
from paneldeck.workspace.session import Session, open_session

T = TypeVar("T")
_SHUT_DOWN = "The workspace was shut down during the task."
# Advice that needs a terminal, and what a program is told in its place.
_ADVICE_FOR_PROGRAMS = {
    HOW_TO_GET_ONE: (
        'Set a key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY, or pass model="KIND:NAME" '
        "or provider= to Workspace."
    ),
    ", or use /login": "",
    "use --base-url": "set base_url in config",
}


def _for_a_program(error: str) -> str:
    """Replace an error's advice about commands and flags with advice that a Python caller can follow."""
    for advice, replacement in _ADVICE_FOR_PROGRAMS.items():
        error = error.replace(advice, replacement)
    return error


@contextlib.contextmanager
def _unwrapping_subscriber_errors() -> Iterator[None]:
    """Raise a subscriber's own exception in place of the `SubscriberFailed` that wraps it."""
    try:
        yield
    except SubscriberFailed as failure:
        failure.error.add_note(str(failure))
        raise failure.error from failure.error.__cause__


def _usage_of(call: Measured, window: int | None) -> dict[str, Any] | None:
    if call.prompt_tokens is None or call.completion_tokens is None:
        return None
    total = call.prompt_tokens + call.completion_tokens
    return {
        "timestamp": datetime.now(UTC).isoformat(),
        "stage": call.stage,
        "prompt_tokens": call.prompt_tokens,
        "completion_tokens": call.completion_tokens,
        "total_tokens": total,
        "context_window_tokens": window,
        "percentage_used": meter.percentage(total, window),
    }


class _Program(FrontEnd):
    """The front end for a program. It passes questions of approval to the program's callback, if there is one."""

    def __init__(self, on_approval: Callable[[Question], object] | None) -> None:
        self._on_approval = on_approval
        self.attended = on_approval is not None
        self.loop: asyncio.AbstractEventLoop | None = None  # the program's own, during `arun`
        self.session: Session | None = None
        self.usage: dict[str, Any] | None = None  # of the latest model call

    def take(self, event: Event) -> None:
        """Record the usage, and log each notice that no subscriber hears. At start-up there can be no subscriber."""
        inner = event.event if isinstance(event, FromChild) else event
        has_subscriber = self.session is not None and self.session.events.subscribed
        if isinstance(inner, Notice) and not has_subscriber:
            logging.getLogger("paneldeck").warning("%s", visible(inner.text))
        if isinstance(event, Measured) and self.session:
            limits = self.session.conversation.state.setup.limits
            self.usage = _usage_of(event, limits.window)

    def is_on_its_loop(self) -> bool:
        with contextlib.suppress(RuntimeError):
            return asyncio.get_running_loop() is self.loop
        return False

    async def approve(self, question: Question) -> Answer:
        if self._on_approval is None:
            return await super().approve(question)
        try:  # on a thread, since it may wait for a user
            asking = in_background(partial(self._on_approval, question), threading.Event())
            answer = await asyncio.shield(asyncio.wrap_future(asking))
            if inspect.isawaitable(answer):
                loop = self.loop or asyncio.get_running_loop()
                answer = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(awaited(answer), loop))
        except Exception as error:
            assert self.session
            self.session.events.fail(SubscriberFailed("on_approval failed", error))
            return Answer("no", cause="the program could not be asked")
        if answer is True:
            return Answer("once")
        return Answer("no", answer if isinstance(answer, str) else "")


class Workspace:
    """One session in one folder. Each method blocks until it is done, and raises `Problem` if it cannot be."""

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        *,
        model: str | None = None,
        provider: Provider | None = None,
        context_window_tokens: int | None = None,
        config: Mapping[str, object] | None = None,
        resume: str | bool = False,
        tools: Sequence[Callable[..., object]] = (),
        on_approval: Callable[[Question], object] | None = None,
    ) -> None:
        """Open a session in `root`. `config` takes the names in config.toml, and ranks above that file."""
        named = {"model": model, "window": context_window_tokens}
        flags = dict(config or {})
        flags.update({name: value for name, value in named.items() if value is not None})
        project = Project(Paths.of(os.fspath(root)), flags)
        if on_approval is not None and not callable(on_approval):
            raise Problem("on_approval must be a function, which takes a question and returns True to allow it.")
        if callable(tools):
            raise Problem("tools takes a list of functions.")
        self._program = _Program(on_approval)
        own: list[Tool] = []
        for function in tools:
            taken = [each.name for each in (*reserved(), *project.packages.tools, *own)]
            own.append(tool_from(function, "program", "reads", taken, lambda: self._program.loop or self._loop))
        self._loop = asyncio.new_event_loop()
        self._running = asyncio.Lock()
        self._task: asyncio.Task[Any] | None = None  # of the run that is under way
        self._calling_run = ContextVar[object]("run", default=None)  # the run that called the code that is calling
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

        async def start() -> Session:
            custom_model = Custom(provider, model) if provider else None
            try:
                session = open_session(project, self._program, resume, custom_model, own)
            except Problem as problem:
                problem.args = (_for_a_program(str(problem)),)
                raise
            self._program.session = session
            self._importer = Importer(session.deck)
            startup.start(session)
            return session

        try:
            self._session = self._wait(start())
        except BaseException:
            self._end_loop()
            raise

    def _start(self, work: Coroutine[Any, Any, T], blocks: bool = False) -> Future[T]:
        """Schedule the work on the workspace's loop. Raise `Problem` if it would end up waiting for itself."""
        if threading.current_thread() is self._thread or self._loop.is_closed():
            why = "The workspace has been shut down, or was called from one of its own subscribers."
        elif self._task and self._calling_run.get() is self._task:
            why = "A workspace cannot be called from its own tools or on_approval. A tool's result becomes a panel."
        elif blocks and self._task and self._program.is_on_its_loop():
            why = "This would block the event loop that arun() needs. Await that first, or use asyncio.to_thread."
        else:
            return asyncio.run_coroutine_threadsafe(work, self._loop)
        work.close()
        raise Problem(why)

    def _wait(self, work: Coroutine[Any, Any, T], stops_the_run: bool = False) -> T:
        """Run the work on the workspace's loop, and block until it has ended."""
        running = self._start(work, blocks=not stops_the_run)
        try:
            with _unwrapping_subscriber_errors():
                return running.result()
        except CancelledError:
            raise Problem(_SHUT_DOWN) from None
        finally:
            running.cancel()  # Ctrl-C stops the work too

    async def _checked(self, work: Callable[[], Awaitable[T]]) -> T:
        """Await the work, and then raise anything that a subscriber raised meanwhile."""
        result = await work()
        self._session.events.check()
        return result

    def _locked(self, work: Callable[[], T]) -> T:
        """Run blocking work under the session's lock, after trying to learn the window."""

        async def run() -> T:
            async with self._session.conversation.lock:
                await self._learn_window()
                return await in_thread(work)

        return self._wait(self._checked(run))

    def _view(self) -> State:
        self._session.deck.catch_up()
        return self._session.deck.view()

    async def _learn_window(self) -> None:
        """Ask the provider for the window, unless it is set. If the provider cannot say, it stays unknown."""
        models = self._session.models
        if models.model and not self._session.settings.window_for(models.model.spec):
            with contextlib.suppress(Problem):
                await models.ready()
            models.configure()

    def _act(self, work: Callable[[Context], Outcome], pin: bool = False) -> str:
        """Run a tool as the user, and return the id of the panel that its last message names, if any."""

        async def run() -> str:
            async with self._session.conversation.lock:
                said = await person_input.act(self._session, work, pin)
                return said[-1].panel

        return self._wait(self._checked(run))

    @property
    def session_id(self) -> str:
        return self._session.conversation.journal.id

    @property
    def context_window_tokens(self) -> int | None:
        return self._locked(lambda: self._session.conversation.state.setup.limits.window)

    @context_window_tokens.setter
    def context_window_tokens(self, tokens: int | None) -> None:
        def change() -> None:
            self._session.project.set("window", tokens)
            self._session.apply_settings()
            self._session.models.configure(learnt={})

        self._locked(change)

    def open(
        self,
        path: str | os.PathLike[str],
        start_line: int | None = None,
        end_line: int | None = None,
        *,
        pin: bool = False,
    ) -> str:
        """Open a file as a panel, and return its id."""
        return self._act(
            partial(reading.open_page, path=os.fspath(path), start_line=start_line, end_line=end_line), pin
        )

    def close(self, id: str, *more: str) -> None:
        """Close panels or turns at once."""
        _, errors = self._locked(lambda: close.close(self._session.deck, (id, *more)))
        if errors:
            raise Problem(" ".join(errors))

    def reopen(self, id: str) -> str:
        """Reopen a closed panel, and return its id."""
        return self._act(lambda context: context.deck.reopen(normal_id(id)))

    def pin(self, id: str) -> None:
        self._act(lambda context: context.deck.pin(id, True))

    def unpin(self, id: str) -> None:
        self._act(lambda context: context.deck.pin(id, False))

    def panels(self) -> list[Element]:
        """Return every element in priority order. Their tokens add up to the next request."""
        return meter.elements(self._locked(self._view))

    def status(self) -> dict[str, object]:
        """Return the status, as `paneldeck status --json` prints it."""
        return meter.status(self._locked(self._view))

    def request(self) -> Request:
        """Return the next request, current and within the budget. `as_chat()` formats it for Chat Completions."""
        conversation = self._session.conversation
        deck = self._session.deck

        def assemble() -> Request:
            if unanswered := conversation.state.unanswered:
                raise Problem(f"The call {unanswered[0].id} has no result yet. add() takes it.")
            deck.catch_up()
            deck.prepare(deck.editor("person"), sending=self._importer.used)
            self._importer.requested = True
            return request_of(conversation.state)

        return self._locked(assemble)

    def add(self, messages: Iterable[Mapping[str, Any]]) -> None:
        """Append messages in the format of Chat Completions or of Anthropic: all, or none. Nothing is run."""
        if isinstance(messages, Mapping | str) or not isinstance(messages, Iterable):
            raise Problem("add() takes a list of messages.")
        self._locked(partial(self._importer.add, list(messages)))

    def subscribe(self, subscriber: Callable[[dict[str, Any]], None]) -> Callable[[], None]:
        """Pass each event to the subscriber, as `--json` prints it. Return the function that unsubscribes.

        The subscriber is called on the workspace's thread. If it raises, the work stops before the next request or
        tool call, and the method that is running raises the same exception.
        """

        def relay(event: Event) -> None:
            subscriber(event.as_dict())

        return self._session.events.subscribe(relay)

    def run(self, task: str) -> Done:
        """Run a task to its end or to a limit. What needs approval is refused, unless `on_approval` allows it."""
        return self._wait(self._run(task, None))

    async def arun(self, task: str) -> Done:
        """Run a task as `run` does, without blocking the caller's event loop.

        If this is cancelled, the work has stopped by the time that it ends.
        """
        running = self._start(self._run(task, asyncio.get_running_loop()))
        try:
            with _unwrapping_subscriber_errors():
                return await asyncio.wrap_future(running)
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller and not caller.cancelling():
                raise Problem(_SHUT_DOWN) from None
            running.cancel()
            if not self._loop.is_closed():
                await asyncio.wrap_future(self._start(self._wait_for_run()))
            raise

    async def _run(self, task: str, caller: asyncio.AbstractEventLoop | None) -> Done:
        if not task.strip():
            raise Problem("The task is empty.")
        if self._running.locked():
            raise Problem("This workspace is running a task already. Wait for it, or open another.")
        async with self._running:
            self._program.loop = caller
            self._task = asyncio.current_task()
            self._calling_run.set(self._task)
            try:
                done = await self._checked(partial(loop.run, self._session, deque([task]), waits_for_alarms=True))
            finally:
                self._task = None
        if done.status == "failed":
            raise Problem(_for_a_program(done.reason))
        return done

    async def _wait_for_run(self) -> None:
        async with self._running:
            pass

    def get_context_window_stats(self) -> dict[str, Any] | None:
        """Return the usage of the latest model call, or None if the provider reported none."""
        return dict(self._program.usage) if self._program.usage else None

    def shutdown(self) -> None:
        """Cancel any run, end the session's processes, and release its journal."""

        async def close() -> None:
            if self._task and not self._task.cancelling():
                self._task.cancel()
            async with self._running, self._session.conversation.lock:
                await self._session.close()

        if not self._loop.is_closed():
            self._wait(close(), stops_the_run=True)
            self._end_loop()

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

"""Runs the session on a thread of its own, so that nothing it does can hold up the screen.

Only frozen values cross: events, snapshots, questions and answers.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.deck import showing
from paneldeck.workspace.events import Event, Notice, Shown, Started
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.ui.snapshot import Snapshot

if TYPE_CHECKING:
    from paneldeck.workspace.commands.line import CommandLine
    from paneldeck.workspace.controller import Controller
    from paneldeck.workspace.session import Session

T = TypeVar("T")


class Display(Protocol):
    """The screen, as the session's thread calls it: always on the screen's own loop."""

    async def approve(self, question: Question) -> Answer: ...

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None: ...

    async def ask_secret(self, question: str) -> str | None: ...

    def take(self, event: Event) -> None: ...

    def update(self, snapshot: Snapshot) -> None: ...

    def give_back(self, text: str) -> None: ...

    def leave(self, error: BaseException | None = None) -> None: ...


class SessionThread(FrontEnd):
    attended = True

    def __init__(self, open_session: Callable[[FrontEnd], Session], opening: Sequence[str] = ()) -> None:
        """`opening` are lines to take as if they had been typed."""
        self._open_session, self._opening = open_session, opening
        self.line: CommandLine | None = None
        self.farewell: list[str] = []  # what the session said as it closed
        self._loop = asyncio.new_event_loop()
        self._ready, self._over = asyncio.Event(), asyncio.Event()
        self._last, self._due = Snapshot(), False
        self._thread: threading.Thread | None = None

    @property
    def controller(self) -> Controller | None:
        return self.line.controller if self.line else None

    def start(self, display: Display) -> None:
        self._display, self._display_loop = display, asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(self._serve(),), daemon=True)
        self._thread.start()

    def _to_display(self, call: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the screen has gone
            self._display_loop.call_soon_threadsafe(call, *arguments)

    async def _serve(self) -> None:
        try:
            from paneldeck.workspace.commands.line import CommandLine
            from paneldeck.workspace.controller import Controller
            from paneldeck.workspace.ui import markdown

            self.line = CommandLine(controller := Controller(self._open_session(self)))
            controller.start()
            controller.spawn(self.line.begin(self._opening))
            self._ready.set()
            self._loop.run_in_executor(None, markdown.rows_of, "```python\nwarm\n```", 80)
            await self._over.wait()
            await controller.close()
        except Exception as error:
            self._to_display(self._display.leave, error)

    def give_back(self, text: str) -> None:
        self._to_display(self._display.give_back, text)

    def take(self, event: Event) -> None:
        if self._over.is_set() and isinstance(event, Notice):
            self.farewell.append(event.text)
        self._to_display(self._display.take, event)
        if isinstance(event, Started):
            self._replay()

    def _replay(self) -> None:
        from paneldeck.workspace.store.replay import past_events

        for event in past_events(self.controller.session.conversation.journal) if self.controller else ():
            self._to_display(self._display.take, event)
        self.changed()

    def changed(self) -> None:
        if not self._due:
            self._due = True
            self._loop.call_soon_threadsafe(self._publish)

    def _publish(self) -> None:
        self._due = False
        if self.controller and self.controller.quitting:
            self._to_display(self._display.leave)
        elif self.controller and (snapshot := Snapshot.of(self.controller)) != self._last:
            self._last = snapshot
            self._to_display(self._display.update, snapshot)

    def call(self, action: Callable[[CommandLine], object]) -> None:
        """Calls made before the session is open wait for it, in order."""

        async def run() -> None:
            await self._ready.wait()
            assert self.line
            action(self.line)

        asyncio.run_coroutine_threadsafe(run(), self._loop)

    async def _on_session(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def element(self, id: str) -> Shown:
        """What the model gets of an element."""
        return await self._on_session(self._element(id))

    async def _element(self, id: str) -> Shown:

        assert self.controller
        session = self.controller.session
        try:
            return await in_thread(lambda: showing.element(session.deck, session.conversation.shown, id))
        except Problem as problem:
            return Shown(str(problem))

    async def price(self, what: str) -> str:
        """What closing it would free and re-bill."""
        return await self._on_session(self._price(what))

    async def _price(self, what: str) -> str:
        from paneldeck.workspace.commands.panels import price_of

        if self.controller is None or self.controller.busy:
            return "The price shows once the work has paused." if self.controller and self.controller.working else ""
        session = self.controller.session
        try:
            async with session.conversation.lock:
                return await in_thread(lambda: price_of(session, what))
        except Problem as problem:
            return str(problem)

    async def _on_display(self, asking: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, self._display_loop))

    async def approve(self, question: Question) -> Answer:
        return await self._on_display(self._display.approve(question))

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        return await self._on_display(self._display.ask(question, options))

    async def ask_secret(self, question: str) -> str | None:
        return await self._on_display(self._display.ask_secret(question))

    def close(self) -> None:
        if self._thread:
            self._loop.call_soon_threadsafe(self._over.set)
            self._thread.join(15)

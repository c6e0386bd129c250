"""The thread on which the session runs, so that nothing the session does can hold up the screen.

Only frozen values pass between the threads: events, snapshots, questions and answers.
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
from paneldeck.workspace.events import Event, Notice, Rewound, Shown, Started
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.ui.dialog import Dialog
from paneldeck.workspace.ui.snapshot import Snapshot

if TYPE_CHECKING:
    from paneldeck.workspace.commands.line import CommandLine
    from paneldeck.workspace.controller import Controller
    from paneldeck.workspace.session import Session

T = TypeVar("T")
_CLOSE_SECONDS = 15  # how long `close` waits for the session


class Display(Protocol):
    """What the session's thread needs of the screen. Every method is called on the screen's own event loop."""

    dialog: Dialog

    def take(self, event: Event) -> None: ...

    def update(self, snapshot: Snapshot) -> None: ...

    def restore_draft(self, text: str) -> None: ...

    def copy(self, text: str) -> None: ...

    def leave(self, error: BaseException | None = None) -> None: ...


class SessionThread(FrontEnd):
    """The session's front end. It passes events, snapshots and questions to the screen, and calls the other way."""

    attended = True

    def __init__(self, open_session: Callable[[FrontEnd], Session], opening: Sequence[str] = ()) -> None:
        """Prepare the thread. The lines in `opening` are submitted first, as if the user had typed them."""
        self._open_session = open_session
        self._opening = opening
        self.line: CommandLine | None = None  # None until the session is open
        self.farewell: list[str] = []  # what the session said as it closed
        self._loop = asyncio.new_event_loop()
        self._ready = asyncio.Event()
        self._stopping = asyncio.Event()
        self._last_snapshot = Snapshot()
        self._publish_scheduled = False
        self._thread: threading.Thread | None = None

    @property
    def controller(self) -> Controller | None:
        return self.line.controller if self.line else None

    def start(self, display: Display) -> None:
        """Start the thread and open the session on it. Call this on the screen's event loop."""
        self._display = display
        self._display_loop = asyncio.get_running_loop()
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

            controller = Controller(self._open_session(self))
            self.line = CommandLine(controller)
            controller.start()
            controller.spawn(self.line.begin(self._opening))
            self._ready.set()
            # Load the Markdown parser and a lexer before the first reply needs them.
            self._loop.run_in_executor(None, markdown.rows_of, "```python\nwarm\n```", 80)
            await self._stopping.wait()
            await controller.close()
        except Exception as error:
            self._to_display(self._display.leave, error)

    def restore_draft(self, text: str) -> None:
        self._to_display(self._display.restore_draft, text)

    def copy(self, text: str) -> None:
        self._to_display(self._display.copy, text)

    def take(self, event: Event) -> None:
        if self._stopping.is_set() and isinstance(event, Notice):
            self.farewell.append(event.text)
        self._to_display(self._display.take, event)
        if isinstance(event, Started):
            self._replay()
        elif isinstance(event, Rewound) and not event.undone:
            self._redraw_from(event.turns[0])

    def _redraw_from(self, turn: int) -> None:
        """Send the screen the turns that /redo has brought back. After a resume, it has never seen them."""
        from paneldeck.workspace.store.replay import events_since

        assert self.controller
        for event in events_since(self.controller.session.conversation.journal, turn):
            self._to_display(self._display.take, event)

    def _replay(self) -> None:
        """Send the journal's past events to the screen, so that a resumed session shows its conversation."""
        from paneldeck.workspace.store.replay import past_events

        if self.controller:
            for event in past_events(self.controller.session.conversation.journal):
                self._to_display(self._display.take, event)
        self.changed()

    def changed(self) -> None:
        if not self._publish_scheduled:
            self._publish_scheduled = True
            self._loop.call_soon_threadsafe(self._publish)

    def _publish(self) -> None:
        """Send the screen a new snapshot if anything has changed, or tell it to leave if the session is quitting."""
        self._publish_scheduled = False
        if not self.controller:
            return
        if self.controller.quitting:
            self._to_display(self._display.leave)
            return
        snapshot = Snapshot.of(self.controller)
        if snapshot != self._last_snapshot:
            self._last_snapshot = snapshot
            self._to_display(self._display.update, snapshot)

    def call(self, action: Callable[[CommandLine], object]) -> None:
        """Run the action on the session's thread, without waiting. Actions queue until the session is open."""

        async def run() -> None:
            await self._ready.wait()
            assert self.line
            action(self.line)

        asyncio.run_coroutine_threadsafe(run(), self._loop)

    async def _on_session(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def element(self, id: str) -> Shown:
        """Return the text that the model gets for an element."""
        return await self._on_session(self._element(id))

    async def _element(self, id: str) -> Shown:
        from paneldeck.workspace.deck import showing

        assert self.controller
        session = self.controller.session
        try:
            return await in_thread(lambda: showing.element(session.deck, session.conversation.shown, id))
        except Problem as problem:
            return Shown(str(problem))

    async def price(self, what: str) -> str:
        """Return a sentence on what closing `what` would free and re-bill."""
        return await self._on_session(self._price(what))

    async def _price(self, what: str) -> str:
        from paneldeck.workspace.commands.panels import price_of

        if self.controller and self.controller.working:
            return "The price shows when the agent pauses."
        if self.controller is None or self.controller.busy:
            return ""
        session = self.controller.session
        try:
            async with session.conversation.lock:
                return await in_thread(lambda: price_of(session.deck, what))
        except Problem as problem:
            return str(problem)

    async def _on_display(self, asking: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, self._display_loop))

    async def approve(self, question: Question) -> Answer:
        return await self._on_display(self._display.dialog.approve(question))

    async def confirm(self, question: Question) -> Answer:
        return await self._on_display(self._display.dialog.approve(question, from_command=True))

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        return await self._on_display(self._display.dialog.ask(question, options))

    async def ask_secret(self, question: str) -> str | None:
        return await self._on_display(self._display.dialog.ask_secret(question))

    def close(self) -> None:
        if self._thread:
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join(_CLOSE_SECONDS)

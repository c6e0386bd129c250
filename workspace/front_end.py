"""What a session needs of whoever it works for: the full screen, the plain REPL, `-p`, the API or an editor."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Iterable, Sequence

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.events import Event, Notice

Subscriber = Callable[[Event], None]


class FrontEnd:
    """The base of all front ends, which shows nothing and answers no question.

    Every method is called on the session's event loop.
    """

    attended = False  # whether a user is there, who can answer and wants to see diffs
    no_answer = "No answer. Decide for yourself, and say so."  # what the model is told of an unanswered question

    def take(self, event: Event) -> None:
        """Show an event."""

    def changed(self) -> None:
        """Redraw whatever shows the state, the queue or whether work is under way."""

    def restore_draft(self, text: str) -> None:
        """Hand an undelivered message back to the user who typed it."""

    def copy(self, text: str) -> None:
        """Put text on the user's clipboard, or raise `Problem` if that is out of reach."""
        raise Problem("Nothing was copied: the clipboard can be reached only from a terminal.")

    async def approve(self, question: Question) -> Answer:
        """Ask whether the agent's work may go ahead."""
        return Answer("no", cause="it needs approval, and nobody is here to give it")

    async def confirm(self, question: Question) -> Answer:
        """Ask for a yes or a no on behalf of one of the user's commands. Dismissing it must not stop the agent."""
        return await self.approve(question)

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        """Ask for one of the options, or for other words. Return None if there is no answer."""
        return None

    async def ask_secret(self, question: str) -> str | None:
        """Ask for words that are neither shown nor kept."""
        return None


class SubscriberFailed(Problem):
    def __init__(self, what: str, error: Exception) -> None:
        super().__init__(f"{what}: {type(error).__name__}: {error}")
        self.error = error


class EventBus:
    """Passes events from any thread to the front end and the other subscribers, in order, on the event loop.

    A subscriber's exception never unwinds the code that emitted the event. It is kept until `check` is called,
    where the work can stop with nothing half done.
    """

    def __init__(self, front: FrontEnd, parent: EventBus | None = None) -> None:
        """Start on the running event loop. What a `parent` has said once is not said again."""
        self.front = front
        self._subscribers: list[Subscriber] = [front.take]
        self._said: set[str] = parent._said if parent else set()
        self._loop = asyncio.get_running_loop()
        self._thread = threading.current_thread()
        self._failure: SubscriberFailed | None = None
        self._dismissed = False

    @property
    def subscribed(self) -> bool:
        """Whether anyone listens beside the front end."""
        return len(self._subscribers) > 1

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Add a subscriber, and return the function that removes it."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    def emit(self, event: Event) -> None:
        self._on_loop(lambda: self._deliver(event))

    def notice(self, text: str, once: bool = False) -> None:
        if not once or self.take_unsaid([text]):
            self.emit(Notice(text))

    def take_unsaid(self, texts: Iterable[str]) -> list[str]:
        """Return the texts that have not been said before, and count them as said."""
        unsaid = [text for text in dict.fromkeys(texts) if text not in self._said]
        self._said.update(unsaid)
        return unsaid

    def changed(self) -> None:
        self._on_loop(self.front.changed)

    def _on_loop(self, call: Callable[[], None]) -> None:
        if threading.current_thread() is self._thread:
            call()
        else:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(call)

    def _deliver(self, event: Event) -> None:
        if self._dismissed:
            return
        for subscriber in tuple(self._subscribers):
            try:
                subscriber(event)
            except Exception as error:
                logging.getLogger("paneldeck").debug("A subscriber failed", exc_info=True)
                self.fail(SubscriberFailed(f"A subscriber failed on a `{event.type}` event", error))

    def fail(self, failure: SubscriberFailed) -> None:
        self._failure = self._failure or failure

    def check(self) -> None:
        """Raise the first failure of a subscriber since the last check."""
        failure = self._failure
        self._failure = None
        if failure:
            raise failure

    def dismiss(self) -> None:
        """End every subscription, so that nothing that a closed session still emits is delivered."""
        self._dismissed = True

"""Puts a reply together from a stream's events. Each wire format has its own reader."""

from __future__ import annotations

from typing import Literal

from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.providers.faults import Retryable, says, words_of
from paneldeck.workspace.providers.model import OnDelta
from paneldeck.workspace.providers.transport import Json

Stop = Literal["end", "length", "refusal", "paused"]
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)  # what a reader raises on nonsense


class Reader:
    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self.usage: Usage | None = None  # so far, which is paid for even if the reply fails
        self.model = ""  # by the server's account
        self.remark = ""  # for the person, such as the grounds of a refusal
        self.begun = self.calling = False  # the second by the reason for which it ended
        self.done = False  # the server has said that nothing is missing
        self.reason: object = None  # for which the reply ended, in the server's word
        self.lacks_reason = False  # the stream closed in good order without one, so the reply may have been cut short
        self.last_words = ""  # outside the format, as a gateway gives when the server behind it has failed

    def add(self, event: Json) -> bool:
        """Gives whether the event was more than a keep-alive."""
        raise NotImplementedError

    def reply(self) -> Reply:
        raise NotImplementedError

    def overhear(self, data: Json | str) -> None:
        if data and not says(r"\b(ping|keep.?alive|heartbeat)\b", words := words_of(data)):
            self.last_words = words

    def _stop_for(self, reason: object, known: dict[str, Stop]) -> Stop:
        """Only a reason that is known to be good ends a reply."""
        if reason is None:
            raise Retryable(f"The reply stopped before its end{self.last_words and ': '}{self.last_words}.")
        if (stop := known.get(str(reason).lower().partition(":")[0])) is None:
            raise Retryable(f"The reply failed: the server ended it with {str(reason)[:100]!r}.")
        return stop

    def _piece(self, channel: Literal["text", "reasoning"], text: object) -> str:
        if not isinstance(text, str):
            raise TypeError(f"{channel} is no string")
        self._on_delta(channel, text)
        return text

"""The base class for assembling a reply from a stream's events. Each wire format has its own reader."""

from __future__ import annotations

from typing import Literal

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.providers.error_classification import error_message
from paneldeck.workspace.providers.faults import Retryable, matches
from paneldeck.workspace.providers.model import OnDelta

Stop = Literal["end", "length", "refusal", "paused"]
# A provider's own limits on a reply, by finish reason. The reply is paid for, and would meet the limit again.
_LIMITS = {
    "reasoning_deadline_exceeded": "The reply reached the provider's deadline for reasoning. A lower effort may help.",
    "max_messages": "The reply reached the provider's limit on messages. Ask for less at a time.",
}
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)  # what a reader raises on nonsense


class Reader:
    """The state of one reply while its events arrive."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self.usage: Usage | None = None  # so far, which is paid for even if the reply fails
        self.model = ""  # the model's name, as the server reports it
        self.remark = ""  # a notice for the user, such as the grounds of a refusal
        self.begun = False  # an event other than a keep-alive has arrived
        self.calling = False  # the finish reason says that the reply calls tools
        self.done = False  # the server has said that the reply is complete
        self.reason: object = None  # the finish reason, as the server sent it
        self.lacks_reason = False  # the stream closed cleanly without one, so the reply may have been cut short
        self.stray_message = ""  # data outside the format, which a gateway sends when the server behind it has failed

    def add(self, event: Json) -> bool:
        """Add an event to the reply, and return whether it was more than a keep-alive."""
        raise NotImplementedError

    def reply(self) -> Reply:
        """Return the assembled reply. Raise `Retryable` if the stream did not end properly."""
        raise NotImplementedError

    def add_stray_data(self, data: Json | str) -> None:
        """Keep data that is outside the format in `stray_message`, unless it is a keep-alive."""
        if not data:
            return
        message = error_message(data)
        if not matches(r"\b(ping|keep.?alive|heartbeat)\b", message):
            self.stray_message = message

    def _stop_for(self, reason: object, known: dict[str, Stop]) -> Stop:
        """Translate the server's finish reason. Raise `Retryable` if it is missing or not among the `known`."""
        if reason is None:
            detail = f": {self.stray_message}" if self.stray_message else ""
            raise Retryable(f"The reply stopped before its end{detail}.")
        name = str(reason).lower().partition(":")[0]
        if name in _LIMITS:
            self.remark = _LIMITS[name]
            return "length"
        stop = known.get(name)
        if stop is None:
            raise Retryable(f"The reply failed: the server ended it with {str(reason)[:100]!r}.")
        return stop

    def _emit(self, channel: Literal["text", "reasoning"], text: object) -> str:
        """Pass a piece of the reply to `on_delta`, and return it. Raise `TypeError` unless it is a string."""
        if not isinstance(text, str):
            raise TypeError(f"{channel} is not a string")
        self._on_delta(channel, text)
        return text

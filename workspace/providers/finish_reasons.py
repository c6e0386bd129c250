"""Tells a reply that was cut short from a whole one whose server never sends a finish reason.

Both are a stream that closes in good order with no reason in it, so only the server's other replies can tell.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from enum import Enum, auto

from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.providers.faults import InDoubt, Retryable

_CUT = "The reply stopped before its end: it had no finish reason."


class _Behaviour(Enum):
    UNKNOWN = auto()
    MISSED_ONCE = auto()
    SENDS = auto()
    OMITS = auto()


class FinishReasons:
    """What one server's replies have shown about whether it sends finish reasons."""

    def __init__(self) -> None:
        self._behaviour = _Behaviour.UNKNOWN

    def saw_one(self) -> None:
        """Record that a reply had a finish reason."""
        self._behaviour = _Behaviour.SENDS

    async def check_missing(self, reply: Reply, ask_for_a_word: Callable[[], Awaitable[None]]) -> None:
        """Accept a reply that has no finish reason, or raise `Retryable`.

        The first such reply is tried again. After a second, the server is asked for an answer too short to be cut.
        Only if that has no reason either, and no other reply has had one, is the server taken never to send them.
        """
        if self._behaviour is _Behaviour.UNKNOWN:
            self._behaviour = _Behaviour.MISSED_ONCE
            raise InDoubt(_CUT)
        if self._behaviour is _Behaviour.MISSED_ONCE:
            await ask_for_a_word()  # which calls `saw_one` if it gets a reason
        if self._behaviour is _Behaviour.SENDS:
            raise Retryable(_CUT)
        self._behaviour = _Behaviour.OMITS
        if reply.stop == "end" and any(call.fault for call in reply.calls):
            raise Retryable("The reply stopped in the middle of a tool call.")

"""Spells a request's body as JSON. It mostly extends the last one, so the messages that they share are spelt once."""

from __future__ import annotations

import operator
from collections.abc import Mapping

import msgspec


class BodyEncoder:
    """A message must not be changed in place once it has been given."""

    def __init__(self) -> None:
        self._messages: list[object] = []
        self._spelt: list[msgspec.Raw] = []

    def encode(self, body: Mapping[str, object]) -> bytes:
        key = "input" if "input" in body else "messages"
        if not isinstance(messages := body.get(key), list):
            return msgspec.json.encode(body)
        shared = [*map(operator.eq, messages, self._messages), False].index(False)
        self._spelt[shared:] = [msgspec.Raw(msgspec.json.encode(message)) for message in messages[shared:]]
        self._messages = messages
        return msgspec.json.encode({**body, key: self._spelt})

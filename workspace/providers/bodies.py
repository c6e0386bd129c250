"""Spells a request's body as JSON. Its lists mostly extend the last one's, and what they share is spelt once."""

from __future__ import annotations

import operator
from collections.abc import Mapping

import msgspec


class BodyEncoder:
    """Nothing in a body may be changed in place once it has been given."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[list[object], list[msgspec.Raw]]] = {}

    def encode(self, body: Mapping[str, object]) -> bytes:
        lists = {key: self._spelt(key, value) for key, value in body.items() if isinstance(value, list)}
        return msgspec.json.encode({**body, **lists})

    def _spelt(self, key: str, items: list[object]) -> list[msgspec.Raw]:
        before, spelt = self._last.get(key, ([], []))
        shared = [*map(operator.eq, items, before), False].index(False)
        spelt = spelt[:shared] + [msgspec.Raw(msgspec.json.encode(item)) for item in items[shared:]]
        self._last[key] = items, spelt
        return spelt

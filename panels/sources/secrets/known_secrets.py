"""Finds known secrets in a text, in one pass however many they are."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from paneldeck.panels.sources.secrets.secret_files import Secret
from paneldeck.panels.sources.secrets.secret_shapes import Span

_MAX_UNINDEXED = 300  # this many values are searched for one by one, and the rest through an index
_SHORT_VALUE_CHARS = 10  # a shorter value counts only as a whole word
_LOOK_BEHIND_CHARS = 300  # how far before a value its name may start
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]+")
_SEPARATORS = " \t=:\"'"  # what may stand between a name and its value


class KnownSecrets:
    """A set of secrets, prepared for searching."""

    def __init__(self, secrets: Collection[Secret] = ()) -> None:
        # For each value, the names that it must follow to be a secret. With "" among them, it is one anywhere.
        self._names: dict[str, set[str]] = {}
        for value, after in secrets:
            self._names.setdefault(value, set()).add(after)
        self._unindexed: list[str] = []
        # The other values by their longest run of letters and digits, each with that run's offset in the value.
        self._by_run: dict[str, list[tuple[int, str]]] = {}
        for number, value in enumerate(sorted(self._names, key=len)):
            run = _longest_run(value) if number >= _MAX_UNINDEXED else None
            if run:
                self._by_run.setdefault(run[0], []).append((run.start(), value))
            else:
                self._unindexed.append(value)

    def _occurrences(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield the offset and the value for each occurrence of a known value."""
        for value in self._unindexed:
            start = text.find(value)
            while start >= 0:
                yield start, value
                start = text.find(value, start + len(value))
        if not self._by_run:
            return
        for run in _ALPHANUMERIC_RUN.finditer(text):
            for offset, value in self._by_run.get(run[0], ()):
                start = run.start() - offset
                if start >= 0 and text.startswith(value, start):
                    yield start, value

    def spans_in(self, text: str) -> Iterator[Span]:
        """Yield the span of each known secret in the text.

        A value that is short, or that must follow a name, counts only as a whole word. Longer words are left alone.
        """
        for start, value in self._occurrences(text):
            end = start + len(value)
            names = self._names[value]
            needs_name = "" not in names
            if (needs_name or len(value) < _SHORT_VALUE_CHARS) and not _is_whole_word(text, start, end):
                continue
            if not needs_name or _follows_name(text, start, names):
                yield start, end


def _longest_run(value: str) -> re.Match[str] | None:
    return max(_ALPHANUMERIC_RUN.finditer(value), key=lambda run: len(run[0]), default=None)


def _is_whole_word(text: str, start: int, end: int) -> bool:
    neighbours = text[max(0, start - 1) : start] + text[end : end + 1]
    return not _ALPHANUMERIC_RUN.search(neighbours)


def _follows_name(text: str, start: int, names: Collection[str]) -> bool:
    before = text[max(0, start - _LOOK_BEHIND_CHARS) : start]
    return before.rstrip(_SEPARATORS).endswith(tuple(names))

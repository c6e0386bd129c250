"""Finds known secrets in a text, in one pass however many they are."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from paneldeck.panels.sources.secrets.secret_files import Secret
from paneldeck.panels.sources.secrets.secret_shapes import Span

_FEW, _SHORT = 300, 10
_RUN = re.compile(r"[A-Za-z0-9]+")
_BETWEEN = " \t=:\"'"  # a name and its value


class KnownSecrets:
    def __init__(self, secrets: Collection[Secret] = ()) -> None:
        self._names: dict[str, set[str]] = {}
        for value, after in secrets:
            self._names.setdefault(value, set()).add(after)
        self._sought: list[str] = []
        self._by_run: dict[str, list[tuple[int, str]]] = {}  # many are indexed by their longest run of letters
        for number, value in enumerate(sorted(self._names, key=len)):
            if number >= _FEW and (run := max(_RUN.finditer(value), key=lambda run: len(run[0]), default=None)):
                self._by_run.setdefault(run[0], []).append((run.start(), value))
            else:
                self._sought.append(value)

    def _occurrences(self, text: str) -> Iterator[tuple[int, str]]:
        for value in self._sought:
            at = -1
            while (at := text.find(value, at + len(value) if at >= 0 else 0)) >= 0:
                yield at, value
        for run in _RUN.finditer(text) if self._by_run else ():
            for offset, value in self._by_run.get(run[0], ()):
                if run.start() >= offset and text.startswith(value, run.start() - offset):
                    yield run.start() - offset, value

    def spans_in(self, text: str) -> Iterator[Span]:
        """A short value counts only as a whole word, so that it leaves longer words alone."""
        for at, value in self._occurrences(text):
            names, end = self._names[value], at + len(value)
            if len(value) < _SHORT or "" not in names:
                if _RUN.search(text[max(0, at - 1) : at] + text[end : end + 1]):
                    continue
            if "" in names or text[max(0, at - 300) : at].rstrip(_BETWEEN).endswith(tuple(names)):
                yield at, end

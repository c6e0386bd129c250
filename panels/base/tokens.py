"""Counts o200k tokens, offline. Any string can be counted, and special-token text is ordinary text."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from paneldeck.panels.base.text import without_surrogates

if TYPE_CHECKING:
    import splintr

_WORD = re.compile(r" [!-~]")  # no token holds two of these
_MAX_CHARS_PER_TOKEN = 20  # text with this many characters for each token allowed is assumed not to fit


@functools.cache
def _tokenizer() -> splintr.AnyTokenizer:
    import splintr

    return splintr.Tokenizer.from_pretrained("o200k_base")


def load_in_background() -> None:
    """Build the tokenizer's tables on a thread while the program is being imported. That saves a launch 130 ms."""

    def load() -> None:
        _tokenizer().encode_batch(["xqzvw"])  # a rare word needs every table, and only a batch lets go of the GIL

    threading.Thread(target=load).start()


def count(text: str) -> int:
    if not text:
        return 0
    return len(_tokenizer().encode_ordinary(without_surrogates(text)))


def lines_within(lines: Iterable[str], tokens: int) -> int:
    """Return how many of the first lines fit in `tokens`, each with its newline."""
    taken = 0
    for line in lines:
        tokens -= count(line + "\n")
        if tokens < 0:
            break
        taken += 1
    return taken


def fits(text: str, tokens: int) -> bool:
    """Tell whether the text is within `tokens`. Text that is plainly short or plainly long is not counted."""
    if len(text) <= tokens and text.isascii():
        return True
    if len(text) >= tokens * _MAX_CHARS_PER_TOKEN or len(_WORD.findall(text)) > tokens:
        return False
    return count(text) <= tokens

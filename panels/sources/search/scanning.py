"""Finds the lines of one file that match a pattern. A file of any size is read in blocks."""

from __future__ import annotations

import io
import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from paneldeck.panels.base.text import around, split_lines, without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode, encoding_of
from paneldeck.panels.sources.search.patterns import Pattern

BLOCK_BYTES = 4_000_000
_SAMPLE_BYTES, _MATCH_SECONDS = 4_096, 5


class Line(NamedTuple):
    number: int
    text: str  # masked, and cut round the match if it is long
    hit: bool


def _blocks(path: Path, name: str) -> Iterator[str]:
    """Each ends with a whole line."""
    with disk.opened(path, name) as file:
        if b"\0" in (sample := file.read(_SAMPLE_BYTES)):
            encoding_of(sample, name)  # a binary file is refused before the rest is read
        if os.fstat(file.fileno()).st_size <= BLOCK_BYTES:
            yield decode(sample + file.read(BLOCK_BYTES), name).text.replace("\r\n", "\n")
            return
        first = sample + file.read(BLOCK_BYTES - len(sample))
        encoding = encoding_of(first if b"\0" in sample else first.rpartition(b"\n")[0] or sample, name)
        file.seek(0)
        with io.TextIOWrapper(file, encoding, "replace", newline="\n") as text:
            while block := text.read(BLOCK_BYTES):
                yield (block + text.readline(disk.MAX_BYTES * 4)).removeprefix("\ufeff").replace("\r\n", "\n")


def _hits(pattern: Pattern, lines: list[str]) -> dict[int, int]:
    """Where the match starts, by the line's index. Only a pattern that spells a line break can span lines."""
    search = pattern.expression.search
    if "\n" not in pattern.text and r"\n" not in pattern.text.replace("\\\\", "").replace(r"[^\n]", ""):
        return {n: match.start() for n, line in enumerate(lines) if (match := search(line, timeout=_MATCH_SECONDS))}
    text, hits, index, counted = "\n".join([*lines, ""]), dict[int, int](), 0, 0
    for match in pattern.expression.finditer(text, timeout=_MATCH_SECONDS, concurrent=True):
        index, counted = index + text.count("\n", counted, match.start()), match.start()
        hits |= dict.fromkeys(range(index, index + match[0].removesuffix("\n").count("\n") + 1), 0)
    return hits


def scan(path: Path, name: str, pattern: Pattern, context: int, mask: Callable[[str], str]) -> Iterator[list[Line]]:
    """For each block, the lines that match and `context` lines round them."""
    number, due, before = 0, 0, deque[Line](maxlen=context)
    for block in _blocks(path, name):
        found: list[Line] = []
        block = block if "\n" in block else block.replace("\r", "\n")
        block = mask(block) if pattern.masked else block
        if not due and not pattern.expression.search(block, timeout=_MATCH_SECONDS, concurrent=True):
            number += block.count("\n")
            before.clear()
            yield found
            continue
        lines = split_lines(mask(block))
        hits = _hits(pattern, lines)
        for index, text in enumerate(lines):
            number += 1
            if index in hits or due or context:
                line = Line(number, without_surrogates(around(text, hits.get(index, 0))), index in hits)
                if line.hit or due:
                    found += [*before, line]
                    before.clear()
                    due = context if line.hit else due - 1
                else:
                    before.append(line)
        yield found

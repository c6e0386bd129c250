"""Lays text out in terminal cells. Whatever comes in is drawn as text, at its real width."""

from __future__ import annotations

import re
from collections.abc import Iterable

from prompt_toolkit.utils import get_cwidth

from paneldeck.panels.base.text import visible

Row = list[tuple[str, str]]
# Terminals disagree on how wide these make the emoji before them.
_JOINERS = dict.fromkeys([0xFE0F, 0x200D, *range(0x1F3FB, 0x1F400)]) | {0x2028: 32, 0x2029: 32}
_WORDS = re.compile(r" +|[^ ]+")
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def drawable(text: str) -> str:
    return visible(text).translate(_JOINERS).expandtabs(4)


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def row_width(row: Row) -> int:
    return sum(width_of(text) for _, text in row)


def _head(text: str, width: int) -> str:
    if text[:width].isascii():
        return text[:width]
    for end, character in enumerate(text):
        if (width := width - get_cwidth(character)) < 0:
            return text[:end]
    return text


def clipped(text: str, width: int, keep_end: bool = False) -> str:
    text = drawable(text[-2000:] if keep_end else text[:2000]).replace("\n", "↵")
    if width_of(text) <= width or width < 1:
        return text if width > 0 else ""
    return "…" + _head(text[::-1], width - 1)[::-1] if keep_end else _head(text, width - 1) + "…"


def padded(row: Row, width: int, style: str = "") -> Row:
    return [*row, (style, " " * max(0, width - row_width(row)))]


def wrapped(line: Iterable[tuple[str, str]], width: int, words: bool = True) -> list[Row]:
    """One line of drawable fragments, broken between words or, for code, anywhere."""
    width = max(2, width)
    rows: list[Row] = [[]]
    room = width
    for style, text in line:
        for piece in _WORDS.findall(text) if words else [text]:
            size = width_of(piece)
            if words and room < size <= width and rows[-1]:
                rows.append([])
                room = width
                if piece.isspace():
                    continue
            while size > room:
                head = _head(piece, room)
                rows[-1].append((style, head))
                rows.append([])
                piece, size, room = piece[len(head) :], size - width_of(head), width
            rows[-1].append((style, piece))
            room -= size
    return rows


def paragraphs(text: str, style: str, width: int, words: bool = True) -> list[Row]:
    return [row for line in drawable(text).split("\n") for row in wrapped([(style, line)], width, words)]


def hanging(rows: list[Row], first: tuple[str, str], rest: tuple[str, str] | None = None) -> list[Row]:
    rest = rest or ("", " " * width_of(first[1]))
    return [[rest if number else first, *row] for number, row in enumerate(rows)]


def bar(share: float, width: int) -> str:
    """To an eighth of a cell. Anything above nothing shows."""
    eighths = min(width * 8, max(int(share > 0), round(share * width * 8)))
    return ("█" * (eighths // 8) + _EIGHTHS[eighths % 8].strip()).ljust(width)


def short(number: int) -> str:
    if number < 1_000:
        return str(number)
    scaled, unit = (number / 1e3, "k") if number < 999_500 else (number / 1e6, "M")
    return f"{scaled:.{int(scaled < 99.95)}f}".removesuffix(".0") + unit

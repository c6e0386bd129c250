"""Text layout in terminal cells. Any input is drawn as text, never as control codes, and measured at its real width."""

from __future__ import annotations

import re
from collections.abc import Iterable

from prompt_toolkit.utils import get_cwidth

from paneldeck.panels.base.text import visible

Row = list[tuple[str, str]]  # one line of the screen, as fragments of (style, text)
# The emoji selector, the joiner and the skin tones. Terminals disagree on how wide they make the emoji before them.
_EMOJI_MODIFIERS = [0xFE0F, 0x200D, *range(0x1F3FB, 0x1F400)]
_LINE_SEPARATORS = [0x2028, 0x2029]
_REPLACEMENTS = dict.fromkeys(_EMOJI_MODIFIERS) | dict.fromkeys(_LINE_SEPARATORS, " ")
_MAX_CLIPPED_CHARS = 2000  # `clipped` looks at no more of a text than this
_WORDS = re.compile(r" +|[^ ]+")
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def drawable(text: str) -> str:
    """Return the text in a form that is safe to draw and has a predictable width."""
    return visible(text).translate(_REPLACEMENTS).expandtabs(4)


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def row_width(row: Row) -> int:
    return sum(width_of(text) for _, text in row)


def text_of(row: Row) -> str:
    return "".join(text for _, text in row)


def _head(text: str, width: int) -> str:
    """Return the longest start of the text that fits in `width` cells."""
    if text[:width].isascii():
        return text[:width]
    used = 0
    for end, character in enumerate(text):
        used += get_cwidth(character)
        if used > width:
            return text[:end]
    return text


def clipped(text: str, width: int, keep_end: bool = False) -> str:
    """Return the text as one line of at most `width` cells, with "…" where it was cut."""
    if width < 1:
        return ""
    text = text[-_MAX_CLIPPED_CHARS:] if keep_end else text[:_MAX_CLIPPED_CHARS]
    text = drawable(text).replace("\n", "↵")
    if width_of(text) <= width:
        return text
    if keep_end:
        return "…" + _head(text[::-1], width - 1)[::-1]
    return _head(text, width - 1) + "…"


def padded(row: Row, width: int, style: str = "") -> Row:
    return [*row, (style, " " * max(0, width - row_width(row)))]


def wrapped(line: Iterable[tuple[str, str]], width: int, words: bool = True) -> list[Row]:
    """Break a line of drawable fragments into rows: between words, or anywhere if `words` is false, as for code."""
    width = max(2, width)
    rows: list[Row] = [[]]
    room = width
    for style, text in line:
        pieces = _WORDS.findall(text) if words else [text]
        for piece in pieces:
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
                piece = piece[len(head) :]
                size -= width_of(head)
                room = width
            rows[-1].append((style, piece))
            room -= size
    return rows


def paragraphs(text: str, style: str, width: int, words: bool = True) -> list[Row]:
    """Wrap each line of a text, all in one style."""
    return [row for line in drawable(text).split("\n") for row in wrapped([(style, line)], width, words)]


def hanging(rows: list[Row], first: tuple[str, str], rest: tuple[str, str] | None = None) -> list[Row]:
    """Prefix the first row with `first` and the others with `rest`, which by default is spaces of the same width."""
    rest = rest or ("", " " * width_of(first[1]))
    return [[rest if number else first, *row] for number, row in enumerate(rows)]


def bar(share: float, width: int) -> str:
    """Draw a bar that fills `share` of the width, to an eighth of a cell. Any share above zero is visible."""
    least = 1 if share > 0 else 0
    eighths = min(width * 8, max(least, round(share * width * 8)))
    full_cells, remainder = divmod(eighths, 8)
    return ("█" * full_cells + _EIGHTHS[remainder].strip()).ljust(width)


def short(number: int) -> str:
    """Format a number in few characters, such as 950, 12.5k or 1M."""
    if number < 1_000:
        return str(number)
    scaled, unit = (number / 1e3, "k") if number < 999_500 else (number / 1e6, "M")
    decimals = 1 if scaled < 99.95 else 0
    return f"{scaled:.{decimals}f}".removesuffix(".0") + unit

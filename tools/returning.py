"""Brings back the lines of a file that policy closed as idle, when the model uses that file again."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from paneldeck.panels.base import ranges
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.file import File
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.tools.context import Context


def idle_part(context: Context, name: str) -> File | None:
    """Return the file's last panel, with `idle` set to all that policy took of it. Ask before the file is used."""
    card = context.deck.last_card(f"file:{name}")
    if card is None or not isinstance(card.panel, File):
        return None
    panel = card.panel
    if card.standing.idle:
        return replace(panel, spans=(), lines=(), idle=(*panel.idle, *panel.spans))
    return panel if panel.idle and context.deck.holding(panel.key) and not card.standing.closing else None


def bring_back(context: Context, left: File | None, document: Document, used: Sequence[Range]) -> None:
    """Add the idle lines to the result, as they are now. If there are too many, those nearest to `used` come."""
    if left is None:
        return
    card = context.deck.holding(left.key)
    if card is None or not isinstance(card.panel, File):
        return
    lost = ranges.within(left.followed(document).idle, [(1, len(document.lines))])
    nearest = ranges.nearest_first(ranges.numbers(ranges.without(lost, card.panel.spans)), used)
    sizes = itertools.accumulate(len(document.lines[n - 1]) + 1 for n in nearest)
    max_chars = context.world.size_limits.returning_chars
    spans = ranges.merged((n, n) for n, size in zip(nearest, sizes, strict=True) if size <= max_chars)
    if spans:
        context.deck.say(f"Lines {ranges.format_ranges(spans)} had closed while unused, and came back with it.")
        context.deck.show(File.of(left.title, document, spans, left.every).as_shown(), asked=False)

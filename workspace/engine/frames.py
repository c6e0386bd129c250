"""Formats panels, corrections and notes for the wire. Text inside a frame cannot forge one."""

from __future__ import annotations

import json

from paneldeck.panels.base.deck import SPINE, Card
from paneldeck.panels.base.text import escape_frames, one_line
from paneldeck.panels.base.tokens import count
from paneldeck.workspace.engine.wire import Part

# What a pointer can say in place of where its panel stands.
CLOSED = "closed"
UNCHANGED = "already shown above, and unchanged"


def _quoted(text: str, max_chars: int = 200) -> str:
    return json.dumps(escape_frames(one_line(text, max_chars)), ensure_ascii=False)


def label_of(card: Card) -> str:
    """Return the one line that names a panel in pointers and histories."""
    panel = card.panel
    name = f"{card.id} {panel.kind} {one_line(panel.title, 60)}"
    return one_line(f"{name}, {panel.detail}" if panel.detail else name, 200)


def shown(card: Card, text: str | None = None, answering: bool = False) -> Part:
    """Return the panel in its frame: all of it, or only `text` when the rest already stands on the wire.

    A console that is `answering` the call just above it does not repeat the whole command.
    """
    panel = card.panel
    title = _quoted(panel.title, 30 if answering and panel.kind == "console" else 200)
    opening = f"<deck-panel id={card.id} {panel.kind}={title}"
    if panel.detail:
        opening += f" is={_quoted(panel.detail)}"
    if card.staleness:
        opening += f" note={_quoted(card.staleness)}"
    opening += ">"
    whole = text is None or text == panel.content
    body = escape_frames(panel.content if text is None else text)
    tokens = count(opening + "\n</deck-panel>") + (panel.tokens if whole else count(body))
    return Part(f"{opening}\n{body}\n</deck-panel>", tokens, card.id, card.id, label_of(card), panel.picture)


def update(card: Card, text: str) -> Part:
    """Return a correction to a panel, in its frame."""
    opening = f"<deck-update id={card.id} {card.panel.kind}={_quoted(card.panel.title)}>"
    framed = f"{opening}\n{escape_frames(text)}\n</deck-update>"
    return Part(framed, count(framed), card.id, picture=card.panel.picture)


def note(text: str, owner: str = SPINE) -> Part:
    return Part.of(f"<deck-note>{escape_frames(text)}</deck-note>", owner)


def notification(part: Part) -> str:
    """Return the text of a note from the spine, or an empty string for any other part."""
    words = part.text.removeprefix("<deck-note>").removesuffix("</deck-note>")
    return one_line(words, 200) if part.owner == SPINE and words != part.text else ""


def added(id: str) -> Part:
    """Return the note that goes before a panel that the user has opened. A repack keeps it while that panel is open."""
    return Part.of("<deck-note>The user has added this panel.</deck-note>", label=id)


def pointer(panel: str, label: str, where: str, old: Part | None = None) -> Part:
    """Return the line that stands in place of a panel and says where it is.

    `old` is returned if it has the same text, which saves counting it again.
    """
    text = escape_frames(f"[{label if where.startswith((CLOSED, UNCHANGED)) else panel}: {where}]")
    return old if old and old.text == text else Part.of(text, panel=panel, label=label)


def closed(id: str, reopening: str) -> str:
    """Say that a panel is closed and, if the model needs telling, how to get it back."""
    return f"{CLOSED}; {reopening.format(id=id)}" if reopening else CLOSED


def whereabouts(card: Card, side: str) -> str:
    """Say where a panel stands. If it shows only a part of its content, say which: what was asked for may be gone."""
    return f"the panel {side} has {card.panel.extent}" if card.panel.extent else f"shown {side}"


def plain(text: str) -> Part:
    return Part.of(escape_frames(text))

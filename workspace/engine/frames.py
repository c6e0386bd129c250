"""How panels, corrections and notes are spelt on the wire. Text inside a frame cannot forge one."""

from __future__ import annotations

import json

from paneldeck.panels.base.deck import SPINE, Card
from paneldeck.panels.base.text import escape_frames, one_line
from paneldeck.panels.base.tokens import count
from paneldeck.workspace.engine.wire import Part

CLOSED, UNCHANGED = "closed", "already shown above, and unchanged"


def _quoted(text: str, most: int = 200) -> str:
    return json.dumps(escape_frames(one_line(text, most)), ensure_ascii=False)


def label_of(card: Card) -> str:
    panel = card.panel
    name = f"{card.id} {panel.kind} {one_line(panel.title, 60)}"
    return one_line(f"{name}, {panel.detail}" if panel.detail else name, 200)


def shown(card: Card, text: str | None = None, answering: bool = False) -> Part:
    """The panel in its frame: all of it, or only `text` when the rest already stands on the wire.

    A console that is `answering` the call just above it does not repeat the whole command.
    """
    panel = card.panel
    title = _quoted(panel.title, 30 if answering and panel.kind == "console" else 200)
    opening = f"<deck-panel id={card.id} {panel.kind}={title}"
    opening += f" is={_quoted(panel.detail)}" if panel.detail else ""
    opening += f" note={_quoted(card.staleness)}>" if card.staleness else ">"
    whole = text is None or text == panel.content
    body = escape_frames(panel.content if text is None else text)
    tokens = count(opening + "\n</deck-panel>") + (panel.tokens if whole else count(body))
    return Part(f"{opening}\n{body}\n</deck-panel>", tokens, card.id, card.id, label_of(card), panel.picture)


def update(card: Card, text: str) -> Part:
    opening = f"<deck-update id={card.id} {card.panel.kind}={_quoted(card.panel.title)}>"
    framed = f"{opening}\n{escape_frames(text)}\n</deck-update>"
    return Part(framed, count(framed), card.id, picture=card.panel.picture)


def note(text: str, owner: str = SPINE) -> Part:
    return Part.of(f"<deck-note>{escape_frames(text)}</deck-note>", owner)


def notification(part: Part) -> str:
    """The words of a note from the spine, and nothing for any other part."""
    words = part.text.removeprefix("<deck-note>").removesuffix("</deck-note>")
    return one_line(words, 200) if part.owner == SPINE and words != part.text else ""


def added(id: str) -> Part:
    """Goes before a panel that the person has opened. A repack keeps it only while that panel is open."""
    return Part.of("<deck-note>The person has added this panel.</deck-note>", label=id)


def pointer(panel: str, label: str, where: str, old: Part | None = None) -> Part:
    """`old` is kept if it says the same, which saves counting it again."""
    text = escape_frames(f"[{label if where in (CLOSED, UNCHANGED) else panel}: {where}]")
    return old if old and old.text == text else Part.of(text, panel=panel, label=label)


def whereabouts(card: Card | None, side: str) -> str:
    """Say where a panel stands now. One that holds a part may have lost what was asked for, so it says which part."""
    if card is None:
        return CLOSED
    return f"the panel {side} has {card.panel.extent}" if card.panel.extent else f"shown {side}"


def plain(text: str) -> Part:
    return Part.of(escape_frames(text))

"""The conversation as plain text."""

from __future__ import annotations

from collections.abc import Iterable

from paneldeck.panels.base import deck
from paneldeck.workspace.engine.wire import Part, Unit


def transcript(units: Iterable[Unit], panels: bool = True) -> str:
    """Format the units as plain text. Without `panels`, each is only named, since its copy may be outdated."""

    def texts_of(parts: Iterable[Part]) -> list[str]:
        if panels:
            return [part.text for part in parts]
        kept = (part for part in parts if part.panel or part.owner == deck.CHAT)
        return [f"[{part.label}]" if part.panel else part.text for part in kept]

    lines = []
    for unit in units:
        if unit.reply is None:
            if unit.speaker == "person":
                lines.append(f"[T{unit.turn}] User:")
            lines += texts_of(unit.parts)
            continue
        if unit.reply.text:
            lines.append(f"Model: {unit.reply.text}")
        for call, result in zip(unit.reply.calls, unit.results, strict=False):
            lines += [f"[S{unit.step}] {call.name} {call.arguments}", *texts_of(result.parts)]
        lines += texts_of(unit.parts)
    return "\n".join(lines)

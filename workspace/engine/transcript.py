"""The conversation as plain text."""

from __future__ import annotations

from collections.abc import Iterable

from paneldeck.panels.base import deck
from paneldeck.workspace.engine.wire import Part, Unit


def transcript(units: Iterable[Unit], panels: bool = True) -> str:
    """Without `panels`, each is named and not shown, since its copy may be outdated by now."""

    def written(parts: Iterable[Part]) -> list[str]:
        if panels:
            return [part.text for part in parts]
        return [f"[{p.label}]" if p.panel else p.text for p in parts if p.panel or p.owner == deck.CHAT]

    lines = []
    for unit in units:
        if unit.reply is None:
            lines += ([f"[T{unit.turn}] Person:"] if unit.speaker == "person" else []) + written(unit.parts)
            continue
        if unit.reply.text:
            lines.append(f"Model: {unit.reply.text}")
        for call, result in zip(unit.reply.calls, unit.results, strict=False):
            lines += [f"[S{unit.step}] {call.name} {call.arguments}", *written(result.parts)]
        lines += written(unit.parts)
    return "\n".join(lines)

"""Marks the snapshots that a later result has replaced, or that a change to a file has outdated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from paneldeck.panels.console import Console
from paneldeck.panels.deck import CHAT, Card
from paneldeck.panels.file_change import FileChange
from paneldeck.panels.output import Output
from paneldeck.panels.panel import Panel
from paneldeck.panels.search import Search
from paneldeck.panels.text import one_line, some, unescape_frames
from paneldeck.workspace.context import frames
from paneldeck.workspace.context.changes import Draft, Marked
from paneldeck.workspace.context.ranking import unseen_panels
from paneldeck.workspace.context.wire import Part, Result, Unit

_OUTDATED = "Now outdated: "


def mark_replaced(draft: Draft, newer: Panel) -> None:
    """Mark each open snapshot that answers the same question as the newer one."""
    for card in list(draft.state.dynamic()) if newer.question else ():
        if card.panel.question == newer.question and not card.standing.replaced:
            draft.add(Marked(card.id, card.marked(replaced=True, spent=True).standing))


def mark_outdated(draft: Draft, change: FileChange, just_now: bool) -> Part | None:
    """Mark the snapshots that the change outdates, and return a note that names those which held until now.

    Unless it was made `just_now`, the results that the model has yet to see may be newer than it, and are spared.
    """
    state, named = draft.state, []
    newer = set() if just_now else unseen_panels(state)
    for card in state.of_kind(Output):
        if card.id in newer or change.path in card.standing.changed_files or not card.panel.is_outdated_by(change):
            continue
        changed_files = (*card.standing.changed_files, change.path)
        spent = card.standing.spent or not card.staleness
        draft.add(Marked(card.id, card.marked(changed_files=changed_files, spent=spent).standing))
        named += [] if card.staleness or card.standing.closing else [card.id]
    named += _outdated_small_results(state.units if just_now else state.units[: state.unseen], change)
    return frames.note(f"{_OUTDATED}{some(named, 8)}.", CHAT) if named else None


def outdated_by_paths(card: Card, changed_paths: Iterable[str]) -> Card:
    """Mark a snapshot that was not in the deck while those files changed."""
    return card.marked(changed_files=tuple(p for p in changed_paths if card.panel.is_outdated_by(FileChange(p))))


def small_console(result: Result) -> Console | None:
    """Return the command's output as a panel, if it was so small that it stands in the conversation as text."""
    if len(result.commands) != 1 or result.failed:
        return None
    texts = (unescape_frames(part.text) for part in result.parts if part.owner == CHAT and not part.panel)
    return Console.of_inline(result.commands[0], next(texts, ""))


def _outdated_small_results(units: Iterable[Unit], change: FileChange) -> list[str]:
    """A result with no panel has no frame to say so, and is named once, by its call."""
    unnamed: dict[str, None] = {}
    for unit in units:
        for result in unit.results:
            if any(snapshot.is_outdated_by(change) for snapshot in _as_snapshot(result)):
                unnamed[f"the result of `{one_line(result.call_line, 60)}`"] = None
        for part in unit.all_parts():
            if unnamed and part.owner == CHAT and _OUTDATED in part.text:
                unnamed = {name: None for name in unnamed if name not in part.text}
    return list(unnamed)


def _as_snapshot(result: Result) -> Iterator[Panel]:
    if console := small_console(result):
        yield console
    elif result.line.startswith("search ") and not result.parts[0].panel:
        yield Search("", result.parts[0].text, len(result.parts[0].text))

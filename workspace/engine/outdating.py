"""Marks the snapshots that a later result has replaced, or that a change to a file has outdated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from paneldeck.panels.base.console import Console
from paneldeck.panels.base.deck import CHAT, STATISTICS, Card
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import join_first, unescape_frames
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Draft, Marked
from paneldeck.workspace.engine.ranking import unseen_panels
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Part, Result, Unit

_OUTDATED = "Now outdated: "  # starts the note that names what a change has outdated
_MARK = "Outdated by a later change to a file."  # is put on a small result itself, at a repack
_MAX_NAMED = 8  # in one note


class _SearchResult(Output):
    """A stand-in panel for a search whose result was too small to become one."""

    def is_outdated_by(self, change: FileChange) -> bool:
        return change.is_quoted_in(self.content)


def mark_replaced(draft: Draft, newer: Panel) -> None:
    """Mark each open snapshot that answers the same question as the newer one."""
    if not newer.question:
        return
    for card in list(draft.state.dynamic()):
        if card.panel.question == newer.question and not card.standing.replaced:
            draft.add(Marked(card.id, card.marked(replaced=True, spent=True).standing))


def mark_outdated(draft: Draft, change: FileChange, just_now: bool) -> Part | None:
    """Mark the snapshots that the change outdates, and return a note that names those which held until now.

    Unless it was made `just_now`, the results that the model has yet to see may be newer than it, and are spared.
    """
    state = draft.state
    named = []
    newer = set() if just_now else unseen_panels(state)
    for card in state.of_kind(Output):
        if card.id in newer or change.path in card.standing.changed_files or not card.panel.is_outdated_by(change):
            continue
        changed_files = (*card.standing.changed_files, change.path)
        spent = card.standing.spent or not card.staleness
        draft.add(Marked(card.id, card.marked(changed_files=changed_files, spent=spent).standing))
        if not (card.staleness or card.standing.closing):
            named.append(card.id)
    named += _outdated_small_results(state.units if just_now else state.units[: state.first_unseen], change)
    return frames.note(f"{_OUTDATED}{join_first(named, _MAX_NAMED)}.", STATISTICS) if named else None


def with_marks_in_place(state: State) -> State:
    """Mark each small result that a later note calls outdated. A repack drops the notes, since it moves the edits."""
    later_notes = ""
    units = []
    for unit in reversed(state.units):
        later_notes += _outdating_notes(unit.parts)
        results = []
        for result in reversed(unit.results):
            if _name(result) in later_notes and not _is_marked(result) and any(_as_snapshot(result)):
                results.append(replace(result, parts=(*result.parts, frames.note(_MARK, CHAT))))
            else:
                results.append(result)
            later_notes += _outdating_notes(result.parts)
        units.append(replace(unit, results=tuple(reversed(results))) if later_notes else unit)
    return replace(state, units=tuple(reversed(units)))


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
    """Name, by their calls, the results that have no frame to say so and have not been named before."""
    names: list[str] = []
    for unit in units:
        for result in unit.results:
            names = [name for name in names if name not in _outdating_notes(result.parts)]
            if not _is_marked(result) and any(each.is_outdated_by(change) for each in _as_snapshot(result)):
                names.append(_name(result))
        names = [name for name in names if name not in _outdating_notes(unit.parts)]
    return list(dict.fromkeys(names))


def _name(result: Result) -> str:
    return f"the result of `{result.call_line}`"


def _outdating_notes(parts: Iterable[Part]) -> str:
    return "".join(unescape_frames(part.text) for part in parts if part.owner == STATISTICS and _OUTDATED in part.text)


def _is_marked(result: Result) -> bool:
    return any(part.text == f"<deck-note>{_MARK}</deck-note>" for part in result.parts[1:])


def _as_snapshot(result: Result) -> Iterator[Panel]:
    """Yield a panel that stands for a small result, if it is a command's or a search's."""
    if console := small_console(result):
        yield console
    elif result.line.startswith("search ") and not result.parts[0].panel:
        yield _SearchResult("", result.parts[0].text, len(result.parts[0].text))

"""What a parent gets of a sub-agent. It is read from the child's journal, so it is the same after a crash."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from paneldeck.panels import edit_conflicts
from paneldeck.panels.base import ranges
from paneldeck.panels.base.console import Console
from paneldeck.panels.base.deck import CORE
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.history import History
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line, plural, some
from paneldeck.panels.file import File
from paneldeck.panels.world import World
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine.statistics import cost_so_far
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.engine.wire import Unit
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import CUT_OFF, Child
from paneldeck.workspace.store.journal import Journal

_NAMED, _SEARCHED = 30, 1_000
_ENDS = {
    "done": "finished",
    "failed": "failed",
    "limit": "met a limit",
    "interrupted": "was stopped",
    CUT_OFF: "was cut off, as paneldeck stopped. It was not run again, so check its effects",
}


@dataclass(frozen=True)
class Deeds:
    """As a result records them."""

    failed: bool
    commands: list[str]
    effects: list[str]


def child_of(conversation: Conversation, call: str) -> Child | None:
    """The sub-agent that a call started."""
    known = [*conversation.children.values()]
    found = (each for group in (known, children.latest(conversation.journal.path, _SEARCHED)) for each in group)
    return next((each for each in found if each.call == call), None)


def hand_back(conversation: Conversation, world: World, editor: DeckEditor, id: str) -> Deeds:
    with children.reading(conversation.journal.path, id, conversation.kinds) as journal:
        child, units, state = Child.of(journal), list(journal.units()), journal.state()
        prose = [unit.reply.text.strip() for unit in units if unit.reply]
        answer = prose[-1] if child.status == "done" and prose else "\n\n".join(filter(None, prose[-10:]))
        cost = "" if state.ledger.cost is None else f", {cost_so_far(state.ledger)}"
        how = f"{child.id} {child.name} {_ENDS[child.status]} ({plural(state.ledger.requests, 'request')}{cost})."
        lead = "" if child.status == "done" and answer else "It had said:" if answer else "It gave no answer."
        editor.say(" ".join(filter(None, [how, child.reason, lead])), how)
        if len(answer) > world.size_limits.output_chars:
            editor.show(Output(f"answer of {child.id}", answer, world.size_limits.output_chars))
        else:
            editor.say(answer)
        read = list(_taken_over(editor, world, journal, units, answer))
    results = [result for unit in units for result in unit.results]
    for words in (words for result in results for words in result.words):
        editor.say(f"The person told it: {words}")
        editor.keep_words(words)
    told = [f"It changed {some(changed, _NAMED)}."] if (changed := _changed(conversation, id)) else []
    for write in edit_conflicts.overwritten(world.write_lock.writes):
        if write.agent == id:
            told.append(f"Lines that it wrote in {world.name(write.path)} have been replaced by a command.")
    unanswered = [f"{call.name} {one_line(call.arguments, 100)}" for unit in units for call in unit.unanswered[:1]]
    told += [f"The outcome of its last call is unknown: {each}. A command may still be running." for each in unanswered]
    text = excerpt(transcript(units, panels=False), MAX_CHARS)
    steps = editor.put_away(Output(f"steps of {child.id} {child.name}", text, world.size_limits.output_chars), id)
    editor.say(" ".join([*told, f"For reopen_panel: {'; '.join([*read[-_NAMED:], f'{steps} its steps'])}."]))
    if earlier := read[:-_NAMED]:
        editor.say(f"It read {len(earlier)} more, which recall finds.")
    for path in changed:
        editor.outdate(FileChange(path))
    effects = [each for result in results for each in result.effects]
    return Deeds(
        child.status != "done",
        [each for result in results for each in result.commands],
        effects + [f"{each} (outcome unknown)" for each in unanswered],
    )


def _changed(conversation: Conversation, id: str) -> list[str]:
    rows = conversation.journal.originals(conversation.journal.turns().get(conversation.state.turn, 0))
    return list(dict.fromkeys(row.path for row in rows if row.agent == id))


def _taken_over(editor: DeckEditor, world: World, journal: Journal, units: list[Unit], answer: str) -> Iterator[str]:
    """Deals the child's panels into the parent's deck, closed, and names each. What it was handed is there already."""
    handed = journal.about().get("handed", "").split()
    used = {part.panel for unit in units for result in unit.results for part in result.parts}
    for id in sorted((id for id in journal.card_ids() if id not in CORE), key=lambda id: int(id[1:])):
        if (card := journal.card(id)) is None or isinstance(panel := card.panel, History):
            continue
        if id in handed and id not in used:
            continue
        name = f"{panel.kind} {one_line(panel.title, 60)}" + (f" ({panel.extent})" if panel.extent else "")
        if held := editor.holding(panel.key):
            yield f"{held.id} {name}, which you have open{_lacking(held.panel, panel, world)}"
            continue
        ours = editor.put_away(_at_rest(panel), journal.id)
        yield f"{ours} {name}" + (f", its {id}" if ours != id and re.search(rf"\b{id}\b", answer) else "")


def _lacking(held: Panel, read: Panel, world: World) -> str:
    """Both are numbered as the file is now, since edits may have moved their lines."""
    ours, theirs = (each.refresh(world) if isinstance(each, File) else each for each in (held, read))
    if isinstance(ours, File) and isinstance(theirs, File) and (more := ranges.without(theirs.spans, ours.spans)):
        return f" without lines {ranges.spelt(more)}"
    return ""


def _at_rest(panel: Panel) -> Panel:
    """The parent has seen none of it, and no process stands behind it."""
    if isinstance(panel, Console):
        return replace(panel, process="", callback="", status="ended" if panel.live else panel.status)
    return panel.printed(False)

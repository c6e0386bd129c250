"""What a parent gets of a sub-agent. It is read from the child's journal, so it is the same after a crash."""

from __future__ import annotations

import itertools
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
from paneldeck.panels.base.text import join_first, one_line, plural
from paneldeck.panels.file import File
from paneldeck.panels.world import World
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine.ledger import Ledger
from paneldeck.workspace.engine.statistics import cost_so_far
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.engine.wire import Unit
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import CUT_OFF, Child
from paneldeck.workspace.store.journal import Journal

_MAX_NAMED = 30  # files or panels in one sentence
_MAX_CHILDREN_SEARCHED = 1_000
_REPLIES_QUOTED = 10  # the latest, of a sub-agent that did not finish
_ENDINGS = {
    "done": "finished",
    "failed": "failed",
    "limit": "reached a limit",
    "interrupted": "was stopped",
    CUT_OFF: "was cut off when paneldeck stopped. It was not run again, so check its effects",
}


@dataclass(frozen=True)
class WorkDone:
    """What a sub-agent did, in the fields of a `Result`."""

    failed: bool
    commands: list[str]
    effects: list[str]


def child_of(conversation: Conversation, call: str) -> Child | None:
    """Return the sub-agent that a call started, if there is one."""
    known = list(conversation.children.values())
    stored = children.latest(conversation.journal.path, _MAX_CHILDREN_SEARCHED)
    return next((child for child in itertools.chain(known, stored) if child.call == call), None)


def hand_back(conversation: Conversation, world: World, editor: DeckEditor, id: str) -> WorkDone:
    """Write a sub-agent's answer and a report of its work into the parent's editor, and return what it did."""
    with children.reading(conversation.journal.path, id, conversation.kinds) as journal:
        child = Child.of(journal)
        units = list(journal.units())
        answer = answer_of(child, units)
        _report_answer(editor, world, child, journal.state().ledger, answer)
        panels = list(_take_over_panels(editor, world, journal, units, answer))
    results = [result for unit in units for result in unit.results]
    for result in results:
        for words in result.words:
            editor.say(f"The user told it: {words}")
            editor.keep_words(words)
    changed = _changed_paths(conversation, id)
    unanswered = [f"{call.name} {one_line(call.arguments, 100)}" for unit in units for call in unit.unanswered[:1]]
    sentences = _describe_effects(world, id, changed, unanswered)
    text = excerpt(transcript(units, panels=False), MAX_CHARS)
    steps_id = editor.put_away(Output(f"steps of {child.id} {child.name}", text, world.size_limits.output_chars), id)
    reopenable = [*panels[-_MAX_NAMED:], f"{steps_id} its steps"]
    editor.say(" ".join([*sentences, f"For reopen_panel: {'; '.join(reopenable)}."]))
    if unnamed := panels[:-_MAX_NAMED]:
        editor.say(f"It read {len(unnamed)} more, which recall finds.")
    for path in changed:
        editor.outdate(FileChange(path))
    commands = [command for result in results for command in result.commands]
    effects = [effect for result in results for effect in result.effects]
    effects += [f"{call} (outcome unknown)" for call in unanswered]
    return WorkDone(child.status != "done", commands, effects)


def answer_of(child: Child, units: list[Unit]) -> str:
    """Return the sub-agent's last reply, or its last few if it did not finish."""
    replies = [unit.reply.text.strip() for unit in units if unit.reply]
    if child.status == "done" and replies:
        return replies[-1]
    return "\n\n".join(filter(None, replies[-_REPLIES_QUOTED:]))


def _report_answer(editor: DeckEditor, world: World, child: Child, ledger: Ledger, answer: str) -> None:
    """Say how the sub-agent ended, and add its answer. A long answer becomes a panel."""
    cost = "" if ledger.cost is None else f", {cost_so_far(ledger)}"
    ending = f"{child.id} {child.name} {_ENDINGS[child.status]} ({plural(ledger.requests, 'request')}{cost})."
    sentences = [ending, child.reason]
    if not answer:
        sentences.append("It gave no answer.")
    elif child.status != "done":
        sentences.append("It had said:")
    editor.say(" ".join(filter(None, sentences)), gist=ending)
    if len(answer) > world.size_limits.output_chars:
        editor.show(Output(f"answer of {child.id}", answer, world.size_limits.output_chars))
    else:
        editor.say(answer)


def _describe_effects(world: World, id: str, changed: list[str], unanswered: list[str]) -> list[str]:
    sentences = []
    if changed:
        sentences.append(f"It changed {join_first(changed, _MAX_NAMED)}.")
    for write in edit_conflicts.overwritten(world.write_lock.writes):
        if write.agent == id:
            sentences.append(f"Lines that it wrote in {world.name(write.path)} have been replaced by a command.")
    for call in unanswered:
        sentences.append(f"The outcome of its last call is unknown: {call}. A command may still be running.")
    return sentences


def _changed_paths(conversation: Conversation, id: str) -> list[str]:
    """Return the paths that the sub-agent has changed in this turn."""
    journal = conversation.journal
    turn_start = journal.turns().get(conversation.state.turn, 0)
    rows = journal.originals(turn_start)
    return list(dict.fromkeys(row.path for row in rows if row.agent == id))


def _take_over_panels(
    editor: DeckEditor, world: World, journal: Journal, units: list[Unit], answer: str
) -> Iterator[str]:
    """Add the sub-agent's panels to the parent's deck, closed, and yield a description of each.

    A panel that the parent handed over is there already, and is skipped unless the sub-agent used it.
    """
    handed = journal.about().get("handed", "").split()
    used = {part.panel for unit in units for result in unit.results for part in result.parts}
    ids = [id for id in journal.card_ids() if id not in CORE]
    for id in sorted(ids, key=lambda id: int(id[1:])):
        card = journal.card(id)
        if card is None or isinstance(card.panel, History):
            continue
        if id in handed and id not in used:
            continue
        panel = card.panel
        name = f"{panel.kind} {one_line(panel.title, 60)}"
        if panel.extent:
            name += f" ({panel.extent})"
        if held := editor.holding(panel.key):
            yield f"{held.id} {name}, which you have open{_describe_missing_lines(held.panel, panel, world)}"
            continue
        new_id = editor.put_away(_detached(panel), journal.id)
        if new_id != id and re.search(rf"\b{id}\b", answer):
            name += f", its {id}"
        yield f"{new_id} {name}"


def _describe_missing_lines(held: Panel, read: Panel, world: World) -> str:
    """Name the lines that the sub-agent read and the parent's panel lacks, or return "" if there are none.

    Both panels are numbered as the file is now, since edits may have moved their lines.
    """
    ours, theirs = (each.refresh(world) if isinstance(each, File) else each for each in (held, read))
    if not (isinstance(ours, File) and isinstance(theirs, File)):
        return ""
    missing = ranges.without(theirs.spans, ours.spans)
    return f" without lines {ranges.format_ranges(missing)}" if missing else ""


def _detached(panel: Panel) -> Panel:
    """Return the panel as one that the parent has seen none of, and that has no process behind it."""
    if isinstance(panel, Console):
        return replace(panel, process="", callback="", status="ended" if panel.live else panel.status)
    return panel.mark_sent(False)

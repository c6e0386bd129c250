"""Takes back turns, and takes that back: the files that they changed, with the conversation and the deck."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.deck import CALLBACKS, LOGS, SCRATCHPAD, SPINE, TODO, Card
from paneldeck.panels.diffs import unified
from paneldeck.panels.errors import Problem
from paneldeck.panels.history import History
from paneldeck.panels.listing import Listing
from paneldeck.panels.sources.encodings import decode
from paneldeck.panels.spine import Spine
from paneldeck.panels.text import one_line, plural, some, split_lines, without_surrogates
from paneldeck.workspace.approvals.judge import judge
from paneldeck.workspace.context.changes import Change, Checkpoint, Dealt, Redone, Undoing, Undone, Withdrawn
from paneldeck.workspace.context.state import State
from paneldeck.workspace.deck import prepare, restoring
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.deck.prepare import RepackRequest
from paneldeck.workspace.deck.restoring import Plan
from paneldeck.workspace.session import Session

_NOTES = (TODO, SCRATCHPAD, LOGS, SPINE, CALLBACKS)
_BEYOND = (
    "Not covered: ignored files, nested repositories, places outside the project, and a console's later work.\n"
    "If these commands changed any of those, that remains:"
)
_NAMED, _LISTED = 20, 200


def _checked(session: Session, made: Plan, verb: str, skip: bool) -> None:
    if made.obstacles and not skip:
        reasons = some([f"{session.world.name(path)} {why}" for path, why in made.obstacles.items()], _NAMED)
        raise Problem(f"Nothing was {verb}ne: {reasons}. Add `skip` to {verb} the rest and leave that as it is.")


def _touched(session: Session, made: Plan, preview: bool) -> list[str]:
    files = {
        path: wanted for path, (now, wanted) in made.steps.items() if now.data is not None or wanted.data is not None
    }
    groups = {
        "Would restore" if preview else "Restored": [path for path in files if files[path].data is not None],
        "Would remove" if preview else "Removed": [path for path in files if files[path].data is None],
    }
    return [
        f"{verb}: {some(list(map(session.world.name, paths)), _LISTED)}." for verb, paths in groups.items() if paths
    ]


def _left(session: Session, made: Plan, preview: bool) -> list[str]:
    told = [f"{session.world.name(path)}{f' {why}' if preview else ''}" for path, why in made.obstacles.items()]
    return (
        [f"{'In the way, unless you add `skip`' if preview else 'Left as they are'}: {some(told, _LISTED)}."]
        if told
        else []
    )


def rewind(session: Session, turn: int | None = None, skip: bool = False, preview: bool = False) -> str:
    """Back to just before `turn`, or the last one. With `skip`, files that cannot go back are left as they are."""
    turns = session.journal.turns()
    if not turns:
        raise Problem("There is no turn to take back.")
    if (turn := turn or max(turns)) not in turns:
        raise Problem(f"There is no turn {turn} to go back to. /rewind lists them.")
    made, undone = restoring.plan(restoring.of_turns(session, turns[turn])), tuple(n for n in turns if n >= turn)
    lines = [f"{'Would take' if preview else 'Took'} back {plural(len(undone), 'turn')}, from T{turn}."]
    lines += _touched(session, made, preview)
    if not preview:
        _checked(session, made, "undo", skip)
        name, earlier = session.world.name, session.journal.state(before=turns[turn])
        kept = (Withdrawn(name(path), now.data, now.mode, *wanted.mark) for path, (now, wanted) in made.steps.items())
        with restoring.carried_out(session, made, "undone"):
            dropped = _go_back(session, earlier, [Undoing(undone), *kept, *map(Undone, undone)])
        lines += ["These went with it:", *dropped] if dropped else []
        lines[0] += " /redo takes that back."
    return "\n".join([*lines, *_left(session, made, preview), *_remaining(session, turns[turn], undone)])


def redo(session: Session, skip: bool = False, preview: bool = False) -> str:
    if (last := session.journal.last_undo()) is None:
        raise Problem("There is no undo to take back. One can be until the next message is sent.")
    start, turns, rows = last
    made = restoring.plan(restoring.of_undo(session.world, rows))
    if not preview:
        _checked(session, made, "redo", skip)
        with restoring.carried_out(session, made, "redone"):
            _go_back(session, session.journal.state(before=start), list(map(Redone, turns)))
    heading = f"{'Would bring' if preview else 'Brought'} back {plural(len(turns), 'turn')}, from T{turns[0]}."
    return "\n".join([heading, *_touched(session, made, preview), *_left(session, made, preview)])


def _go_back(session: Session, earlier: State, marks: Sequence[Change]) -> list[str]:
    """The bill stays, and so do running processes and the person's pins. Gives a line for all else that goes."""
    now, editor = session.state, DeckEditor(session, "person")
    kept = {field: getattr(now, field) for field in ("next_id", "turn", "step", "setup", "calibration")}
    state = replace(earlier, **kept, ledger=replace(now.ledger, last_input=None), rewritten="undo", waste=0)
    staying, leaving, rows = list[Card](), list[str](), now.rows
    for card in now.dynamic():
        pinned = card.standing.pin == "person"
        if card.id in state.cards:
            if pinned:
                state = state.dealt(state.cards[card.id].marked(pin="person", closing=False))
        elif pinned or card.panel.live:
            staying.append(card)
        elif not isinstance(card.panel, History):
            state = state.dealt(card).without(card.id, "undone", rows.get(card.id, 0))
            leaving.append(card.id)
    for change in (*marks, Checkpoint(state), *map(Dealt, staying)):
        editor.draft.add(change)
    # An alarm that has gone off must not do so again, or undo would set the agent to work.
    spine, waiting = state.core(SPINE, Spine), now.core(SPINE, Spine).alarms
    editor.change(SPINE, replace(spine, alarms=tuple(alarm for alarm in spine.alarms if alarm in waiting)))
    prepare.prepare(session, editor, RepackRequest("undo", tidy=False) if staying else None)
    notes = [(now.core(id, Listing).listed(), session.state.core(id, Listing).listed()) for id in _NOTES]
    lines = [line for new, old in notes for line in _added_lines(old, new)]
    if leaving:
        lines.append(f"{', '.join(leaving)}, which /reopen brings back")
    return [f"  {line}" for line in lines]


def _added_lines(old: str, new: str) -> list[str]:
    known = set(split_lines(old))
    return [line for line in split_lines(new) if line not in known]


def _remaining(session: Session, after: int, turns: Sequence[int]) -> list[str]:
    """What undo does not reach."""
    results = [result for unit in session.journal.units(after=after) if unit.turn in turns for result in unit.results]
    ran = [command for result in results for command in result.commands]
    groups = {
        "These stay:": [one_line(effect, 600) for result in results for effect in result.effects],
        _BEYOND: [one_line(command) for command in ran if not judge(command, session.world.root).writes_nothing],
    }
    lines = [[heading, *(f"  {each}" for each in dict.fromkeys(found))] for heading, found in groups.items() if found]
    if any(effect.startswith("the commit ") for effect in groups["These stay:"]):
        lines[0].append("So git shows what was put back as uncommitted changes.")
    return [line for group in lines for line in group]


def session_diff(session: Session) -> str:
    """Each file that the agent or its commands have changed, from before the first change to now."""

    def lines(data: bytes | None, path: Path) -> list[str]:
        return split_lines(without_surrogates(session.world.secrets.mask(decode(data or b"", name).text, path)))

    blocks, restorations = [], restoring.of_turns(session)
    obstacles = restoring.plan(restorations).obstacles
    for path, each in restorations.items():
        name, old = session.world.name(path), each.wanted
        try:
            if (now := restoring.content_at(path)).fits(old.mark) and path not in obstacles:
                continue
            notes = [f"# {name} {obstacles[path]}"] if path in obstacles else []
            if old.mode and now.mode and old.mode != now.mode:
                notes.append(f"# {name}: mode {old.mode:o} → {now.mode:o}")
            if old.is_link or now.is_link:
                notes.append(f"# {name}: a link is shown as its target's name")
            sides = (
                "/dev/null" if side.data is None else f"{letter}/{name}" for letter, side in (("a", old), ("b", now))
            )
            hunks = "" if "snapshot" in each.obstacle else unified(lines(old.data, path), lines(now.data, path))
            blocks += [*notes, "--- {}\n+++ {}".format(*sides) + f"\n{hunks}".rstrip()]
        except (Problem, OSError) as problem:
            fate = "was deleted" if not os.path.lexists(path) else "has changed" if old.exists else "is new"
            blocks.append(f"# {name} {fate}. {problem}")
    return "\n".join(blocks)

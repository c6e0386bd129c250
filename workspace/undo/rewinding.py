"""Undoes and redoes turns: the files that they changed, with the conversation and the deck."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from paneldeck.panels.base.deck import CALLBACKS, LOGS, SCRATCHPAD, SPINE, TODO, Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.listing import Listing
from paneldeck.panels.base.text import join_first, one_line, plural, split_lines
from paneldeck.panels.sources.files.copy_folders import with_tilde
from paneldeck.panels.spine import Spine
from paneldeck.panels.world import World
from paneldeck.workspace.approvals.shell_analysis import writes_nothing
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine.changes import Added, Change, Checkpoint, Dealt, Redone, RefMoved, Undoing, Undone
from paneldeck.workspace.engine.planning import RepackRequest
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.undo import planning, refs
from paneldeck.workspace.undo.planning import Plan
from paneldeck.workspace.undo.recorder import Recorder
from paneldeck.workspace.undo.refs import RefPlan
from paneldeck.workspace.undo.restoring import Restorer

_NOTES = (TODO, SCRATCHPAD, LOGS, SPINE, CALLBACKS)
_NOT_COVERED = (
    "Not covered: dependency and build folders, and places outside the project and its added folders.\n"
    "If these commands changed any of those, that remains:"
)
_UNSURE = "changed while a command ran that does not name them, so they may be your own work"
_MAX_NAMED = 20
_MAX_LISTED = 200


@dataclass(frozen=True)
class Options:
    skip: bool = False  # leave what cannot go back
    all: bool = False  # also undo the changes that may be someone else's
    preview: bool = False


class Unsure(Problem):
    """Nothing was undone, because some changes may not be the agent's."""

    def __init__(self, names: str) -> None:
        remedy = "Add `all` to undo them too, or `skip` to undo the rest and leave them."
        super().__init__(f"Nothing was undone. These {_UNSURE}: {names}. {remedy}")
        self.question = f"These {_UNSURE}: {names}. Undo them too?"


def rewind(deck: Deck, recorder: Recorder, turn: int, options: Options) -> str:
    """Go back to just before a standing turn, and return the report."""
    journal = deck.conversation.journal
    world = deck.world
    turns = journal.turns()
    recorder.settle()
    undone = tuple(number for number in turns if number >= turn)
    moves = [row for row in journal.ref_moves(turns[turn]) if row.turn in undone]
    plan = planning.plan(planning.of_turns(journal, world, turns[turn]), options.all)
    ref_plan = refs.plan(moves, world.root, options.all, plan.mid_operation())
    unsure = [*_names(world, plan.unsure), *ref_plan.unsure]
    heading = _heading(journal, undone)
    if options.preview:
        lines = [f"Would undo {heading}", *_touched(world, plan, ref_plan, "Would restore", "Would remove")]
        lines += _listed("Would ask about, unless you add `all` or `skip`", unsure)
        lines += _listed("In the way, unless you add `skip`", _obstacles(world, plan))
        return "\n".join([*lines, *_remaining(deck, turns[turn], undone, ref_plan, bool(plan.steps))])
    if not options.skip:
        _stop_at_obstacles(world, plan, "undo", unsure)
    restorer = Restorer(world, plan, "undo")
    dropped: list[str] = []

    def finish() -> None:
        nonlocal ref_plan
        # Plan again, since the restored files may have made a damaged repository readable.
        ref_plan = refs.plan(moves, world.root, options.all, plan.mid_operation())
        refs.carry_out(ref_plan, world.root)
        marks = [Undoing(undone), *restorer.withdrawn(), *ref_plan.steps, *map(Undone, undone)]
        dropped.extend(_go_back(deck, journal.state_before(turns[turn]), marks))

    _carry_out(deck, recorder, restorer, finish)
    lines = [f"Undid {heading} /redo reverses that.", *_touched(world, plan, ref_plan, "Restored", "Removed")]
    lines += _kept(restorer)
    if dropped:
        lines += ["Also removed from the context:", *dropped]
    lines += _listed("Left as they are", [*_names(world, list(plan.obstacles)), *unsure])
    return "\n".join([*lines, *_remaining(deck, turns[turn], undone, ref_plan, bool(plan.steps))])


def redo(deck: Deck, recorder: Recorder, options: Options) -> str:
    """Revert the last undo, and return the report."""
    world = deck.world
    last = deck.conversation.journal.last_undo()
    if last is None:
        raise Problem("There is no undo to reverse. /redo works only after /undo, until you send the next message.")
    start, turns, rows = last
    recorder.settle()
    plan = planning.plan(planning.of_undo(world, rows))
    ref_plan = refs.plan_redo(_ref_steps_of_undo(deck.conversation.journal, start), world.root)
    heading = _heading(deck.conversation.journal, turns)
    if options.preview:
        lines = [f"Would redo {heading}", *_touched(world, plan, ref_plan, "Would restore", "Would remove")]
        return "\n".join([*lines, *_listed("In the way, unless you add `skip`", _obstacles(world, plan))])
    if not options.skip:
        _stop_at_obstacles(world, plan, "redo", [])
    restorer = Restorer(world, plan, "redo")

    def finish() -> None:
        refs.carry_out(ref_plan, world.root)
        _go_back(deck, deck.conversation.journal.state(before=start), [Redone(turn) for turn in turns])

    _carry_out(deck, recorder, restorer, finish)
    lines = [f"Redid {heading}", *_touched(world, plan, ref_plan, "Restored", "Removed"), *_kept(restorer)]
    return "\n".join([*lines, *_listed("Left as they are", [*_names(world, list(plan.obstacles)), *ref_plan.staying])])


def _heading(journal: Journal, turns: Sequence[int]) -> str:
    """Count the turns for a report. A message that steered one is no turn of its own."""
    rows = journal.changes("type = 'Added' AND subject = 'person'")
    count = sum(isinstance(row, Added) and row.unit.turn in turns[1:] and not row.steers for _, row in rows) + 1
    return f"{plural(count, 'turn')}, from T{turns[0]}."


def _ref_steps_of_undo(journal: Journal, start: int) -> Iterator[RefMoved]:
    """Yield what the undo that begins at that row did to git's refs."""
    for _, change in journal.changes("type IN ('RefMoved', 'Undone')", after=start):
        if not isinstance(change, RefMoved):
            return
        yield change


def _stop_at_obstacles(world: World, plan: Plan, verb: str, unsure: Sequence[str]) -> None:
    if plan.obstacles:
        reasons = join_first(_obstacles(world, plan), _MAX_NAMED)
        message = f"Nothing was {verb}ne: {reasons}. Add `skip` to {verb} the rest and leave that as it is."
        if unsure:
            message += f" `skip all` also undoes these, which {_UNSURE}: {join_first(unsure, _MAX_NAMED)}."
        raise Problem(message)
    if unsure:
        raise Unsure(join_first(unsure, _MAX_LISTED))


def _carry_out(deck: Deck, recorder: Recorder, restorer: Restorer, finish: Callable[[], object]) -> None:
    """Change the files and then call `finish`. If either fails before the journal has it, the files go back."""
    state = deck.conversation.state
    try:
        restorer.take_steps()
        finish()
    except (Problem, OSError) as problem:
        if deck.conversation.state is not state:
            raise
        raise restorer.roll_back(problem) from None
    finally:
        recorder.skip_changes_of_undo()


def _names(world: World, paths: Sequence[Path]) -> list[str]:
    """Name the paths. The files of a `.git` folder count as one."""

    def name(path: Path) -> str:
        git_folder = next((folder for folder in reversed(path.parents) if folder.name == ".git"), None)
        return f"files in {world.name(git_folder)}" if git_folder else world.name(path)

    return list(dict.fromkeys(map(name, paths)))


def _obstacles(world: World, plan: Plan) -> list[str]:
    def name(path: Path) -> str:
        return "what a command changed" if path == world.root else world.name(path)

    return [f"{name(path)} {why}" for path, why in plan.obstacles.items()]


def _listed(heading: str, names: Sequence[str]) -> list[str]:
    return [f"{heading}: {join_first(names, _MAX_LISTED)}."] if names else []


def _touched(world: World, plan: Plan, ref_plan: RefPlan, restore: str, remove: str) -> list[str]:
    restored = [path for path, (_, wanted) in plan.steps.items() if wanted.mark.digest]
    removed = [path for path, (now, wanted) in plan.steps.items() if now.digest and not wanted.mark.digest]
    return [
        *_listed(restore, [*_names(world, restored), *ref_plan.restored()]),
        *_listed(remove, [*_names(world, removed), *ref_plan.removed()]),
    ]


def _kept(restorer: Restorer) -> list[str]:
    if not restorer.has_kept:
        return []
    return [f"What it overwrote or removed is kept in {with_tilde(restorer.kept_folder)}"]


def _go_back(deck: Deck, earlier: State, marks: Sequence[Change]) -> list[str]:
    """Restore an earlier state, and return a line for each thing that goes. The bill, processes and pins stay."""
    now = deck.conversation.state
    editor = deck.editor("person")
    kept = {field: getattr(now, field) for field in ("next_id", "turn", "step", "setup", "calibration")}
    state = replace(earlier, **kept, ledger=replace(now.ledger, last_input=None), rewritten="undo", waste=0)
    staying: list[Card] = []
    leaving: list[str] = []
    for card in now.dynamic():
        pinned = card.standing.pin == "person"
        if card.id in state.cards:
            if pinned:
                state = state.with_card(state.cards[card.id].marked(pin="person", closing=False))
        elif pinned or card.panel.live:
            staying.append(card)
        elif not isinstance(card.panel, History):
            state = state.with_card(card).without(card.id, "undone", now.rows.get(card.id, 0))
            leaving.append(card.id)
    for change in (*marks, Checkpoint(state), *map(Dealt, staying)):
        editor.draft.add(change)
    # An alarm that has gone off must not do so again, or undo would set the agent to work.
    spine = state.core(SPINE, Spine)
    waiting = now.core(SPINE, Spine).alarms
    editor.change(SPINE, replace(spine, alarms=tuple(alarm for alarm in spine.alarms if alarm in waiting)))
    deck.prepare(editor, RepackRequest("undo", tidy=False) if staying else None)
    notes = [(now.core(id, Listing).listed(), deck.conversation.state.core(id, Listing).listed()) for id in _NOTES]
    lines = [line for new, old in notes for line in _added_lines(old, new)]
    if leaving:
        lines.append(f"{', '.join(leaving)}, which /reopen brings back")
    return [f"  {line}" for line in lines]


def _added_lines(old: str, new: str) -> list[str]:
    known = set(split_lines(old))
    return [line for line in split_lines(new) if line not in known]


def _remaining(deck: Deck, after: int, turns: Sequence[int], ref_plan: RefPlan, restores_files: bool) -> list[str]:
    """Return the lines that say what undo does not reach."""
    results = [
        result for unit in deck.conversation.journal.units(after=after) if unit.turn in turns for result in unit.results
    ]
    staying = [*ref_plan.staying, *(one_line(effect, 600) for result in results for effect in result.effects)]
    commands = [command for result in results for command in result.commands]
    world = deck.world
    writing = [one_line(each) for each in commands if not writes_nothing(each, world.root, reach=world.reach())]
    lines = []
    if staying:
        lines += ["These stay:", *(f"  {each}" for each in dict.fromkeys(staying))]
    if ref_plan.keeps_commits and restores_files:
        lines.append("So git shows the restored files as uncommitted changes.")
    if writing:
        lines += [_NOT_COVERED, *(f"  {each}" for each in dict.fromkeys(writing))]
    return lines

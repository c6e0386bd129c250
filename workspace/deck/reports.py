"""Elements as text for whoever asks to see them: in full, or in a line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from paneldeck.panels.base import deck
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.tokens import count
from paneldeck.panels.system import System
from paneldeck.panels.world import World
from paneldeck.workspace.engine import statistics as words
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.store.journal import Journal

_GIT_LINES = 20
_GIT_LINES_FOR_MODEL = 6
_REPACKS_SHOWN = 5


@dataclass(frozen=True)
class ToolMessage:
    """One message from a tool to whoever ran it."""

    text: str
    panel: str = ""  # the id of the panel that it names, if one was added
    gist: str = ""  # what stands for it in a call's line, if not its start


def with_sizes(state: State, told: Sequence[ToolMessage]) -> list[str]:
    """Format each message for the user. One that names a panel gets that panel's tokens."""
    rows = state.rows

    def line(said: ToolMessage) -> str:
        if card := state.cards.get(said.panel):
            size = "" if card.panel.picture else f": {rows.get(card.id, 0):,} tokens"
            return f"{said.text}{size}{', pinned' if card.standing.pin else ''}"
        if not said.panel:
            return said.text
        why = next((f" ({each.reason})" for each in reversed(state.closed) if each.id == said.panel), "")
        return f"{said.text}: closed again at once{why}"

    return list(map(line, told))


def rule_costs(state: State) -> list[str]:
    """List the rules in the system prompt, with their tokens."""
    rules = state.core(deck.SYSTEM, System).rules
    lines = [f"{round(count(text) * state.scale):>8,}  {name}" for name, text in rules]
    return ["Rules within the system prompt, in tokens:", *lines] if lines else []


def git_changes(world: World) -> list[str]:
    try:
        head, *changes = world.secrets.mask(world.git.read(["status"])).split("\n")
    except Problem as problem:
        return [f"Git: {problem}"]
    lines = [f"Git: {head.removeprefix('## ')}{'' if changes else ', no changes'}"]
    lines += [f"  {change}" for change in changes[:_GIT_LINES]]
    if len(changes) > _GIT_LINES:
        lines.append(f"  … and {len(changes) - _GIT_LINES:,} more")
    return lines


def statistics(world: World, state: State, for_model: bool = False) -> str:
    """Report what fills the context, and the git changes. The model's report is shorter than the user's."""
    if for_model:
        table = (line.split() for line in words.table(state))
        rows = [" ".join(cells) for cells in table if cells[1:2] != ["0"]]  # without the padding or the empty rows
        return "\n".join([words.usage_line(state), *rows, *git_changes(world)[:_GIT_LINES_FOR_MODEL]])
    blocks = [
        words.readings(state),
        words.table(state, costs=True),
        rule_costs(state),
        words.records(state, _REPACKS_SHOWN),
        git_changes(world),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def transcript_panel(journal: Journal, world: World, reference: str) -> Output:
    """Return the transcript of a step or a turn, such as S12 or T3, as a panel."""
    noun = "step" if reference[0] == "S" else "turn"
    text = transcript(journal.units(reference), panels=False)
    if not text:
        raise Problem(f"There is no {noun} {reference}.")
    return Output(f"{noun} {reference[1:]}, as it happened", excerpt(text, MAX_CHARS), world.size_limits.output_chars)

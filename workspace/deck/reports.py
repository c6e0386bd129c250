"""Elements as text for whoever asks to see them: in full, or in a line."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paneldeck.panels.base import deck
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.text import one_line
from paneldeck.panels.base.tokens import count
from paneldeck.panels.system import System
from paneldeck.workspace import toolset
from paneldeck.workspace.deck import other_sessions
from paneldeck.workspace.engine import statistics as words
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.events import Shown
from paneldeck.workspace.session import Session
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import Child

_GIT_LINES = 20


@dataclass(frozen=True)
class Said:
    text: str
    panel: str = ""  # the id of the panel that it names, if one was dealt
    gist: str = ""  # what stands for it in a call's line, if not its start


def with_sizes(state: State, told: Sequence[Said]) -> list[str]:
    """For the person: a panel that was dealt is named with its tokens."""
    rows = state.rows

    def line(said: Said) -> str:
        if card := state.cards.get(said.panel):
            size = "" if card.panel.picture else f": {rows.get(card.id, 0):,} tokens"
            return f"{said.text}{size}{', pinned' if card.standing.pin else ''}"
        why = next((f" ({each.reason})" for each in reversed(state.closed) if each.id == said.panel), "")
        return f"{said.text}: closed again at once{why}" if said.panel else said.text

    return list(map(line, told))


def rule_costs(state: State) -> list[str]:
    rules = state.core(deck.SYSTEM, System).rules
    lines = [f"{round(count(text) * state.scale):>8,}  {name}" for name, text in rules]
    return ["Rules within the system prompt, in tokens:", *lines] if lines else []


def git_changes(session: Session) -> list[str]:
    try:
        head, *changes = session.world.secrets.mask(session.world.git.read(["status"])).split("\n")
    except Problem as problem:
        return [f"Git: {problem}"]
    more = [f"… and {len(changes) - _GIT_LINES:,} more"] if len(changes) > _GIT_LINES else []
    return [
        f"Git: {head.removeprefix('## ')}{'' if changes else ', no changes'}",
        *(f"  {c}" for c in changes[:_GIT_LINES] + more),
    ]


def statistics(session: Session, state: State, for_model: bool = False) -> str:
    if for_model:
        rows = [" ".join(line.split()) for line in words.table(state) if line.split()[1:2] != ["0"]]
        return "\n".join([words.usage_line(state), *rows, *git_changes(session)[:6]])
    blocks = [
        words.readings(state),
        words.table(state, costs=True),
        rule_costs(state),
        words.records(state, 5),
        git_changes(session),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def stretch(session: Session, reference: str) -> Output:
    noun = "step" if reference[0] == "S" else "turn"
    if not (text := transcript(session.journal.units(reference), panels=False)):
        raise Problem(f"There is no {noun} {reference}.")
    return Output(
        f"{noun} {reference[1:]}, as it happened", excerpt(text, MAX_CHARS), session.world.size_limits.output_chars
    )


def element(session: Session, state: State, id: str) -> Shown:
    """What the model gets of it, or got before it closed."""
    if reference := other_sessions.REFERENCE.fullmatch(id):
        return Shown(session.world.secrets.mask(other_sessions.copy_of(session, reference).text))
    if reference := re.fullmatch(r"(A[0-9]{1,9})(?::(\w+))?", id.strip(), re.IGNORECASE):
        return _of_child(session, reference[1].upper(), deck.normal_id(reference[2] or ""))
    id = deck.normal_id(id)
    special: dict[str, Callable[[], str]] = {
        deck.STATISTICS: lambda: statistics(session, state),
        deck.TOOLS: lambda: toolset.report(session, state),
        deck.CHAT: lambda: transcript(state.units, panels=False),
        deck.REASONING: lambda: "\n\n".join(u.reply.reasoning for u in state.units if u.reply and u.reasoning_tokens),
        deck.FRAMING: lambda: "The role and delimiters that go round each message and call.",
    }
    if id in special:
        return Shown(special[id]() or "(empty)")
    if id[:1] in "ST" and id[1:].isdigit():
        return Shown(stretch(session, id).text)
    if (card := state.cards.get(id) or session.journal.card(id)) is None:
        raise Problem(f"There is no panel {id}.")
    panel = card.panel
    if id == deck.SYSTEM and (costs := rule_costs(state)):
        return Shown("\n".join([*costs, "", panel.whole_text()]), panel.syntax)
    return Shown((panel.whole_text() if card.core else panel.content) or "(empty)", panel.syntax, panel.title)


def _of_child(session: Session, id: str, element: str) -> Shown:
    """Its deck and its steps, or one of its panels."""
    with children.reading(session.journal.path, id, session.kinds) as journal:
        if element:
            if (card := journal.card(element)) is None:
                raise Problem(f"{id} has no panel {element}.")
            return Shown(card.panel.content or "(empty)", card.panel.syntax, card.panel.title)
        child, state = session.children.get(id) or Child.of(journal), journal.state()
        steps = excerpt(transcript(journal.units(), panels=False), MAX_CHARS)
    heading = f"{id} {child.name} on {state.setup.model}: {child.status}. {child.reason}".strip()
    lines = [heading, words.bill(state)[0], "", *words.table(state, empty=False), f"/show {id}:ID prints a panel."]
    return Shown("\n".join([*lines, "", steps.replace("[T1] Person:", "Task:", 1)]))


def of_children(session: Session) -> list[str]:
    rows = (
        f"  {c.id} {c.name}: {c.status}, {c.tokens:,} tokens; {one_line(c.task, 50)}" for c in session.children.values()
    )
    return ["Sub-agents, each with a deck of its own, which /show ID prints:", *rows] if session.children else []

"""Says what keeps a request from reaching the size that the user has asked for, and what would free it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from paneldeck.panels.base.deck import SYSTEM, TOOLS
from paneldeck.panels.base.history import History
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import join_first, one_line
from paneldeck.panels.system import System
from paneldeck.workspace.engine.meter import turns_of
from paneldeck.workspace.engine.state import State

_MAX_LISTED = 8


@dataclass(frozen=True)
class Obstacle:
    tokens: int
    name: str
    remedy: str = ""  # empty if nothing frees it


def explained(least: State, size: int) -> str:
    """Explain why the request cannot shrink to `size`. `least` is the smallest that it can be made."""
    obstacles = sorted((each for each in _obstacles(least) if each.tokens), key=lambda each: -each.tokens)
    listed = obstacles[:_MAX_LISTED]
    lines = [f"Nothing was changed: the request cannot go below {least.estimate:,} tokens, so not to {size:,}."]
    lines += [f"  {each.tokens:>7,}  {each.name}" for each in listed]
    rest = least.estimate - sum(each.tokens for each in listed)
    if rest > 0:
        lines.append(f"  {rest:>7,}  everything else")
    reachable = f"/clean {least.estimate // 1_000 + 1}k"
    if remedies := _remedies(obstacles, least.estimate - size):
        lines.append(f"To get there: {remedies}. Or try {reachable}.")
    else:
        lines.append(f"Try {reachable}.")
    return "\n".join(lines)


def _remedies(obstacles: list[Obstacle], excess: int) -> str:
    """Name the largest things that can be freed, until they would be enough. Return nothing if they never would."""
    needed = []
    for each in obstacles:
        if each.remedy and excess > 0:
            needed.append(each.remedy)
            excess -= each.tokens
    return join_first(needed, _MAX_LISTED) if excess <= 0 else ""


def _obstacles(least: State) -> Iterator[Obstacle]:
    rows = Counter(least.rows)
    if rules := least.core(SYSTEM, System).rules:
        longest, _ = max(rules, key=lambda rule: len(rule[1]))
        yield Obstacle(rows[SYSTEM], f"the system prompt, with {longest}", f"shorten {longest}")
    else:
        yield Obstacle(rows[SYSTEM], "the system prompt")
    yield Obstacle(rows[TOOLS], "the tools", "switch some off with /tools")
    for turn in turns_of(least):
        yield Obstacle(turn.tokens, f"T{turn.number} {one_line(turn.title, 50)}", f"/close T{turn.number}")
    for card in least.cards.values():
        panel = card.panel
        name = f"{card.id} {one_line(panel.title, 50)}"
        is_counted_in_turns = isinstance(panel, History) and panel.form != "summary"
        if card.core and card.id not in (SYSTEM, TOOLS):
            yield Obstacle(rows[card.id], name)
        elif card.standing.pin:
            yield Obstacle(rows[card.id], f"{name}, pinned", f"/unpin {card.id}")
        elif not card.core and not is_counted_in_turns:
            yield Obstacle(rows[card.id], f"{name}, {_why_it_stays(panel)}", f"/close {card.id}")


def _why_it_stays(panel: Panel) -> str:
    if isinstance(panel, History):
        return "a summary"
    if panel.lasting:
        return f"a {panel.kind}"
    return "running" if panel.live else "which the model has yet to see"

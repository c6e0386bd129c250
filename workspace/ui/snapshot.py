"""What the screen shows of a session at one moment. A frozen value, so it can cross from the session's thread."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from paneldeck.workspace.ui.cells import Row, bar, clipped, short

if TYPE_CHECKING:
    from paneldeck.panels.world import World
    from paneldeck.workspace.controller import Controller
    from paneldeck.workspace.engine.meter import Element, Turn
    from paneldeck.workspace.engine.state import ClosedPanel, State
    from paneldeck.workspace.store.children import Child

_GROUPS = {"SYSTEM": "prompt", "TOOLS": "prompt", "FILE": "files", "RESULT": "results", "HISTORY": "history"}


def todos_of(state: State) -> tuple[str, ...]:
    from paneldeck.panels.base.deck import TODO
    from paneldeck.panels.todo import Todo

    todo = state.core(TODO, Todo)
    return tuple(todo.listed().split("\n")) if todo.unfinished else ()


@dataclass(frozen=True)
class Running:
    """The command that holds up the work."""

    command: str
    began: float
    lines: tuple[str, ...]
    movable: bool

    @classmethod
    def of(cls, world: World) -> Running | None:
        if (process := world.processes.awaited) is None:
            return None
        return cls(world.secrets.mask(process.command), process.began, tuple(process.last_lines(5)), process.movable)


@dataclass(frozen=True)
class Snapshot:
    session: str = ""
    model: str | None = None
    elements: tuple[Element, ...] = ()
    groups: tuple[str, ...] = ()  # of each element, for its colour
    closed: tuple[ClosedPanel, ...] = ()
    estimate: int = 0
    budget: int | None = None
    threshold: int = 0
    readings: tuple[str, ...] = ()
    sizes: tuple[int, ...] = ()
    cost: str = ""
    branch: str = ""
    agent: str = ""
    busy: bool = False
    queued: tuple[str, ...] = ()
    contents: int = 0  # differs when any panel's text does
    looks: tuple[str, bool, bool] | None = None  # theme, mouse and bell
    approve: str = ""
    unconfined: bool = False  # auto has no sandbox, and so asks
    working: bool = False  # on a turn
    running: Running | None = None
    todos: tuple[str, ...] = ()  # the list's lines, unless all are done
    turns: tuple[Turn, ...] = ()
    children: tuple[Child, ...] = ()

    @classmethod
    def of(cls, controller: Controller) -> Snapshot:
        from paneldeck.workspace.engine import meter, statistics

        session = controller.session
        state, settings, limits = session.conversation.shown, session.settings, session.conversation.shown.setup.limits
        partial = {card.id for card in state.dynamic() if card.panel.extent}
        rows = meter.elements(state)
        elements = tuple(replace(r, state=f"{r.state} part".strip()) if r.id in partial else r for r in rows)
        return cls(
            session.conversation.journal.id,
            state.setup.model,
            elements,
            tuple(
                _GROUPS.get(state.cards[row.id].panel.rank.name, "core") if row.id in state.cards else "chat"
                for row in elements
            ),
            state.closed[::-1],
            state.estimate,
            limits.budget,
            limits.threshold,
            (*statistics.readings(state), *statistics.records(state, 5)),
            state.ledger.sizes,
            "" if state.ledger.cost is None else statistics.cost_so_far(state.ledger),
            session.world.git.branch() or "",
            state.fixture.agent,
            controller.busy,
            tuple(controller.inbox),
            hash(tuple(card.panel.whole_text() for card in state.cards.values())),
            (settings.theme, settings.mouse, settings.bell),
            settings.approve,
            settings.approve == "auto" and bool(session.world.processes.sandbox.known_fault),
            controller.working,
            Running.of(session.world),
            todos_of(state),
            tuple(meter.turns_of(state)),
            tuple(session.conversation.children.values()),
        )

    def mode(self, approve: str = "") -> Row:
        """Who works, unless it is the usual agent, and what goes unasked."""
        approve = approve or self.approve
        agent = "" if self.agent in ("", "default") else f"{clipped(self.agent, 12)} · "
        style = "class:dim" if approve == "ask" else "class:bad" if approve == "all" else "class:warning"
        approve += ", no sandbox" if approve == "auto" and self.unconfined else ""
        return (
            [("class:accent", agent), ("class:dim", "approve "), (f"{style} class:strong", approve)] if approve else []
        )

    def gauge(self) -> Row:
        if not self.budget:
            return [("", short(self.estimate)), ("class:dim", " · window unknown")]
        share = self.estimate / self.budget
        colour = (
            "class:bad"
            if self.estimate >= self.threshold
            else "class:warning"
            if self.estimate > self.threshold * 0.8
            else "class:good"
        )
        filled = bar(share, 8).rstrip()
        figures = f" {share:.0%} {short(self.estimate)}/{short(self.budget)}"
        return [
            (f"class:chosen {colour}", filled),
            ("class:chosen class:faint", "·" * (8 - len(filled))),
            ("", figures),
        ]

"""What the screen shows of a session at one moment. A frozen value, so it can cross from the session's thread."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from paneldeck.workspace.ui.cells import Row, bar, clipped, short

if TYPE_CHECKING:
    from paneldeck.panels.world import World
    from paneldeck.workspace.approvals.standing import Standing
    from paneldeck.workspace.config.settings import Settings
    from paneldeck.workspace.controller import Controller
    from paneldeck.workspace.engine.ledger import RequestSize
    from paneldeck.workspace.engine.meter import Element, Turn
    from paneldeck.workspace.engine.state import ClosedPanel, State
    from paneldeck.workspace.session import Session
    from paneldeck.workspace.store.children import Child

_GROUPS = {"SYSTEM": "prompt", "TOOLS": "prompt", "FILE": "files", "RESULT": "results", "HISTORY": "history"}
_GAUGE_CELLS = 8
_WARNING_SHARE = 0.8  # of the threshold


def todos_of(state: State) -> tuple[str, ...]:
    """Return the lines of the todo list, or none if every item is done."""
    from paneldeck.panels.base.deck import TODO
    from paneldeck.panels.todo import Todo

    todo = state.core(TODO, Todo)
    return tuple(todo.listed().split("\n")) if todo.unfinished else ()


def _standing_of(session: Session) -> Standing:
    from paneldeck.workspace.approvals.standing import Standing

    return Standing.of(
        session.gate,
        session.project.policy.rules,
        session.settings.allow_commands,
        unconfined=bool(session.world.processes.sandbox.known_fault),
        read_only=session.toolset.read_only(session.conversation.shown),
    )


def _elements_of(state: State) -> tuple[Element, ...]:
    """Return the meter's elements, with the state "part" added to each panel that shows only part of its source."""
    from paneldeck.workspace.engine import meter

    partial = {card.id for card in state.dynamic() if card.panel.extent}
    return tuple(
        replace(element, state=f"{element.state} part".strip()) if element.id in partial else element
        for element in meter.elements(state)
    )


def _group_of(element: Element, state: State) -> str:
    """Return the name of the group that sets the element's colour."""
    if element.id not in state.cards:
        return "chat"
    return _GROUPS.get(state.cards[element.id].panel.rank.name, "built-in")


@dataclass(frozen=True)
class Running:
    """The command that the agent is waiting for."""

    command: str
    began: float
    lines: tuple[str, ...]
    movable: bool  # it can be sent to the background

    @classmethod
    def of(cls, world: World) -> Running | None:
        process = world.processes.awaited
        if process is None:
            return None
        return cls(world.secrets.mask(process.command), process.began, tuple(process.last_lines(5)), process.movable)


@dataclass(frozen=True)
class Appearance:
    """The settings that only the screen uses."""

    theme: str
    mouse: bool
    bell: bool

    @classmethod
    def of(cls, settings: Settings) -> Appearance:
        return cls(settings.theme, settings.mouse, settings.bell)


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
    sizes: tuple[RequestSize, ...] = ()
    cost: str = ""
    branch: str = ""
    agent: str = ""
    busy: bool = False
    queued: tuple[str, ...] = ()
    after_task: tuple[str, ...] = ()  # the lines that wait for the task to end
    contents: int = 0  # a hash that changes when any panel's text does
    appearance: Appearance | None = None
    approve: str = ""
    standing: Standing | None = None  # what is allowed beyond that mode, and what holds it back
    working: bool = False  # a turn is under way
    running: Running | None = None
    todos: tuple[str, ...] = ()  # the list's lines, unless all are done
    turns: tuple[Turn, ...] = ()
    children: tuple[Child, ...] = ()

    @classmethod
    def of_state(cls, state: State) -> Snapshot:
        """Return the deck and the meter, with nothing of a running session."""
        from paneldeck.workspace.engine import meter, statistics

        elements = _elements_of(state)
        return cls(
            model=state.setup.model,
            elements=elements,
            groups=tuple(_group_of(element, state) for element in elements),
            closed=state.closed[::-1],
            estimate=state.estimate,
            budget=state.setup.limits.budget,
            threshold=state.setup.limits.threshold,
            readings=(*statistics.readings(state), *statistics.records(state, 5)),
            sizes=state.ledger.request_sizes,
            cost="" if state.ledger.cost is None else statistics.cost_so_far(state.ledger),
            turns=tuple(meter.turns_of(state)),
        )

    @classmethod
    def of(cls, controller: Controller) -> Snapshot:
        session = controller.session
        state = session.conversation.shown
        settings = session.settings
        return replace(
            cls.of_state(state),
            session=session.conversation.journal.id,
            branch=session.world.git.branch() or "",
            agent=controller.agent,
            busy=controller.busy,
            queued=tuple(controller.inbox),
            after_task=tuple(line for line, _ in controller.after_task),
            contents=hash(tuple(card.panel.whole_text() for card in state.cards.values())),
            appearance=Appearance.of(settings),
            approve=settings.approve,
            standing=_standing_of(session),
            working=controller.working,
            running=Running.of(session.world),
            todos=todos_of(state),
            children=tuple(session.conversation.children.values()),
        )

    @property
    def has_queue(self) -> bool:
        return bool(self.queued or self.after_task)

    def ids_with(self, state: str) -> list[str]:
        """Return the ids of the elements that have a state, such as "pinned"."""
        return [element.id for element in self.elements if state in element.state.split()]

    def mode(self, approve: str | None = None) -> Row:
        """Draw the agent's name, unless it is the default, and the approval mode. `approve` overrides the mode."""
        approve = approve or self.approve
        if not approve:
            return []
        agent = "" if self.agent in ("", "default") else f"{clipped(self.agent, 12)} · "
        approve = self.standing.describe(approve) if self.standing else approve
        style = "class:dim" if approve.partition(" +")[0] == "ask" else "class:warning"
        if approve == "all" or "any command" in approve:
            style = "class:bad"
        return [("class:accent", agent), ("class:dim", "approve "), (f"{style} class:strong", approve)]

    def gauge(self) -> Row:
        """Draw how full the context is: a bar in two fragments, then the figures. With no budget there is no bar."""
        if not self.budget:
            return [("", short(self.estimate)), ("class:dim", " · window unknown")]
        if self.estimate >= self.threshold:
            colour = "class:bad"
        elif self.estimate > self.threshold * _WARNING_SHARE:
            colour = "class:warning"
        else:
            colour = "class:good"
        share = self.estimate / self.budget
        filled = bar(share, _GAUGE_CELLS).rstrip()
        return [
            (f"class:chosen {colour}", filled),
            ("class:chosen class:faint", "·" * (_GAUGE_CELLS - len(filled))),
            ("", f" {share:.0%} {short(self.estimate)}/{short(self.budget)}"),
        ]

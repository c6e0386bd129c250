"""How a command runs tools as the person, and words what came of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.agent import person_input
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck import reports, showing
from paneldeck.workspace.events import Failed

Work = Callable[[Context], Outcome]


async def act(controller: Controller, work: Work, pin: bool = False, show: bool = False) -> str:
    """A panel that it deals is named with its size, and with `show` is printed first."""
    session = controller.session
    told = await person_input.act(session, work, pin)
    for said in told if show else ():
        if said.panel in session.conversation.state.cards:
            session.events.emit(showing.element(session.deck, session.conversation.state, said.panel))
    return "\n".join(reports.with_sizes(session.conversation.state, told))


async def act_on_each(
    controller: Controller, works: Sequence[Work], pin: bool = False, guarded: bool = False, unasked: bool = True
) -> str:
    """One that fails is named, and holds up no other."""
    session = controller.session
    told, faults = await person_input.act_on_each(session, [("", work) for work in works], pin, guarded, unasked)
    complain(controller, faults)
    return "\n".join(reports.with_sizes(session.conversation.state, told))


def complain(controller: Controller, faults: Iterable[str]) -> None:
    for fault in faults:
        controller.session.events.emit(Failed(controller.session.world.secrets.mask(fault)))

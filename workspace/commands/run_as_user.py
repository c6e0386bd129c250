"""How a command changes the deck as the user, and reports what came of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.agent import person_input
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck import reports, showing
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.events import Failed, Shown

Work = Callable[[Context], Outcome]


async def act(controller: Controller, work: Work, pin: bool = False, show: bool = False) -> str:
    """Run a tool as the user, and return what it said.

    A panel that it adds is named with its size, and with `show` is printed first.
    """
    session = controller.session
    messages = await person_input.act(session, work, pin)
    conversation = session.conversation
    for said in messages:
        if show and said.panel in conversation.state.cards:
            session.events.emit(showing.element(session.deck, conversation.state, said.panel))
    return "\n".join(reports.with_sizes(conversation.state, messages))


async def act_on_each(
    controller: Controller, works: Sequence[Work], pin: bool = False, guarded: bool = False, unasked: bool = True
) -> str:
    """Run several tools as the user, and return what they said. One that fails is reported, and stops no other."""
    session = controller.session
    messages, errors = await person_input.act_on_each(session, [("", work) for work in works], pin, guarded, unasked)
    show_errors(controller, errors)
    return "\n".join(reports.with_sizes(session.conversation.state, messages))


def show_errors(controller: Controller, errors: Iterable[str]) -> None:
    """Show each error to the user, without ending the command."""
    session = controller.session
    for error in errors:
        session.events.emit(Failed(session.world.secrets.mask(error)))


async def apply_and_report(deck: Deck, text: str) -> str:
    """Apply a change of setup to the next request. Return the text, with a report of any repack that this took."""
    packed = await in_thread(partial(deck.prepare, deck.editor("person")))
    return f"{text} {packed.report()}" if packed and packed.state.started else text


def show_panel(deck: Deck, id: str) -> Shown:
    """Return a panel as the model gets it."""
    return showing.element(deck, deck.conversation.shown, id)

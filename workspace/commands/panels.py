"""Closing, pinning, reopening and looking at panels."""

from __future__ import annotations

import asyncio
from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import some
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import deck
from paneldeck.tools.context import Context
from paneldeck.workspace.commands.command import command, number_in
from paneldeck.workspace.commands.run_as_user import act, act_on_each, complain
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck import close, other_sessions, reports, selection, showing
from paneldeck.workspace.deck.editor import NO_HITS
from paneldeck.workspace.engine import statistics
from paneldeck.workspace.events import Shown
from paneldeck.workspace.session import Session


def _to_close(session: Session, text: str) -> tuple[list[str], list[str]]:
    """The ids, and what to say of those that are not among them. An ended process cannot be brought back."""
    chosen = selection.among_open(session.conversation, session.world, text)
    running = [id for id in chosen.ids if id in chosen.swept and session.conversation.state.cards[id].panel.live]
    spared = [f"Still running, so left open: {some(running, 8)}. /close consoles ends them."] if running else []
    return [id for id in chosen.ids if id not in running], [*chosen.faults, *spared]


def price_of(session: Session, text: str) -> str:
    ids, faults = _to_close(session, text)
    return " ".join(filter(None, [close.price(session.deck, ids), *faults]))


@command("close", "WHAT...")
async def close_(controller: Controller, text: str) -> str | None:
    """Close panels or turns: P8, P8-P12, T3, a path, a glob, a kind such as files, or all"""
    session = controller.session
    ids, unfound = await in_thread(partial(_to_close, session, text))
    pinned = {card.id for card in session.conversation.state.dynamic() if card.standing.pin}
    packed, faults = await in_thread(partial(close.close, session.deck, ids))
    controller.last_closed = {id: id in pinned for id in ids} if packed else controller.last_closed
    complain(controller, [*unfound, *faults])
    turns = [id for id in ids if id[0] == "T" and packed and id in (gone.id for gone in packed.state.closed)]
    return packed.report(turns) if packed else None


@command("drop", "[WHAT...]")
async def drop(controller: Controller, text: str) -> str | None:
    """As /close; alone, close every file"""
    return await close_.run(controller, text or "files")  # type: ignore[return-value]


@command("preview", "WHAT...")
async def preview(controller: Controller, text: str) -> str:
    """Say what closing would free and re-bill, and when that pays"""
    return await in_thread(partial(price_of, controller.session, text))


@command("reopen", "[WHAT...]")
async def reopen(controller: Controller, text: str) -> str:
    """Bring back panels, steps (S12) or turns (T3); alone, what was closed last"""
    session, state = controller.session, controller.session.conversation.state
    latest = [*(gone.id for gone in state.closed), *(card.id for card in state.dynamic() if card.standing.closing)]
    if not (text or latest):
        raise Problem("Nothing has been closed.")
    undoing = not text and controller.last_closed.keys() & {gone.id for gone in state.closed}
    last = {id: pinned for id, pinned in controller.last_closed.items() if undoing and id not in state.cards}
    chosen = await in_thread(
        partial(selection.among_closed, session.conversation, session.world, text or " ".join(last) or latest[-1])
    )
    complain(controller, chosen.faults)
    turns = [id for id in close.closed_turns(session.conversation) if id in chosen.ids]
    lines = []
    if turns and (packed := await in_thread(partial(close.restore, session.deck, turns))):
        lines.append(f"Put {some(turns, 8)} back. {packed.report()}")
    if works := [partial(_reopen, id=id, pinned=last.get(id, False)) for id in chosen.ids if id not in turns]:
        lines.append(await act_on_each(controller, works))
    return "\n".join(lines)


def _reopen(context: Context, id: str, pinned: bool) -> None:
    context.deck.reopen(id)
    if pinned and any(card.id == id for card in context.deck.open_cards()):
        context.deck.pin(id, True)


async def _pinning(controller: Controller, text: str, on: bool) -> str:
    def pin_one(context: Context, id: str) -> str:
        if id[0] == "T":
            raise Problem(f"{id} is a turn, and only panels are pinned. Your own words are kept in any case.")
        return context.deck.pin(id, on)

    session = controller.session
    chosen = await in_thread(partial(selection.among_open, session.conversation, session.world, text))
    complain(controller, chosen.faults)
    ids = [id for id in chosen.ids if on or id not in chosen.swept or session.conversation.state.cards[id].standing.pin]
    if chosen.ids and not ids:
        return "Nothing is pinned."
    return await act_on_each(controller, [partial(pin_one, id=id) for id in ids])


@command("pin", "WHAT...")
async def pin(controller: Controller, text: str) -> str:
    """Keep panels open, whatever the policy or the model would do"""
    return await _pinning(controller, text, True)


@command("unpin", "WHAT...")
async def unpin(controller: Controller, text: str) -> str:
    """Let panels close again"""
    return await _pinning(controller, text, False)


@command("panels", waits=False)
async def panels(controller: Controller, text: str) -> Shown:
    """List every element with its tokens"""
    state = await controller.current()
    lines = [*statistics.table(state), *reports.rule_costs(state), *statistics.recently_closed(state)]
    lines += showing.of_children(controller.session.conversation)
    return Shown("\n".join(lines), "table")


@command("show", "ID", waits=False)
async def show(controller: Controller, text: str) -> Shown:
    """Print an element as the model gets it, or a sub-agent's deck (A1)"""
    return await in_thread(partial(showing.element, controller.session.deck, await controller.current(), text))


@command("page", "ID N|TEXT")
async def page(controller: Controller, text: str) -> str:
    """Open a page of a long panel, or its lines that hold a text"""
    id, _, rest = text.partition(" ")
    number = number_in(rest)
    return await act(
        controller, lambda context: deck.page_panel(context, id, number or 1, "" if number else rest), show=True
    )


@command("recall", "[--all] WORDS", waits=False)
async def recall(controller: Controller, text: str) -> str:
    """Search all that this session ever held; with --all, or if it has nothing, the project's other sessions too"""
    session, words = controller.session, " ".join(word for word in text.split() if word not in ("--all", "-a"))
    here = await asyncio.to_thread(session.deck.editor("person").recall, words)
    if words == " ".join(text.split()) and not here.startswith("Nothing has all"):
        return f"{here}\n/recall --all searches this project's other sessions too."
    if others := await in_thread(
        partial(other_sessions.recall, session.project.sessions, session.world, session.conversation.journal.id, words)
    ):
        return f"{'Nothing in this session.' if here == NO_HITS else here}\nIn other sessions:\n{others}"
    if here == NO_HITS:
        return "Nothing has all of those words, in this session or another. Try fewer."
    return f"{here}\nNo other session has them all."

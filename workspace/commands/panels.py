"""Closing, pinning, reopening and looking at panels."""

from __future__ import annotations

import asyncio
from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import deck as deck_tools
from paneldeck.tools.context import Context
from paneldeck.workspace.commands.command import When, command, number_in
from paneldeck.workspace.commands.run_as_user import act, act_on_each, show_errors
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck import close, other_sessions, reports, selection, showing
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import statistics
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.events import Shown
from paneldeck.workspace.store.recall import NO_HITS


def _to_close(deck: Deck, text: str) -> tuple[list[str], list[str]]:
    """Return the ids to close, and a remark on each thing that was named but will not be closed.

    `all` spares the panels that are running, since an ended process cannot be brought back.
    """
    chosen = selection.among_open(deck.conversation, deck.world, text)
    cards = deck.conversation.state.cards
    running = [id for id in chosen.ids if id in chosen.swept and cards[id].panel.live]
    remarks = list(chosen.faults)
    if running:
        remarks.append(
            f"Still running, so left open: {join_first(running, 8)}. /close consoles ends background processes."
        )
    return [id for id in chosen.ids if id not in running], remarks


def price_of(deck: Deck, text: str) -> str:
    """Describe what `/close` with this text would free and re-bill."""
    ids, remarks = _to_close(deck, text)
    return " ".join(filter(None, [close.price(deck, ids), *remarks]))


async def _close(controller: Controller, text: str) -> str | None:
    deck = controller.session.deck
    ids, remarks = await in_thread(partial(_to_close, deck, text))
    pinned = {card.id for card in deck.conversation.state.dynamic() if card.standing.pin}
    packed, errors = await in_thread(partial(close.close, deck, ids))
    if packed:
        controller.last_closed = ids
        controller.closed_while_pinned = controller.closed_while_pinned.difference(ids) | pinned.intersection(ids)
    show_errors(controller, [*remarks, *errors])
    if not packed:
        return None
    closed = {gone.id for gone in packed.state.closed}
    return packed.report([id for id in ids if id[0] == "T" and id in closed])


@command("close", "WHAT...")
async def close_(controller: Controller, text: str) -> str | None:
    """Close panels or turns: P8, P8-P12, T3, a path, a glob, a kind such as files, or all"""
    return await _close(controller, text)


@command("drop", "[WHAT...]")
async def drop(controller: Controller, text: str) -> str | None:
    """Do the same as /close. With no argument, close every file"""
    return await _close(controller, text or "files")


@command("preview", "WHAT...")
async def preview(controller: Controller, text: str) -> str:
    """Show what closing would free and re-bill, and when it would pay for itself"""
    return await in_thread(partial(price_of, controller.session.deck, text))


@command("reopen", "[WHAT...]")
async def reopen(controller: Controller, text: str) -> str:
    """Reopen panels, steps (S12) or turns (T3). With no argument, reopen what was closed last"""
    session = controller.session
    conversation = session.conversation
    text = text or " ".join(_closed_last(conversation.state, controller.last_closed))
    chosen = await in_thread(partial(selection.among_closed, conversation, session.world, text))
    show_errors(controller, chosen.faults)
    turns = [id for id in close.closed_turns(conversation) if id in chosen.ids]
    lines = []
    if turns:
        packed = await in_thread(partial(close.restore, session.deck, turns))
        if packed:
            lines.append(f"Reopened {join_first(turns, 8)}. {packed.report()}")
    was_pinned = controller.closed_while_pinned
    works = [partial(_reopen, id=id, pinned=id in was_pinned) for id in chosen.ids if id not in turns]
    if works:
        lines.append(await act_on_each(controller, works))
        controller.closed_while_pinned = was_pinned.difference(conversation.state.cards)
    return "\n".join(lines)


def _closed_last(state: State, closed_by_user: list[str]) -> list[str]:
    """Return the ids that `/reopen` alone brings back.

    Those are what the user closed last, if any of that is still closed, or else the latest panel to close.
    """
    closed = [gone.id for gone in state.closed]
    closing = [card.id for card in state.dynamic() if card.standing.closing]
    if not (closed or closing):
        raise Problem("Nothing has been closed.")
    still_closed = [id for id in closed_by_user if id not in state.cards]
    if still_closed and any(id in closed for id in closed_by_user):
        return still_closed
    return (closing or closed)[-1:]


def _reopen(context: Context, id: str, pinned: bool) -> None:
    context.deck.reopen(id)
    if pinned and any(card.id == id for card in context.deck.open_cards()):
        context.deck.pin(id, True)


async def _set_pins(controller: Controller, text: str, on: bool) -> str:
    def pin_one(context: Context, id: str) -> str:
        if id[0] == "T":
            raise Problem(f"{id} is a turn, and only panels can be pinned. Your own words are kept in any case.")
        return context.deck.pin(id, on)

    session = controller.session
    chosen = await in_thread(partial(selection.among_open, session.conversation, session.world, text))
    advice = " To open a file and pin it, use /open." if on else ""
    show_errors(controller, [error + advice for error in chosen.faults])
    ids = list(chosen.ids)
    if not on:  # `all` then means all that are pinned
        cards = session.conversation.state.cards
        ids = [id for id in ids if id not in chosen.swept or cards[id].standing.pin]
    if chosen.ids and not ids:
        return "Nothing is pinned."
    return await act_on_each(controller, [partial(pin_one, id=id) for id in ids])


@command("pin", "WHAT...")
async def pin(controller: Controller, text: str) -> str:
    """Keep panels open, so that neither paneldeck nor the model closes them"""
    return await _set_pins(controller, text, True)


@command("unpin", "WHAT...")
async def unpin(controller: Controller, text: str) -> str:
    """Let pinned panels close again"""
    return await _set_pins(controller, text, False)


@command("panels", when=When.AT_ONCE)
async def panels(controller: Controller, text: str) -> Shown:
    """List the panels that are not empty, with their tokens"""
    state = await controller.current()
    lines = [*statistics.table(state, empty=False), *reports.rule_costs(state), *statistics.recently_closed(state)]
    lines += showing.of_children(controller.session.conversation)
    return Shown("\n".join(lines), "table")


@command("show", "ID", when=When.AT_ONCE)
async def show(controller: Controller, text: str) -> Shown:
    """Print a panel as the model gets it, or a sub-agent's deck (A1)"""
    deck = controller.session.deck
    state = await controller.current()
    return await in_thread(partial(showing.element, deck, state, text))


@command("page", "ID N|TEXT")
async def page(controller: Controller, text: str) -> str:
    """Open a page of a long panel, or the lines of it that contain some text"""
    id, _, rest = text.partition(" ")
    number = number_in(rest)
    wanted = "" if number else rest
    return await act(controller, lambda context: deck_tools.page_panel(context, id, number or 1, wanted), show=True)


@command("recall", "[--all] WORDS", when=When.AT_ONCE)
async def recall(controller: Controller, text: str) -> str:
    """Search all that this session ever held. With --all, or if nothing matches, search other sessions too"""
    session = controller.session
    words = [word for word in text.split() if word not in ("--all", "-a")]
    wants_all = words != text.split()
    query = " ".join(words)
    here = await asyncio.to_thread(session.deck.editor("person").recall, query)
    if not wants_all and not here.startswith("Nothing has all"):
        return f"{here}\n/recall --all searches this project's other sessions too."
    own_id = session.conversation.journal.id
    others = await in_thread(partial(other_sessions.recall, session.project.sessions, session.world, own_id, query))
    if others:
        return f"{'Nothing in this session.' if here == NO_HITS else here}\nIn other sessions:\n{others}"
    if here == NO_HITS:
        return "Nothing has all of those words, in this session or another. Try fewer."
    return f"{here}\nNo other session has them all."

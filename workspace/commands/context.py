"""Measuring the context, tidying it, and taking turns back."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.agent import compaction, side_question
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.commands.command import command, number_in
from paneldeck.workspace.config.load import size_in
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck import close, reports
from paneldeck.workspace.engine import statistics
from paneldeck.workspace.engine.request import request_of
from paneldeck.workspace.events import Shown
from paneldeck.workspace.undo import rewinding
from paneldeck.workspace.undo.diff import session_diff

_PROMPT_HEADING = b"=== system\n"
_FLAGS = {"skip": "skip", "all": "all", "preview": "preview", "dry-run": "preview", "n": "preview"}


def between_turns(controller: Controller) -> None:
    """Raise `Problem` if the agent is working."""
    if controller.working:
        raise Problem("The agent is working. Stop it first.")


@command("stats", waits=False)
async def stats(controller: Controller, text: str) -> Shown:
    """Show the meter, each element's cost, the compactions and the git changes"""
    report = partial(reports.statistics, controller.session.world, await controller.current())
    return Shown(await in_thread(report), "table")


@command("context", waits=False)
async def context(controller: Controller, text: str) -> Shown:
    """Show how full the context is, and what fills it"""
    state = await controller.current()
    lines = [*statistics.fullness(state), "", *statistics.table(state, empty=False), *reports.rule_costs(state)]
    return Shown("\n".join(lines), "table")


@command("cost", waits=False)
async def cost(controller: Controller, text: str) -> str:
    """Show what this session has cost"""
    return "\n".join(statistics.bill(controller.session.conversation.shown))


@command("clean", "[SIZE|--ask]")
async def clean(controller: Controller, text: str) -> str | None:
    """Drop idle panels and fold old steps; with a size such as 30k, until it fits; with --ask, as a model proposes"""
    words = text.split()
    wishes = [word for word in words if word.lower().lstrip("-–—") != "ask"]
    if wishes != words:
        return await _clean_as_proposed(controller, " ".join(wishes))
    if text and not size_in(text):
        raise Problem(f"{one_line(text, 30)!r} is no size. Give a number of tokens, as in /clean 30k.")
    packed = await in_thread(partial(close.clean, controller.session.deck, size_in(text) or 0))
    return packed.report() if packed else None


async def _clean_as_proposed(controller: Controller, wishes: str) -> str:
    """Have the model propose panels to close, and close them if the user accepts. A reason for a no asks again."""
    session = controller.session
    lines, notes, answer = await side_question.propose_closing(session, wishes)
    if not lines and notes:
        return " ".join(["Nothing was closed.", *notes, answer.price])
    if not lines:
        return f"The model proposes to close nothing. It said: {one_line(answer.text, 600)} {answer.price}"
    ids = list(lines)
    price = await in_thread(partial(close.price, session.deck, ids))
    proposal = "\n".join([*lines.values(), "", price, *notes, f"Asking: {answer.price}"])
    by_hand = f"/close {' '.join(ids)}"
    if not controller.front.attended:
        return f"{proposal}\nNothing was closed, as nobody is here to accept. {by_hand} does it."
    decision = await controller.front.approve(Question("Close these panels?", proposal, "text", ""))
    if decision.verdict == "no":
        if decision.reason:
            more_wishes = session.world.secrets.mask(decision.reason)
            return await _clean_as_proposed(controller, f"{wishes} {more_wishes}".strip())
        return f"Nothing was closed. To close some of them, shorten this: {by_hand}"
    packed, errors = await in_thread(partial(close.close, session.deck, ids))
    controller.last_closed = dict.fromkeys(ids, False)
    return " ".join([packed.report() if packed else "Nothing was closed.", *errors])


@command("ask", "QUESTION")
async def ask(controller: Controller, text: str) -> str:
    """Put a side question to the model; neither it nor the answer stays in the context"""
    answer = await side_question.ask(controller.session, text)
    controller.session.events.emit(Shown(answer.text, "markdown"))
    return f"(A side question: neither it nor the answer is kept.) {answer.price}".strip()


@command("compact", "[FOCUS|undo]")
async def compact(controller: Controller, text: str) -> str:
    """Replace the conversation so far by a model's summary, or put it back"""
    if text.lower() == "undo":
        packed = await in_thread(partial(compaction.uncompact, controller.session.deck))
        return packed.report()
    packed = await compaction.compact(controller.session, text)
    return f"{packed.report()} /compact undo puts the histories back."


@command("handoff", "[FOCUS]")
async def handoff(controller: Controller, text: str) -> str:
    """Start a fresh session from a summary, the todos and the pins"""
    between_turns(controller)
    old = controller.session.conversation
    summary = await compaction.summarise(controller.session, text, "handoff")
    await controller.switch(False)
    fresh = controller.session
    await in_thread(partial(compaction.inherit, fresh.deck, fresh.models, old.state, summary, old.journal.id))
    sizes = f"{old.state.estimate:,} → {fresh.conversation.state.estimate:,} tokens"
    return f"{summary}\n\nHanded off from {old.journal.id} with that summary: {sizes}. /resume goes back."


@command("prompt", "[FILE]", waits=False, unmasked=True)
async def prompt(controller: Controller, text: str) -> str:
    """Print the next request as text, or write it to a file"""
    request = request_of(await controller.current()).as_text()
    if not text:
        return request
    path = controller.session.world.resolve(text)
    if path.exists() and not _PROMPT_HEADING.startswith(disk.read(path, text)[: len(_PROMPT_HEADING)]):
        raise Problem(f"{text} exists and holds something else. Name another file.")
    disk.write(path, f"{request}\n".encode(), text, mode=0o600)
    return f"Wrote the next request to {text}."


def _options(words: Sequence[str], usage: str) -> rewinding.Options:
    given = {_FLAGS.get(word.lower().lstrip("-"), "") for word in words}
    if "" in given:
        raise Problem(usage)
    return rewinding.Options(**dict.fromkeys(given, True))


async def _rewind(controller: Controller, turn: int | None, options: rewinding.Options) -> str:
    """Go back. If some changes may be the user's own, ask what to do with them."""
    session = controller.session
    try:
        return await in_thread(partial(rewinding.rewind, session.deck, session.recorder, turn, options))
    except rewinding.Unsure as unsure:
        choices = {
            "Leave them, and undo the rest": rewinding.Options(skip=True),
            "Undo them too, and keep a copy": rewinding.Options(all=True),
        }
        answer = await controller.front.ask(unsure.question, list(choices))
        if answer not in choices:
            raise
    return await in_thread(partial(rewinding.rewind, session.deck, session.recorder, turn, choices[answer]))


@command("undo", "[all] [skip] [preview]")
async def undo(controller: Controller, text: str) -> str:
    """Take back the last turn; all includes changes that may be yours, and skip leaves what is in the way"""
    between_turns(controller)
    options = _options(text.split(), "Usage: /undo [all] [skip] [preview]. /rewind goes further back.")
    return await _rewind(controller, None, options)


@command("redo", "[skip] [preview]")
async def redo(controller: Controller, text: str) -> str:
    """Take back the last /undo or /rewind"""
    between_turns(controller)
    options = _options(text.split(), "Usage: /redo [skip] [preview]")
    return await in_thread(partial(rewinding.redo, controller.session.deck, controller.session.recorder, options))


@command("rewind", "[TURN [all] [skip] [preview]]")
async def rewind(controller: Controller, text: str) -> str:
    """Go back to just before a turn; alone, list the turns"""
    between_turns(controller)
    journal = controller.session.conversation.journal
    usage = "Usage: /rewind [TURN [all] [skip] [preview]], as in /rewind T3."
    if text:
        turn, *words = text.upper().removeprefix("T").split() or [""]
        if not number_in(turn):
            raise Problem(usage)
        return await _rewind(controller, int(turn), _options(words, usage))
    firsts = (
        next(journal.units(f"T{number}", after=start - 1)) for number, start in list(journal.turns().items())[-30:]
    )
    return "\n".join(f"T{unit.turn}  {one_line(unit.parts[0].text, 70)}" for unit in firsts) or "There is no turn yet."


@command("diff", waits=False)
async def diff(controller: Controller, text: str) -> Shown:
    """Show each file that the agent or its commands have changed, from before that to now"""
    session = controller.session
    await asyncio.to_thread(session.recorder.settle)
    changes = await asyncio.to_thread(session_diff, session.conversation.journal, session.world)
    return Shown(changes, "diff") if changes else Shown("The agent has changed no file.")

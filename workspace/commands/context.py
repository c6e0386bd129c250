"""Measuring the context, and making it smaller."""

from __future__ import annotations

from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.agent import compaction, side_question
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.commands.command import When, command
from paneldeck.workspace.config.load import size_in
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck import close, reports
from paneldeck.workspace.engine import statistics
from paneldeck.workspace.engine.request import request_of
from paneldeck.workspace.events import Shown

_PROMPT_HEADING = b"=== system\n"


@command("stats", when=When.AT_ONCE)
async def stats(controller: Controller, text: str) -> Shown:
    """Show the meter, each panel's cost, the repacks and the git changes"""
    report = partial(reports.statistics, controller.session.world, await controller.current())
    return Shown(await in_thread(report), "table")


@command("context", when=When.AT_ONCE)
async def context(controller: Controller, text: str) -> Shown:
    """Show how full the context is, and what fills it"""
    state = await controller.current()
    lines = [*statistics.fullness(state), "", *statistics.table(state, empty=False), *reports.rule_costs(state)]
    return Shown("\n".join(lines), "table")


@command("cost", when=When.AT_ONCE)
async def cost(controller: Controller, text: str) -> str:
    """Show what this session has cost"""
    return "\n".join(statistics.bill(controller.session.conversation.shown))


@command("clean", "[SIZE|--ask]")
async def clean(controller: Controller, text: str) -> str | None:
    """Close idle panels and fold old steps. A size such as 30k sets a target, and --ask has the model choose"""
    words = text.split()
    wishes = [word for word in words if word.lower().lstrip("-–—") != "ask"]
    if wishes != words:
        return await _clean_as_proposed(controller, " ".join(wishes))
    size = size_in(text)
    if text and not size:
        raise Problem(f"{one_line(text, 30)!r} is not a size. Use a number of tokens, as in /clean 30k.")
    packed = await in_thread(partial(close.clean, controller.session.deck, size or 0))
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
        return f"{proposal}\nNothing was closed, because paneldeck cannot ask you here. {by_hand} closes them."
    decision = await controller.front.confirm(Question("Close these panels?", proposal, "text", ""))
    if decision.verdict == "no":
        if decision.reason:
            more_wishes = session.world.secrets.mask(decision.reason)
            return await _clean_as_proposed(controller, f"{wishes} {more_wishes}".strip())
        return f"Nothing was closed. To close some of them, shorten this: {by_hand}"
    packed, errors = await in_thread(partial(close.close, session.deck, ids))
    controller.last_closed = list(ids)
    return " ".join([packed.report() if packed else "Nothing was closed.", *errors])


@command("ask", "QUESTION")
async def ask(controller: Controller, text: str) -> str:
    """Ask the model a side question. Neither it nor the answer stays in the context"""
    answer = await side_question.ask(controller.session, text)
    controller.session.events.emit(Shown(answer.text, "markdown"))
    return f"(A side question: neither it nor the answer is kept.) {answer.price}".strip()


@command("compact", "[FOCUS|undo]")
async def compact(controller: Controller, text: str) -> str:
    """Replace the conversation so far with the model's summary, or undo that"""
    if text.lower() == "undo":
        packed = await in_thread(partial(compaction.uncompact, controller.session.deck))
        return packed.report()
    packed = await compaction.compact(controller.session, text)
    return f"{packed.report()} /compact undo restores the conversation."


@command("handoff", "[FOCUS]", when=When.BETWEEN_TURNS)
async def handoff(controller: Controller, text: str) -> str:
    """Start a fresh session from a summary, the todos and the pins"""
    old = controller.session.conversation
    summary = await compaction.summarise(controller.session, text, "handoff")
    await controller.new_session()
    fresh = controller.session
    await in_thread(partial(compaction.inherit, fresh.deck, fresh.models, old.state, summary, old.journal.id))
    sizes = f"{old.state.estimate:,} → {fresh.conversation.state.estimate:,} tokens"
    return f"{summary}\n\nHanded off from {old.journal.id} with that summary: {sizes}. /resume returns to it."


@command("prompt", "[FILE]", when=When.AT_ONCE, unmasked=True)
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

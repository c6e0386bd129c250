"""`/ask` and `/clean --ask`: a question that is put after the present request, and changes only the bill."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.agent import billing, model_call
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Added, Answered
from paneldeck.workspace.engine.fitting import load
from paneldeck.workspace.engine.meter import elements
from paneldeck.workspace.engine.prices import cost_of
from paneldeck.workspace.engine.request import request_of
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.statistics import money
from paneldeck.workspace.engine.wire import Result, Unit
from paneldeck.workspace.session import Session

_SIDE = "This is a side question from the person. Answer from what you have above. No tool will run, so call none."
_NO_TOOLS = "Not run: this is a side question. Answer from what you have, and say what you would need to look at."
_CLEANING = (
    "The person wants a smaller context. Which of these panels does the work no longer need? Keep what is being edited "
    "or will be needed again. Answer with one line for each that should close, as `P12: the reason`, or with `none`."
)
_PROPOSED = re.compile(
    r"^[\s>*`|-]*(?:\d+[.)]\s*)?[*`]*(?:close\s+)?"
    r"((?:P\d+(?:[-\u2013]P\d+)?(?:[*`]*(?:,| and| &)+\s*[*`]*)?)+)(.*)$",
    re.I | re.M,
)
_KEPT = re.compile(
    r"^\W*(?:to |i would |i'd )?(?:keep|still needed)\b(?:(?!P\d).)*$(?:\n(?!\W*(?:to )?close\b).*)*", re.I | re.M
)
_IDS = re.compile(r"P(\d{1,9})(?:[-\u2013]P(\d{1,9}))?", re.IGNORECASE)
_KEEPING = re.compile(r"\W*(\([^)]*\))?\W*(keep|do not close|don't close|still needed)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    text: str
    price: str
    cut: bool


async def _state(session: Session) -> State:
    await session.models.ready()
    session.models.configure()
    await in_thread(session.deck.catch_up)
    return await in_thread(session.deck.view)


async def _put(session: Session, state: State, unit: Unit, stage: str) -> Answer:
    """The tools stay in the request, since the cache is keyed on them. A call is refused, once."""
    model, state, usages = await session.models.ready(), Added(unit).apply(state), []
    for _ in range(2):
        if (ceiling := state.setup.limits.ceiling) and load(state) > ceiling:
            raise Problem("There is no room for the question in the context. /clean makes some.")
        reply = await model_call.with_retries(
            session, model, request_of(state, session.conversation.cache_key), lambda *_: None, []
        )
        billed = replace(billing.bill_for(reply, model.prices, state.estimate), aside=True, tidying=stage == "clean")
        session.conversation.apply(billed)
        model_call.report(session, billed, stage, state.estimate)
        usages += [(reply.usage, cost_of(reply.usage, billed.rates))] if reply.usage else []
        if not reply.calls:
            break
        state = Added(Unit.replying(reply, state.turn, state.step + 1)).apply(state)
        for call in reply.calls:
            state = Answered(state.step, state.turn, Result(call.id, (frames.plain(_NO_TOOLS),), "", True)).apply(state)
    if reply.calls or reply.stop == "refusal" or not reply.text.strip():
        why = "kept calling tools" if reply.calls else "refused" if reply.stop == "refusal" else "gave no answer"
        raise Problem(f"The model {why}. The context is as it was.")
    sent, cached = sum(usage.input for usage, _ in usages), sum(usage.cached or 0 for usage, _ in usages)
    costs = [cost for _, cost in usages if cost is not None]
    price = f"It took {sent:,} tokens in, {cached:,} of them cached{f', for {money(sum(costs))}' if costs else ''}."
    cut = "\n[cut off at the length limit]" if reply.stop == "length" else ""
    return Answer(session.world.secrets.mask(reply.text.strip()) + cut, price if usages else "", bool(cut))


async def ask(session: Session, question: str) -> Answer:
    state = await _state(session)
    return await _put(
        session, state, Unit("person", state.turn, parts=(frames.note(_SIDE), frames.plain(question))), "ask"
    )


async def propose_closing(session: Session, wishes: str) -> tuple[dict[str, str], list[str], Answer]:
    """Gives a line for each panel that the model would close, what else the person should know, and its answer."""
    state = await _state(session)
    loose = (card for card in state.dynamic() if not (card.standing.pin or card.standing.closing or card.panel.live))
    free = {card.id for card in loose if not (isinstance(card.panel, History) and card.panel.has_persons_words)}
    rows = {row.id: f"{row.id} {row.kind} {one_line(row.title, 60)} ({row.tokens:,} tokens)" for row in elements(state)}
    if not (offered := [line for id, line in rows.items() if id in free]):
        raise Problem("No panel could be closed: all are core, pinned or running. /clean folds old steps.")
    text = "\n".join([f"{_CLEANING} Call no tool.", *offered, *([f"The person adds: {wishes}"] if wishes else [])])
    answer = await _put(session, state, Unit("person", state.turn, parts=(frames.note(text),)), "clean")
    text = _KEPT.sub("", answer.text)
    reasons = {
        id: one_line(match[2].strip(" \t*`|:–—-"), 200)
        for match in _PROPOSED.finditer(text)
        if not _KEEPING.match(match[2])
        for id in _named(match[1], free)
    }
    lines = {id: f"{rows[id]}: {reason or 'no reason given'}" for id, reason in reasons.items() if id in free}
    notes = ["Its answer was cut off at the length limit."] if answer.cut else []
    if in_vain := [id for id in reasons if id not in free]:
        notes.append(f"It also named {', '.join(in_vain)}, which it cannot close.")
    rest = [each for each in _PROPOSED.sub("", text).split("\n") if free & set(_named(each, free)) - lines.keys()]
    if unread := one_line(" ".join(rest), 600):
        notes.append(f"This could not be read as a proposal, so use /close if you agree: {unread}")
    return lines, notes, answer


def _named(text: str, free: set[str]) -> Iterator[str]:
    """A range stands for those in it that can close."""
    for first, last in _IDS.findall(text):
        if last:
            yield from (f"P{n}" for n in sorted(int(id[1:]) for id in free) if int(first) <= n <= int(last))
        else:
            yield f"P{first}"

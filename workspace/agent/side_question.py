"""`/ask` and `/clean --ask`: a question that is put after the present request, and changes only the bill."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from paneldeck.panels.base.deck import Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.agent import model_call
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Added, Answered, Billed
from paneldeck.workspace.engine.fitting import tokens_with_images
from paneldeck.workspace.engine.meter import elements
from paneldeck.workspace.engine.prices import cost_of
from paneldeck.workspace.engine.request import request_of
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.statistics import money
from paneldeck.workspace.engine.wire import Reply, Result, Unit
from paneldeck.workspace.model_selection import ModelSelection
from paneldeck.workspace.session import Session

_SIDE = "This is a side question from the user. Answer from what you have above. No tool will run, so call none."
_NO_TOOLS = "Not run: this is a side question. Answer from what you have, and say what you would need to look at."
_CLEANING = (
    "The user wants a smaller context. Which of these panels does the work no longer need? Keep what is being edited "
    "or will be needed again. Answer with one line for each that should close, as `P12: the reason`, or with `none`."
)
_MAX_REQUESTS = 2  # the question, and one more after its tool calls have been refused
# A line that starts with ids or ranges, perhaps in a list or a table. Its groups are the ids and the reason.
_PROPOSED = re.compile(
    r"^[\s>*`|-]*(?:\d+[.)]\s*)?[*`]*(?:close\s+)?"
    r"((?:P\d+(?:[-\u2013]P\d+)?(?:[*`]*(?:,| and| &)+\s*[*`]*)?)+)(.*)$",
    re.I | re.M,
)
# A heading such as "Keep:", with all that follows it up to a line that starts with "close".
_KEPT = re.compile(
    r"^\W*(?:to |i would |i'd )?(?:keep|still needed)\b(?:(?!P\d).)*$(?:\n(?!\W*(?:to )?close\b).*)*", re.I | re.M
)
_IDS = re.compile(r"P(\d{1,9})(?:[-\u2013]P(\d{1,9}))?", re.IGNORECASE)
# A reason which says that the panel should stay.
_KEEPING = re.compile(r"\W*(\([^)]*\))?\W*(keep|do not close|don't close|still needed)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    text: str
    price: str  # a sentence about the tokens and the cost; empty if no usage was reported
    cut: bool  # whether it was cut off at the length limit


async def _current_state(models: ModelSelection, deck: Deck) -> State:
    await models.ready()
    models.configure()
    await in_thread(deck.catch_up)
    return await in_thread(deck.view)


async def _send_aside(session: Session, state: State, unit: Unit, stage: str) -> Answer:
    """Send the state with the question appended, and return the answer. Only the bill is committed.

    The tools stay in the request, since the cache is keyed on them. If the model calls any, it is refused once.
    """
    conversation = session.conversation
    model = await session.models.ready()
    state = Added(unit).apply(state)
    bills = []
    for _ in range(_MAX_REQUESTS):
        ceiling = state.setup.limits.ceiling
        if ceiling and tokens_with_images(state) > ceiling:
            raise Problem("There is no room for the question in the context. /clean makes some.")
        request = request_of(state, conversation.cache_key)
        tidying = stage == "clean"
        reply, billed = await model_call.ask_aside(session, model, request, stage, state.estimate, tidying)
        bills.append(billed)
        if not reply.calls:
            break
        state = _with_calls_refused(state, reply)
    if why := _why_no_answer(reply):
        raise Problem(f"The model {why}. The context is as it was.")
    text = session.world.secrets.mask(reply.text.strip())
    is_cut = reply.stop == "length"
    if is_cut:
        text += "\n[cut off at the length limit]"
    return Answer(text, _describe_price(bills), is_cut)


def _with_calls_refused(state: State, reply: Reply) -> State:
    state = Added(Unit.replying(reply, state.turn, state.step + 1)).apply(state)
    for call in reply.calls:
        refusal = Result(call.id, (frames.plain(_NO_TOOLS),), "", failed=True)
        state = Answered(state.step, state.turn, refusal).apply(state)
    return state


def _why_no_answer(reply: Reply) -> str:
    if reply.calls:
        return "kept calling tools"
    if reply.stop == "refusal":
        return "refused"
    return "" if reply.text.strip() else "gave no answer"


def _describe_price(bills: list[Billed]) -> str:
    reported = [(bill.usage, bill.rates) for bill in bills if bill.usage]
    if not reported:
        return ""
    sent = sum(usage.input for usage, _ in reported)
    cached = sum(usage.cached or 0 for usage, _ in reported)
    costs = [cost_of(usage, rates) for usage, rates in reported]
    known_costs = [cost for cost in costs if cost is not None]
    paid = f", for {money(sum(known_costs))}" if known_costs else ""
    return f"It used {sent:,} tokens in, {cached:,} of them cached{paid}."


async def ask(session: Session, question: str) -> Answer:
    """Put a side question to the model. Neither it nor the answer stays in the context."""
    state = await _current_state(session.models, session.deck)
    unit = Unit("person", state.turn, parts=(frames.note(_SIDE), frames.plain(question)))
    return await _send_aside(session, state, unit, "ask")


async def propose_closing(session: Session, wishes: str) -> tuple[dict[str, str], list[str], Answer]:
    """Ask the model which panels to close. Return a line for each by id, notes for the user, and the answer."""
    state = await _current_state(session.models, session.deck)
    closable = {card.id for card in state.dynamic() if _is_closable(card)}
    rows = {row.id: f"{row.id} {row.kind} {one_line(row.title, 60)} ({row.tokens:,} tokens)" for row in elements(state)}
    offered = [line for id, line in rows.items() if id in closable]
    if not offered:
        raise Problem("No panel could be closed: all are built in, pinned or running. /clean folds old steps.")
    question = "\n".join([f"{_CLEANING} Call no tool.", *offered])
    if wishes:
        question += f"\nThe user adds: {wishes}"
    answer = await _send_aside(session, state, Unit("person", state.turn, parts=(frames.note(question),)), "clean")
    reasons, notes = _read_proposal(answer, closable)
    lines = {id: f"{rows[id]}: {reason or 'no reason given'}" for id, reason in reasons.items()}
    return lines, notes, answer


def _is_closable(card: Card) -> bool:
    if card.standing.pin or card.standing.closing or card.panel.live:
        return False
    return not (isinstance(card.panel, History) and card.panel.has_persons_words)


def _read_proposal(answer: Answer, closable: set[str]) -> tuple[dict[str, str], list[str]]:
    """Return the reason for each closable panel that the answer proposes, and notes on what else it holds."""
    text = _KEPT.sub("", answer.text)
    named = {}
    for match in _PROPOSED.finditer(text):
        ids, reason = match.groups()
        if not _KEEPING.match(reason):
            for id in _ids_in(ids, closable):
                named[id] = one_line(reason.strip(" \t*`|:–—-"), 200)
    reasons = {id: reason for id, reason in named.items() if id in closable}
    notes = []
    if answer.cut:
        notes.append("Its answer was cut off at the length limit.")
    if unclosable := [id for id in named if id not in closable]:
        notes.append(f"It also named {', '.join(unclosable)}, which it cannot close.")
    not_proposed = closable - reasons.keys()
    other_lines = _PROPOSED.sub("", text).split("\n")
    unclear_lines = [line for line in other_lines if not_proposed.intersection(_ids_in(line, closable))]
    if unclear := one_line(" ".join(unclear_lines), 600):
        notes.append(f"This could not be read as a proposal, so use /close if you agree: {unclear}")
    return reasons, notes


def _ids_in(text: str, closable: set[str]) -> Iterator[str]:
    """Yield the ids that the text names. A range stands for the closable panels within it."""
    for first, last in _IDS.findall(text):
        if last:
            numbers = sorted(int(id[1:]) for id in closable)
            yield from (f"P{number}" for number in numbers if int(first) <= number <= int(last))
        else:
            yield f"P{first}"

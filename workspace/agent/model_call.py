"""Gets one reply from the model: fits the request, sends it, retries what may pass, and records what it cost."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import excerpt
from paneldeck.panels.base.text import without_surrogates
from paneldeck.panels.base.tokens import count
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.agent import billing, keep_alive, refusals
from paneldeck.workspace.agent.billing import bill_for
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import planning
from paneldeck.workspace.engine.changes import Added, Billed, Counted
from paneldeck.workspace.engine.fitting import TooLarge, tokens_with_images
from paneldeck.workspace.engine.planning import RepackRequest
from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.engine.request import Request, request_of
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Reply, Unit
from paneldeck.workspace.events import Delta, Replied, Retrying
from paneldeck.workspace.providers.faults import (
    Overflow,
    ProviderError,
    Rejected,
    Retryable,
    StaleReasoning,
    TooManyBytes,
)
from paneldeck.workspace.providers.model import Model, OnDelta
from paneldeck.workspace.session import Session

MAX_WAIT_SECONDS = 600  # a server that asks for a longer wait is not tried again
_MAX_BACKOFF_SECONDS = 30
_MAX_REFITS = 6  # how often one request is rebuilt
_KEPT_CHARS = 40_000  # of a reply that was cut short
_RISKY_SHARE = 0.6  # of the ceiling; above it, an uncalibrated estimate is checked by an exact count
_UNDERCOUNT_SHARE = 0.65  # of the estimate; a server that counts fewer tokens may have cut the prompt
_UNDERCOUNT_MIN_TOKENS = 2_000  # smaller requests are not checked for that
_LEAST_SECONDS = 2  # so that every task gets one step


class OutOfTime(Problem):
    """The task's time ran out while a reply was awaited."""


async def ask(
    session: Session,
    stage: str,
    repack_wanted: bool = False,
    seconds: float | None = None,
) -> Reply:
    """Return the model's next reply. If the provider refuses the request, rebuild it and try again.

    `seconds` is how long the task may still take.
    """
    conversation = session.conversation
    models = session.models
    asked = RepackRequest(planning.BY_MODEL) if repack_wanted else None
    is_subagent = session.parent is not None
    refusals_seen: set[type] = set()
    proven_windows = conversation.state.setup.learnt  # to go back to if a guessed window does not help
    for refits in range(_MAX_REFITS + 1):
        session.apply_settings()
        model = await models.ready()
        models.configure()
        try:
            await in_thread(partial(_fit, session.deck, asked, repack_wanted))
            session.events.check()
            await _count_exactly(session.deck, model)
            return await _send(session, model, stage, seconds)
        except Overflow as refusal:
            if refits == _MAX_REFITS or not refusals.learn_window(conversation, models, session.events, model, refusal):
                models.configure(learnt=proven_windows)
                raise ProviderError(
                    f"{refusal} A smaller request does not help, so the window is left as it was."
                ) from None
            if refusal.limit:
                proven_windows = conversation.state.setup.learnt
            asked = RepackRequest("refused as too large")
        except TooLarge:
            models.configure(learnt=proven_windows)  # a guess that nothing can be sent in is no window
            raise
        except Rejected as refusal:
            groups = refusals.blamed_servers(session.toolset, conversation.state, refusal)
            if not groups:
                raise refusals.with_advice(refusal, conversation, is_subagent) from None
            outcome = refusals.withdraw_tools(conversation, models, groups)
            session.events.notice(session.world.secrets.mask(f"{refusal} {outcome}"))
        except (TooManyBytes, StaleReasoning) as refusal:
            if type(refusal) in refusals_seen:
                raise refusals.with_advice(refusal, conversation, is_subagent) from None
            refusals_seen.add(type(refusal))
            asked = refusals.repack_for(refusal)
        repack_wanted = False
    raise ProviderError("The provider keeps refusing the request.")


def _fit(deck: Deck, asked: RepackRequest | None, repack_wanted: bool) -> None:
    """Bring the panels up to date, and make the request fit."""
    deck.catch_up()
    editor = deck.editor()
    editor.repack_wanted = repack_wanted
    deck.prepare(editor, asked, sending=True)


async def _count_exactly(deck: Deck, model: Model) -> None:
    """Have the provider count the request, and refit it if it is too large.

    Where counting is not cheap, do so only when an uncalibrated estimate is near enough the limit to matter.
    """
    conversation = deck.conversation
    for _ in range(_MAX_REFITS):
        state = conversation.state
        ceiling = state.setup.limits.ceiling
        is_risky = ceiling is not None and not state.calibration.reported and state.estimate > ceiling * _RISKY_SHARE
        if not (model.counts_cheaply or is_risky):
            return
        tokens = await model.count(request_of(state))
        if not tokens:
            return
        conversation.apply(Counted(tokens, exact=model.counts_cheaply))
        if ceiling is None or tokens_with_images(conversation.state) <= ceiling:
            return
        await in_thread(deck.prepare)


async def _send(session: Session, model: Model, stage: str, seconds: float | None) -> Reply:
    """Send the request as it stands, and record the reply with its cost."""
    conversation = session.conversation
    events = session.events
    session.models.stop_keep_alive()
    state = conversation.state
    streamed: list[str] = []

    def on_delta(channel: Literal["text", "reasoning"], text: str) -> None:
        if channel == "text":
            streamed.append(text)
        events.emit(Delta(channel, without_surrogates(text)))

    request = request_of(state, conversation.cache_key)
    conversation.apply(planning.sent(state, session.deck.policy, time.time()))
    try:
        reply = await _with_retries(session, model, request, state.estimate, on_delta, streamed, seconds)
    except (asyncio.CancelledError, OutOfTime) as cause:
        why = "stopped at the time limit" if isinstance(cause, OutOfTime) else "interrupted by the user"
        _record_cut_reply(conversation, model, state, "".join(streamed), why)
        raise
    state = conversation.state
    unit = Unit.replying(reply, state.turn, state.step + 1 if reply.calls else 0)
    unit = replace(unit, reasoning_tokens=_reasoning_tokens(unit, reply, reply.usage, state))
    only_tidies = {session.toolset.effect_of(call) for call in reply.calls} == {"arranges"}
    billed = replace(bill_for(reply, model.prices, state.estimate), tidying=only_tidies)
    conversation.apply(billed, Added(unit))
    if reply.usage and _is_undercounted(reply.usage, state.estimate):
        warning = "it may have cut the prompt or dropped the tools. Set its real window with --window"
        events.notice(f"The server counted far fewer tokens than it was sent: {warning}.", once=True)
    keep_alive.start(session, model, request)
    events.emit(Replied(reply.shown, reply.reasoning))
    billing.report(session, billed, stage, state.estimate)
    return reply


def _record_cut_reply(conversation: Conversation, model: Model, sent: State, streamed: str, why: str) -> None:
    """Keep what had arrived of a reply that was cut short, and bill it. The request was made from `sent`."""
    if text := without_surrogates(streamed).strip():
        cut = Reply(f"{excerpt(text, _KEPT_CHARS)}\n[{why}]", stop="interrupted")
        conversation.apply(bill_for(cut, model.prices, sent.estimate), Added(Unit.replying(cut, sent.turn)))
    elif conversation.state.ledger.requests == sent.ledger.requests:
        # Nothing has been billed yet, but its input and its thinking may be charged for.
        conversation.apply(replace(bill_for(Reply(""), model.prices, sent.estimate), aside=True))


def _is_undercounted(usage: Usage, estimate: int) -> bool:
    return estimate > _UNDERCOUNT_MIN_TOKENS and usage.input < estimate * _UNDERCOUNT_SHARE


def _reasoning_tokens(unit: Unit, reply: Reply, usage: Usage | None, state: State) -> int:
    """Return the size of the reply's reasoning. Signed reasoning is shown only in summary, so its usage is used."""
    if reply.signed and usage:
        hidden = usage.reasoning / state.scale or usage.output / state.scale - unit.reply_tokens
        return max(1, round(hidden))
    return count(reply.reasoning) if reply.native else 0


async def ask_aside(
    session: Session,
    model: Model,
    request: Request,
    stage: str,
    estimate: int,
    tidying: bool = False,
    presumed_fees: Callable[[], float] = lambda: 0,
) -> tuple[Reply, Billed]:
    """Send a request that changes only the bill, and return its reply and its bill. One cut short is billed too.

    `stage` names the request in the usage, and `estimate` is its size. A `tidying` one counts against the savings.
    `presumed_fees` returns what to presume that it cost beside its tokens, if no usage is reported.
    """
    conversation = session.conversation
    requests_before = conversation.state.ledger.requests

    def bill(reply: Reply) -> Billed:
        billed = replace(bill_for(reply, model.prices, estimate), aside=True, tidying=tidying)
        return billed if reply.usage else replace(billed, presumed_cost=billed.presumed_cost + presumed_fees())

    try:
        reply = await _with_retries(session, model, request, estimate, lambda *_: None, [])
    except (asyncio.CancelledError, OutOfTime):
        if conversation.state.ledger.requests == requests_before:  # no usage has come, but it may be charged for
            conversation.apply(bill(Reply("")))
        raise
    billed = bill(reply)
    conversation.apply(billed)
    billing.report(session, billed, stage, estimate)
    return reply, billed


async def _with_retries(
    session: Session,
    model: Model,
    request: Request,
    estimate: int,
    on_delta: OnDelta,
    streamed: list[str],
    seconds: float | None = None,
) -> Reply:
    """Return the model's reply, retrying errors that may pass. Raise `OutOfTime` at the task's time limit.

    `streamed` is the caller's list of the text so far. It is emptied whenever an attempt fails. `estimate` is the
    request's size.
    """
    minutes = session.settings.max_minutes
    timeout = minutes * 60 if seconds is None else max(seconds, _LEAST_SECONDS)
    try:
        async with asyncio.timeout(timeout):
            reply = await _attempts(session, model, request, on_delta, streamed, estimate)
    except TimeoutError:
        raise OutOfTime(f"Stopped at the limit of {minutes:g} minutes (max_minutes), during a reply.") from None
    if await session.models.look_up():  # a deployment's real name is known only from a reply
        session.models.configure()
    return reply


async def _attempts(
    session: Session, model: Model, request: Request, on_delta: OnDelta, streamed: list[str], estimate: int
) -> Reply:
    conversation = session.conversation
    models = session.models
    attempt = 0
    while True:
        try:
            return await model.complete(request, on_delta)
        except Retryable as error:
            failure = error
            attempt += 1
            if error.unreported:
                billed = bill_for(Reply("".join(streamed)), model.prices, estimate)
                conversation.apply(replace(billed, aside=True))
            streamed.clear()
        finally:
            models.pass_on_notices(model)
            if model.unbilled:
                await models.look_up()
            models.settle_bill()
        wait = _seconds_to_wait(failure, attempt)
        if wait > MAX_WAIT_SECONDS:
            raise ProviderError(f"{failure} It asks for a wait of {wait:,.0f} s.")
        if attempt > max(session.settings.retries, failure.least_retries):
            tried = f"Tried {attempt} times." if attempt > 1 else "Tried once."
            raise ProviderError(f"{failure} {tried}")
        session.events.emit(Retrying(session.world.secrets.mask(str(failure)), round(wait, 2), attempt))
        await asyncio.sleep(wait)


def _seconds_to_wait(failure: Retryable, attempt: int) -> float:
    """Return the wait that the server asks for, or else an exponential backoff with jitter."""
    if failure.wait is not None:
        return max(0, failure.wait)
    # A rate limit may last a minute, and the usual six waits must outlast it.
    exponent = attempt if failure.rate_limit else attempt - 2
    return min(2.0**exponent, _MAX_BACKOFF_SECONDS) * random.uniform(0.8, 1.2)

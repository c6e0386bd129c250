"""Gets one reply from the model: fits the request, sends it, retries what may pass, and records what it cost."""

from __future__ import annotations

import asyncio
import logging
import random
import re
import time
from dataclasses import replace
from typing import Literal

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import excerpt
from paneldeck.panels.base.text import without_surrogates
from paneldeck.panels.base.tokens import count
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.agent import keep_alive
from paneldeck.workspace.agent.billing import bill_for, say_if_uncounted
from paneldeck.workspace.engine import planning
from paneldeck.workspace.engine.changes import Added, Billed, Counted
from paneldeck.workspace.engine.fitting import TooLarge, load
from paneldeck.workspace.engine.meter import percentage
from paneldeck.workspace.engine.planning import RepackRequest
from paneldeck.workspace.engine.prices import Usage, cost_of
from paneldeck.workspace.engine.request import Request, request_of
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Reply, Unit
from paneldeck.workspace.events import Delta, Measured, Replied, Retrying
from paneldeck.workspace.providers.faults import Fault, Overflow, Rejected, Retryable, StaleReasoning, TooManyBytes
from paneldeck.workspace.providers.model import Model, OnDelta
from paneldeck.workspace.session import Session

MAX_WAIT_SECONDS, _MAX_REFITS, _KEPT_CHARS = 600, 6, 40_000
_ABOUT_TOOLS = r"tools[.\[]|tool names|schema|function.?declarations|mcp__|too many (tools|functions)|'tools'"
_LEAST_SECONDS = 2  # so that every task gets one step
log = logging.getLogger("paneldeck")


class OutOfTime(Problem):
    """The task's time ran out while a reply was awaited."""


async def ask(
    session: Session,
    stage: str,
    repack_wanted: bool = False,
    seconds: float | None = None,
) -> Reply:
    """`seconds` is how long the task may still take."""
    asked = RepackRequest(planning.BY_MODEL) if repack_wanted else None
    tried, proven = set[type](), session.conversation.state.setup.learnt

    def fit() -> None:
        session.deck.catch_up()
        editor = session.deck.editor()
        editor.repack_wanted = repack_wanted
        session.deck.prepare(editor, asked, sending=True)

    for refits in range(_MAX_REFITS + 1):
        session.apply_settings()
        model = await session.models.ready()
        session.models.configure()
        try:
            await in_thread(fit)
            session.events.check()
            await _count_exactly(session, model)
            return await _send(session, model, stage, seconds)
        except Overflow as refusal:
            if refits == _MAX_REFITS or not _learn(session, model, refusal):
                session.models.configure(learnt=proven)
                raise Fault(f"{refusal} A smaller request does not help, so the window is left as it was.") from None
            proven = session.conversation.state.setup.learnt if refusal.limit else proven
            asked = RepackRequest("refused as too large")
        except TooLarge:
            session.models.configure(learnt=proven)  # a guess that nothing can be sent in is no window
            raise
        except TooManyBytes as refusal:
            if TooManyBytes in tried:
                budget = session.conversation.state.estimate * 3 // 4
                advice = f"Close something, or shrink requests with /set budget {budget}."
                raise Fault(f"{refusal} {advice}") from None
            tried.add(TooManyBytes)
            asked = RepackRequest("refused as too many bytes")
        except Rejected as refusal:
            if not _withdraw_tools(session, refusal):
                raise
        except StaleReasoning:
            if StaleReasoning in tried:
                raise
            tried.add(StaleReasoning)
            asked = RepackRequest("reasoning no longer valid", tidy=False)
        repack_wanted = False
    raise Fault("The provider keeps refusing the request.")


def _withdraw_tools(session: Session, refusal: Rejected) -> bool:
    """Puts the MCP tools that the provider objects to behind the `mcp` tool: the server that it names, or else all."""
    state, detail = session.conversation.state, refusal.detail
    servers = [group for group in session.toolset.groups(state) if group.on and group.name.startswith("mcp:")]
    if not servers or not re.search(_ABOUT_TOOLS, detail, re.IGNORECASE):
        return False
    numbers = map(int, re.findall(r"(?:tools|declarations)[.\[](\d{1,4})", detail))
    numbered = {tool.name for number in numbers for tool in state.fixture.tools[number : number + 1]}
    named = [group for group in servers if any(t.name in numbered or t.name in detail for t in group.tools)] or servers
    session.models.configure(groups={**state.setup.groups, **{group.name: False for group in named}})
    names = ", ".join(group.name.removeprefix("mcp:") for group in named)
    session.events.notice(
        session.world.secrets.mask(f"{refusal} The tools of {names} are now reached through the mcp tool.")
    )
    return True


async def _count_exactly(session: Session, model: Model) -> None:
    """Always where that is cheap. Elsewhere only when an uncalibrated estimate is near enough the limit to matter."""
    for _ in range(_MAX_REFITS):
        state = session.conversation.state
        ceiling = state.setup.limits.ceiling
        risky = ceiling is not None and not state.calibration.reported and state.estimate > ceiling * 0.6
        if not (model.counts_cheaply or risky) or not (tokens := await model.count(request_of(state))):
            return
        session.conversation.apply(Counted(tokens, exact=model.counts_cheaply))
        if ceiling is None or load(session.conversation.state) <= ceiling:
            return
        await in_thread(lambda: session.deck.prepare())


def _learn(session: Session, model: Model, refusal: Overflow) -> bool:
    """The window is what the refusal says. If it does not say, or that did not help, it is less than was sent.

    Gives False where that cannot be: far below what the server has stated, or too small for the fixed prompt.
    """
    if refusal.used and (not refusal.limit or refusal.used > refusal.limit * 0.7):
        session.conversation.apply(Counted(refusal.used))
    state = session.conversation.state
    limits = state.setup.limits
    window = refusal.limit if refusal.limit and refusal.limit < (limits.budget or 10**12) else None
    if window is None and limits.ceiling and load(state) > limits.ceiling:
        return True  # the count was what was wrong
    if window is None:
        window, fixed = int(load(state) * 0.9), (state.tool_tokens + state.system.tokens) * state.scale
        if window < max(fixed * 4 / 3, (model.window or 0) / 4):
            return False
    session.events.notice(f"The server refused the request as too large. Going on with a window of {window:,} tokens.")
    session.models.configure(learnt={**state.setup.learnt, state.setup.model or "": window})
    return True


async def _send(session: Session, model: Model, stage: str, seconds: float | None) -> Reply:
    session.models.stop_keep_alive()
    state = session.conversation.state
    streamed: list[str] = []

    def on_delta(channel: Literal["text", "reasoning"], text: str) -> None:
        streamed.extend([text] if channel == "text" else ())
        session.events.emit(Delta(channel, without_surrogates(text)))

    request = request_of(state, session.conversation.cache_key)
    session.conversation.apply(planning.sent(state, session.deck.policy, time.time()))
    try:
        reply = await with_retries(session, model, request, on_delta, streamed, seconds)
    except (asyncio.CancelledError, OutOfTime) as cause:
        if text := without_surrogates("".join(streamed)).strip():
            why = "stopped at the time limit" if isinstance(cause, OutOfTime) else "interrupted by the person"
            cut = Reply(f"{excerpt(text, _KEPT_CHARS)}\n[{why}]", stop="interrupted")
            session.conversation.apply(
                bill_for(cut, model.prices, state.estimate), Added(Unit.replying(cut, state.turn))
            )
        elif (
            session.conversation.state.ledger.requests == state.ledger.requests
        ):  # its input and its thinking may be charged for
            session.conversation.apply(replace(bill_for(Reply(""), model.prices, state.estimate), aside=True))
        raise
    usage, state = reply.usage, session.conversation.state
    unit = Unit.replying(reply, state.turn, state.step + 1 if reply.calls else 0)
    only_tidies = {session.toolset.effect_of(call) for call in reply.calls} == {"arranges"}
    billed = replace(bill_for(reply, model.prices, state.estimate), tidying=only_tidies)
    session.conversation.apply(
        billed, Added(replace(unit, reasoning_tokens=_reasoning_tokens(unit, reply, usage, state)))
    )
    if usage and state.estimate > 2_000 and usage.input < state.estimate * 0.65:
        warning = "it may have cut the prompt or dropped the tools. Give its real window with --window"
        session.events.notice(f"The server counted far fewer tokens than it was sent: {warning}.", once=True)
    keep_alive.start(session, model, request)
    session.events.emit(Replied(reply.text, reply.reasoning))
    report(session, billed, stage, state.estimate)
    return reply


def _reasoning_tokens(unit: Unit, reply: Reply, usage: Usage | None, state: State) -> int:
    """What is shown of signed reasoning is only a summary, so its size comes from the usage."""
    if reply.signed and usage:
        hidden = usage.reasoning / state.scale or usage.output / state.scale - unit.reply_tokens
        return max(1, round(hidden))
    return count(reply.reasoning) if reply.native else 0


async def with_retries(
    session: Session,
    model: Model,
    request: Request,
    on_delta: OnDelta,
    streamed: list[str],
    seconds: float | None = None,
) -> Reply:
    """`streamed` is emptied whenever what it holds is void."""
    minutes = session.settings.max_minutes
    try:
        async with asyncio.timeout(minutes * 60 if seconds is None else max(seconds, _LEAST_SECONDS)):
            reply = await _attempts(session, model, request, on_delta, streamed)
    except TimeoutError:
        raise OutOfTime(f"Stopped at the limit of {minutes:g} minutes (max_minutes), during a reply.") from None
    if await session.models.look_up():  # a deployment's real name is known only from a reply
        session.models.configure()
    return reply


async def _attempts(session: Session, model: Model, request: Request, on_delta: OnDelta, streamed: list[str]) -> Reply:
    attempt = 0
    while True:
        try:
            return await model.complete(request, on_delta)
        except Retryable as fault:
            attempt, failure = attempt + 1, fault
            if fault.unreported:
                billed = bill_for(Reply("".join(streamed)), model.prices, session.conversation.state.estimate)
                session.conversation.apply(replace(billed, aside=True))
            streamed.clear()
        finally:
            session.models.pass_on_notices(model)
            if model.unbilled:
                await session.models.look_up()
            session.models.settle_bill()
        # A rate limit may last a minute, and the usual six waits must outlast it.
        backoff = min(2.0 ** (attempt - (0 if failure.rate_limit else 2)), 30) * random.uniform(0.8, 1.2)
        wait = backoff if failure.wait is None else max(0, failure.wait)
        if attempt > max(session.settings.retries, failure.least_retries) or wait > MAX_WAIT_SECONDS:
            tried = f"Tried {attempt} times." if attempt > 1 else "Tried once."
            outlook = f"It asks for a wait of {wait:,.0f} s." if wait > MAX_WAIT_SECONDS else tried
            raise Fault(f"{failure} {outlook}")
        session.events.emit(Retrying(session.world.secrets.mask(str(failure)), round(wait, 2), attempt))
        await asyncio.sleep(wait)


def report(session: Session, billed: Billed, stage: str, estimate: int) -> None:
    """Log the usage of one model call, and tell the subscribers."""
    usage, window = billed.usage, session.conversation.state.setup.limits.window
    say_if_uncounted(session, billed, session.models.model.prices if session.models.model else ())
    if usage is None:
        log.info("Context window usage (%s): not reported by the provider", stage)
        session.events.emit(Measured(stage, estimate, None, None, None, None))
        return
    total = usage.input + usage.output
    share = percentage(total, window)
    used = f"{total:,}/{window:,} tokens ({share:.2f}%)" if window else f"{total:,} tokens (window unknown)"
    log.info(
        "Context window usage (%s): %s | prompt=%s completion=%s", stage, used, f"{usage.input:,}", f"{usage.output:,}"
    )
    cost = cost_of(usage, billed.rates)
    session.events.emit(Measured(stage, estimate, usage.input, usage.output, usage.cached, cost))

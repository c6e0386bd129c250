"""Works out what one model call adds to the bill and to the cost limit, and reports it."""

from __future__ import annotations

import logging

from paneldeck.panels.base.tokens import count
from paneldeck.workspace.engine.changes import Billed
from paneldeck.workspace.engine.meter import percentage
from paneldeck.workspace.engine.prices import CAUTIOUS, Prices, Usage, cost_of, rates_for
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.events import Measured
from paneldeck.workspace.session import Session

log = logging.getLogger("paneldeck")


def bill_for(reply: Reply, prices: Prices, estimate: int) -> Billed:
    """Bill the reported usage. Without one, presume a cost from the request's `estimate`, with nothing cached."""
    if reply.usage:
        return Billed(reply.usage, rates_for(prices, reply.usage.input))
    written = [reply.text, reply.reasoning, *(call.arguments for call in reply.calls)]
    counted = Usage(estimate, sum(map(count, written)))
    rates = rates_for(prices, counted.input) or CAUTIOUS
    return Billed(None, None, presumed_cost=rates.of(counted))


def report(session: Session, billed: Billed, stage: str, estimate: int) -> None:
    """Log the usage of one model call, and tell the subscribers. Warn if the cost leaves the call out."""
    setup = session.conversation.state.setup
    has_cost = session.root.conversation.state.ledger.cost is not None
    if warning := _uncounted_warning(billed, session.models.prices, session.project.has_own_cost_limit, has_cost):
        session.events.notice(f"{setup.model} {warning}", once=True)
    usage = billed.usage
    _log_usage(stage, usage, setup.limits.window)
    if usage is None:
        session.events.emit(Measured(stage, estimate, None, None, None, None))
    else:
        cost = cost_of(usage, billed.rates)
        session.events.emit(Measured(stage, estimate, usage.input, usage.output, usage.cached, cost))


def _uncounted_warning(billed: Billed, prices: Prices, has_cost_limit: bool, has_cost: bool) -> str | None:
    """Describe a request that the cost leaves out, if the user has set a limit or other requests have a cost."""
    has_reported_cost = billed.usage is not None and billed.usage.cost is not None
    if billed.rates or has_reported_cost:
        return None
    cause = "has no known price" if billed.usage else "reported no usage"
    if has_cost_limit:
        tokens = "its tokens" if billed.usage else "an estimate of its tokens"
        cautious = f"a cautious ${CAUTIOUS.input:g} a million for input and ${CAUTIOUS.output:g} for output"
        effect = f"--max-cost counts {tokens} at {'its price' if prices else cautious}"
    elif has_cost:
        effect = "the cost leaves such requests out"
    else:
        return None
    remedy = "" if prices else " Set input_price and output_price for it in your config."
    return f"{cause}, so {effect}.{remedy}"


def _log_usage(stage: str, usage: Usage | None, window: int | None) -> None:
    if usage is None:
        log.info("Context window usage (%s): not reported by the provider", stage)
        return
    total = usage.input + usage.output
    share = percentage(total, window)
    used = f"{total:,}/{window:,} tokens ({share:.2f}%)" if window else f"{total:,} tokens (window unknown)"
    log.info(
        "Context window usage (%s): %s | prompt=%s completion=%s", stage, used, f"{usage.input:,}", f"{usage.output:,}"
    )

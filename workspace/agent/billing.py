"""What one model call adds to the bill, and to the cost limit where its cost is unknown."""

from __future__ import annotations

from paneldeck.panels.base.tokens import count
from paneldeck.workspace.engine.changes import Billed
from paneldeck.workspace.engine.prices import CAUTIOUS, Prices, Usage, rates_for
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.session import Session


def bill_for(reply: Reply, prices: Prices, estimate: int) -> Billed:
    """Bill the reported usage. Without one, presume a cost from the request's `estimate`, with nothing cached."""
    if reply.usage:
        return Billed(reply.usage, rates_for(prices, reply.usage.input))
    written = [reply.text, reply.reasoning, *(call.arguments for call in reply.calls)]
    counted = Usage(estimate, sum(map(count, written)))
    rates = rates_for(prices, counted.input) or CAUTIOUS
    return Billed(None, None, presumed_cost=rates.of(counted))


def say_if_uncounted(session: Session, billed: Billed, prices: Prices) -> None:
    """Tell the user of a request that the cost leaves out, if they have set a limit or other requests have a cost."""
    has_reported_cost = billed.usage is not None and billed.usage.cost is not None
    if billed.rates or has_reported_cost:
        return
    cause = "has no known price" if billed.usage else "reported no usage"
    if session.project.has_own_cost_limit:
        tokens = "its tokens" if billed.usage else "an estimate of its tokens"
        cautious = f"a cautious ${CAUTIOUS.input:g} a million for input and ${CAUTIOUS.output:g} for output"
        effect = f"--max-cost counts {tokens} at {'its price' if prices else cautious}"
    elif session.root.conversation.state.ledger.cost is not None:
        effect = "the cost leaves such requests out"
    else:
        return
    remedy = "" if prices else " input_price and output_price in the config give its price."
    model = session.conversation.state.setup.model
    session.events.notice(f"{model} {cause}, so {effect}.{remedy}", once=True)

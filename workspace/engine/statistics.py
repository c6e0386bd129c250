"""The text of P3, the statistics panel: the full report for whoever asks, and the brief note that the model gets."""

from __future__ import annotations

from paneldeck.panels.base.text import one_line, plural
from paneldeck.workspace.engine.ledger import Ledger
from paneldeck.workspace.engine.meter import Element, elements, percentage
from paneldeck.workspace.engine.ranking import Tier, ranked
from paneldeck.workspace.engine.savings import Savings
from paneldeck.workspace.engine.state import State

_MIN_GROWTH_TOKENS = 2_500  # between two notes to the model
_COST_WIDTH = 9  # of the table's column


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    return f"${dollars:,.2f}" if dollars >= 1 else f"${dollars:.4f}"


def cost_so_far(ledger: Ledger) -> str:
    """Format the cost, with a plus sign if some requests are not in it."""
    is_partial = ledger.cost is not None and (ledger.uncounted or ledger.unpriced_searches)
    return money(ledger.cost) + ("+" if is_partial else "")


def usage_line(state: State) -> str:
    limits = state.setup.limits
    if limits.budget is None:
        return f"{state.estimate:,} tokens; window unknown; repack at {limits.threshold:,}"
    share = percentage(state.estimate, limits.budget)
    return f"{state.estimate:,} of {limits.budget:,} tokens ({share:.0f}%); repack at {limits.threshold:,}"


def brief(state: State) -> str:
    """Return the note that tells the model the size of its context, and its three largest idle panels."""
    rows = state.rows
    idle = (layer.card for layer in ranked(state) if layer.tier <= Tier.IDLE and not layer.keep)
    largest = sorted((card for card in idle if not card.standing.closing), key=lambda card: -rows.get(card.id, 0))[:3]
    named = ", ".join(f"{card.id} {one_line(card.panel.title, 30)} ({rows.get(card.id, 0):,})" for card in largest)
    text = f"Context after step {state.step}: {usage_line(state)}."
    if named:
        text += f" Largest idle panels: {named}."
    return text


def worth_noting(state: State) -> bool:
    """Tell whether the context has grown enough since the model was last told of its size."""
    return state.estimate - state.noted > max(state.setup.limits.threshold // 4, _MIN_GROWTH_TOKENS)


def readings(state: State) -> list[str]:
    """Return the lines of the meter's three readings: the next request, the last reported input, and the bill."""
    last = state.ledger.last_input
    return [*fullness(state), f"Last reported input: {'unknown' if last is None else format(last, ',')}", *bill(state)]


def fullness(state: State) -> list[str]:
    limits = state.setup.limits
    lines = [f"Next request: {usage_line(state)}", f"Counted with: {state.calibration.method}"]
    if limits.ceiling is not None:
        window = f"{limits.window:,}" if limits.window else "unknown"
        free = max(0, limits.ceiling - state.estimate)
        lines.append(f"Window: {window}; reserved for the reply: {limits.reserve:,}; free: {free:,}")
    if state.size.pictures:
        lines.append(f"Images: {state.size.pictures} present, and not in the estimate")
    return lines


def bill(state: State) -> list[str]:
    ledger = state.ledger
    total = f"Bill: {plural(ledger.requests, 'request')}"
    if ledger.reported:
        total += f", {ledger.input:,} tokens in, {ledger.output:,} out, cost {cost_so_far(ledger)}"
    if ledger.reported < ledger.requests:
        total += f" ({ledger.requests - ledger.reported} without usage)"
    lines = [total]
    is_hosted = state.setup.host_limit is not None
    if ledger.reported and ledger.cost is None:
        remedy = "" if is_hosted else " Set input_price and output_price for it in your config."
        lines.append(f"This model's prices are unknown.{remedy}")
    elif ledger.unpriced:
        lines.append(f"The cost leaves out {plural(ledger.unpriced, 'request')} to a model with no known price.")
    if ledger.unpriced_searches:
        lines.append(f"The cost leaves out {plural(ledger.unpriced_searches, 'unknown fee')} for searching the web.")
    if ledger.hit_rate is not None:
        lines.append(f"Cache: {ledger.hit_rate:.0%} of input read from it; last miss: {ledger.miss or 'none'}")
    if ledger.reported:
        twin = "the agent alone" if is_hosted else "repacking only at the threshold"
        lines.append(f"Saved, as an estimate against {twin}: {_saving(ledger.savings)}")
    return lines


def _saving(savings: Savings) -> str:
    if not savings.dollars:
        return f"{round(savings.tokens):,} input tokens' worth"
    sign = "-" if savings.dollars < 0 else ""
    return sign + money(abs(savings.dollars))


def records(state: State, most: int) -> list[str]:
    """Return the number of compactions, and a line for each of the latest `most`."""
    shown = state.ledger.records[-most:]
    lines = [f"  {r.time[:19].replace('T', ' ')} UTC  {r.before:,} → {r.after:,}  {r.cause}" for r in shown]
    return [f"Repacks: {state.ledger.compactions}", *lines]


def table(state: State, costs: bool = False, empty: bool = True) -> list[str]:
    """Return the meter as a table. `costs` adds what each element has cost, and `empty` keeps rows with no tokens."""
    cost_heading = "so far".rjust(_COST_WIDTH) if costs else ""
    lines = [f"{'id':<10}{'tokens':>8}{'share':>7}{cost_heading}  panel"]
    for row in elements(state):
        if empty or row.tokens:
            share = row.tokens / (state.estimate or 1)
            cost = _spent_on(row).rjust(_COST_WIDTH) if costs else ""
            lines.append(f"{row.id:<10}{row.tokens:>8,}{share:>7.1%}{cost}  {_description(state, row)}")
    return [*lines, f"{'total':<10}{state.estimate:>8,}"]


def _spent_on(row: Element) -> str:
    """Format an element's cost so far, or its tokens sent so far if the cost is unknown."""
    return f"{row.sent:,}" if row.cost is None else money(row.cost)


def _description(state: State, row: Element) -> str:
    flags = f"[{row.state}] " if row.state else ""
    card = state.cards.get(row.id)
    if card is None or card.core:
        return flags + one_line(row.title, 70)
    extent = f" ({card.panel.extent})" if card.panel.extent else ""
    return flags + one_line(f"{row.kind} {row.title}", 70) + extent


def recently_closed(state: State, most: int = 8) -> list[str]:
    lines = [f"  {gone.id} {gone.kind} {one_line(gone.title, 60)} ({gone.reason})" for gone in state.closed[-most:]]
    return ["Recently closed:", *lines] if lines else []

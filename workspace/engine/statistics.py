"""P3 in words: the full report for whoever asks, and the brief note that the model gets unasked."""

from __future__ import annotations

from paneldeck.panels.base.text import one_line, plural
from paneldeck.workspace.engine.ledger import Ledger
from paneldeck.workspace.engine.meter import elements, percentage
from paneldeck.workspace.engine.ranking import Tier, ranked
from paneldeck.workspace.engine.savings import Savings
from paneldeck.workspace.engine.state import State


def money(dollars: float | None) -> str:
    return "unknown" if dollars is None else f"${dollars:,.2f}" if dollars >= 1 else f"${dollars:.4f}"


def cost_so_far(ledger: Ledger) -> str:
    """A plus says that some requests are not in it."""
    return money(ledger.cost) + ("+" if ledger.cost is not None and ledger.uncounted else "")


def usage_line(state: State) -> str:
    limits = state.setup.limits
    if limits.budget is None:
        return f"{state.estimate:,} tokens; window unknown; repack at {limits.threshold:,}"
    share = percentage(state.estimate, limits.budget)
    return f"{state.estimate:,} of {limits.budget:,} tokens ({share:.0f}%); repack at {limits.threshold:,}"


def brief(state: State) -> str:
    rows = state.rows
    idle = (layer.card for layer in ranked(state) if layer.tier <= Tier.IDLE and not layer.keep)
    largest = sorted((card for card in idle if not card.standing.closing), key=lambda card: -rows.get(card.id, 0))[:3]
    named = ", ".join(f"{card.id} {one_line(card.panel.title, 30)} ({rows.get(card.id, 0):,})" for card in largest)
    return f"Context after step {state.step}: {usage_line(state)}." + (
        f" Largest idle panels: {named}." if named else ""
    )


def worth_noting(state: State) -> bool:
    """Whether the picture has changed enough since the model was last told."""
    return state.estimate - state.noted > max(state.setup.limits.threshold // 4, 2_500)


def readings(state: State) -> list[str]:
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
    lines = [
        total + (f" ({ledger.requests - ledger.reported} without usage)" if ledger.reported < ledger.requests else "")
    ]
    if ledger.reported and ledger.cost is None:
        lines.append("This model's prices are unknown. input_price and output_price in the config give them.")
    elif ledger.unpriced:
        lines.append(f"The cost leaves out {plural(ledger.unpriced, 'request')} to a model with no known price.")
    if ledger.hit_rate is not None:
        lines.append(f"Cache: {ledger.hit_rate:.0%} of input read from it; last miss: {ledger.miss or 'none'}")
    if ledger.reported:
        lines.append(
            f"Saved by tidying, an estimate against repacking only at the threshold: {_saving(ledger.savings)}"
        )
    return lines


def _saving(savings: Savings) -> str:
    if not savings.dollars:
        return f"{round(savings.tokens):,} input tokens' worth"
    return f"{'-' * (savings.dollars < 0)}{money(abs(savings.dollars))}"


def records(state: State, most: int) -> list[str]:
    shown = state.ledger.records[-most:]
    lines = [f"  {r.time[:19].replace('T', ' ')} UTC  {r.before:,} → {r.after:,}  {r.cause}" for r in shown]
    return [f"Compactions: {state.ledger.compactions}", *lines]


def table(state: State, costs: bool = False, empty: bool = True) -> list[str]:
    lines = [f"{'id':<10}{'tokens':>8}{'share':>7}{'so far' if costs else '':>{9 * costs}}  element"]
    for row in (row for row in elements(state) if empty or row.tokens):
        spent = "" if not costs else f"{row.sent:,}" if row.cost is None else money(row.cost)
        dynamic = row.id in state.cards and not state.cards[row.id].core
        name = f"{row.kind} {row.title}" if dynamic else row.title
        extent = f" ({panel.extent})" if dynamic and (panel := state.cards[row.id].panel).extent else ""
        cells = f"{row.id:<10}{row.tokens:>8,}{row.tokens / (state.estimate or 1):>7.1%}{spent:>{9 * costs}}"
        lines.append(f"{cells}  {f'[{row.state}] ' if row.state else ''}{one_line(name, 70)}{extent}")
    return [*lines, f"{'total':<10}{state.estimate:>8,}"]


def recently_closed(state: State, most: int = 8) -> list[str]:
    lines = [f"  {gone.id} {gone.kind} {one_line(gone.title, 60)} ({gone.reason})" for gone in state.closed[-most:]]
    return ["Recently closed:", *lines] if lines else []

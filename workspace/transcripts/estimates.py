"""Adds up a transcript's two bills, as recorded and as packed, and those of several transcripts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, plural
from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.transcripts.contents import Contents, contents_of
from paneldeck.workspace.transcripts.pricing import Bill, bill_of, hour_share_of, listing_of
from paneldeck.workspace.transcripts.reading import read
from paneldeck.workspace.transcripts.replay import Replayed, replay
from paneldeck.workspace.transcripts.sizes import Scale
from paneldeck.workspace.transcripts.transcript import Charge, Transcript

_LEAST_SHARE_SENT = 0.75  # of a transcript's messages; below this, the recorded request cannot have held them all
_NAMED = 3  # of a list in a note


@dataclass(frozen=True)
class Comparison:
    """What some requests cost, and what they would have cost packed."""

    recorded: Bill = Bill()
    packed: Bill = Bill()

    @property
    def ratio(self) -> float:
        """The packed bill over the recorded one: in dollars if those are known, or else in weighted tokens."""
        if self.recorded.dollars:
            return self.packed.priced_dollars / self.recorded.dollars
        return self.packed.weighted / self.recorded.weighted

    def __add__(self, other: Comparison) -> Comparison:
        return Comparison(self.recorded + other.recorded, self.packed + other.packed)


@dataclass(frozen=True)
class Estimate:
    path: Path
    agent: str
    models: list[str]
    started: float  # seconds since the epoch, or 0 if unknown
    subagent_requests: int
    compactions: int
    repacks: int
    unpacked: int
    contents: Contents  # of the largest recorded request
    packed_peak: int  # the tokens of the largest packed one
    requests: list[tuple[str, Comparison]]  # each with the id of its charge
    notes: list[str]

    @property
    def bills(self) -> Comparison:
        return sum((bills for _, bills in self.requests), Comparison())


@dataclass(frozen=True)
class Total:
    bills: Comparison
    copies: int  # the requests that are left out, as an earlier transcript holds them too


def estimate(path: Path, window: int | None, on_progress: Callable[[int, int], None]) -> Estimate:
    """Replay a transcript. Raise `Problem` if the file is none, or holds nothing to estimate.

    `on_progress` is told how many requests are done, and how many there are.
    """
    transcript = read(path)
    if not transcript.requests:
        raise Problem(" ".join([f"{path} holds no request that a model answered.", *transcript.notes]))
    scale = Scale(transcript.requests)
    steps: list[Replayed] = []
    for step in replay(transcript, scale, window):
        steps.append(step)
        on_progress(len(steps), len(transcript.requests))
    if not steps:
        raise Problem(f"{path} records no usage, so its cost is unknown.")
    requests = [_compared(step.request.charge, step.recorded, step.packed, step.hour_share) for step in steps]
    charges = [step.request.charge for step in steps]
    for charge in transcript.side_charges:
        if charge.usage:
            requests.append(_compared(charge, charge.usage, charge.usage, hour_share_of(charge) or 0))
            charges.append(charge)
    peak = max(steps, key=lambda step: step.recorded.input)
    return Estimate(
        path=path,
        agent=transcript.agent,
        models=list(dict.fromkeys(map(_model_of, charges))),
        started=steps[0].request.time,
        subagent_requests=sum(step.request.by_subagent for step in steps),
        compactions=transcript.compactions,
        repacks=sum(step.repacked for step in steps),
        unpacked=sum(bool(step.failure) for step in steps),
        contents=contents_of(peak.request.history, peak.recorded, peak.fixed_tokens, scale, transcript.folder),
        packed_peak=max(step.packed.input for step in steps),
        requests=requests,
        notes=[*transcript.notes, *_notes_on_replay(transcript, steps), *_notes_on_prices(charges)],
    )


def total_of(estimates: Iterable[Estimate]) -> Total:
    """Add up the estimates. A request that a resumed or forked session has copied counts once."""
    bills = Comparison()
    copies = 0
    seen: set[str] = set()
    for each in estimates:
        new = [comparison for id, comparison in each.requests if id not in seen]
        bills = sum(new, bills)
        copies += len(each.requests) - len(new)
        seen.update(id for id, _ in each.requests if id)
    return Total(bills, copies)


def _compared(charge: Charge, recorded: Usage, packed: Usage, hour_share: float) -> tuple[str, Comparison]:
    prices = listing_of(charge.model, charge.provider).prices
    return charge.id, Comparison(bill_of(recorded, prices, hour_share), bill_of(packed, prices, hour_share))


def _model_of(charge: Charge) -> str:
    return charge.model or "an unnamed model"


def _notes_on_replay(transcript: Transcript, steps: Sequence[Replayed]) -> Iterator[str]:
    side_requests = sum(bool(charge.usage) for charge in transcript.side_charges)
    if unbilled := len(transcript.requests) + len(transcript.side_charges) - len(steps) - side_requests:
        yield f"Both bills leave out {plural(unbilled, 'request')} with no recorded usage."
    if side_requests:
        yield f"Both bills have the same cost for {plural(side_requests, 'request')} whose text was not recorded."
    failures = Counter(step.failure for step in steps if step.failure)
    if failures:
        ((commonest, _),) = failures.most_common(1)
        yield f"Counted as sent unpacked: {plural(failures.total(), 'request')} that could not be packed. {commonest}"
    if smaller := sum(step.share_sent < _LEAST_SHARE_SENT for step in steps):
        yield (
            f"The transcript holds more text than was billed for {plural(smaller, 'request')}. Something had "
            "shortened them already, as `paneldeck wrap` does, so any saving here is overstated."
        )
    if timeless := sum(not step.request.time for step in steps):
        yield f"No time is recorded for {plural(timeless, 'request')}, so no repack follows an expired cache there."


def _notes_on_prices(charges: Iterable[Charge]) -> Iterator[str]:
    unpriced = {_model_of(charge) for charge in charges if not listing_of(charge.model, charge.provider).prices}
    if unpriced:
        yield f"No price is known for {join_first(sorted(unpriced), _NAMED)}."

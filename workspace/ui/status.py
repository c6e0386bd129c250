"""The status line: the model with its gauge, what is going on, the branch, the cost and the approval mode."""

from __future__ import annotations

import math
import time

from paneldeck.workspace import events
from paneldeck.workspace.ui.cells import Row, clipped, padded, row_width, text_of
from paneldeck.workspace.ui.snapshot import Snapshot

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_SPINNER_FRAMES_PER_SECOND = 8
_HOW_TO_STOP = " · Esc stops"
_PROVIDER_COLUMNS = 110  # the least width at which the model's provider is shown
_BAR_COLUMNS = 90  # the least width at which the gauge has its bar
_STATE_COLUMNS = 18  # this much of the state takes priority over the cost
_GAP_COLUMNS = 6


class Status:
    def __init__(self) -> None:
        self.activity = ""
        self.flash = ""  # a remark that lasts until the next key
        self.copied = ""  # what has just been copied
        self._retry_at = 0.0

    def take(self, event: events.Event) -> None:
        match event:
            case events.Retrying(_, seconds):
                self._retry_at = time.monotonic() + seconds
            case events.Progress(text):
                self.activity = text
            case events.Delta(channel):
                self.activity = "writing" if channel == "text" else "thinking"
            case events.Called(_, name):
                self.activity = name
            case events.Prompted() | events.Returned():
                self.activity = "awaiting a reply"
            case events.Done():
                self.activity = ""
                self._retry_at = 0

    def _state(self, snapshot: Snapshot, asking: bool) -> tuple[str, str]:
        """Return the style and the text that say what is going on."""
        now = time.monotonic()
        if self.flash or asking:
            return "class:warning", self.flash or "needs you"
        if not snapshot.busy and self.copied:
            return "class:good", f"ready · {self.copied}"
        if not snapshot.busy:
            return "class:dim", "ready" if snapshot.session else "starting"
        activity = self.copied or self.activity or "working"
        if self._retry_at > now:
            activity = f"retrying in {math.ceil(self._retry_at - now)} s"
        spinner = _SPINNER[int(now * _SPINNER_FRAMES_PER_SECOND) % len(_SPINNER)]
        return "class:warning", f"{spinner} {activity}{_HOW_TO_STOP}"

    def draw(self, snapshot: Snapshot, asking: bool, selected_mode: str | None, width: int) -> Row:
        """Draw the line, and leave out what does not fit. `asking` says that a dialog is open."""
        left = _model_and_gauge(snapshot, width)
        mode = [*snapshot.mode(selected_mode), ("", " ")]
        style, state = self._state(snapshot, asking)
        facts = _facts_that_fit(snapshot, state, width - row_width(left + mode) - _GAP_COLUMNS)
        right: Row = [("class:dim", "".join(f"{fact}  " for fact in facts)), *mode]
        if row_width(left + right) > width:
            gauge_text = text_of(left[1:])
            left = [("", clipped(gauge_text, width - row_width(right) - 1))]
        room = width - row_width(left + right) - 3
        if room > 0:
            if len(state) > room:
                state = state.removesuffix(_HOW_TO_STOP)
            left.append((style, "  " + clipped(state, room)))
        return [*padded(left, width - row_width(right)), *right]


def _model_and_gauge(snapshot: Snapshot, width: int) -> Row:
    """Draw the model's name as the first fragment, followed by the gauge."""
    model = snapshot.model or ("no model" if snapshot.session else "")
    if width < _PROVIDER_COLUMNS:
        model = model.partition(":")[2] or model
    gauge = snapshot.gauge() if snapshot.estimate else []
    if width < _BAR_COLUMNS and snapshot.budget:
        gauge = gauge[2:]  # only the figures
    return [("class:strong", f" {clipped(model, max(6, width // 4), keep_end=True)} "), *gauge]


def _facts_that_fit(snapshot: Snapshot, state: str, room: int) -> list[str]:
    """Return the branch and the cost, as far as they fit in `room` beside the state. The branch is dropped first."""
    facts = [fact for fact in (clipped(snapshot.branch, 24), snapshot.cost) if fact]
    if len(facts) > 1 and len(state) + len("  ".join(facts)) > room:
        facts.pop(0)
    least_state_width = min(len(state.removesuffix(_HOW_TO_STOP)), _STATE_COLUMNS)
    while facts and least_state_width + len("  ".join(facts)) > room:
        facts.pop(0)
    return facts

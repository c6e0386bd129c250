"""The window, and the budget, reserve and threshold that follow from it. Unknown stays unknown."""

from __future__ import annotations

from dataclasses import dataclass

MAX_THRESHOLD, MAX_RESERVE = 140_000, 32_000
PICTURE_TOKENS = 1_600  # room that an image is given; providers charge up to about this


@dataclass(frozen=True)
class Limits:
    window: int | None = None
    budget: int | None = None
    threshold: int = MAX_THRESHOLD

    @classmethod
    def of(cls, window: int | None, budget: int | None = None, threshold: int | None = None) -> Limits:
        budget = min(filter(None, (window, budget)), default=None)
        if budget is None:
            return cls(threshold=threshold or MAX_THRESHOLD)
        threshold = threshold or min(budget * 7 // 10, MAX_THRESHOLD)
        return cls(window, budget, min(threshold, cls(window, budget).ceiling or threshold))

    @property
    def reserve(self) -> int | None:
        """Kept within the budget for the reply and its reasoning."""
        return min(MAX_RESERVE, self.budget // 4) if self.budget else None

    @property
    def ceiling(self) -> int | None:
        """The largest request that may be sent."""
        return self.budget - (self.reserve or 0) if self.budget else None

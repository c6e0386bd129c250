"""The window, and the budget, reserve and threshold that follow from it. Unknown stays unknown."""

from __future__ import annotations

from dataclasses import dataclass

MAX_THRESHOLD = 140_000  # unless the user sets a higher one
MAX_RESERVE = 32_000
NO_CEILING = 10**9  # stands in for the ceiling in arithmetic, where the budget is unknown
PICTURE_TOKENS = 1_600  # the room that is kept for an image; providers charge up to about this


@dataclass(frozen=True)
class Limits:
    window: int | None = None
    budget: int | None = None
    threshold: int = MAX_THRESHOLD

    @classmethod
    def of(cls, window: int | None, budget: int | None = None, threshold: int | None = None) -> Limits:
        """Work out the limits. The threshold defaults to 70% of the budget, and is never above the ceiling."""
        budget = min(filter(None, (window, budget)), default=None)
        if budget is None:
            return cls(threshold=threshold or MAX_THRESHOLD)
        threshold = threshold or min(budget * 7 // 10, MAX_THRESHOLD)
        ceiling = cls(window, budget).ceiling
        return cls(window, budget, min(threshold, ceiling or threshold))

    @property
    def reserve(self) -> int | None:
        """The tokens that are kept within the budget for the reply and its reasoning."""
        return min(MAX_RESERVE, self.budget // 4) if self.budget else None

    @property
    def ceiling(self) -> int | None:
        """The largest request that may be sent."""
        return self.budget - (self.reserve or 0) if self.budget else None

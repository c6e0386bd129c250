"""Scales o200k counts to a model's own, from what its provider has reported.

No single factor fits both prose and code, so the fit has two terms: o200k tokens and characters. A request
that is larger than the last reported one starts from that report, and only the difference is estimated.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

_MEMORY = 0.9
_PLAUSIBLE = (0.7, 3.2)  # reported over o200k; outside this the server has cut the prompt, or counts something else


@dataclass(frozen=True)
class Calibration:
    sums: tuple[float, ...] = (0, 0, 0, 0, 0)  # the normal equations of a least-squares fit on relative error
    tokens: int = 0
    chars: int = 0
    reported: int = 0
    exact: bool = False  # the last figure came from the model's tokenizer, before sending

    @cached_property
    def _terms(self) -> tuple[float, float]:
        tt, tc, cc, t, c = self.sums
        tt, t, cc = tt + 1e-5, t + 1e-5, cc + 3e-4  # until there is evidence, tokens explain it all
        determinant = tt * cc - tc * tc
        per_token, per_char = (t * cc - c * tc) / determinant, (c * tt - t * tc) / determinant
        if per_char < 0:
            return t / tt, 0
        return (0, c / cc / 4) if per_token < 0 else (per_token, per_char / 4)

    def fitted(self, tokens: int, chars: int) -> float:
        return self._terms[0] * tokens + self._terms[1] * chars

    def estimate(self, tokens: int, chars: int) -> int:
        if not self.reported:
            return tokens
        if tokens >= self.tokens:
            return self.reported + round(self.fitted(tokens - self.tokens, chars - self.chars))
        return round(self.fitted(tokens, chars) * self.reported / self.fitted(self.tokens, self.chars))

    def observed(self, tokens: int, chars: int, reported: int, exact: bool = False) -> Calibration:
        if not _plausible(tokens, reported):
            return self
        sums = _with([value * _MEMORY for value in self.sums], tokens, chars, reported)
        grown = tokens - self.tokens, chars - self.chars, reported - self.reported
        if self.reported and grown[0] >= 150 and _plausible(grown[0], grown[2]):
            sums = _with(sums, *grown)
        return replace(self, sums=tuple(sums), tokens=tokens, chars=chars, reported=reported, exact=exact)

    @property
    def method(self) -> str:
        if self.exact:
            return "the model's own tokenizer"
        return "o200k, scaled by reported usage" if self.reported else "o200k"


def _plausible(tokens: int, reported: int) -> bool:
    return tokens > 0 and _PLAUSIBLE[0] <= reported / tokens <= _PLAUSIBLE[1]


def _with(sums: list[float], tokens: int, chars: int, reported: int) -> list[float]:
    t, c = tokens / reported, chars / 4 / reported
    return [old + new for old, new in zip(sums, (t * t, t * c, c * c, t, c), strict=True)]

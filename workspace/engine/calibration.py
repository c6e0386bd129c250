"""Scales o200k counts to a model's own, from what its provider has reported.

No single factor fits both prose and code, so the fit has two terms: o200k tokens and characters. A request
that is larger than the last reported one starts from that report, and only the difference is estimated.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

_DECAY = 0.9  # the weight that older reports keep at each new one
# Reported tokens over o200k tokens. Outside this range the server has cut the prompt, or counts something else.
_MIN_RATIO = 0.7
_MAX_RATIO = 3.2
_MIN_GROWTH_TOKENS = 150  # growth of this much between two reports is a sample of its own
_CHARS_PER_TOKEN = 4  # brings the two terms to a similar size
# Small priors, so that tokens explain everything until there is evidence.
_TOKEN_PRIOR = 1e-5
_CHAR_PRIOR = 3e-4


@dataclass(frozen=True)
class Calibration:
    """The fit so far. `tokens`, `chars` and `reported` describe the last request that the provider counted."""

    sums: tuple[float, ...] = (0, 0, 0, 0, 0)  # the normal equations of a least-squares fit on relative error
    tokens: int = 0
    chars: int = 0
    reported: int = 0
    exact: bool = False  # the last figure came from the model's tokenizer, before sending

    @cached_property
    def _coefficients(self) -> tuple[float, float]:
        """The model's tokens per o200k token and per character. If one would be negative, the other is fitted alone."""
        tt, tc, cc, t, c = self.sums  # sums of the token term t, the character term c, and their products
        tt += _TOKEN_PRIOR
        t += _TOKEN_PRIOR
        cc += _CHAR_PRIOR
        determinant = tt * cc - tc * tc
        per_token = (t * cc - c * tc) / determinant
        per_char = (c * tt - t * tc) / determinant
        if per_char < 0:
            return t / tt, 0
        if per_token < 0:
            return 0, c / cc / _CHARS_PER_TOKEN
        return per_token, per_char / _CHARS_PER_TOKEN

    def fitted(self, tokens: int, chars: int) -> float:
        """Return the model's tokens for a text, by the fit alone."""
        per_token, per_char = self._coefficients
        return per_token * tokens + per_char * chars

    def estimate(self, tokens: int, chars: int) -> int:
        """Return the model's tokens for a whole request, starting from the last report."""
        if not self.reported:
            return tokens
        if tokens >= self.tokens:
            return self.reported + round(self.fitted(tokens - self.tokens, chars - self.chars))
        return round(self.fitted(tokens, chars) * self.reported / self.fitted(self.tokens, self.chars))

    def observed(self, tokens: int, chars: int, reported: int, exact: bool = False) -> Calibration:
        """Return the calibration with one more report. An implausible report is ignored."""
        if not _plausible(tokens, reported):
            return self
        sums = _with_sample([value * _DECAY for value in self.sums], tokens, chars, reported)
        more_tokens = tokens - self.tokens
        more_reported = reported - self.reported
        if self.reported and more_tokens >= _MIN_GROWTH_TOKENS and _plausible(more_tokens, more_reported):
            sums = _with_sample(sums, more_tokens, chars - self.chars, more_reported)
        return replace(self, sums=tuple(sums), tokens=tokens, chars=chars, reported=reported, exact=exact)

    @property
    def method(self) -> str:
        if self.exact:
            return "the model's own tokenizer"
        return "o200k, scaled by reported usage" if self.reported else "o200k"


def _plausible(tokens: int, reported: int) -> bool:
    return tokens > 0 and _MIN_RATIO <= reported / tokens <= _MAX_RATIO


def _with_sample(sums: list[float], tokens: int, chars: int, reported: int) -> list[float]:
    t = tokens / reported
    c = chars / _CHARS_PER_TOKEN / reported
    return [old + new for old, new in zip(sums, (t * t, t * c, c * c, t, c), strict=True)]

"""Sends a request again without what the server rejects, until the server accepts it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.providers import images
from paneldeck.workspace.providers.credentials import Key
from paneldeck.workspace.providers.error_classification import output_cap_in
from paneldeck.workspace.providers.faults import BadKey, OverAllowance, Rejected, TooManyBytes, matches
from paneldeck.workspace.providers.support import Support

LEAST_OUTPUT = 1_000  # the output cap is never lowered below this to fit an allowance
_ALLOWANCE_MARGIN = 50  # tokens of an allowance that are left unused
_NO_OUTPUT_CAP = 10**9
# The user is told when one of these features is left out, in these words.
_NOTICEABLE_FEATURES = {
    "images": "images",
    "effort": "effort",
    "cache": "cache markers, without which each request costs in full",
    "cache key": "a cache key, without which the prompt cache may be missed",
}


@dataclass(frozen=True)
class Negotiation:
    """One model's means of adapting a request. What it finds out stays in `support`, for later requests."""

    spec: str
    support: Support
    key: Key
    optional: Mapping[str, str]  # as `Remote.optional`
    body: Callable[[Request], Mapping[str, object]]  # serializes a request as `support` stands
    notice: Callable[[str], None]

    async def send(self, request: Request, exchange: Callable[[Request], Awaitable[Reply]]) -> Reply:
        """Call `exchange` until it returns a reply, and tell the user what had to change."""
        known = self.support.images
        left_out_before = dict(known.left_out)
        try:
            request, reply = await self._send_until_accepted(request, exchange, left_out_before)
        except BaseException:
            known.left_out = left_out_before  # a guess holds only once a request has gone through
            raise
        known.record_accepted(request)
        if errors := [error for digest, error in known.left_out.items() if digest not in left_out_before]:
            self.notice(f"{len(errors)} of the images cannot be sent, and the model is told so. {errors[0]}")
        level = self.support.effort(request)
        if level and level != request.effort:
            self.notice(f"{self.spec} does not take the effort {request.effort}, so {level} is used.")
        return reply

    async def _send_until_accepted(
        self, request: Request, exchange: Callable[[Request], Awaitable[Reply]], left_out_before: dict[str, str]
    ) -> tuple[Request, Reply]:
        """Adapt the request after each rejection. Return the request that was accepted, and its reply."""
        image_trials: Iterator[list[str]] | None = None
        key_renewed = False
        while True:
            try:
                return request, await exchange(request)
            except BadKey:
                if key_renewed or not self.key.expire():
                    raise
                key_renewed = True
            except OverAllowance as error:
                request = _fit_allowance(request, error)
            except (Rejected, TooManyBytes) as error:
                if isinstance(error, Rejected):
                    if adapted := self._adapt_to_rejection(error.detail, request):
                        request = adapted
                        continue
                    if not matches(images.MENTIONED, error.detail):
                        raise
                by_size = isinstance(error, TooManyBytes)
                image_trials = image_trials or self.support.images.trials(request, by_size)
                digests = next(image_trials, None)
                if not digests:
                    raise
                self.support.images.left_out = left_out_before | dict.fromkeys(digests, str(error))

    def _adapt_to_rejection(self, detail: str, request: Request) -> Request | None:
        """Lower or leave out what the error names, and return the request to try next.

        Return None if the error names nothing that the request had.
        """
        sent = self.body(request)
        if cap := output_cap_in(detail, request.max_output or self.support.most_output or _NO_OUTPUT_CAP):
            self.support.most_output = cap
            lowered = replace(request, max_output=cap)
            if self.body(lowered) != sent:
                return lowered
        if self._decline_effort_level(detail, request) or self._decline_feature(detail, request, sent):
            return request
        return None

    def _decline_effort_level(self, detail: str, request: Request) -> bool:
        """Decline the level of effort that was sent, if the error is about it and another is worth trying."""
        level = self.support.effort(request)
        if level in (None, "medium") or len(self.support.efforts) == 1:
            return False
        if not (matches(self.optional["effort"], detail) and matches(rf"\b{level}\b|value", detail)):
            return False
        self.support.efforts.remove(level)
        return True

    def _decline_feature(self, detail: str, request: Request, sent: Mapping[str, object]) -> bool:
        """Decline the first feature that the error names and that `sent` used. Return whether there was one."""
        declined = self.support.declined
        for feature, pattern in {**self.optional, "images": images.NONE_TAKEN}.items():
            if feature in declined or not matches(pattern, detail):
                continue
            declined.add(feature)
            if self.body(request) == sent:
                declined.remove(feature)
                continue
            if description := _NOTICEABLE_FEATURES.get(feature):
                self.notice(f"{self.spec} does not take {description}, so that is left out.")
            return True
        return False


def _fit_allowance(request: Request, error: OverAllowance) -> Request:
    """Lower the output cap by the excess, or raise `error` if that would leave too little.

    Some servers count the cap against the allowance as if it were all used.
    """
    lower_cap = (request.max_output or 0) - error.excess - _ALLOWANCE_MARGIN
    if lower_cap < LEAST_OUTPUT:
        raise error
    return replace(request, max_output=lower_cap)

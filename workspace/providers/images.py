"""Finds which of a request's images a server objects to, so that the others are still sent."""

from __future__ import annotations

from collections.abc import Iterator

from paneldeck.panels.base.panel import Picture
from paneldeck.workspace.engine.request import Request

MENTIONED = r"image|\bvision|multi.?modal"
NONE_TAKEN = (
    r"(not? support|n't support|unsupported|not accept|not allow)(?![^.]{0,40}(format|media|mime|size|animated))"
    r"[^.]{0,40}(image|\bvision|multi.?modal)(?![^.]{0,12}(format|type|size))"
    r"|(image(s| inputs?|_url| content)|\bvision|multi.?modal)[^.]{0,20}"
    r" (not (supported|allowed|enabled)|only supported)"
    r"|support image input|not a (multi.?modal|vision)|unknown variant .image|content must be a string"
)


class Images:
    def __init__(self) -> None:
        self.left_out: dict[str, str] = {}  # by digest, why
        self._taken: set[str] = set()

    def _sent(self, request: Request) -> list[Picture]:
        every = {each.data.digest: each for message in request.messages for each in message.pictures}
        return [each for digest, each in every.items() if digest not in self.left_out]

    def taken(self, request: Request) -> None:
        self._taken.update(each.data.digest for each in self._sent(request))

    def trials(self, request: Request, by_size: bool) -> Iterator[list[str]]:
        """Sets to leave out, the likeliest first: the largest ones, or each one that has not been taken before."""
        pictures = sorted(self._sent(request), key=lambda each: -len(each.data))
        digests = [each.data.digest for each in pictures]
        new = [] if by_size else [digest for digest in digests if digest not in self._taken]
        ordered = new + [digest for digest in digests if digest not in new]
        singles = [[digest] for digest in new[1:]]
        growing = [ordered[:number] for number in range(1, len(ordered) + 1)]
        return iter([*growing[:1], *singles, *growing[1:]])

"""Finds which of a request's images a server objects to, so that the others are still sent."""

from __future__ import annotations

from collections.abc import Iterator

from paneldeck.panels.base.panel import Picture
from paneldeck.workspace.engine.request import Request

MENTIONED = r"image|\bvision|multi.?modal"  # matches an error that has to do with images
# Matches an error that says that the model accepts no images at all.
NONE_TAKEN = (
    r"(not? support|n't support|unsupported|not accept|not allow)(?![^.]{0,40}(format|media|mime|size|animated))"
    r"[^.]{0,40}(image|\bvision|multi.?modal)(?![^.]{0,12}(format|type|size))"
    r"|(image(s| inputs?|_url| content)|\bvision|multi.?modal)[^.]{0,20}"
    r" (not (supported|allowed|enabled)|only supported)"
    r"|support image input|not a (multi.?modal|vision)|unknown variant .image|content must be a string"
    r"|missing data required for image input"
)


class Images:
    """The images that one server has accepted, and those that are left out of its requests."""

    def __init__(self) -> None:
        self.left_out: dict[str, str] = {}  # the server's error, by the image's digest
        self._accepted: set[str] = set()

    def _sent(self, request: Request) -> list[Picture]:
        by_digest = {picture.data.digest: picture for message in request.messages for picture in message.pictures}
        return [picture for digest, picture in by_digest.items() if digest not in self.left_out]

    def record_accepted(self, request: Request) -> None:
        """Record that the server accepted the images sent with this request."""
        self._accepted.update(picture.data.digest for picture in self._sent(request))

    def trials(self, request: Request, by_size: bool) -> Iterator[list[str]]:
        """Return the sets of digests to try leaving out, the likeliest first.

        With `by_size`, these are more and more of the largest images. Otherwise each image that has never been
        accepted is first tried alone.
        """
        largest_first = sorted(self._sent(request), key=lambda picture: -len(picture.data))
        digests = [picture.data.digest for picture in largest_first]
        new = [] if by_size else [digest for digest in digests if digest not in self._accepted]
        ordered = new + [digest for digest in digests if digest not in new]
        singles = [[digest] for digest in new[1:]]
        growing = [ordered[:number] for number in range(1, len(ordered) + 1)]
        return iter([*growing[:1], *singles, *growing[1:]])

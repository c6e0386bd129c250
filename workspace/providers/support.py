"""What one server is known to accept, from its description of a model and from its rejections."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, get_args

from paneldeck.panels.base.panel import Picture
from paneldeck.workspace.config.settings import Effort
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Message
from paneldeck.workspace.providers.images import Images

EFFORTS: tuple[str, ...] = get_args(Effort)


@dataclass
class Support:
    declined: set[str] = field(default_factory=set)  # "images", and names from the format's `optional` table
    efforts: set[str] = field(default_factory=lambda: set(EFFORTS))  # the levels that it is not known to refuse
    most_output: int | None = None  # the model's own cap on output tokens
    images: Images = field(default_factory=Images)

    def takes(self, feature: str) -> bool:
        return feature not in self.declined

    def effort(self, request: Request) -> Any:
        """Return the effort to send: the one requested, or the nearest that the server accepts. None sends none."""
        if request.effort not in EFFORTS or not self.takes("effort") or not self.efforts:
            return None
        requested = EFFORTS.index(request.effort)
        medium = EFFORTS.index("medium")

        def distance(level: str) -> tuple[int, int, int]:
            index = EFFORTS.index(level)
            return abs(index - requested), abs(index - medium), index  # a tie goes towards medium, then downwards

        return min(self.efforts, key=distance)

    def visible_content(self, message: Message) -> tuple[str, tuple[Picture, ...]]:
        """Return a message's text and the images that this model accepts. The text mentions any that are left out."""
        if not message.pictures:
            return message.text, ()
        if not self.takes("images"):
            return f"{message.text}\n[You cannot see images.]", ()
        reasons = [self.images.left_out.get(picture.data.digest) for picture in message.pictures]
        notes = "".join(f"\n[You cannot see this image. {reason}]" for reason in reasons if reason)
        accepted = tuple(picture for picture, reason in zip(message.pictures, reasons, strict=True) if not reason)
        return message.text + notes, accepted

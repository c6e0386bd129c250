"""Images. Their bytes travel beside the text, and stay out of the text estimate."""

from __future__ import annotations

import base64
import io
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Bulk, Gone, Panel, Picture, Rank
from paneldeck.panels.sources.files import disk
from paneldeck.panels.world import World

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_BYTES = 3_750_000  # 5 MB once encoded, the lowest limit among providers
MAX_SIDE = 8_000
_MAGIC = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


def picture_of(data: bytes, name: str) -> Picture:
    """Encode image data for a request. Raise `Problem` if it is damaged, too large or of another format."""
    media_type = next((kind for magic, kind in _MAGIC.items() if data.startswith(magic)), None)
    if media_type is None or (media_type == "image/webp" and data[8:12] != b"WEBP"):
        raise Problem(f"{name} is not a PNG, JPEG, GIF or WebP image.")
    if len(data) > MAX_BYTES:
        raise Problem(f"{name} is {len(data):,} bytes, over the limit of {MAX_BYTES:,}.")
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(data))
    except (ValueError, struct.error):
        raise Problem(f"{name} is damaged.") from None
    if max(width, height) > MAX_SIDE:
        raise Problem(f"{name} is {width:,} by {height:,} pixels; the limit is {MAX_SIDE:,}. Crop a copy.")
    return Picture(media_type, Bulk(base64.b64encode(data).decode()))


def _describe(picture: Picture) -> str:
    return f"{picture.media_type}, {len(picture.data) * 3 // 4:,} bytes"


@dataclass(frozen=True)
class Image(Panel):
    """An image file, kept current."""

    title: str  # the path
    image: Picture
    stamp: str
    kind: str = field(default="image", init=False)
    verbatim = ("title", "image", "stamp")
    rank = Rank.FILE

    @classmethod
    def open(cls, world: World, path: str) -> Image:
        real = world.resolve(path)
        stamp = str(disk.stamp(real))
        data = disk.read(real, path, MAX_BYTES)
        return cls(world.name(real), picture_of(data, path), stamp)

    @property
    def key(self) -> str:
        return f"image:{self.title}"

    @property
    def source(self) -> str:
        return self.title

    @property
    def picture(self) -> Picture:
        return self.image

    @property
    def reference(self) -> tuple[str, ...]:
        return "file", self.title

    def body(self) -> str:
        return _describe(self.image)

    def watched(self, world: World) -> Path:
        return world.root / self.title

    def refresh(self, world: World) -> Panel | Gone:
        if str(disk.stamp(self.watched(world))) == self.stamp:
            return self
        if not disk.reappears(self.watched(world)):
            return Gone("file deleted")
        try:
            fresh = Image.open(world, str(world.revisit(self.title)))
        except Problem as problem:
            return Gone(str(problem).rstrip("."))
        return fresh if fresh.title == self.title else Gone("it now leads to another file")

    def correction(self, old: Self) -> str:
        return "" if self.image == old.image else "The image has changed; this is the new one."

    def joined(self, old: Self) -> tuple[Panel, str]:
        unsent = "" if self.image == old.image else self.content
        return self, unsent


@dataclass(frozen=True)
class ImageSnapshot(Panel):
    """An image with no file behind it, such as a tool's result or a notebook's output."""

    title: str
    image: Picture
    kind: str = field(default="picture", init=False)
    verbatim = ("image",)

    @property
    def picture(self) -> Picture:
        return self.image

    @property
    def detail(self) -> str:
        return "snapshot"

    def body(self) -> str:
        return _describe(self.image)

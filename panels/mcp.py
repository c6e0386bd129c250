"""Snapshots of the text and images that a tool on an MCP server returned."""

from __future__ import annotations

from dataclasses import dataclass, field

from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.panel import Panel, Picture
from paneldeck.panels.base.text import without_surrogates
from paneldeck.panels.world import World


@dataclass(frozen=True)
class McpResult(Output):
    kind: str = field(default="mcp", init=False)

    @classmethod
    def of(cls, world: World, title: str, text: str) -> McpResult:
        return cls(
            without_surrogates(title),
            excerpt(world.secrets.mask(without_surrogates(text)), MAX_CHARS),
            world.size_limits.output_chars,
        )


@dataclass(frozen=True)
class McpImage(Panel):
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
        return f"{self.image.media_type}, {len(self.image.data) * 3 // 4:,} bytes"

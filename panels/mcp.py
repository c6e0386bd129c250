"""Snapshots of the text and images that a tool on an MCP server returned."""

from __future__ import annotations

from dataclasses import dataclass, field

from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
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

"""The answer to a read-only git command, kept current."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field, replace

from paneldeck.panels.errors import Problem
from paneldeck.panels.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.panel import Gone, Panel
from paneldeck.panels.world import World

REFRESH_SECONDS = 5


@dataclass(frozen=True)
class Git(Output):
    arguments: tuple[str, ...]
    kind: str = field(default="git", init=False)
    syntax = "diff"

    @classmethod
    def open(cls, world: World, arguments: tuple[str, ...], max_age: float = 0) -> Git:
        title = shlex.join(arguments)
        text = world.recent(
            f"git {title}", max_age, lambda: excerpt(world.secrets.mask(world.git.read(arguments)), MAX_CHARS)
        )
        return cls(title, text, world.allowance.output_chars, arguments)

    @property
    def key(self) -> str:
        return f"git:{self.title}"

    @property
    def detail(self) -> str:
        return "kept current"

    def refresh(self, world: World) -> Panel | Gone:
        try:
            return replace(self, text=Git.open(world, self.arguments, REFRESH_SECONDS).text)
        except Problem as problem:
            return Gone(str(problem).rstrip("."))

    def reopened(self, world: World) -> Panel:
        try:
            return Git.open(world, self.arguments)
        except Problem:
            return Output(f"git {self.title}", self.text, self.chars)

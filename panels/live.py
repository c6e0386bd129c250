"""A command's output, kept current: the command runs again before a request whenever files have changed."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Self

from paneldeck.panels.base.diffs import changed_lines
from paneldeck.panels.base.output import CurrentOutput
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line
from paneldeck.panels.world import World


@dataclass(frozen=True)
class Live(CurrentOutput):
    command: str  # with its secrets masked
    status: str
    run: str  # differs for each run
    kind: str = field(default="live", init=False)
    verbatim = ("status", "run")
    acts = True

    @classmethod
    def start(cls, world: World, command: str) -> Live:
        command = world.secrets.mask(command)
        run = world.reruns.run(command, anyway=True)
        world.invalidate_caches()
        return cls(one_line(command, 120), run.text, world.size_limits.command_chars, command, run.status, run.mark)

    @property
    def key(self) -> str:
        return f"live:{self.command}"

    @property
    def detail(self) -> str:
        return "kept current: it reruns by itself after files change"

    @property
    def reference(self) -> tuple[str, ...]:
        return "live", self.command

    def body(self) -> str:
        return f"{super().body()}\n[{self.status}]"

    def start_slow_refresh(self, world: World) -> Future[bool]:
        return world.reruns.renew(self.command)

    def refresh(self, world: World) -> Panel:
        run = world.reruns.latest(self.command)
        if run is None or (run.mark, run.status) == (self.run, self.status):
            return self
        return replace(self, text=run.text, status=run.status, run=run.mark, chars=world.size_limits.command_chars)

    def correction(self, old: Self) -> str:
        """Report the new run, even if its result is the same, or the model would run the command to find out."""
        if self.content == old.content:
            return f"It ran again after the changes, with the same output and {self.status}."
        news = changed_lines(old.content, self.content)
        if len(news) < len(self.content):
            return f"It ran again after the changes ({self.status}). The difference:\n{news}"
        return f"It ran again after the changes. Disregard the copy above; it now reads:\n{self.content}"

    def news(self, old: Self) -> str:
        if self.run == old.run:
            return ""
        last_line = one_line(self.text.rstrip().rpartition("\n")[2], 80)
        line_count = self.text.count("\n") + 1
        summary = f"{line_count:,} lines, ending: {last_line}" if line_count > 1 else last_line
        return f"ran again: [{self.status}] {summary}".rstrip()

    def reopened(self, world: World) -> Panel:
        return Live.start(world, self.command)

    def release(self, world: World) -> None:
        world.reruns.forget(self.command)

"""A command and its output: a snapshot once it has ended, and a live view while it runs in the background."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from paneldeck.panels.base import runner_summaries
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.output import Output, excerpt
from paneldeck.panels.base.panel import Gone, Panel
from paneldeck.panels.base.text import one_line

if TYPE_CHECKING:
    from paneldeck.panels.sources.processes.processes import Process
    from paneldeck.panels.world import World

RUNNING = "running"
BAD_END = re.compile(r"(P\d+ )?\[(exit [1-9]|ended by signal|timed out|interrupted)")  # how its gist then begins
_INLINE = re.compile(r"(?s)(.+)\n\[([^\n]+)\]")
_OF_THE_WHOLE_TREE = re.compile(r"\bgit\b[^;&|]* diff\b")


@dataclass(frozen=True)
class Console(Output):
    status: str
    process: str = ""  # the handle of a background process
    callback: str = ""  # the callback that ran it, whose next run replaces it
    files: tuple[str, ...] = ()  # that the callback was given
    code: int | None = None  # None unless it ended by itself
    position: int = 0  # of the text's end, in all that the process has printed
    command: str = ""  # whole, where the title is cut short
    kind: str = field(default="console", init=False)
    verbatim = ("process", "callback", "files", "status")

    @classmethod
    def of(cls, process: Process, world: World, status: str = "") -> Console:
        """`status` says why we ended it, if we did."""
        code = None if status else process.code  # read first: the output of an ended process is complete
        status = status or (code is not None and process.status) or RUNNING
        command = world.secrets.mask(process.command)
        handle = process.handle if status == RUNNING else ""
        text, position = process.reading()
        title, chars = one_line(command, 120), world.size_limits.command_chars
        return cls(title, text, chars, status, handle, code=code, position=position, command=command)

    @classmethod
    def of_inline(cls, command: str, result: str) -> Console | None:
        """Read back what `inline` wrote. Return None if the command printed nothing."""
        if not (match := _INLINE.fullmatch(result)):
            return None
        return cls(one_line(command, 120), match[1], len(match[1]), match[2], command=command)

    @property
    def passed(self) -> bool:
        return self.code == 0

    @cached_property
    def summaries(self) -> list[str]:
        """What a test runner said of its run, if this was one."""
        return runner_summaries.summaries(self.text)

    @property
    def failed(self) -> bool:
        """A pipe, as in `pytest | tail`, hides the exit code, so a summary counts too."""
        if self.live:
            return False
        return bool(BAD_END.match(f"[{self.status}")) or any(map(runner_summaries.reports_failure, self.summaries))

    @property
    def gist(self) -> str:
        """Its test summaries, and its last line, which is where any other command gives its verdict."""
        if self.live:
            return ""
        last = self.text[-400:].rstrip().rpartition("\n")[2]
        ending = [] if runner_summaries.summaries(last) else [one_line(last, 140)]
        told = "; ".join(filter(None, [*runner_summaries.in_brief(self.summaries), *ending]))
        return f"[{self.status}] {told}".rstrip()

    @property
    def question(self) -> str:
        return f"command {self.command}" if self.command and not (self.live or self.callback) else ""

    def is_outdated_by(self, change: FileChange) -> bool:
        """A test run and a diff speak of every file. Any other command must name this one, or quote it."""
        if self.live:
            return False
        command = self.command or self.title
        if self.summaries or _OF_THE_WHOLE_TREE.search(command):
            return True
        return change.is_named_in(command) or change.is_quoted_in(self.content)

    @property
    def live(self) -> bool:
        return self.status == RUNNING

    @property
    def key(self) -> str:
        return f"process:{self.process}" if self.process else ""

    def inline(self) -> str | None:
        if self.live or self.callback or not self.whole:
            return None
        return f"{self.text}\n[{self.status}]".lstrip("\n")

    @property
    def detail(self) -> str:
        return "running, output so far" if self.live else f"snapshot, {self.status}"

    def refresh(self, world: World) -> Panel | Gone:
        if not self.live:
            return self
        process = world.processes.find(self.process)
        if process is None:
            return Gone("process lost when paneldeck last stopped")
        now = Console.of(process, world)
        return replace(self, title=now.title, text=now.text, status=now.status, code=now.code, position=now.position)

    def reopened(self, world: World) -> Panel:
        fresh = self.refresh(world)
        last = fresh if isinstance(fresh, Console) else replace(self, status="ended")
        return replace(last, chars=world.size_limits.command_chars)

    def correction(self, old: Self) -> str:
        """The output since, from the start of a line that was unfinished."""
        settled = old.text[: old.text.rfind("\n") + 1]
        if self.text == old.text:
            news = ""
        elif self.text.startswith(old.text + "\n"):
            news = self.text[len(old.text) + 1 :]
        elif self.text.startswith(settled):
            news = self.text[len(settled) :]
        else:  # the oldest of the tail has rolled away
            start = max(0, len(self.text) - (self.position - old.position) + 1)
            news = self.text[self.text.rfind("\n", 0, start) + 1 :]
        ending = "" if self.status == old.status else f"[{self.status}]"
        shown = excerpt(news, max(self.chars // 3, 300), "page_panel with find searches them")
        return "\n".join(filter(None, [shown, ending]))

    def news(self, old: Self) -> str:
        return f"has ended: {self.status}" if old.live and not (self.live or self.callback) else ""

    def matches(self, pattern: str, position: int, world: World) -> str | None:
        """The first line since that position that holds the pattern."""
        process = world.processes.find(self.process)
        return process.line_matching(pattern, position) if process and pattern else None

    def release(self, world: World) -> None:
        if process := world.processes.find(self.process):
            process.end()

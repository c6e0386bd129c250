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
    from paneldeck.panels.sources.processes.process import Process
    from paneldeck.panels.world import World

RUNNING = "running"
# How a failure's gist starts.
BAD_END = re.compile(r"(P\d+ )?\[(exit [1-9]|failed\b|ended by signal|timed out|interrupted)")
_INLINE = re.compile(r"(?s)(.+)\n\[([^\n]+)\]")
_GIT_DIFF = re.compile(r"\bgit\b[^;&|]* diff\b")
_TITLE_CHARS = 120
_LEAST_CORRECTION_CHARS = 300


@dataclass(frozen=True)
class Console(Output):
    status: str
    process: str = ""  # the handle of a background process
    callback: str = ""  # the callback that ran it, whose next run replaces it
    files: tuple[str, ...] = ()  # the files that the callback was given
    code: int | None = None  # None unless it ended by itself
    position: int = 0  # where the text ends, as an offset into all that the process has printed
    command: str = ""  # the whole command, since the title may be cut short
    held: bool = False  # a hook redacts its output, so only the status follows the process
    kind: str = field(default="console", init=False)
    verbatim = ("process", "callback", "files", "status")

    @classmethod
    def of(cls, process: Process, world: World, status: str = "") -> Console:
        """Build a console from the process's current output. Pass `status` to say why we ended it, if we did."""
        code = None if status else process.code  # read first: the output of an ended process is complete
        if code is not None:
            status = process.status or RUNNING
        elif not status:
            status = RUNNING
        command = world.secrets.mask(process.command)
        handle = process.handle if status == RUNNING else ""
        text, position = process.reading()
        title = one_line(command, _TITLE_CHARS)
        chars = world.size_limits.command_chars
        return cls(title, text, chars, status, handle, code=code, position=position, command=command)

    @classmethod
    def of_inline(cls, command: str, result: str) -> Console | None:
        """Read back what `inline` wrote. Return None if the command printed nothing."""
        match = _INLINE.fullmatch(result)
        if not match:
            return None
        text, status = match.groups()
        return cls(one_line(command, _TITLE_CHARS), text, len(text), status, command=command)

    @property
    def passed(self) -> bool:
        return self.code == 0

    @cached_property
    def summaries(self) -> list[str]:
        """The lines in which a test runner summed up its run, if the command ran tests."""
        return runner_summaries.summaries(self.text)

    @property
    def failed(self) -> bool:
        """True if the status or a test summary reports a failure. `pytest | tail` hides the exit code."""
        if self.live:
            return False
        return bool(BAD_END.match(f"[{self.status}")) or any(map(runner_summaries.reports_failure, self.summaries))

    @property
    def gist(self) -> str:
        """The status, the test summaries and the last line, which is where most other commands state their result."""
        if self.live:
            return ""
        parts = runner_summaries.in_brief(self.summaries)
        last_line = self.text[-400:].rstrip().rpartition("\n")[2]
        if not runner_summaries.summaries(last_line):
            parts = [*parts, one_line(last_line, 140)]
        summary = "; ".join(filter(None, parts))
        return f"[{self.status}] {summary}".rstrip()

    @property
    def question(self) -> str:
        return f"command {self.command}" if self.command and not (self.live or self.callback) else ""

    def is_outdated_by(self, change: FileChange) -> bool:
        """Tell whether the command names the changed file, or its output quotes it.

        Any change outdates a test run or a git diff, since they describe every file.
        """
        if self.live:
            return False
        command = self.command or self.title
        if self.summaries or _GIT_DIFF.search(command):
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
        if self.live and self.held:
            return "running, later output not shown"
        return "running, output so far" if self.live else f"snapshot, {self.status}"

    def refresh(self, world: World) -> Panel | Gone:
        if not self.live:
            return self
        process = world.processes.find(self.process)
        if process is None:
            return Gone("process lost: leaving a session ends its processes")
        new = Console.of(process, world)
        if self.held:
            new = replace(new, text=self.text)
        return replace(self, title=new.title, text=new.text, status=new.status, code=new.code, position=new.position)

    def reopened(self, world: World) -> Panel:
        fresh = self.refresh(world)
        last = fresh if isinstance(fresh, Console) else replace(self, status="ended")
        return replace(last, chars=world.size_limits.command_chars)

    def correction(self, old: Self) -> str:
        """Return the output since `old`, and then the status if that has changed."""
        chars = max(self.chars // 3, _LEAST_CORRECTION_CHARS)
        output = excerpt(self._output_since(old), chars, "page_panel with find searches them")
        status = "" if self.status == old.status else f"[{self.status}]"
        return "\n".join(filter(None, [output, status]))

    def _output_since(self, old: Self) -> str:
        """Return what was printed after `old`. A line that was unfinished then is repeated from its start."""
        if self.text == old.text:
            return ""
        if self.text.startswith(old.text + "\n"):
            return self.text[len(old.text) + 1 :]
        finished_lines = old.text[: old.text.rfind("\n") + 1]
        if self.text.startswith(finished_lines):
            return self.text[len(finished_lines) :]
        # The oldest output has been dropped, so count back from the end.
        new_chars = self.position - old.position
        start = max(0, len(self.text) - new_chars + 1)
        return self.text[self.text.rfind("\n", 0, start) + 1 :]

    def news(self, old: Self) -> str:
        return f"has ended: {self.status}" if old.live and not (self.live or self.callback) else ""

    def matches(self, pattern: str, position: int, world: World) -> str | None:
        """Return the first line of output after `position` that matches the pattern, or None."""
        process = world.processes.find(self.process)
        line = process.line_matching(pattern, position) if process and pattern else None
        return "(a line that is not shown)" if self.held and line is not None else line

    def release(self, world: World) -> None:
        if process := world.processes.find(self.process):
            process.end()

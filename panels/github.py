"""An issue, a pull request or its checks, read through `gh` and refreshed in the background."""

from __future__ import annotations

import re
import shlex
import shutil
from dataclasses import dataclass, field, replace
from typing import Literal

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.system.cancellation import stop_signal
from paneldeck.panels.world import World

MAX_SECONDS = 30
Subject = Literal["issue", "pr", "checks"]
_SCRIPTS = {
    "issue": "gh issue view {0} && gh issue view {0} --comments",  # without a terminal, --comments prints only those
    "pr": "gh pr view {0} && gh pr view {0} --comments",
    "checks": "gh pr checks {0}",
}


@dataclass(frozen=True)
class GitHub(Output):
    script: str
    kind: str = field(default="github", init=False)
    verbatim = ("script",)
    syntax = "markdown"

    @classmethod
    def open(cls, world: World, subject: Subject, number: str) -> GitHub:
        if shutil.which("gh") is None:
            raise Problem("gh is not installed. Install GitHub's CLI and run `gh auth login`.")
        number = number.strip().removeprefix("#")
        if not re.fullmatch(r"\d+" if subject == "issue" else r"\d*", number):
            raise Problem(f"Expected the {'issue' if subject == 'issue' else 'pull request'}'s number, not {number!r}.")
        script = _SCRIPTS[subject].format(shlex.quote(number) if number else "")
        text = _run_gh(world, script)
        world.github_answers.note(script, text)
        return cls(f"{subject} {number or 'of this branch'}", text, world.size_limits.output_chars, script)

    @property
    def key(self) -> str:
        return f"github:{self.title}"

    @property
    def detail(self) -> str:
        return "refreshed every minute"

    @property
    def reference(self) -> tuple[str, ...]:
        return "github", *self.title.removesuffix(" of this branch").split()

    def inline(self) -> None:
        return None

    def refresh(self, world: World) -> Panel:
        """Take the latest answer that was fetched in the background, so that no step waits for the network."""
        answer = world.github_answers.latest(self.script, lambda: _run_gh(world, self.script))
        return replace(self, text=answer) if isinstance(answer, str) else self


def _run_gh(world: World, script: str) -> str:
    process = world.processes.start(script)
    if not process.wait(MAX_SECONDS, stop_signal()):
        process.end()
        raise Problem("gh did not answer.")
    # `gh pr checks` prints its table and fails when a check has failed or is pending.
    if process.code and not (" checks " in script and "\t" in process.output()):
        raise Problem(f"gh failed: {one_line(process.output(), 300)}")
    return process.output()

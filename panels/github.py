"""An issue, a pull request or its checks, read through `gh` and refreshed in the background."""

from __future__ import annotations

import re
import shlex
import shutil
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Literal

from paneldeck.panels.errors import Problem
from paneldeck.panels.output import Output
from paneldeck.panels.panel import Panel
from paneldeck.panels.sources.processes import Process
from paneldeck.panels.text import one_line
from paneldeck.panels.world import Enquiry, World

REFRESH_SECONDS, MAX_SECONDS = 60, 30
Subject = Literal["issue", "pr", "checks"]
_SCRIPTS = {
    "issue": "gh issue view {0} && gh issue view {0} --comments",  # without a terminal, --comments gives only those
    "pr": "gh pr view {0} && gh pr view {0} --comments",
    "checks": "gh pr checks {0}",
}


@dataclass(frozen=True)
class GitHub(Output):
    script: str
    kind: str = field(default="github", init=False)
    syntax = "markdown"

    @classmethod
    def open(cls, world: World, subject: Subject, number: str, stop: threading.Event) -> GitHub:
        if shutil.which("gh") is None:
            raise Problem("gh is not installed. Install GitHub's CLI and run `gh auth login`.")
        number = number.strip().removeprefix("#")
        if not re.fullmatch(r"\d+" if subject == "issue" else r"\d*", number):
            raise Problem(f"Give the {'issue' if subject == 'issue' else 'pull request'}'s number, not {number!r}.")
        script = _SCRIPTS[subject].format(shlex.quote(number) if number else "")
        process = world.processes.start(script)
        if not process.wait(MAX_SECONDS, stop):
            process.end()
            raise Problem("gh did not answer.")
        if not _answered(process):
            raise Problem(f"gh failed: {one_line(process.output(), 300)}")
        world.enquiries[script] = Enquiry(process.output(), time.monotonic())
        return cls(f"{subject} {number or 'of this branch'}", process.output(), world.allowance.output_chars, script)

    @property
    def key(self) -> str:
        return f"github:{self.title}"

    @property
    def detail(self) -> str:
        return "refreshed every minute"

    def inline(self) -> None:
        return None

    def refresh(self, world: World) -> Panel:
        """Takes the answer to an earlier question, so that no step waits for the network."""
        enquiry = world.enquiries.setdefault(self.script, Enquiry(self.text, -REFRESH_SECONDS))
        if enquiry.running and enquiry.running.status:
            enquiry.answer = enquiry.running.output() if _answered(enquiry.running) else enquiry.answer
            enquiry.running = None
        if time.monotonic() - enquiry.asked >= REFRESH_SECONDS:
            if enquiry.running:
                enquiry.running.end()
            enquiry.running, enquiry.asked = world.processes.start(self.script), time.monotonic()
        return replace(self, text=enquiry.answer)


def _answered(process: Process) -> bool:
    """`gh pr checks` prints its table and fails when a check has failed or is pending."""
    return process.status == "exit 0" or (" checks " in process.command and "\t" in process.output())

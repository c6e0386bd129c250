"""Runs the hooks of an event, as callbacks are run, and gathers what they decide. It blocks, and heeds an interrupt.

A hook that fails, hangs or prints nonsense is reported. If it is a guard, its failure is part of the decision.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import excerpt
from paneldeck.panels.base.text import one_line, plain_json, without_codes
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.system.cancellation import Interrupted, in_background, stop_signal
from paneldeck.panels.world import World
from paneldeck.workspace.config.policy import Hook
from paneldeck.workspace.hooks import answers, claude_code_format
from paneldeck.workspace.store.journal import Journal

MAX_CHARS, _MAX_BYTES, _SECONDS, _LEAVING_SECONDS = 10_000, 4_000_000, 600, 10
_CRLF = r"required file not found|bad interpreter|\\r"
_PRINTS_CONTEXT = ("UserPromptSubmit", "SessionStart")


@dataclass
class Decision:
    blocks: list[str] = field(default_factory=list)  # the reasons
    context: list[str] = field(default_factory=list)  # for the model
    asks: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # of the guards that gave no usable answer
    allows: bool = False
    updated: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Outcome:
    code: int | None  # None if it had to be ended
    status: str
    printed: str
    cut: bool  # it printed more than was read
    complaints: str

    @property
    def reason_for_blocking(self) -> str:
        if self.complaints:
            return self.complaints
        with contextlib.suppress(Problem):  # the exit code has decided, whatever it printed
            return excerpt(answers.reason_in(answers.fields_in(self.printed) or {}), MAX_CHARS)
        return ""

    @property
    def failure(self) -> str:
        told = f"failed: {self.status}."
        if self.complaints:
            told += f" It printed: {one_line(self.complaints[-300:], 300).rstrip('.')}."
        if re.search(_CRLF, self.complaints):
            told += " Does the script have Windows line ends?"
        return told


class Hooks:
    def __init__(
        self,
        world: World,
        journal: Journal,
        every: Callable[[], Sequence[Hook]],
        mode: Callable[[], str],
        notice: Callable[[str], None],
    ) -> None:
        self._world, self._journal, self._every, self._mode = world, journal, every, mode
        self._notice: Callable[[str], None] = lambda text: notice(world.secrets.mask(text))
        self._transcript = journal.path.with_suffix(".jsonl")
        self._started = False
        self._follows_clear = False
        self.halt = ""  # why a hook has asked for the task to stop

    def follow_clear(self) -> None:
        """Note that /new has made this session."""
        self._follows_clear = True

    def start(self, resumed: bool) -> str:
        """Return the source that SessionStart hooks are told, or an empty string if the session has started before."""
        if self._started:
            return ""
        self._started = True
        if resumed:
            return "resume"
        return "clear" if self._follows_clear else "startup"

    def take_halt(self) -> str:
        """Return why a hook has asked for the task to stop, if one has, and forget it."""
        halt = self.halt
        self.halt = ""
        return halt

    def pass_halt_to(self, parent: Hooks) -> None:
        parent.halt = parent.halt or self.halt

    def of(self, event: str, *names: str) -> list[Hook]:
        return [hook for hook in self._every() if hook.event == event and (not names or hook.matches(*names))]

    def run(self, hooks: Sequence[Hook], **fields: object) -> Decision:
        decision = Decision()
        if hooks and ("tool_name" not in fields or not self._transcript.exists()):  # not at each call: it is the whole
            lines = (json.dumps(line) + "\n" for line in claude_code_format.transcript_of(self._journal.units()))
            disk.write(self._transcript, "".join(lines).encode(), "the transcript for hooks", mode=0o600)
        common = {
            "session_id": self._journal.id,
            "transcript_path": str(self._transcript),
            "cwd": str(self._world.root),
        }
        for hook in hooks:
            given = {**common, "permission_mode": self._mode(), "hook_event_name": hook.event, **fields}
            given |= {"tool_input": decision.updated} if decision.updated is not None else {}
            if hook.waits:
                self._one(hook, given, decision)
            else:
                in_background(lambda hook=hook, given=given: self._one(hook, given, Decision()), threading.Event())  # type: ignore[misc]
        return decision

    def _one(self, hook: Hook, given: Mapping[str, object], decision: Decision) -> None:
        name = f"The {hook.event} hook `{one_line(hook.command, 60)}`"
        try:
            self._heed(name, hook, self._outcome(hook, given), decision)
        except Interrupted:
            raise
        except Problem as problem:
            failure = f"{name} ({hook.place}) {problem}"
            if hook.guards:
                decision.failures.append(failure)
                self._notice(f"{failure} So the call needs your approval, whatever --approve says.")
            else:
                self._notice(f"{failure} The work goes on without it.")

    def _outcome(self, hook: Hook, given: Mapping[str, object]) -> _Outcome:
        if hook.fault:
            raise Problem(f"cannot be run: {hook.fault}.")
        try:
            return self._run_command(hook, given)
        except Interrupted:
            raise
        except (Problem, OSError) as problem:
            raise Problem(f"could not be run: {problem}") from None

    def _run_command(self, hook: Hook, given: Mapping[str, object]) -> _Outcome:
        processes, project = self._world.processes, str(hook.project)
        words = (word.replace("${CLAUDE_PROJECT_DIR}", project) for word in (hook.command, *(hook.args or ())))
        seconds = hook.timeout or (_LEAVING_SECONDS if hook.event == "SessionEnd" else _SECONDS)
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
            stdin.write(json.dumps(plain_json(dict(given))).encode() + b"\n")
            stdin.seek(0)
            command = hook.command if hook.args is None else shlex.join(words)
            process = processes.start(
                command, env={"CLAUDE_PROJECT_DIR": project}, streams=(stdin, stdout), cwd=hook.folder
            )
            status = processes.see_out(process, seconds, stop_signal(), shown=hook.waits)
            if stop_signal().is_set():
                raise Interrupted
            printed = os.pread(stdout.fileno(), _MAX_BYTES + 1, 0)
        self._world.invalidate_caches()
        return _Outcome(
            code=None if status else process.code,
            status=status or process.status or "",
            printed=printed.decode(errors="replace"),
            cut=len(printed) > _MAX_BYTES,
            complaints=excerpt(process.output().strip(), MAX_CHARS),
        )

    def _heed(self, name: str, hook: Hook, outcome: _Outcome, decision: Decision) -> None:
        """Add what the hook decided. Raise `Problem` if that cannot be known."""
        if outcome.code == 2:
            decision.blocks.append(outcome.reason_for_blocking or f"{name} exited with 2, and gave no reason.")
        elif outcome.code != 0:
            raise Problem(outcome.failure)
        elif outcome.cut and hook.guards:
            raise Problem(f"printed over {_MAX_BYTES:,} bytes, so its answer was cut.")
        elif (fields := answers.fields_in(outcome.printed)) is not None:
            self._heed_json(name, fields, decision)
        elif outcome.printed.strip() and hook.event in _PRINTS_CONTEXT:
            decision.context.append(excerpt(without_codes(outcome.printed).strip(), MAX_CHARS))

    def _heed_json(self, name: str, fields: dict[str, Any], decision: Decision) -> None:
        if context := fields.get("additionalContext"):
            decision.context.append(excerpt(str(context), MAX_CHARS))
        if message := fields.get("systemMessage"):
            self._notice(excerpt(str(message), MAX_CHARS))
        if fields.get("continue") is False:
            self.halt = f"{name} stopped the task. {one_line(str(fields.get('stopReason', '')), 1_000)}".strip()
        verdict = answers.verdict_in(fields)
        reason = excerpt(answers.reason_in(fields), MAX_CHARS)
        if verdict == "deny":
            decision.blocks.append(reason or f"{name} gave no reason.")
        elif verdict == "ask":
            decision.asks.append(reason or f"{name} wants you asked.")
        decision.allows |= verdict == "allow"
        if (updated := answers.object_at(fields, "updatedInput")) is not None:
            decision.updated = updated

    def end(self, reason: str) -> None:
        try:
            if self._started:
                self._started = False
                self.run(self.of("SessionEnd", reason), reason=reason)
        except Problem as problem:
            self._notice(f"The SessionEnd hooks were not run. {problem}")
        finally:
            self._transcript.unlink(missing_ok=True)

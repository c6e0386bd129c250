"""Runs one hook's command, with its input as JSON on stdin, and collects what it printed."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import excerpt
from paneldeck.panels.base.text import one_line, plain_json
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal
from paneldeck.panels.world import World
from paneldeck.workspace.config.files import text_of
from paneldeck.workspace.config.policy import Hook
from paneldeck.workspace.hooks import answers, env_file

MAX_CHARS = 10_000  # of each text that is passed on from a hook
MAX_BYTES = 4_000_000  # of a hook's stdout
_TIMEOUT_SECONDS = 600
_SESSION_END_TIMEOUT_SECONDS = 10
_CRLF = r"required file not found|bad interpreter|\\r"  # what a shell says of a script with Windows line ends


@dataclass(frozen=True)
class Outcome:
    """How one run of a hook's command ended, and what it printed."""

    code: int | None  # None if it had to be ended
    status: str
    printed: str
    cut: bool  # it printed more than was read
    stderr: str

    @property
    def reason_for_blocking(self) -> str:
        if self.stderr:
            return self.stderr
        with contextlib.suppress(Problem):  # the exit code has decided, whatever it printed
            return excerpt(answers.reason_in(answers.fields_in(self.printed) or {}), MAX_CHARS)
        return ""

    @property
    def failure(self) -> str:
        message = f"failed: {self.status}."
        if self.stderr:
            message += f" It printed: {one_line(self.stderr[-300:], 300).rstrip('.')}."
        if re.search(_CRLF, self.stderr):
            message += " Does the script have Windows line ends?"
        return message


def run_hook(world: World, hook: Hook, hook_input: Mapping[str, object], notice: Callable[[str], None]) -> Outcome:
    """Run the hook's command to its end. Raise `Problem`, with the end of a sentence, if it cannot be started."""
    if hook.fault:
        raise Problem(f"cannot be run: {hook.fault}.")
    try:
        if hook.event == "SessionStart":
            return _run_with_env_file(world, hook, hook_input, notice)
        return _run_command(world, hook, hook_input, {})
    except Interrupted:
        raise
    except (Problem, OSError) as problem:
        raise Problem(f"could not be run: {problem}") from None


def _run_with_env_file(
    world: World, hook: Hook, hook_input: Mapping[str, object], notice: Callable[[str], None]
) -> Outcome:
    """Run the hook, and take the variables that it writes. The file is where no sandboxed command can reach it."""
    with tempfile.TemporaryDirectory(prefix="env-", dir=world.project_state) as folder:
        path = Path(folder, "variables.sh")
        path.touch()
        outcome = _run_command(world, hook, hook_input, {"CLAUDE_ENV_FILE": str(path)})
        script = text_of(path)
    try:
        if script.strip():
            env_file.take_variables(world, script)
    except Interrupted:
        raise
    except Problem as problem:
        notice(f"What {hook} wrote to CLAUDE_ENV_FILE has an error: {problem}")
    return outcome


def _run_command(world: World, hook: Hook, hook_input: Mapping[str, object], variables: Mapping[str, str]) -> Outcome:
    processes = world.processes
    project = str(hook.project)
    words = (word.replace("${CLAUDE_PROJECT_DIR}", project) for word in (hook.command, *(hook.args or ())))
    seconds = hook.timeout or (_SESSION_END_TIMEOUT_SECONDS if hook.event == "SessionEnd" else _TIMEOUT_SECONDS)
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
        stdin.write(json.dumps(plain_json(dict(hook_input))).encode() + b"\n")
        stdin.seek(0)
        command = hook.command if hook.args is None else shlex.join(words)
        process = processes.start(
            command, env={"CLAUDE_PROJECT_DIR": project, **variables}, streams=(stdin, stdout), cwd=hook.folder
        )
        status = processes.wait_or_end(process, seconds, stop_signal(), shown=hook.waits)
        if stop_signal().is_set():
            raise Interrupted
        printed = os.pread(stdout.fileno(), MAX_BYTES + 1, 0)
    world.invalidate_caches()
    return Outcome(
        code=None if status else process.code,
        status=status or process.status or "",
        printed=printed.decode(errors="replace"),
        cut=len(printed) > MAX_BYTES,
        stderr=excerpt(process.output().strip(), MAX_CHARS),
    )

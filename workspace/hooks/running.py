"""Runs the hooks of an event, as callbacks are run, and gathers what they decide.

Running blocks the calling thread, and can be interrupted. A hook that fails, hangs or prints nonsense is reported. If
it guards or redacts, its failure is part of the decision.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import excerpt
from paneldeck.panels.base.text import join_first, one_line, without_codes
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.system.cancellation import Interrupted, in_background
from paneldeck.panels.world import World
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.policy import Hook
from paneldeck.workspace.hooks import answers, claude_code_format
from paneldeck.workspace.hooks.command import MAX_BYTES, MAX_CHARS, Outcome, run_hook
from paneldeck.workspace.hooks.redactors import Redactors
from paneldeck.workspace.store.journal import Journal

_PRINTS_CONTEXT = ("UserPromptSubmit", "SessionStart")  # the events whose plain stdout goes to the model
_WITHHELD = "[The call has run. Its result is withheld, as the user's hook that redacts it has failed.]"


@dataclass
class Decision:
    """What the hooks of one event have decided between them."""

    blocks: list[str] = field(default_factory=list)  # the reasons
    context: list[str] = field(default_factory=list)  # for the model
    asks: list[str] = field(default_factory=list)  # the reasons for asking the user
    failures: list[str] = field(default_factory=list)  # of the guards that gave no usable answer
    allows: bool = False
    updated: dict[str, Any] | None = None  # the tool's input, if a hook has rewritten it
    output: str | None = None  # the text that takes the place of the tool's result


def _name_of(hook: Hook) -> str:
    return f"The {hook.event} hook `{one_line(hook.command, 60)}`"


def _record_replacement(fields: Mapping[str, Any], hook_input: Mapping[str, Any], decision: Decision) -> None:
    """Add the text with which an answer replaces the tool's result to `decision`, if it has any."""
    keys = answers.output_fields(hook_input["hook_event_name"], hook_input.get("tool_name", ""))
    replacements = [fields[key] for key in keys if fields.get(key) is not None]
    if not replacements:
        return
    text = claude_code_format.replacement_text(replacements[0], hook_input["tool_response"])
    if text is not None:
        decision.output = text


class Hooks:
    """Runs the hooks of one session."""

    def __init__(
        self,
        world: World,
        journal: Journal,
        every: Callable[[], Sequence[Hook]],
        mode: Callable[[], str],
        notice: Callable[[str], None],
    ) -> None:
        self._world = world
        self._journal = journal
        self._all_hooks = every
        self._mode = mode
        self._notice: Callable[[str], None] = lambda text: notice(world.secrets.mask(text))
        self._transcript = journal.path.with_suffix(".jsonl")
        self._redactors = Redactors(Grants(world.project_state))
        self._noticed: set[str] = set()  # what `_notice_once` has said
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
        """Return the hooks of an event. If names are passed, return only those whose matcher takes one of them."""
        return [hook for hook in self._all_hooks() if hook.event == event and (not names or hook.matches(*names))]

    def redacts(self, hook: Hook, tool: str) -> bool:
        """Tell whether the hook is known to replace that tool's results, by its text or from an earlier answer."""
        return self._redactors.redacts(hook, tool)

    def run(self, hooks: Sequence[Hook], **fields: object) -> Decision:
        """Run the hooks in order, with `fields` in their input. What an async hook decides is ignored."""
        decision = Decision()
        # The transcript holds the whole session, so it is not written again for each tool call.
        if hooks and ("tool_name" not in fields or not self._transcript.exists()):
            self._write_transcript()
        common = {
            "session_id": self._journal.id,
            "transcript_path": str(self._transcript),
            "cwd": str(self._world.root),
        }
        for hook in hooks:
            hook_input: dict[str, Any] = {
                **common,
                "permission_mode": self._mode(),
                "hook_event_name": hook.event,
                **fields,
            }
            if decision.updated is not None:
                hook_input["tool_input"] = decision.updated
            if decision.output is not None:
                call = hook_input["tool_name"], hook_input["tool_input"]
                hook_input["tool_response"] = claude_code_format.response_as_theirs(*call, decision.output)
            if hook.waits:
                self._run_one(hook, hook_input, decision)
            else:
                in_background(partial(self._run_one, hook, hook_input, Decision()), threading.Event())
        return decision

    def _write_transcript(self) -> None:
        lines = (json.dumps(line) + "\n" for line in claude_code_format.transcript_of(self._journal.units()))
        disk.write(self._transcript, "".join(lines).encode(), "the transcript for hooks", mode=0o600)

    def _run_one(self, hook: Hook, hook_input: Mapping[str, Any], decision: Decision) -> None:
        name = _name_of(hook)
        tool = hook_input.get("tool_name", "")
        try:
            outcome = run_hook(self._world, hook, hook_input, self._notice)
            self._redactors.learn(hook, tool, outcome.printed)
            self._record(name, hook, hook_input, outcome, decision)
        except Interrupted:
            raise
        except Problem as problem:
            failure = f"{name} ({hook.place}) {problem}"
            if hook.guards:
                decision.failures.append(failure)
                self._notice(f"{failure} So the call needs your approval, whatever --approve says.")
            elif self.redacts(hook, tool):
                decision.output = _WITHHELD
                self._notice(f"{failure} It redacts, so the result is withheld from the model.")
            elif hook.event == "PostToolUse":
                self._notice(f"{failure} The work continues without it, and the model gets the result unchanged.")
            else:
                self._notice(f"{failure} The work continues without it.")

    def _record(
        self, name: str, hook: Hook, hook_input: Mapping[str, Any], outcome: Outcome, decision: Decision
    ) -> None:
        """Add what the hook decided to `decision`. Raise `Problem` if that cannot be known."""
        tool = hook_input.get("tool_name", "")
        redacts = self.redacts(hook, tool)
        if outcome.code == 2 and not redacts:  # a crashing jq or sh exits with 2 too, and may quote its input
            decision.blocks.append(outcome.reason_for_blocking or f"{name} exited with 2, and gave no reason.")
            return
        if outcome.code != 0:
            raise Problem(outcome.failure)
        if outcome.cut and (hook.guards or redacts):
            raise Problem(f"printed over {MAX_BYTES:,} bytes, so its answer was cut.")
        fields = answers.fields_in(outcome.printed)
        if fields is not None:
            if ignored := answers.ignored_fields(fields, hook, tool):
                self._notice_once(
                    f"{name} printed {one_line(join_first(ignored, 10), 300)}, which has no effect there."
                )
            _record_replacement(fields, hook_input, decision)
            self._record_json(name, fields, decision)
        elif redacts and outcome.printed.strip():
            raise Problem("printed text that is not JSON.")
        elif outcome.printed.strip() and hook.event in _PRINTS_CONTEXT:
            decision.context.append(excerpt(without_codes(outcome.printed).strip(), MAX_CHARS))

    def _notice_once(self, text: str) -> None:
        if text not in self._noticed:
            self._noticed.add(text)
            self._notice(text)

    def _record_json(self, name: str, fields: dict[str, Any], decision: Decision) -> None:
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
            decision.asks.append(reason or f"{name} asks for your approval.")
        decision.allows |= verdict == "allow"
        updated = answers.object_at(fields, "updatedInput")
        if updated is not None:
            decision.updated = updated

    def end(self, reason: str) -> None:
        """Run the SessionEnd hooks if the session has started, and delete the transcript."""
        try:
            if self._started:
                self._started = False
                self.run(self.of("SessionEnd", reason), reason=reason)
        except Problem as problem:
            self._notice(f"The SessionEnd hooks were not run. {problem}")
        finally:
            self._transcript.unlink(missing_ok=True)

"""Explains an action that was refused because nobody could be asked: why a rule missed it, and what would allow it.

Every remedy is first tried on the gate, so none is named that would be refused too.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, one_line, plural
from paneldeck.panels.web import site_of
from paneldeck.tools.context import Permission
from paneldeck.workspace.approvals.gate import Gate
from paneldeck.workspace.approvals.grant_questions import suggested_prefix
from paneldeck.workspace.approvals.rulebook import Rulebook, mcp_tool_name
from paneldeck.workspace.approvals.subcommands import parts_of
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.settings import Approve

_ACTIONS_SHOWN = 5
_HEADING_END = "refused, because nobody could be asked:"
_LONGEST_RULE = 200  # that is worth suggesting
_TOOL_BY_KIND = {"command": "run_command", "read": "open_file", "edit": "write_file", "web": "open_url"}


@dataclass(frozen=True)
class Refusal:
    action: str
    explanation: str  # whole sentences


def report(refusals: Sequence[Refusal]) -> str:
    """Return the notice about a task's refusals, with a line for each action."""
    verb = "was" if len(refusals) == 1 else "were"
    lines = list(dict.fromkeys(f"{each.action}. {each.explanation}" for each in refusals))
    if len(lines) > _ACTIONS_SHOWN:
        lines[_ACTIONS_SHOWN:] = [f"… and {len(lines) - _ACTIONS_SHOWN:,} more"]
    heading = f"{plural(len(refusals), 'action')} needed approval, and {verb} {_HEADING_END}"
    return "\n  ".join([heading, *lines])


def is_report(notice: str) -> bool:
    """Tell whether a notice is one that `report` wrote."""
    return notice.partition("\n")[0].endswith(_HEADING_END)


@dataclass(frozen=True)
class Advisor:
    """Answers questions about one refused action."""

    permission: Permission
    gate: Gate
    rulebook: Rulebook
    root: Path
    mode: Approve
    untrusted: Sequence[Rule]  # the allow rules that wait for trust
    readable: Callable[[], list[Path]]  # as for `Gate.question`
    undo_has_gap: Callable[[], bool]  # if so, a sandboxed command asks too
    reads_to_edit: bool = False  # the action is the read that comes before an edit, which must pass too

    def _passes(self, mode: Approve, rules: Sequence[Rule] = ()) -> bool:
        steps = [self.permission]
        if self.reads_to_edit:
            steps.append(Permission("edit", self.permission.subject))
        if not all(self.gate.would_allow(step, mode, rules, self.readable) for step in steps):
            return False
        needs_sandbox = mode == "auto" and self.mode != "auto" and self.permission.kind == "command"
        return not (needs_sandbox and self.undo_has_gap())

    def remedies(self) -> str:
        """Name the flags with which the action would have gone ahead."""
        flags = []
        if self.untrusted and self._passes(self.mode, self.untrusted):
            flags.append("--trust")
        elif rules := next((each for each in self._suggestions() if self._passes(self.mode, each)), None):
            flags.append(" ".join(f"--allow {shlex.quote(rule.text)}" for rule in rules))
        flags += [f"--approve {mode}" for mode in get_args(Approve) if mode != self.mode and self._passes(mode)]
        return (
            f"It would go ahead with {' or '.join(flags)}."
            if flags
            else "No flag allows that: approve it in an interactive session."
        )

    def _suggestions(self) -> Iterator[list[Rule]]:
        """Yield sets of rules that may allow the action, leaving out those that cannot be typed as they are shown."""
        for texts in self._suggested_texts():
            if not all(len(text) < _LONGEST_RULE and text.isprintable() for text in texts):
                continue
            try:
                yield [Rule.from_flag(text, self.root) for text in dict.fromkeys(texts)]
            except Problem:
                continue

    def _suggested_texts(self) -> Iterator[list[str]]:
        kind = self.permission.kind
        subject = self.permission.subject
        if kind == "command":
            acting = self.gate.analyze(subject, self.permission.folder).acting
            prefixes = [suggested_prefix(words) for words in acting if not self.gate.allows_part(words)]
            if prefixes and all(prefixes):
                yield [f"Bash({shlex.join(prefix)} *)" for prefix in prefixes if prefix]
            if "*" not in subject:  # in a rule it would stand for any text
                yield [f"Bash({self.permission.written.strip()})"]
        elif kind in ("read", "edit"):
            path = Path(subject)
            pattern = f"./{path.relative_to(self.root)}" if path.is_relative_to(self.root) else f"/{path}"
            yield [f"{kind.title()}({pattern})"]
            yield [f"Read({pattern})", f"Edit({pattern})"]
        elif kind == "web":
            yield [f"WebFetch(domain:{site_of(subject)})"]
        elif kind == "websearch":
            yield ["WebSearch"]
        elif kind == "mcp":
            yield [mcp_tool_name(subject)]

    def why_rules_missed(self) -> str:
        """Say why the allow rules that seem meant for the action did not allow it. Return "" if there are none."""
        permission = self.permission
        if ask_rule := self.rulebook.objection("ask", permission, imported=self.mode != "all"):
            return f"It matches {ask_rule}, which asks even if an allow rule matches."
        if permission.kind == "outside":
            return "No allow rule covers leaving the sandbox."
        if waiting := next((rule for rule in self.untrusted if self.rulebook.meets(rule, permission)), None):
            return f"It matches {waiting}, which waits for trust."
        if permission.kind == "edit" and self.rulebook.allows(permission):
            return "No allow rule covers a file that controls git, paneldeck or another program."
        if self.reads_to_edit and self.rulebook.allows(Permission("edit", permission.subject)):
            return "A rule allows the edit, but outside the project it needs a Read rule too."
        tool = _TOOL_BY_KIND.get(permission.kind)
        rules = [rule for rule in self.rulebook.allow_rules if tool and rule.names(tool)]
        if permission.kind == "command":
            return self._why_command_missed(rules)
        if not rules:
            return ""
        missed = f"It does not match {join_first([rule.text for rule in rules], 3)}."
        if permission.kind != "web" and any(_starts_with_one_slash(rule.specifier) for rule in rules):
            missed += " In a rule, /x starts at the project, and //x is absolute."
        return missed

    def _why_command_missed(self, rules: Sequence[Rule]) -> str:
        permission = self.permission
        verdict = self.gate.analyze(permission.subject, permission.folder)
        allowed = next(filter(self.gate.allows_part, parts_of(permission.subject).commands), None)
        if not verdict.understood:
            if not (allowed or rules):
                return ""
            subject = f"`{one_line(' '.join(allowed), 60)}` is allowed, but not" if allowed else "No allow rule applies"
            return f"{subject} with {verdict.obstacle}."
        missed = next((shlex.join(words) for words in verdict.acting if not self.gate.allows_part(words)), "")
        if not missed or not (allowed or rules):
            return ""
        said = f"No allow rule matches `{one_line(missed, 80)}`"
        if exact := next((rule for rule in rules if missed.startswith(f"{rule.specifier} ")), None):
            return f"{said}: {exact.text} has no *, so it matches no further words."
        if allowed and len(verdict.commands) > 1:
            return f"{said}, and each part of a command needs one."
        if allowed:
            return f"{said}, because rules name files from the project's root."
        verb = "is" if len(rules) == 1 else "are"
        return f"{said}; there {verb} only {join_first([rule.text for rule in rules], 3)}."


def _starts_with_one_slash(pattern: str) -> bool:
    return pattern.startswith("/") and not pattern.startswith("//")

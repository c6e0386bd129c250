"""Sums up what goes ahead without asking, for the status line. The approval mode alone can mislead."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.approvals.gate import EDITS, Gate
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.policy import KINDS_OF_MARKS


@dataclass(frozen=True)
class Standing:
    """What is allowed whatever the mode, and what holds a mode back."""

    edits: str = ""  # "session" or "rule", if that lets every file of the project be edited
    any_command: bool = False
    grants: int = 0  # how many narrower grants and allow rules there are
    unconfined: bool = False  # the sandbox does not work, so commands ask under auto
    read_only: bool = False  # the agent may only read

    @classmethod
    def of(
        cls, gate: Gate, rules: Sequence[Rule], allow_commands: Sequence[str], unconfined: bool, read_only: bool
    ) -> Standing:
        allowing = [rule for rule in rules if rule.verdict == "allow"]
        for_edits = [rule for rule in allowing if rule.tool in ("edit", "*") and rule.specifier in ("", "**", "./**")]
        for_commands = [rule for rule in allowing if rule.tool in ("bash", "*") and not rule.specifier]
        grants = len({*allowing} - {*for_edits, *for_commands}) + len(allow_commands) + len(gate.for_session - {EDITS})
        with contextlib.suppress(Problem):  # the next action that needs the damaged file reports it
            stored = gate.grants.all()
            grants += sum(len(stored[kind]) for kind in stored.keys() - set(KINDS_OF_MARKS))
        edits = ""
        if for_edits:
            edits = "rule"
        elif EDITS in gate.for_session:
            edits = "session"
        return cls(edits, bool(for_commands), grants, unconfined, read_only)

    def describe(self, mode: str) -> str:
        """Return the mode as it really is, such as `edits (session) +2` or `auto, no sandbox`."""
        text = f"edits ({self.edits})" if mode == "ask" and self.edits else mode
        if self.read_only and (text != "ask" or self.any_command):
            return f"{text}, read-only"
        if mode == "all":
            return text
        if mode == "auto" and self.unconfined:
            text += ", no sandbox"
        if self.any_command:
            text += ", any command"
        return f"{text} +{self.grants}" if self.grants else text

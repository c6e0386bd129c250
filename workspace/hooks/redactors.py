"""Which hooks are known to replace a tool's result. If such a hook fails, the result is withheld."""

from __future__ import annotations

import json
import re

from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.policy import REDACTING_HOOKS, Hook
from paneldeck.workspace.hooks.answers import output_fields


class Redactors:
    """Knows a hook by its text, or by an earlier answer, which is remembered in the project's grants."""

    def __init__(self, grants: Grants) -> None:
        self._grants = grants

    def redacts(self, hook: Hook, tool: str) -> bool:
        fields = output_fields(hook.event, tool) if hook.waits else ()
        return any(each in hook.replaces or self._grants.has(REDACTING_HOOKS, _mark(hook, each)) for each in fields)

    def learn(self, hook: Hook, tool: str, printed: str) -> None:
        """Remember the hook if it has printed a field that replaces the result, even in JSON that is broken."""
        if not hook.waits or self.redacts(hook, tool):
            return
        for field in output_fields(hook.event, tool):
            if re.search(rf"""(?<!\\)["']{field}["']\s*:""", printed):
                self._grants.add(REDACTING_HOOKS, _mark(hook, field))


def _mark(hook: Hook, output_field: str) -> str:
    """Return the fingerprint under which it is stored that the hook uses that field."""
    return Grants.fingerprint(json.dumps([hook.command, hook.args, output_field]))

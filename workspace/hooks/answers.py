"""Reads what a hook printed. Output that may hold a verdict, and cannot be read, is an error and never a silent yes."""

from __future__ import annotations

import json
import re
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, plain_json
from paneldeck.workspace.config.policy import OUTPUT_FIELDS, Hook

_VERDICT_KEYS = ("permissionDecision", "decision")
_ANSWER_KEY = re.compile(
    r"""["'{]\s*(hookSpecificOutput|decision|permissionDecision|continue|updated\w+)\\?["']?\s*:"""
)
# What each word means. Where an answer has several, the first of these counts.
_VERDICTS = {"deny": "deny", "block": "deny", "ask": "ask", "allow": "allow", "approve": "allow", "defer": ""}
_DECIDING = (*_VERDICT_KEYS, "permissionDecisionReason", "reason", "continue", "stopReason")
# No hook's stdout is shown and no message is quoted back, so the two that suppress always hold.
_ALWAYS_SUPPORTED = ("hookSpecificOutput", "hookEventName", "systemMessage", "suppressOutput", "suppressOriginalPrompt")
_SUPPORTED = {
    "PreToolUse": (*_DECIDING, "additionalContext", "updatedInput"),
    "PostToolUse": (*_DECIDING, "additionalContext"),
    "UserPromptSubmit": (*_DECIDING, "additionalContext"),
    "Stop": (*_DECIDING, "additionalContext"),
    "SessionStart": (*_DECIDING, "additionalContext", "reloadSkills"),
    "PreCompact": _DECIDING,
    "SessionEnd": (),
}


def fields_in(printed: str) -> dict[str, Any] | None:
    """Return the fields of the JSON answer, with those of `hookSpecificOutput` among them, or None for plain text.

    The JSON may follow other lines, if it has one of the keys of an answer.
    """
    text = printed.strip().removeprefix("\ufeff")
    if not text.startswith("{") and not _ANSWER_KEY.search(text):
        return None
    start = re.search(r"^\{", text, re.MULTILINE)
    try:
        fields = plain_json(json.loads(text[start.start() :] if start else text))
    except (ValueError, RecursionError) as error:
        raise Problem(f"printed what looks like JSON but is not ({error}).") from None
    if not isinstance(fields, dict):
        raise Problem("printed JSON that is not an object.")
    return fields | (object_at(fields, "hookSpecificOutput") or {})


def object_at(fields: dict[str, Any], key: str) -> dict[str, Any] | None:
    """Return the object under a key, or None if there is none. Raise `Problem` if the value is of another type."""
    value = fields.get(key)
    if value is not None and not isinstance(value, dict):
        raise Problem(f"printed a {key} that is not an object.")
    return value


def verdict_in(fields: dict[str, Any]) -> str:
    """Return allow, ask or deny, or an empty string if the hook leaves the decision to others."""
    words = [str(fields[key]).strip().lower() for key in _VERDICT_KEYS if fields.get(key) not in (None, "")]
    verdict = next((meaning for word, meaning in _VERDICTS.items() if word in words), "")
    if verdict == "deny":
        return verdict
    if unknown := [word for word in words if word not in _VERDICTS]:
        raise Problem(f"decided {one_line(unknown[0], 30)!r}, which is not allow, ask, deny or block.")
    wrong_keys = [key for key, value in fields.items() if value in ("deny", "block", "ask")]
    if wrong_keys and not words:
        raise Problem(f"printed its decision as {one_line(wrong_keys[0], 30)!r}, and not as permissionDecision.")
    return verdict


def output_fields(event: str, tool: str) -> tuple[str, ...]:
    """Return the fields by which a hook can replace that tool's result. Where it has several, the first counts."""
    if event != "PostToolUse":
        return ()
    return OUTPUT_FIELDS if tool.startswith("mcp__") else OUTPUT_FIELDS[:1]


def ignored_fields(fields: dict[str, Any], hook: Hook, tool: str) -> list[str]:
    """Return the fields of an answer that ask for something which is not done."""
    supported = (*_ALWAYS_SUPPORTED, *_SUPPORTED[hook.event], *output_fields(hook.event, tool))
    if not hook.waits:
        supported = (*_ALWAYS_SUPPORTED, "continue", "stopReason", "async")
    asking = {key: value for key, value in fields.items() if value not in (None, "", [], {})}
    if asking.get("continue") is True:
        del asking["continue"]
    ignored_verdicts = ("defer",) if hook.guards else ("defer", "ask")
    return [key for key, value in asking.items() if key not in supported or value in ignored_verdicts]


def reason_in(fields: dict[str, Any]) -> str:
    return str(fields.get("permissionDecisionReason") or fields.get("reason") or "")

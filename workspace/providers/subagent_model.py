"""Which model a sub-agent gets. An agent's file can choose among its parent's provider's models, and no other's."""

from __future__ import annotations

import re

from paneldeck.workspace.config.settings import KINDS, NO_MODEL

_FAMILIES = {"haiku": "5-5", "sonnet": "5-6", "opus": "5-6", "fable": "5-2"}
_CLAUDE = re.compile(r"claude-(haiku|sonnet|opus|fable)-\d+(?:([.-])\d(?!\d))?(?:[-@]\d{8})?")


def spec_for(wanted: str, parent: str, setting: str | None) -> tuple[str, str]:
    """Gives KIND:NAME, and why it is not what the agent's file wants, if it is not."""
    wanted = re.sub(r"\[\w+\]$", "", wanted)  # Claude Code's way to ask for a long window
    usual, kind = parent if setting in (None, NO_MODEL) else str(setting), parent.partition(":")[0]
    word, claude = wanted.lower(), _CLAUDE.search(parent)
    if word in ("", "inherit"):
        return parent if word else usual, ""
    if word in _FAMILIES or word.startswith("claude-"):
        if not claude:
            return usual, f"the session's model is no Claude model, so it cannot have {wanted}"
        if word == claude[1]:
            return parent, ""
        version = _FAMILIES.get(word, "").replace("-", claude[2] or "-")
        return parent.replace(claude[0], f"claude-{word}-{version}" if version else word), ""
    own_kind, colon, _ = word.partition(":")
    if not (colon and own_kind in KINDS):
        return (
            (usual, f"{wanted} is no model of this provider")
            if kind in ("local", "custom")
            else (f"{kind}:{wanted}", "")
        )
    if wanted == usual or own_kind == kind != "local":
        return own_kind + wanted[len(own_kind) :], ""
    return usual, f"only the child_model setting can send it to another provider, as {wanted} would"

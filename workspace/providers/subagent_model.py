"""Which model a sub-agent gets. An agent's file can choose among its parent's provider's models, and no other's."""

from __future__ import annotations

import re

from paneldeck.workspace.config.settings import KINDS, NO_MODEL

_FAMILY_VERSIONS = {"haiku": "5-5", "sonnet": "5-6", "opus": "5-6", "fable": "5-2"}
# Captures the family, and the character between the parts of the version.
_CLAUDE = re.compile(r"claude-(haiku|sonnet|opus|fable)-\d+(?:([.-])\d(?!\d))?(?:[-@]\d{8})?")


def spec_for(wanted: str, parent: str, setting: str | None) -> tuple[str, str]:
    """Return a sub-agent's model as KIND:NAME, and the reason if it is not the one that the agent's file wants.

    `parent` is the parent's model, and `setting` is the `child_model` setting.
    """
    wanted = re.sub(r"\[\w+\]$", "", wanted)  # Claude Code's way to ask for a long window
    default = parent if setting in (None, NO_MODEL) else str(setting)
    lowered = wanted.lower()
    if not lowered:
        return default, ""
    if lowered == "inherit":
        return parent, ""
    if lowered in _FAMILY_VERSIONS or lowered.startswith("claude-"):
        return _claude_spec(wanted, parent, default)
    parent_kind = parent.partition(":")[0]
    wanted_kind, colon, _ = lowered.partition(":")
    if not (colon and wanted_kind in KINDS):
        if parent_kind in ("local", "custom"):
            return default, f"{wanted} is not a model of this provider"
        return f"{parent_kind}:{wanted}", ""
    if wanted == default or (wanted_kind == parent_kind and parent_kind != "local"):
        return wanted_kind + wanted[len(wanted_kind) :], ""
    return default, f"only the child_model setting can send it to another provider, as {wanted} would"


def _claude_spec(wanted: str, parent: str, default: str) -> tuple[str, str]:
    """Put the wanted Claude family or model in place of the parent's, keeping the provider's way of naming it."""
    name = wanted.lower()
    parent_model = _CLAUDE.search(parent)
    if not parent_model:
        return default, f"the session's model is not a Claude model, so it cannot have {wanted}"
    parent_family, separator = parent_model.groups()
    if name == parent_family:
        return parent, ""
    if name in _FAMILY_VERSIONS:
        version = _FAMILY_VERSIONS[name].replace("-", separator or "-")
        name = f"claude-{name}-{version}"
    return parent.replace(parent_model[0], name), ""

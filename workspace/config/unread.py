"""Names the files and keys that a user may expect to have an effect, and that have none."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files.claude_folders import in_home, managed_folder
from paneldeck.panels.sources.files.setup_files import Found, codex_home
from paneldeck.tools.built_in import built_in
from paneldeck.workspace.config.files import object_in, place_of, plain_key, text_of
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.permissions import misspelling_of
from paneldeck.workspace.config.policy_file import PolicyFile

_NO_HOOKS = "only hooks in .claude/settings*.json are run"
_FILES = {  # each with the reason
    ".codex/agents": "only the agents in .claude/agents and .paneldeck/agents are read",
    **{f".claude/{name}": f"the folder must be called {name}s" for name in ("command", "skill", "rule", "agent")},
    **dict.fromkeys((".cursor/cli.json", ".codex/rules"), "it restricts nothing here; deny rules do"),
    **dict.fromkeys((".cursor/hooks.json", ".codex/hooks.json"), _NO_HOOKS),
    **dict.fromkeys((".github/copilot-instructions.md", "GEMINI.md"), "it is read only if AGENTS.md imports it with @"),
}
_CODEX_KEYS = {  # those of its config.toml that restrict or instruct the model
    "sandbox_mode": "restricts nothing here",
    "hooks": f"has no effect here: {_NO_HOOKS}",
    **dict.fromkeys(("developer_instructions", "model_instructions_file"), "is not sent; AGENTS.md is"),
}
# The rest are keys of Claude Code's settings, as `plain_key` normalizes them.
_KNOWN_KEYS = (
    "permissions",
    "hooks",
    "env",
    "disableallhooks",
    "disabledmcpjsonservers",
    "claudemdexcludes",
    "$schema",
)
_RESTRICTING_KEYS = ("permissions", "hooks", "deny", "ask", "pretooluse")
_MISPLACED_KEYS = r"(dis)?allow(edtools)?|ignorepatterns|perm\w*|posttooluse|stop|userpromptsubmit"
# Keys by which Claude Code restricts, and we do not. Each is named at start-up.
_UNHEEDED_LIMITS = re.compile(r"sandbox|(denied|allowed)mcpservers|allowmanaged\w+|disable(bypass\w+|automode)")
_UNHEEDED_SETUP = {  # keys that would bring guards or instructions, and are named at start-up too
    "enabledplugins": "loads nothing here, so no plugin's hooks run",
    "agent": "has no effect here; /agent chooses one",
    "claudemd": "is not sent; a CLAUDE.md is",
}


def unread_setup(paths: Paths) -> Iterator[Found]:
    files = {path: why for name, why in _FILES.items() for path in _places(name, paths)}
    files[managed_folder() / "managed-mcp.json"] = "its servers are not started, and it rules out no others"
    for path, why in files.items():
        if os.path.lexists(path):
            yield Found("other", path, "skipped", f"{path}: {why}.")
    for path in _places(".codex/config.toml", paths):
        with contextlib.suppress(Problem, OSError):  # a broken file is reported with the MCP servers
            yield from _unread_codex_keys(path)


def _places(name: str, paths: Paths) -> list[Path]:
    """Return where a file of that name may be: in the project and, if it is hidden, at home."""
    places = [level / name for level in paths.levels]
    if name.startswith(".codex/"):
        places.append(codex_home() / name.removeprefix(".codex/"))
    elif name.startswith("."):
        places.append(in_home(name))
    return list(dict.fromkeys(places))


def _unread_codex_keys(path: Path) -> Iterator[Found]:
    text = text_of(path)
    for key, value in object_in(path, text).items():
        if key in _CODEX_KEYS and value and value != "danger-full-access":
            yield Found("other", path, "skipped", f"{place_of(path, text, key)}: {key} {_CODEX_KEYS[key]}.")


def name_unread_keys(file: PolicyFile, data: dict[str, Any]) -> None:
    """Name the top-level keys of Claude Code's settings that have no effect. A misplaced restriction is an error."""
    others = {key: value for key, value in data.items() if plain_key(key) not in _KNOWN_KEYS}
    for key, value in others.items():
        may_restrict = misspelling_of(plain_key(key), _RESTRICTING_KEYS) is not None
        if may_restrict or re.fullmatch(_MISPLACED_KEYS, plain_key(key)):
            why = f'{file.place(key)}: {key} has no effect there. Rules go in "permissions", and hooks in "hooks".'
            file.reject(why, restricts=may_restrict and bool(value))
        elif plain_key(key) in _UNHEEDED_SETUP and _is_on(value):
            file.skip(f"{file.place(key)}: {key} {_UNHEEDED_SETUP[plain_key(key)]}.")
        else:
            name_if_limit(file, key, value)
    if others:
        file.notes.append(f"ignores {', '.join(others)}")


def name_unknown_groups(file: PolicyFile, tools: dict[str, Any]) -> None:
    """Name each key of `[tools]` that is no group of tools. It may be a misspelling, or a misplaced setting."""
    groups = sorted({"packages", "program", *(tool.group for tool in built_in())})
    for name in tools:
        if name not in groups and not name.startswith("mcp:"):
            choices = ", ".join(groups)
            file.skip(f"{file.place('tools', name)}: {name} has no effect in [tools]. The groups are {choices}.")


def name_if_limit(file: PolicyFile, key: str, value: object) -> None:
    """Name a key at start-up if it restricts Claude Code, and not us."""
    if value and _UNHEEDED_LIMITS.fullmatch(plain_key(key)):
        file.skip(f"{file.place(key)}: {key} restricts nothing here.")


def _is_on(value: object) -> bool:
    return any(value.values()) if isinstance(value, dict) else bool(value)

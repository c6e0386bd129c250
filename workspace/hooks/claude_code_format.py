"""Our calls and conversation in Claude Code's names, which hook scripts look for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from paneldeck.panels.world import World
from paneldeck.tools.context import Permission
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Unit

MODES = {"ask": "default", "edits": "acceptEdits", "auto": "auto", "all": "bypassPermissions"}
_TOOLS = {
    "run_command": "Bash",
    "run_outside": "Bash",
    "open_file": "Read",
    "edit_file": "Edit",
    "write_file": "Write",
    "search": "Grep",
    "open_url": "WebFetch",
    "load_skill": "Skill",
    "delegate": "Agent",
    "todo": "TodoWrite",
    "ask_person": "AskUserQuestion",
}
_KEYS = {
    "run_command": {"background": "run_in_background"},
    "open_file": {"path": "file_path", "start_line": "offset"},
    "edit_file": {"path": "file_path", "old_text": "old_string", "new_text": "new_string"},
    "write_file": {"path": "file_path"},
    "search": {"context": "-C"},
    "load_skill": {"name": "skill"},
    "delegate": {"task": "prompt", "agent": "subagent_type"},
}


def call_as_theirs(tool: str, arguments: Mapping[str, Any], world: World) -> tuple[str, dict[str, Any]]:
    given = {_KEYS.get(tool, {}).get(key, key): value for key, value in arguments.items() if value is not None}
    for key in ("file_path", "path") if tool in _TOOLS else ():
        if isinstance(path := given.get(key), str) and path.strip() and "\0" not in path:
            given[key] = str(world.resolve(path))
    if tool == "run_command" and isinstance(given.get("timeout"), int | float):
        given["timeout"] = round(given["timeout"] * 1_000)
    if tool == "open_file" and all(isinstance(given.get(key, 1), int) for key in ("offset", "end_line")):
        given |= {"limit": given.pop("end_line") - given.get("offset", 1) + 1} if "end_line" in given else {}
    if tool == "edit_file":
        given.setdefault("old_string", "")
    if tool == "search" and not given.get("pattern"):
        return "Glob", {"pattern": given.pop("glob", "") or "*"} | {k: v for k, v in given.items() if k == "path"}
    return _TOOLS.get(tool, tool), given


def input_as_ours(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Only what `tools.habits` could misread."""
    keys = {"Bash": {"timeout": "timeout_ms"}, "Skill": {"skill": "name"}}.get(name, {})
    return {keys.get(key, key): value for key, value in given.items()}


def permission_in(name: str, given: Mapping[str, Any]) -> Permission | None:
    """What a hook's `if` is held against."""
    if name == "Bash":
        return Permission("command", str(given.get("command", "")))
    if name in ("Read", "Edit", "Write"):
        return Permission("read" if name == "Read" else "edit", str(given.get("file_path", "")))
    return Permission("web", str(given.get("url"))) if name == "WebFetch" else None


def response_as_theirs(name: str, given: Mapping[str, Any], text: str) -> dict[str, Any]:
    if name == "Bash":
        return {"stdout": text, "stderr": "", "interrupted": False}
    return {"success": True, "content": text} | ({"filePath": given["file_path"]} if "file_path" in given else {})


def transcript_of(units: Iterable[Unit]) -> Iterator[dict[str, Any]]:
    def line(role: str, content: object) -> dict[str, Any]:
        return {"type": role, "message": {"role": role, "content": content}}

    for unit in units:
        if unit.speaker == "person":
            yield line("user", unit.parts[0].text)
        elif reply := unit.reply:
            uses = [
                {"type": "tool_use", "id": c.id, "name": _TOOLS.get(c.name, c.name), "input": arguments_of(c.arguments)}
                for c in reply.calls
            ]
            yield line("assistant", [*([{"type": "text", "text": reply.text}] if reply.text else []), *uses])
            for result in unit.results:
                text = "\n".join(part.text for part in result.parts)
                yield line("user", [{"type": "tool_result", "tool_use_id": result.call, "content": text}])

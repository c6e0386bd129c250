"""Translates our tool calls and conversation into Claude Code's names, which hook scripts look for."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from paneldeck.panels.world import World
from paneldeck.tools import search_query
from paneldeck.tools.context import Permission
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Reply, Unit

MODES = {"ask": "default", "edits": "acceptEdits", "auto": "auto", "all": "bypassPermissions"}
_TOOL_NAMES = {
    "run_command": "Bash",
    "run_outside": "Bash",
    "open_file": "Read",
    "edit_file": "Edit",
    "write_file": "Write",
    "search": "Grep",
    "open_url": "WebFetch",
    "web_search": "WebSearch",
    "load_skill": "Skill",
    "delegate": "Agent",
    "todo": "TodoWrite",
    "ask_person": "AskUserQuestion",
}
_ARGUMENT_NAMES = {
    "run_command": {"background": "run_in_background"},
    "open_file": {"path": "file_path", "start_line": "offset"},
    "edit_file": {"path": "file_path", "old_text": "old_string", "new_text": "new_string"},
    "write_file": {"path": "file_path"},
    "search": {"context": "-C"},
    "load_skill": {"name": "skill"},
    "delegate": {"task": "prompt", "agent": "subagent_type"},
}
# Where Claude Code's tools have the text of a result. The keys of one row are joined.
_TEXT_KEYS = (("stdout", "stderr"), ("file",), ("content",), ("result",), ("text",), ("filenames",))


def call_as_theirs(tool: str, arguments: Mapping[str, Any], world: World) -> tuple[str, dict[str, Any]]:
    """Return the tool name and the input that Claude Code would have for one of our calls."""
    names = _ARGUMENT_NAMES.get(tool, {})
    tool_input = {names.get(key, key): value for key, value in arguments.items() if value is not None}
    if tool in _TOOL_NAMES:
        _make_paths_absolute(tool_input, world)
    if tool == "run_command" and isinstance(tool_input.get("timeout"), int | float):
        tool_input["timeout"] = round(tool_input["timeout"] * 1_000)  # in milliseconds
    if tool == "open_file":
        _replace_end_line_with_limit(tool_input)
    if tool == "edit_file":
        tool_input.setdefault("old_string", "")
    if tool == "web_search" and isinstance(tool_input.get("query"), str):
        tool_input |= search_query.as_arguments(tool_input["query"])
    if tool == "search" and not tool_input.get("pattern"):
        return "Glob", _glob_input(tool_input)
    return _TOOL_NAMES.get(tool, tool), tool_input


def _make_paths_absolute(tool_input: dict[str, Any], world: World) -> None:
    for key in ("file_path", "path"):
        path = tool_input.get(key)
        if isinstance(path, str) and path.strip() and "\0" not in path:
            tool_input[key] = str(world.resolve(path))


def _replace_end_line_with_limit(tool_input: dict[str, Any]) -> None:
    start = tool_input.get("offset", 1)
    if isinstance(start, int) and isinstance(tool_input.get("end_line"), int):
        tool_input["limit"] = tool_input.pop("end_line") - start + 1


def _glob_input(search_input: Mapping[str, Any]) -> dict[str, Any]:
    glob_input = {"pattern": search_input.get("glob") or "*"}
    if "path" in search_input:
        glob_input["path"] = search_input["path"]
    return glob_input


def input_as_ours(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the keys of a hook's rewritten input that `tools.tool_aliases` could misread. It translates the rest."""
    keys = {"Bash": {"timeout": "timeout_ms"}, "Skill": {"skill": "name"}}.get(name, {})
    return {keys.get(key, key): value for key, value in given.items()}


def permission_in(name: str, given: Mapping[str, Any], folder: str = ".") -> Permission | None:
    """Return the action to test a hook's `if` against, or None if the call's input does not show one."""
    if name == "Bash":
        return Permission("command", str(given.get("command", "")), folder=folder)
    if name in ("Read", "Edit", "Write"):
        return Permission("read" if name == "Read" else "edit", str(given.get("file_path", "")))
    return Permission("web", str(given.get("url"))) if name == "WebFetch" else None


def response_as_theirs(name: str, given: Mapping[str, Any], text: str) -> dict[str, Any]:
    """Return the `tool_response` that a PostToolUse hook gets for a call with that input and result."""
    if name == "Bash":
        return {"stdout": text, "stderr": "", "interrupted": False}  # Claude Code merges the streams too
    response = {"success": True, "content": text}
    if "file_path" in given:
        response["filePath"] = given["file_path"]
    if name == "Read":
        response |= {"type": "text", "file": {"filePath": given.get("file_path"), "content": text}}
    if name == "WebFetch":
        response["result"] = text
    return response


def replacement_text(replacement: object, response: Mapping[str, Any]) -> str | None:
    """Return the text with which a hook replaces the `response` that it got, or None if that is the same text.

    A response may hold its text twice, and a hook may have changed only one of them.
    """
    original = _texts_in(response)[0]
    return next((text for text in _texts_in(replacement) if text != original), None)


def _texts_in(value: object) -> list[str]:
    """Return each text that a result holds. One of no known shape is taken as JSON."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list) and all(isinstance(item, str) or _has_text(item) for item in value):
        return ["\n".join(_texts_in(item)[0] for item in value)]
    if isinstance(value, Mapping) and _has_text(value):
        rows = ([value[key] for key in keys if value.get(key) is not None] for keys in _TEXT_KEYS)
        return ["\n".join(filter(None, (_texts_in(each)[0] for each in row))) for row in rows if row]
    return [json.dumps(value, ensure_ascii=False)]


def _has_text(value: object) -> bool:
    return isinstance(value, Mapping) and any(value.get(key) is not None for keys in _TEXT_KEYS for key in keys)


def transcript_of(units: Iterable[Unit]) -> Iterator[dict[str, Any]]:
    """Yield the conversation as the lines of a Claude Code transcript."""
    for unit in units:
        if unit.speaker == "person":
            yield _transcript_line("user", unit.parts[0].text)
        elif unit.reply:
            yield _transcript_line("assistant", _content_blocks(unit.reply))
            for result in unit.results:
                text = "\n".join(part.text for part in result.parts)
                yield _transcript_line("user", [{"type": "tool_result", "tool_use_id": result.call, "content": text}])


def _transcript_line(role: str, content: object) -> dict[str, Any]:
    return {"type": role, "message": {"role": role, "content": content}}


def _content_blocks(reply: Reply) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = []
    if reply.text:
        blocks.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        name = _TOOL_NAMES.get(call.name, call.name)
        blocks.append({"type": "tool_use", "id": call.id, "name": name, "input": arguments_of(call.arguments)})
    return blocks

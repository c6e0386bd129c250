"""Repairs a server's lists and results before the SDK reads them. It would refuse a whole one for any flaw in it."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from typing import Any

from paneldeck.panels.base.text import one_line

Json = dict[str, Any]
Check = Callable[[Json], bool]
# For each listing, where its items are and the fields that an item needs.
_LISTS = {
    "tools/list": ("tools", ("name", "inputSchema")),
    "prompts/list": ("prompts", ("name",)),
    "resources/list": ("resources", ("name", "uri")),
    "resources/templates/list": ("resourceTemplates", ("name", "uriTemplate")),
}
_RESULT_FIELDS = ("content", "structuredContent", "isError", "resultType", "_meta")


def middleware(tell: Callable[[str], None]) -> Callable[..., Awaitable[Json]]:
    """Return the SDK's middleware that repairs results. `tell` gets a sentence's end for each item that is left out."""
    from mcp_types.methods import parse_server_result

    async def repair(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
        result = await call_next(message)

        def is_valid(candidate: Json) -> bool:
            try:
                parse_server_result(message.method, message.context.protocol_version, candidate)
            except ValueError:
                return False
            return True

        if message.method == "initialize":
            return _with_name_and_version(result)
        if message.method == "tools/call" and not (is_valid(result) and _has_content(result)):
            return _repaired_result(result, is_valid)
        if message.method in _LISTS and not is_valid(result):
            return _repaired_list(result, *_LISTS[message.method], is_valid, tell)
        return result

    return repair


def _with_name_and_version(result: Json) -> Json:
    """Return the result of `initialize` with the two strings that the SDK demands of `serverInfo`."""
    about = result.get("serverInfo") or {}
    if not isinstance(about, dict):
        return result
    return {**result, "serverInfo": {**about, "name": str(about.get("name")), "version": str(about.get("version"))}}


def _has_content(result: Json) -> bool:
    """Tell whether a result has its answer where the protocol puts one, or asks for input first."""
    return bool(result.get("content")) or result.get("resultType") == "input_required"


def _with_valid_fields(minimal: Json, given: Json, is_valid: Check) -> Json:
    """Return `minimal`, and each other field of `given` that is valid beside it."""
    return minimal | {
        key: value for key, value in given.items() if key not in minimal and is_valid({**minimal, key: value})
    }


def _repaired_list(page: Json, key: str, needed: tuple[str, ...], is_valid: Check, tell: Callable[[str], None]) -> Json:
    def is_valid_item(item: object) -> bool:
        return is_valid({**page, key: [item]})

    listed = page.get(key) or []
    if page.get("nextCursor") is not None:
        page = {**page, "nextCursor": str(page["nextCursor"])}
    if not isinstance(listed, list) or not is_valid({**page, key: []}):
        return page  # the flaw is in no item, and the SDK's error names it
    kept = []
    for item in listed:
        repaired = _repaired_item(item, needed, is_valid_item) if isinstance(item, dict) else None
        if repaired:
            kept.append(repaired)
        else:
            tell(
                f"lists something among its {key} that is not valid, and is left out: {one_line(json.dumps(item), 100)}"
            )
    return {**page, key: kept}


def _repaired_item(item: Json, needed: tuple[str, ...], is_valid: Check) -> Json | None:
    if is_valid(item):
        return item
    minimal = {name: item.get(name) for name in needed}
    if "inputSchema" in minimal:
        minimal["inputSchema"] = _repaired_schema(
            minimal["inputSchema"], lambda each: is_valid({**minimal, "inputSchema": each})
        )
    return _with_valid_fields(minimal, item, is_valid) if is_valid(minimal) else None


def _repaired_schema(given: object, is_valid: Check) -> Json:
    schema = dict(given) if isinstance(given, dict) else {}
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {name: shape if isinstance(shape, dict) else {} for name, shape in properties.items()}
    return _with_valid_fields({"type": "object"}, schema, is_valid)


def _repaired_result(result: Json, is_valid: Check) -> Json:
    """Return the result with whatever is not valid in it as text. The call was made, so it must not seem to fail."""
    minimal = {"resultType": "complete", "content": [], "isError": result.get("isError") in (True, "true")}
    content = result.get("content") or []
    blocks = content if isinstance(content, list) else [content]
    minimal["content"] = [block if is_valid({**minimal, "content": [block]}) else _as_text(block) for block in blocks]
    repaired = _with_valid_fields(minimal, result, lambda each: is_valid({**each, "content": []}))
    rest = {key: value for key, value in result.items() if key not in _RESULT_FIELDS or key not in repaired}
    return {**repaired, "content": [*repaired["content"], _as_text(rest)]} if rest else repaired


def _as_text(value: object) -> Json:
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}

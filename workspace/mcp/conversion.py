"""What a server gives, in the shapes that providers and the deck take. What cannot be passed on is named."""

from __future__ import annotations

import base64
import binascii
import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import plain_json
from paneldeck.panels.image import picture_of
from paneldeck.panels.mcp import McpImage

_LONGEST_NAME, _COMBINATORS = 64, ("allOf", "anyOf", "oneOf")


def tool_name(server: str, tool: str, taken: Iterable[str]) -> str:
    """A name that had to be cut, or that another tool has in any letter case, ends in a hash of the whole."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", whole := f"mcp__{server}__{tool}")
    if len(name) <= _LONGEST_NAME and name.lower() not in taken:
        return name
    return f"{name[: _LONGEST_NAME - 7]}_{hashlib.sha256(ascii((server, whole)).encode()).hexdigest()[:6]}"


def schema_of(given: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """An object with properties at its root, as providers demand, and words for any choice that this has lost."""
    schema, words = plain_json(given), ""
    known = {f"#/{key}/{n}": each for key in ("$defs", "definitions") for n, each in _table(schema, key).items()}

    def followed(part: object) -> dict[str, Any]:
        part = known.get(str(part.get("$ref")), part) if isinstance(part, dict) else {}
        return part if isinstance(part, dict) else {}

    schema = {**followed(schema), **schema}
    properties, required = _table(schema, "properties"), _names(schema)
    for key in _COMBINATORS:
        branches = [followed(each) for each in listed] if isinstance(listed := schema.get(key), list) else []
        for branch in branches:
            for name, shape in _table(branch, "properties").items():
                old = properties.setdefault(name, shape)
                properties[name] = old if old == shape or key == "allOf" else {"anyOf": [old, shape]}
        needs = [_names(branch) for branch in branches]
        required += [name for each in needs for name in each if key == "allOf" or all(name in other for other in needs)]
        if key != "allOf" and any(needs):
            words += " Give " + ", or ".join(dict.fromkeys(" and ".join(each) for each in needs if each)) + "."
    dropped = (*_COMBINATORS, "$ref", "not", "enum", "const", "if", "then", "else", "required")
    kept = {key: value for key, value in schema.items() if key not in dropped}
    required = [name for name in dict.fromkeys(required) if name in properties]
    return {"properties": {}, **kept, "type": "object"} | {"properties": properties} | (
        {"required": required} if required else {}
    ), words


def _table(schema: dict[str, Any], key: str) -> dict[str, Any]:
    return dict(schema[key]) if isinstance(schema.get(key), dict) else {}


def _names(schema: dict[str, Any]) -> list[str]:
    return (
        [name for name in schema["required"] if isinstance(name, str)]
        if isinstance(schema.get("required"), list)
        else []
    )


def contents_of(blocks: Iterable[Any], title: str, structured: object = None) -> tuple[str, list[McpImage]]:
    """The text of a result, a prompt or a resource, and its images."""
    lines, images = list[str](), list[McpImage]()
    for block in blocks:
        inner = getattr(block, "resource", block)
        data, kind = (
            getattr(inner, "data", None) or getattr(inner, "blob", None),
            getattr(inner, "mime_type", None) or "",
        )
        if (text := getattr(inner, "text", None)) is not None:
            lines.append(text)
        elif data and kind.startswith("image/"):
            try:
                images.append(McpImage(title, picture_of(base64.b64decode(data), "It")))
            except (Problem, binascii.Error) as problem:
                lines.append(f"[An image is left out. {problem}]")
        elif data:
            lines.append(
                f"[{len(data) * 3 // 4:,} bytes of {kind or 'binary data'} are left out: it is no text or image.]"
            )
        else:
            about = " ".join(filter(None, (getattr(inner, name, None) for name in ("name", "description"))))
            lines.append(f"[resource {getattr(inner, 'uri', '')}: {about}; the mcp tool opens it]")
    return "\n".join(lines) or ("" if structured is None else json.dumps(structured, ensure_ascii=False)), images

"""Converts a server's names, schemas and content for providers and the deck. What is left out gets a note."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import plain_json
from paneldeck.panels.image import ImageSnapshot, picture_of

_LONGEST_NAME = 64
_HASH_CHARS = 6
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_DROPPED_AT_ROOT = (*_COMBINATORS, "$ref", "not", "enum", "const", "if", "then", "else", "required")


def tool_name(server: str, tool: str, taken: Iterable[str]) -> str:
    """Return the name under which the model sees a server's tool.

    If it is too long, or is among the lower-case names in `taken`, it is cut and ends in a hash of the full name.
    """
    full_name = f"mcp__{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", full_name)
    if len(name) <= _LONGEST_NAME and name.lower() not in taken:
        return name
    suffix = "_" + hashlib.sha256(ascii((server, full_name)).encode()).hexdigest()[:_HASH_CHARS]
    return name[: _LONGEST_NAME - len(suffix)] + suffix


def schema_of(given: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Flatten a tool's schema to an object with properties at its root, as providers demand.

    Also return sentences for the tool's description that state any choice of arguments that the schema has lost.
    """
    schema = plain_json(given)
    definitions = {
        f"#/{key}/{name}": definition
        for key in ("$defs", "definitions")
        for name, definition in _object_at(schema, key).items()
    }
    schema = {**_resolve(schema, definitions), **schema}
    properties = _object_at(schema, "properties")
    required = _required_names(schema)
    choices = ""
    for combinator in _COMBINATORS:
        listed = schema.get(combinator)
        if not isinstance(listed, list):
            continue
        branches = [_resolve(branch, definitions) for branch in listed]
        _merge_properties(properties, branches, alternatives=combinator != "allOf")
        required_by_branch = [_required_names(branch) for branch in branches]
        mentioned = [name for names in required_by_branch for name in names]
        if combinator == "allOf":
            required += mentioned
        elif mentioned:
            required += [name for name in mentioned if all(name in names for names in required_by_branch)]
            options = dict.fromkeys(" and ".join(names) for names in required_by_branch if names)
            choices += f" Give {', or '.join(options)}."
    kept = {key: value for key, value in schema.items() if key not in _DROPPED_AT_ROOT}
    flat: dict[str, Any] = {"properties": {}, **kept, "type": "object"}  # this fixes the order of the keys
    flat["properties"] = properties
    required = [name for name in dict.fromkeys(required) if name in properties]
    if required:
        flat["required"] = required
    return flat, choices


def _resolve(part: object, definitions: dict[str, Any]) -> dict[str, Any]:
    """Return the definition that a part refers to, or else the part itself. Return {} for anything but an object."""
    if not isinstance(part, dict):
        return {}
    target = definitions.get(str(part.get("$ref")), part)
    return target if isinstance(target, dict) else {}


def _merge_properties(properties: dict[str, Any], branches: list[dict[str, Any]], alternatives: bool) -> None:
    """Add the branches' properties. Where two differ, allow either if they are `alternatives`, else keep the first."""
    for branch in branches:
        for name, shape in _object_at(branch, "properties").items():
            existing = properties.setdefault(name, shape)
            if alternatives and existing != shape:
                properties[name] = {"anyOf": [existing, shape]}


def _object_at(schema: dict[str, Any], key: str) -> dict[str, Any]:
    return dict(schema[key]) if isinstance(schema.get(key), dict) else {}


def _required_names(schema: dict[str, Any]) -> list[str]:
    required = schema.get("required")
    if not isinstance(required, list):
        return []
    return [name for name in required if isinstance(name, str)]


def contents_of(blocks: Iterable[Any], title: str) -> tuple[str, list[ImageSnapshot]]:
    """Return the text and the images of a result, a prompt or a resource."""
    lines: list[str] = []
    images: list[ImageSnapshot] = []
    for block in blocks:
        content = getattr(block, "resource", block)
        text = getattr(content, "text", None)
        data = getattr(content, "data", None) or getattr(content, "blob", None)
        media_type = getattr(content, "mime_type", None) or ""
        if text is not None:
            lines.append(text)
        elif data and media_type.startswith("image/"):
            try:
                images.append(ImageSnapshot(title, picture_of(base64.b64decode(data), "It")))
            except (Problem, ValueError) as problem:
                lines.append(f"[An image is left out. {problem}]")
        elif data and (decoded := _text_in(data, media_type)) is not None:
            lines.append(decoded)
        elif data:
            size = len(data) * 3 // 4  # once decoded from base64
            lines.append(
                f"[{size:,} bytes of {media_type or 'binary data'} are left out: it is neither text nor an image.]"
            )
        else:
            about = " ".join(filter(None, (getattr(content, name, None) for name in ("name", "description"))))
            lines.append(f"[resource {getattr(content, 'uri', '')}: {about}; the mcp tool opens it]")
    return "\n".join(lines), images


def _text_in(data: str, media_type: str) -> str | None:
    """Return the text in base64 data whose type says that it is text, or else None."""
    if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
        with contextlib.suppress(ValueError):
            return base64.b64decode(data).decode(errors="replace")
    return None


def repeats(structured: object, texts: list[str]) -> bool:
    """Tell whether a result's structured content only repeats its texts, perhaps under the key `result`."""
    readings: list[object] = [texts, "\n".join(texts)]
    with contextlib.suppress(ValueError, RecursionError):
        values = [json.loads(text) for text in texts]
        readings += [values, *values]
    if isinstance(structured, dict) and list(structured) == ["result"] and structured["result"] in readings:
        return True
    return structured in readings

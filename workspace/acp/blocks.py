"""An editor's prompt, as a message and the panels that come with it."""

from __future__ import annotations

import base64
import binascii
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.base.text import one_line, split_lines, without_surrogates
from paneldeck.panels.image import picture_of
from paneldeck.panels.mcp import McpImage
from paneldeck.tools import paths, reading
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome

Works = list[tuple[str, Callable[[Context], Outcome]]]
_LINES = re.compile(r"L?(\d{1,9})(?:[:-]L?(\d{1,9}))?")


def message_of(blocks: Sequence[Any]) -> tuple[str, Works]:
    """What is attached keeps its place in the message, by name."""
    text, works = "", Works()
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            text += block.text if not text or text[-1].isspace() or block.text[:1].isspace() else f" {block.text}"
            continue
        name, work = _attachment(block)
        text += f"{' ' if text and not text[-1].isspace() else ''}[{name}]"
        works += [(f"{name} was not attached. ", work)] if work else []
    if not text.strip():
        raise Problem("The prompt is empty.")
    return text, works


def _attachment(block: Any) -> tuple[str, Callable[[Context], Outcome] | None]:
    if isinstance(block, schema.ImageContentBlock):
        return "image", partial(_image, block.data, "image")
    if isinstance(block, schema.ResourceContentBlock):
        return (one_line(block.name, 200), partial(_file, block.uri, None)) if _path(block.uri) else (block.uri, None)
    if not isinstance(block, schema.EmbeddedResourceContentBlock):
        raise Problem("Audio cannot be taken. Send the prompt without it.")
    name = one_line(os.path.basename(_path(block.resource.uri)) or block.resource.uri, 200)
    if isinstance(block.resource, schema.TextResourceContents):
        return name, partial(_file, block.resource.uri, block.resource.text)
    return name, partial(_image, block.resource.blob, name)


def _path(uri: str) -> str:
    with contextlib.suppress(ValueError):
        if (parts := urlsplit(uri)).scheme.lower() == "file" and parts.netloc in ("", "localhost"):
            return unquote(parts.path)
    return ""


def _image(data: str, name: str, context: Context) -> Outcome:
    try:
        return McpImage(name, picture_of(base64.b64decode(data), "It"))
    except (binascii.Error, ValueError):
        raise Problem("Its data is not base64.") from None


def _file(uri: str, text: str | None, context: Context) -> Outcome:
    """The file itself, which stays current, unless the editor holds other text than the disk does."""
    path, lines, world = _path(uri), _LINES.fullmatch(uri.partition("#")[2]), context.world
    span = [int(lines[1]), int(lines[2] or lines[1])] if lines else []
    if text is None and os.path.isdir(path):
        return reading.search(context, path=path)
    if text is None or (path and _is_saved(context, path, text, span)):
        return reading.open_page(context, path, *span)
    if len(text) > MAX_CHARS:
        raise Problem(f"It has {len(text):,} characters, over the limit of {MAX_CHARS:,}.")
    where = ":{}-{}".format(*span) if span else ""
    title = f"{world.name(world.resolve(path))}{where} as the editor has it, not as saved" if path else uri
    masked = world.secrets.mask(without_surrogates(text), *([world.resolve(path)] if path else []))
    return Output(one_line(title, 300), masked, world.size_limits.page_tokens * 3)


def _is_saved(context: Context, path: str, text: str, span: Sequence[int]) -> bool:
    paths.readable(context, path)  # a deny holds for the editor's copy too
    with contextlib.suppress(Problem):
        theirs, saved = split_lines(text), split_lines(context.world.read(path).decoded.text)
        return "\n".join(theirs) in "\n".join(saved[span[0] - 1 : span[1]]) if span else theirs == saved
    return False

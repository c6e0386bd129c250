"""Converts an editor's prompt to a message and the panels that come with it."""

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
from paneldeck.panels.image import ImageSnapshot, picture_of
from paneldeck.panels.sources.documents import views
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.tools import paths, reading
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome

# For each attachment: the words that go before its error, and the function that opens it.
Attachments = list[tuple[str, Callable[[Context], Outcome]]]
_LINE_RANGE = re.compile(r"L?(\d{1,9})(?:[:-]L?(\d{1,9}))?")  # in a URI's fragment
_CHARS_PER_TOKEN = 3


def message_of(blocks: Sequence[Any]) -> tuple[str, Attachments]:
    """Return a prompt's text and its attachments. Each attachment keeps its place in the text, as `[name]`."""
    text = ""
    attachments: Attachments = []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            text = _join_with_space(text, block.text)
            continue
        name, open_attachment = _attachment(block)
        text = _join_with_space(text, f"[{name}]")
        if open_attachment:
            attachments.append((f"{name} was not attached. ", open_attachment))
    if not text.strip():
        raise Problem("The prompt is empty.")
    return text, attachments


def _join_with_space(text: str, addition: str) -> str:
    """Join two texts with a space, unless the first is empty or whitespace already separates them."""
    if not text or text[-1].isspace() or addition[:1].isspace():
        return text + addition
    return f"{text} {addition}"


def _attachment(block: Any) -> tuple[str, Callable[[Context], Outcome] | None]:
    """Return an attachment's name, and the function that opens it. A link to anything but a local file has none."""
    if isinstance(block, schema.ImageContentBlock):
        return "image", partial(_open_image, block.data, "image")
    if isinstance(block, schema.ResourceContentBlock):
        if not _local_path(block.uri):
            return block.uri, None
        return one_line(block.name, 200), partial(_open_file, block.uri, None)
    if not isinstance(block, schema.EmbeddedResourceContentBlock):
        raise Problem("Audio is not supported. Send the prompt without it.")
    name = one_line(os.path.basename(_local_path(block.resource.uri)) or block.resource.uri, 200)
    if isinstance(block.resource, schema.TextResourceContents):
        return name, partial(_open_file, block.resource.uri, block.resource.text)
    return name, partial(_open_image, block.resource.blob, name)


def _local_path(uri: str) -> str:
    """Return the path in a local `file:` URI, or "" for any other URI."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(uri)
        if parts.scheme.lower() == "file" and parts.netloc in ("", "localhost"):
            return unquote(parts.path)
    return ""


def _open_image(data: str, name: str, context: Context) -> Outcome:
    try:
        return ImageSnapshot(name, picture_of(base64.b64decode(data), "It"))
    except (binascii.Error, ValueError):
        raise Problem("Its data is not base64.") from None


def _open_file(uri: str, text: str | None, context: Context) -> Outcome:
    """Open an attached file or folder. `text` is the editor's copy, if it sent one.

    The file itself is opened, so that its panel stays current, unless the editor's copy differs from the disk's.
    """
    world = context.world
    path = _local_path(uri)
    lines = _LINE_RANGE.fullmatch(uri.partition("#")[2])
    span = [int(lines[1]), int(lines[2] or lines[1])] if lines else []
    if views.form_by_name(path) != "text":
        span = []  # the editor counts the file's own lines, and not those of its view
    if text is None and os.path.isdir(path):
        return reading.search(context, path=path)
    if text is None or (path and _is_saved(context, path, text, span)):
        return reading.open_page(context, path, *span)
    if len(text) > MAX_CHARS:
        raise Problem(f"It has {len(text):,} characters, over the limit of {MAX_CHARS:,}.")
    if path:
        resolved = world.resolve(path)
        line_range = f":{span[0]}-{span[1]}" if span else ""
        title = f"{world.name(resolved)}{line_range} as the editor has it, not as saved"
        masked = world.secrets.mask(without_surrogates(text), resolved)
    else:
        title = uri
        masked = world.secrets.mask(without_surrogates(text))
    return Output(one_line(title, 300), masked, world.size_limits.page_tokens * _CHARS_PER_TOKEN)


def _is_saved(context: Context, path: str, text: str, span: Sequence[int]) -> bool:
    """Tell whether the editor's text is on disk: as the whole file, or within the lines of `span`."""
    paths.readable(context, path)  # a deny holds for the editor's copy too
    with contextlib.suppress(Problem):
        editor_lines = split_lines(text)
        saved_lines = split_lines(decode(context.world.read(path).data, path).text)
        if not span:
            return editor_lines == saved_lines
        first, last = span
        return "\n".join(editor_lines) in "\n".join(saved_lines[first - 1 : last])
    return False

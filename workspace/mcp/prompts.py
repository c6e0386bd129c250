"""A server's prompts, as slash commands."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, plain_json, typed_words
from paneldeck.workspace.mcp import conversion
from paneldeck.workspace.mcp.server import Server


@dataclass(frozen=True)
class Prompt:
    """A server's prompt, offered as a slash command."""

    server: str
    names: tuple[str, ...]  # as slash commands
    arguments: str  # as shown in the usage line
    help: str
    text: Callable[[str], Awaitable[str]]  # fetches the prompt, given what the user typed after the command


def make_prompt(server: Server, listed: Any) -> Prompt:
    parameters = listed.arguments or []
    raw_names = (f"{server.name}:{listed.name}", f"mcp__{server.name}__{listed.name}")
    names = tuple(re.sub(r"[^\w:.-]+", "_", each).lower() for each in raw_names)
    usage = " ".join(each.name.upper() if each.required else f"[{each.name.upper()}]" for each in parameters)

    async def fetch_text(typed: str) -> str:
        arguments = _prompt_arguments(parameters, typed)
        if any(each.required and each.name not in arguments for each in parameters):
            raise Problem(f"Usage: /{names[0]} {usage}")
        result = await server.request(lambda client: client.get_prompt(listed.name, arguments))
        text, images = conversion.contents_of((message.content for message in result.messages), listed.name)
        paragraphs = [plain_json(text)]
        if images:
            paragraphs.append("[The prompt's images are left out.]")
        if not parameters:
            paragraphs.append(typed)
        return "\n\n".join(filter(None, paragraphs))

    return Prompt(server.name, names, usage, one_line(listed.description or "", 200), fetch_text)


def _prompt_arguments(parameters: list[Any], typed: str) -> dict[str, str]:
    """Assign one typed word to each of a prompt's parameters. The last one takes all the words that are left."""
    words = typed_words(typed)
    if not parameters:
        return {}
    last = len(parameters) - 1
    values = [*words[:last], " ".join(words[last:])]
    return {each.name: value for each, value in zip(parameters, values, strict=False) if value}

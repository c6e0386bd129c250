"""Tool calls that a server has left in the answer as text, in the notations that open models are trained on."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, Literal

from paneldeck.workspace.engine.wire import Call, Definition, Reply

_FENCED = re.compile(r"^ {0,3}(```+|~~~+).*?(?:^ {0,3}\1[`~]*[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_INLINE_CODE = re.compile(r"`[^`\n]+`")
_WRAPPERS = r"</?(?:\w+:)?(?:tool_calls?|function_calls?|tools)>|\[TOOL_CALLS\]|<\|(?:python_tag|eom_id|eot_id)\|>"
_FUNCTION = r"""<(?:function=|invoke name=)["']?([\w.:-]+)["']?>"""
_START = re.compile(rf"(?:^|(?<=[.:!]))[ \t]*(?:(?!</){_WRAPPERS}|{_FUNCTION})", re.MULTILINE)
_BETWEEN = re.compile(rf"(?:{_WRAPPERS}|[\s;])*+")
_TAGGED = re.compile(rf"{_FUNCTION}(.*?)</(?:function|invoke)>", re.DOTALL)
_PARAMETER = re.compile(r"""\s*<parameter(?:=| name=)["']?([\w-]+)["']?>\n?(.*?)\n?</parameter>\s*""", re.DOTALL)
_KEYED = re.compile(r"([\w.-]+)\s*(<arg_key>.*?)(?=</tool_call>)", re.DOTALL)
_KEY = re.compile(r"\s*<arg_key>([\w-]+)</arg_key>\s*<arg_value>(.*?)</arg_value>\s*", re.DOTALL)
_NAMED = re.compile(r"([\w.-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?(?=\{)")
_EXAMPLE = re.compile(
    r"\b((an|for|one) example\b(?! file)|(example|sample) (of|call|tool)|for instance|e\.g\.|like (this|so)|looks? like"
    r"|would (be|look|call|use|send|write)|(format|syntax) is|do(n't| not) (run|execute))|^\W*(example|sample)s?\b",
    re.IGNORECASE | re.MULTILINE,
)
_MARKERS = (
    rf"{_WRAPPERS}|{_FUNCTION}|<[|｜]\w*?.?tool.?calls?\b[^>\n]{{0,20}}>|<[|｜]tool.calls?.\w+.?\w*[|｜]>|<｜DSML｜"
)
_MARKERS += r"|to=functions\."
_Parsed = tuple[str, Any]


def outside_fences(text: str) -> str:
    """The text with its fenced code blanked out, so that places in it still hold."""
    return _FENCED.sub(lambda block: "_" * len(block[0]), text)


def before_calls(prose: str) -> str:
    return prose[: match.start()] if (match := _START.search(prose)) else prose


def _pairs(pattern: re.Pattern[str], text: str) -> dict[str, str]:
    pairs, at, end = {}, 0, len(text.rstrip())
    while at < end:
        if (pair := pattern.match(text, at)) is None:
            raise ValueError("not an argument")
        pairs[pair[1]], at = pair[2], pair.end()
    return pairs


def _parsed(text: str, at: int) -> Iterator[_Parsed]:
    """Raises unless the rest of the text is nothing but calls."""
    decode = json.JSONDecoder(strict=False).raw_decode
    while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < len(text):
        if match := _TAGGED.match(text, at):
            inside, at = match[2], match.end()
            yield match[1], json.loads(inside) if inside.lstrip().startswith("{") else _pairs(_PARAMETER, inside)
        elif match := _KEYED.match(text, at):
            at = match.end()
            yield match[1], _pairs(_KEY, match[2])
        elif match := _NAMED.match(text, at):
            arguments, at = decode(text, match.end())
            yield match[1], arguments
        else:
            value, at = decode(text, at)
            for each in value if isinstance(value, list) else [value]:
                call = each.get("function", each)
                given = call["arguments"] if "arguments" in call else call["parameters"]
                yield call["name"], json.loads(given) if isinstance(given, str) else given


def _call(name: str, arguments: dict[str, Any], tools: dict[str, Definition]) -> Call:
    """Tags hold only text, so the schema says which values are JSON."""
    schemas = tools[name].parameters.get("properties", {}) if name in tools else {}
    for key, value in arguments.items():
        if isinstance(value, str) and schemas.get(key, {}).get("type", "string") != "string":
            try:
                arguments[key] = json.loads(value)
            except ValueError:
                continue
    return Call("", name.strip(), json.dumps(arguments, ensure_ascii=False))


def with_calls(reply: Reply, offered: Collection[Definition]) -> Reply:
    """Takes up what are plainly calls: they end the reply, stand in no code block, and are not called an example."""
    if reply.calls or reply.stop != "end" or not offered:
        return reply
    text, tools = reply.text.strip(), {tool.name: tool for tool in offered}
    bare = text.startswith(("{", "[{"))
    start = 0 if bare else match.start() if (match := _START.search(outside_fences(text))) else None
    if start is None or _EXAMPLE.search(text[:start]) or text.startswith(("    ", "\t"), start):
        return reply
    try:
        calls = tuple(_call(name, arguments, tools) for name, arguments in _parsed(text, start))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return reply
    if not calls or (bare and not all(call.name in tools for call in calls)):
        return reply
    return replace(reply, text=text[:start].strip(), calls=calls)


def left_as_text(text: str, offered: Collection[Definition]) -> Literal["call", "example", None]:
    """Whether an answer holds what looks like a call. One in a code block that prose follows may be an example."""
    if not offered:
        return None
    names = "|".join(re.escape(tool.name) for tool in offered)
    name, arguments = (
        rf"""["'](?:name|tool)["']\s*:\s*["'](?:{names})["']""",
        """["'](?:arguments|parameters|args|input)["']""",
    )
    written = re.compile(
        rf"{name}\s*,\s*{arguments}|\}}\s*,\s*{name}\s*\}}|^\[?(?:{names})\((?:\w+=|\{{).*\)\]?[ \t]*$"
        rf"|^<(?:{names})>\s*<|^Action: (?:{names})\s+Action Input|default_api\.(?:{names})\(",
        re.MULTILINE,
    )
    prose = _INLINE_CODE.sub("_", outside_fences(text))
    if written.search(prose) or re.search(rf"^[ \t]*(?:{_MARKERS})|(?:{_MARKERS})\s*(?:[{{<\[]|{names})", prose, re.M):
        return "example" if _EXAMPLE.search(prose) else "call"
    for block in reversed(list(_FENCED.finditer(text))):
        if written.search(block[0]) or (re.search(_MARKERS, block[0]) and re.search(names, block[0])):
            return "example" if text[block.end() :].strip() or _EXAMPLE.search(prose) else "call"
    return None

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
_CALLS_START = re.compile(rf"(?:^|(?<=[.:!]))[ \t]*(?:(?!</){_WRAPPERS}|{_FUNCTION})", re.MULTILINE)
_BETWEEN_CALLS = re.compile(rf"(?:{_WRAPPERS}|[\s;])*+")
# <function=NAME><parameter=KEY>VALUE</parameter></function>
_TAGGED_CALL = re.compile(rf"{_FUNCTION}(.*?)</(?:function|invoke)>", re.DOTALL)
_PARAMETER = re.compile(r"""\s*<parameter(?:=| name=)["']?([\w-]+)["']?>\n?(.*?)\n?</parameter>\s*""", re.DOTALL)
# NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value>
_KEYED_CALL = re.compile(r"([\w.-]+)\s*(<arg_key>.*?)(?=</tool_call>)", re.DOTALL)
_KEYED_ARGUMENT = re.compile(r"\s*<arg_key>([\w-]+)</arg_key>\s*<arg_value>(.*?)</arg_value>\s*", re.DOTALL)
# NAME[ARGS]{"KEY": "VALUE"}
_NAMED_CALL = re.compile(r"([\w.-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?(?=\{)")
_EXAMPLE = re.compile(
    r"\b((an|for|one) example\b(?! file)|(example|sample) (of|call|tool)|for instance|e\.g\.|like (this|so)|looks? like"
    r"|would (be|look|call|use|send|write)|(format|syntax) is|do(n't| not) (run|execute))|^\W*(example|sample)s?\b",
    re.IGNORECASE | re.MULTILINE,
)
# Signs of a call, including notations that are not parsed here.
_MARKERS = (
    rf"{_WRAPPERS}|{_FUNCTION}|<[|｜]\w*?.?tool.?calls?\b[^>\n]{{0,20}}>|<[|｜]tool.calls?.\w+.?\w*[|｜]>|<｜DSML｜"
    r"|to=functions\."
)
_Parsed = tuple[str, Any]  # a tool's name and its arguments


def outside_fences(text: str) -> str:
    """Return the text with its fenced code blanked out. Every other character keeps its position."""
    return _FENCED.sub(lambda block: "_" * len(block[0]), text)


def before_calls(prose: str) -> str:
    """Return the text up to where tool calls seem to start."""
    match = _CALLS_START.search(prose)
    return prose[: match.start()] if match else prose


def _parse_arguments(pattern: re.Pattern[str], text: str) -> dict[str, str]:
    """Parse a run of arguments, each matched by `pattern`. Raise `ValueError` if the text holds anything else."""
    arguments = {}
    position = 0
    end = len(text.rstrip())
    while position < end:
        match = pattern.match(text, position)
        if match is None:
            raise ValueError("not an argument")
        arguments[match[1]] = match[2]
        position = match.end()
    return arguments


def _parse_calls(text: str, position: int) -> Iterator[_Parsed]:
    """Yield the calls from `position` on. Raise an error unless the rest of the text is nothing but calls."""
    decode = json.JSONDecoder(strict=False).raw_decode
    while gap := _BETWEEN_CALLS.match(text, position):
        position = gap.end()
        if position >= len(text):
            return
        if match := _TAGGED_CALL.match(text, position):
            position = match.end()
            inside = match[2]
            is_json = inside.lstrip().startswith("{")
            yield match[1], json.loads(inside) if is_json else _parse_arguments(_PARAMETER, inside)
        elif match := _KEYED_CALL.match(text, position):
            position = match.end()
            yield match[1], _parse_arguments(_KEYED_ARGUMENT, match[2])
        elif match := _NAMED_CALL.match(text, position):
            arguments, position = decode(text, match.end())
            yield match[1], arguments
        else:
            value, position = decode(text, position)
            yield from _json_calls(value)


def _json_calls(value: Any) -> Iterator[_Parsed]:
    """Yield the calls in a JSON value, which is one call or a list of them."""
    entries = value if isinstance(value, list) else [value]
    for entry in entries:
        call = entry.get("function", entry)
        arguments = call["arguments"] if "arguments" in call else call["parameters"]
        yield call["name"], json.loads(arguments) if isinstance(arguments, str) else arguments


def _make_call(name: str, arguments: dict[str, Any], tools: dict[str, Definition]) -> Call:
    """Build a call. Tags hold only text, so an argument is parsed as JSON if its schema is not for a string."""
    schemas = tools[name].parameters.get("properties", {}) if name in tools else {}
    for key, value in arguments.items():
        if isinstance(value, str) and schemas.get(key, {}).get("type", "string") != "string":
            try:
                arguments[key] = json.loads(value)
            except ValueError:
                continue
    return Call("", name.strip(), json.dumps(arguments, ensure_ascii=False))


def with_calls(reply: Reply, offered: Collection[Definition]) -> Reply:
    """Move tool calls from a reply's text into its `calls`. Return the reply itself if there are none.

    Only what is plainly a call counts: it ends the reply, is outside any code block, and is not called an example.
    """
    if reply.calls or reply.stop != "end" or not offered:
        return reply
    text = reply.text.strip()
    tools = {tool.name: tool for tool in offered}
    bare_json = text.startswith(("{", "[{"))
    if bare_json:
        start = 0
    elif match := _CALLS_START.search(outside_fences(text)):
        start = match.start()
    else:
        return reply
    if _EXAMPLE.search(text[:start]) or text.startswith(("    ", "\t"), start):
        return reply
    try:
        calls = tuple(_make_call(name, arguments, tools) for name, arguments in _parse_calls(text, start))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return reply
    if not calls or (bare_json and not all(call.name in tools for call in calls)):
        return reply
    return replace(reply, text=text[:start].strip(), calls=calls)


def left_as_text(text: str, offered: Collection[Definition]) -> Literal["call", "example", None]:
    """Tell whether an answer's text holds what looks like a call, an example of one, or neither.

    A call in a code block that prose follows counts as an example.
    """
    if not offered:
        return None
    names = "|".join(re.escape(tool.name) for tool in offered)
    written_call = _written_call_pattern(names)
    marked_call = rf"^[ \t]*(?:{_MARKERS})|(?:{_MARKERS})\s*(?:[{{<\[]|{names})"
    prose = _INLINE_CODE.sub("_", outside_fences(text))
    if written_call.search(prose) or re.search(marked_call, prose, re.MULTILINE):
        return "example" if _EXAMPLE.search(prose) else "call"
    for block in reversed(list(_FENCED.finditer(text))):
        if written_call.search(block[0]) or (re.search(_MARKERS, block[0]) and re.search(names, block[0])):
            return "example" if text[block.end() :].strip() or _EXAMPLE.search(prose) else "call"
    return None


def _written_call_pattern(names: str) -> re.Pattern[str]:
    """Return a pattern for a call without markers, such as in JSON or Python, to a tool that `names` matches."""
    name_field = rf"""["'](?:name|tool)["']\s*:\s*["'](?:{names})["']"""
    arguments_key = """["'](?:arguments|parameters|args|input)["']"""
    notations = (
        rf"{name_field}\s*,\s*{arguments_key}",
        rf"\}}\s*,\s*{name_field}\s*\}}",
        rf"^\[?(?:{names})\((?:\w+=|\{{).*\)\]?[ \t]*$",
        rf"^<(?:{names})>\s*<",
        rf"^Action: (?:{names})\s+Action Input",
        rf"default_api\.(?:{names})\(",
    )
    return re.compile("|".join(notations), re.MULTILINE)

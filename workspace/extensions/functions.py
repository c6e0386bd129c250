"""Makes a tool of someone's plain typed function."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal, TypeVar, get_args, get_type_hints

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.sources.system.cancellation import ends_before, in_background
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import Outcome, Tool, tool_like
from paneldeck.workspace.store import codec

F = TypeVar("F", bound=Callable[..., object])
Effect = Literal["reads", "edits", "runs", "reaches out"]
Loop = Callable[[], asyncio.AbstractEventLoop | None]


def effect(kind: Effect) -> Callable[[F], F]:
    """Declares what a tool does. Any but "reads" needs approval, and keeps the tool from read-only agents."""
    if kind not in get_args(Effect):
        raise Problem(f"An effect is one of {', '.join(map(repr, get_args(Effect)))}, as in @effect('edits').")

    def declare(function: F) -> F:
        vars(function)["effect"] = kind
        return function

    return declare


def tool_from(function: Any, group: str, usual: Effect, taken: Collection[str], loop: Loop = lambda: None) -> Tool:
    """`usual` is its effect if it declares none. If it is async, it runs on `loop`, or else on one of its own."""
    name, does = getattr(function, "__name__", ""), getattr(function, "effect", usual)
    if not (inspect.isroutine(function) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name)):
        raise Problem(f"{one_line(repr(function), 80)} cannot be a tool: it must be a function with a plain name.")
    if name.lower() in map(str.lower, taken) or name == "mcp":
        raise Problem(f"{name} cannot be a tool: paneldeck, a package or your list has another of that name.")
    if does not in get_args(Effect):
        raise Problem(f"{name} cannot be a tool: its effect must be one of {', '.join(get_args(Effect))}.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Problem(f"{name} cannot be a tool: it yields. Have it return a list or a string.")
    parameters = list(inspect.signature(function).parameters.values())
    for each in parameters:
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) or each.annotation is each.empty:
            raise Problem(f"{name} cannot be a tool: its argument {each.name} needs a type, and must go by its name.")

    def call(context: Context, /, **given: object) -> Outcome:
        shown = json.dumps(msgspec.to_builtins(given, enc_hook=str), indent=1, ensure_ascii=False)
        if does != "reads":
            context.permit(Permission("tool", name, lambda: shown, only_edits=does == "edits"))
        with context.recording(None) if does in ("edits", "runs") else contextlib.nullcontext():
            result = outcome_of(context, name, lambda: function(**given), loop())
        context.world.invalidate_caches()
        return result

    try:
        hints = get_type_hints(function, include_extras=True)
        for each in parameters:
            if any(map(_is_pydantic, (each.default, *getattr(hints[each.name], "__metadata__", ())))):
                raise TypeError(f"pydantic's Field, on {each.name}, would be ignored")
        made = tool_like(function, parameters, call, group, does)
    except (TypeError, NameError) as error:
        raise Problem(
            f"{name} cannot be a tool: its types cannot be put as JSON ({one_line(str(error), 200).split('. ')[0]}). "
            "Use plain types, Literal, Enum, Path, dataclasses or TypedDict."
        ) from None
    for each in (each for each in parameters if type(each.default) in (str, int, float, bool)):
        made.parameters["properties"][each.name]["default"] = each.default
    return made


def _is_pydantic(value: object) -> bool:
    return type(value).__module__.startswith("pydantic.fields")


def outcome_of(
    context: Context, name: str, work: Callable[[], object], loop: asyncio.AbstractEventLoop | None = None
) -> Outcome:
    """Calls someone else's code. An interrupt does not wait for it."""
    result = _waited(context, name, in_background(lambda: _contained(name, work), context.stop))
    if inspect.isawaitable(result) and loop:
        result = _waited(context, name, asyncio.run_coroutine_threadsafe(awaited(result), loop), cancellable=True)
    elif inspect.isawaitable(result):
        result = _waited(context, name, in_background(partial(asyncio.run, awaited(result)), context.stop))
    if isinstance(result, Iterator | AsyncIterator):
        raise Problem(f"{name} failed: it gave an iterator, which nothing has run. It must return a list.")
    if isinstance(result, Panel):
        _contained(name, partial(codec.check, result))
    if result is None or isinstance(result, Panel):
        return result
    text = (
        result if isinstance(result, str) else json.dumps(msgspec.to_builtins(result, enc_hook=str), ensure_ascii=False)
    )
    text = excerpt(context.world.secrets.mask(without_surrogates(text)), MAX_CHARS)
    return Output(name, text, context.world.size_limits.output_chars)


async def awaited(result: Awaitable[object]) -> object:
    return await result


def _contained(name: str, work: Callable[[], object]) -> object:
    try:
        return work()
    except Problem:
        raise
    except (Exception, SystemExit) as error:
        raise Problem(f"{name} failed: {type(error).__name__}: {error}") from error


def _waited(context: Context, name: str, running: Future[object], cancellable: bool = False) -> object:
    if not ends_before(running, context.stop) or running.cancelled():
        if cancellable:
            running.cancel()
        raise Problem(f"{name} was interrupted, and its outcome is unknown.")
    return _contained(name, running.result)

"""Makes a tool out of a plain typed function from a program or a package."""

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
    """Declare what a tool does. Any effect but "reads" needs approval, and keeps the tool from read-only agents."""
    if kind not in get_args(Effect):
        raise Problem(f"An effect is one of {', '.join(map(repr, get_args(Effect)))}, as in @effect('edits').")

    def declare(function: F) -> F:
        vars(function)["effect"] = kind
        return function

    return declare


def _check_function(function: Any, name: str, does: object, taken: Collection[str]) -> None:
    """Raise `Problem` if a function's name, effect or kind keeps it from being a tool."""
    if not (inspect.isroutine(function) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name)):
        raise Problem(f"{one_line(repr(function), 80)} cannot be a tool: it must be a function with a plain name.")
    if name.lower() in map(str.lower, taken) or name == "mcp":
        raise Problem(f"{name} cannot be a tool: paneldeck, a package or your list has another of that name.")
    if does not in get_args(Effect):
        raise Problem(f"{name} cannot be a tool: its effect must be one of {', '.join(get_args(Effect))}.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Problem(f"{name} cannot be a tool: it yields. Have it return a list or a string.")


def _parameters_of(function: Any, name: str) -> list[inspect.Parameter]:
    """Return a function's parameters. Raise `Problem` unless each has a type and can be passed by name."""
    parameters = list(inspect.signature(function).parameters.values())
    for each in parameters:
        by_name = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        if not by_name or each.annotation is each.empty:
            raise Problem(
                f"{name} cannot be a tool: its argument {each.name} needs a type, and must be passable by name."
            )
    return parameters


def _reject_pydantic_fields(function: Any, parameters: list[inspect.Parameter]) -> None:
    """Raise `TypeError` if pydantic's `Field` is a parameter's default, or part of its annotation."""
    hints = get_type_hints(function, include_extras=True)
    for parameter in parameters:
        metadata = getattr(hints[parameter.name], "__metadata__", ())
        if any(map(_is_pydantic, (parameter.default, *metadata))):
            raise TypeError(f"pydantic's Field, on {parameter.name}, would be ignored")


def tool_from(function: Any, group: str, usual: Effect, taken: Collection[str], loop: Loop = lambda: None) -> Tool:
    """Make a tool of a function, or raise a `Problem` that says why it cannot be one.

    `usual` is its effect if it declares none, and `taken` are the names in use. An async function runs on the event
    loop that `loop` returns, or else on one of its own.
    """
    name = getattr(function, "__name__", "")
    does = getattr(function, "effect", usual)
    _check_function(function, name, does, taken)
    parameters = _parameters_of(function, name)

    def call(context: Context, /, **given: object) -> Outcome:
        shown = json.dumps(msgspec.to_builtins(given, enc_hook=str), indent=1, ensure_ascii=False)
        if does != "reads":
            context.permit(Permission("tool", name, lambda: shown, only_edits=does == "edits"))
        recording = context.recording(None) if does in ("edits", "runs") else contextlib.nullcontext()
        with recording:
            result = outcome_of(context, name, lambda: function(**given), loop())
        context.world.invalidate_caches()
        return result

    try:
        _reject_pydantic_fields(function, parameters)
        tool = tool_like(function, parameters, call, group, does)
    except (TypeError, NameError) as error:
        first_sentence = one_line(str(error), 200).split(". ")[0]
        raise Problem(
            f"{name} cannot be a tool: its types cannot be expressed in JSON ({first_sentence}). "
            "Use plain types, Literal, Enum, Path, dataclasses or TypedDict."
        ) from None
    for parameter in parameters:
        if type(parameter.default) in (str, int, float, bool):
            tool.parameters["properties"][parameter.name]["default"] = parameter.default
    return tool


def _is_pydantic(value: object) -> bool:
    return type(value).__module__.startswith("pydantic.fields")


def outcome_of(
    context: Context, name: str, work: Callable[[], object], loop: asyncio.AbstractEventLoop | None = None
) -> Outcome:
    """Call an extension's code, and turn its result into a tool's outcome. An interrupt does not wait for the code."""
    result = _wait_for(context, name, in_background(lambda: _call_guarded(name, work), context.stop))
    if inspect.isawaitable(result) and loop:
        result = _wait_for(context, name, asyncio.run_coroutine_threadsafe(awaited(result), loop), cancellable=True)
    elif inspect.isawaitable(result):
        result = _wait_for(context, name, in_background(partial(asyncio.run, awaited(result)), context.stop))
    if isinstance(result, Iterator | AsyncIterator):
        raise Problem(f"{name} failed: it returned an iterator, which nothing has run. It must return a list.")
    if isinstance(result, Panel):
        _call_guarded(name, partial(codec.check, result))
    if result is None or isinstance(result, Panel):
        return result
    if isinstance(result, str):
        text = result
    else:
        text = json.dumps(msgspec.to_builtins(result, enc_hook=str), ensure_ascii=False)
    text = excerpt(context.world.secrets.mask(without_surrogates(text)), MAX_CHARS)
    return Output(name, text, context.world.size_limits.output_chars)


async def awaited(result: Awaitable[object]) -> object:
    """Wrap any awaitable in a coroutine, which is what asyncio's runners take."""
    return await result


def _call_guarded(name: str, work: Callable[[], object]) -> object:
    """Call `work`, and raise any error or exit from it as a `Problem`."""
    try:
        return work()
    except Problem:
        raise
    except (Exception, SystemExit) as error:
        raise Problem(f"{name} failed: {type(error).__name__}: {error}") from error


def _wait_for(context: Context, name: str, running: Future[object], cancellable: bool = False) -> object:
    """Return the future's result. Raise `Problem` if it fails or is interrupted."""
    if not ends_before(running, context.stop) or running.cancelled():
        if cancellable:
            running.cancel()
        raise Problem(f"{name} was interrupted, and its outcome is unknown.")
    return _call_guarded(name, running.result)

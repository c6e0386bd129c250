"""Turns a typed function into a tool. Its docstring is the description, and its signature the schema."""

from __future__ import annotations

import contextlib
import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from paneldeck.panels.errors import Problem
from paneldeck.panels.panel import Panel
from paneldeck.tools.context import Context

Outcome = str | Panel | None
F = TypeVar("F", bound=Callable[..., Outcome])
# "arranges" is a tool that only moves panels about. Its results hold figures that differ every time.
Effect = Literal["reads", "arranges", "edits", "runs", "reaches out", "delegates"]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    group: str
    run: Callable[[Context, Mapping[str, Any]], Outcome]
    effect: Effect
    judged: bool = False  # whether a use can change anything is for the gate to say, case by case
    lists_groups: bool = False  # its description ends with the groups that are off, and without any it is left out
    alias: str = ""  # what rules and hooks call it, where its name had to be cut or changed

    @property
    def full_name(self) -> str:
        return self.alias or self.name

    @property
    def writes(self) -> bool:
        """Whether a read-only agent must go without it."""
        return self.effect not in ("reads", "arranges", "delegates") and not self.judged


def tool(group: str, effect: Effect, judged: bool = False, lists_groups: bool = False) -> Callable[[F], F]:
    """Marks a function as a tool, and leaves it to be called as it is too."""

    def declare(function: F) -> F:
        vars(function)["tool"] = replace(tool_of(function, group, effect), judged=judged, lists_groups=lists_groups)
        return function

    return declare


def tool_of(function: Callable[..., Outcome], group: str, effect: Effect) -> Tool:
    hints, name = typing.get_type_hints(function, include_extras=True), function.__name__
    parameters = list(inspect.signature(function).parameters.values())[1:]
    kinds = {parameter.name: hints[parameter.name] for parameter in parameters}
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    usage = f"{name}({', '.join(key if key in required else key + '?' for key in kinds)})"

    def run(context: Context, arguments: Mapping[str, Any]) -> Outcome:
        given = {key: value for key, value in arguments.items() if value is not None}
        faults = [f"{key} is not an argument" for key in given if key not in kinds]
        faults += [f"{key} is missing" for key in required if key not in given]
        for key in given.keys() & kinds.keys():
            try:
                given[key] = _converted(given[key], kinds[key])
            except msgspec.ValidationError:
                faults.append(f"{key} must be {json.dumps(_schema(kinds[key]))}")
        if faults:
            raise Problem(f"Bad arguments: {'; '.join(faults)}. Call it as {usage}.")
        return function(context, **given)

    schema: dict[str, Any] = {"type": "object", "properties": {key: _schema(kind) for key, kind in kinds.items()}}
    description = " ".join((function.__doc__ or "").split())
    return Tool(name, description, schema | ({"required": required} if required else {}), group, run, effect)


def _bare(kind: Any) -> Any:
    """The type without its `| None` and its annotations."""
    wrapped = typing.get_origin(kind) in (types.UnionType, typing.Union, Annotated)
    return _bare(typing.get_args(kind)[0]) if wrapped else kind


def _schema(kind: Any) -> dict[str, Any]:
    """Leaves out `null`, which costs tokens, and gives each choice a type, which some servers insist on."""
    whole = msgspec.json.schema(kind)
    schema: dict[str, Any] = whole.pop("anyOf", [{}])[0] | whole
    return {"type": "string"} | schema if "enum" in schema else schema


def _converted(value: Any, kind: Any) -> Any:
    """Forgives what models often do: a number as a string, a list as JSON text, one item for a list."""
    kind = _bare(kind)
    origin = typing.get_origin(kind)
    if origin in (list, dict) and isinstance(value, str) and value[:1] in ("[", "{"):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if origin is list:
        return [_converted(item, typing.get_args(kind)[0]) for item in (value if isinstance(value, list) else [value])]
    return str(value) if kind is str and type(value) is int else msgspec.convert(value, kind, strict=False)

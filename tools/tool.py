"""Turns a typed function into a tool. Its docstring is the description, and its signature the schema."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
import pkgutil
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec

import paneldeck.tools
from paneldeck.panels.errors import Problem
from paneldeck.panels.panel import Panel
from paneldeck.tools.context import Context

Outcome = str | Panel | None
F = TypeVar("F", bound=Callable[..., Outcome])
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    group: str
    run: Callable[[Context, Mapping[str, Any]], Outcome]
    writes: bool = False  # a read-only agent never gets it


_REGISTRY: dict[str, Tool] = {}


def tool(group: str, writes: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        made = tool_of(function, group, writes)
        _REGISTRY[made.name] = made
        return function

    return register


def built_in() -> list[Tool]:
    for module in pkgutil.iter_modules(paneldeck.tools.__path__):
        importlib.import_module(f"paneldeck.tools.{module.name}")
    return sorted(_REGISTRY.values(), key=lambda made: (made.group != "core", made.group, made.name))


def tool_of(function: Callable[..., Outcome], group: str, writes: bool = False) -> Tool:
    hints, name = typing.get_type_hints(function), function.__name__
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
    return Tool(name, description, schema | ({"required": required} if required else {}), group, run, writes)


def _bare(kind: Any) -> Any:
    return typing.get_args(kind)[0] if typing.get_origin(kind) in (types.UnionType, typing.Union) else kind


def _schema(kind: Any) -> dict[str, Any]:
    kind = _bare(kind)
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return {"type": "string", "enum": list(inner)}
    if origin is list:
        return {"type": "array", "items": _schema(inner[0])}
    return {"type": "object" if origin is dict else _JSON_TYPES[kind]}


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

"""Turns a typed function into a tool. Its docstring is the description, and its signature the schema."""

from __future__ import annotations

import contextlib
import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel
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
    return tool_like(function, list(inspect.signature(function).parameters.values())[1:], function, group, effect)


def tool_like(
    function: Callable[..., object],
    parameters: Sequence[inspect.Parameter],
    call: Callable[..., Outcome],
    group: str,
    effect: Effect,
) -> Tool:
    """A tool that is described by `function`, and run by `call` with the context and the arguments."""
    hints, name = typing.get_type_hints(function, include_extras=True), function.__name__
    kinds = {parameter.name: hints[parameter.name] for parameter in parameters}
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    required = [key for key in kinds if key not in defaults]
    nullable = [key for key in required if types.NoneType in typing.get_args(kinds[key])]
    usage = f"{name}({', '.join(key if key in required else key + '?' for key in kinds)})"

    def run(context: Context, arguments: Mapping[str, Any]) -> Outcome:
        given = {key: value for key, value in arguments.items() if value is not None or key in nullable}
        faults = [f"{key} is not an argument" for key in given if key not in kinds]
        faults += [f"{key} is missing" for key in required if key not in given]
        for key in given.keys() & kinds.keys():
            try:
                given[key] = None if given[key] is None else _converted(given[key], kinds[key])
            except msgspec.ValidationError:
                faults.append(f"{key} must be {json.dumps(_schema(kinds[key]))}")
        if faults:
            raise Problem(f"Bad arguments: {'; '.join(faults)}. Call it as {usage}.")
        context.meant = name, defaults | given
        return call(context, **given)

    schema: dict[str, Any] = {"type": "object", "properties": {key: _schema(kind) for key, kind in kinds.items()}}
    if shared := {k: v for each in schema["properties"].values() for k, v in each.pop("$defs", {}).items()}:
        schema["$defs"] = shared  # references start from the top
    description = " ".join((function.__doc__ or "").split())
    return Tool(name, description, schema | ({"required": required} if required else {}), group, run, effect)


def _bare(kind: Any) -> Any:
    """The type without its `| None` and its annotations."""
    origin, members = typing.get_origin(kind), [each for each in typing.get_args(kind) if each is not types.NoneType]
    wrapped = origin is Annotated or (origin in (types.UnionType, typing.Union) and len(members) == 1)
    return _bare(members[0]) if wrapped else kind


def _schema_of_path(kind: type) -> dict[str, Any]:
    if kind is not Path:
        raise NotImplementedError
    return {"type": "string"}


def _schema(kind: Any) -> dict[str, Any]:
    """Leaves out `null`, which costs tokens, and gives each choice a type, which some servers insist on."""
    whole = msgspec.json.schema(kind, schema_hook=_schema_of_path)
    options = [each for each in whole.pop("anyOf", [{}]) if each != {"type": "null"}]
    schema: dict[str, Any] = (options[0] if len(options) == 1 else {"anyOf": options}) | whole
    if notes := [note for note in getattr(kind, "__metadata__", ()) if isinstance(note, str)]:
        schema["description"] = " ".join(notes)
    textual = "enum" in schema and all(isinstance(each, str) for each in schema["enum"])
    return {"type": "string"} | schema if textual else schema


def _converted(value: Any, kind: Any) -> Any:
    """Forgives what models often do: a number as a string, a list as JSON text, one item for a list."""
    if type(value) is kind:
        return value
    kind = _bare(kind)
    origin = typing.get_origin(kind)
    if origin in (list, dict) and isinstance(value, str) and value[:1] in ("[", "{"):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if origin is list and typing.get_args(kind):
        return [_converted(item, typing.get_args(kind)[0]) for item in (value if isinstance(value, list) else [value])]
    if kind is str and type(value) is int:
        return str(value)
    return msgspec.convert(value, kind, strict=False, dec_hook=lambda _, text: Path(text))

"""Reads the settings: flags, then the environment, then the project's config, then the user's.

A project's config can start programs, change the endpoint or loosen a limit only once its folder is trusted.
"""

from __future__ import annotations

import dataclasses
import difflib
import json
import os
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.callbacks import Callback
from paneldeck.workspace.config.files import object_in, place_of, text_of
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.settings import LIMITS, NO_MODEL, ModelSettings, Permissions, Settings, kind_of

PROJECT_FILE = ".paneldeck/config.toml"
MCP_FILE = ".mcp.json"
# The settings that a project's config may set before it is trusted.
HARMLESS = {"window", "budget", "threshold", "repack", "effort", "number_every_line", "theme", "mouse", "bell"}
FROM_ENVIRONMENT = (
    "model",
    "base_url",
    "window",
    "budget",
    "threshold",
    "repack",
    "effort",
    "approve",
    "max_steps",
    "max_cost",
    "theme",
)
_WINDOW_NAMES = ("context_window", "max_context_tokens", "context_window_tokens")  # aliases; the last one wins
_SETTING_NAMES = {field.name for field in dataclasses.fields(Settings)}
_MISPLACED = "it is below a [table], and so is read as part of that. Move it above the first one"
Layer = dict[str, Any]  # the settings from one source, by name


class BadSetting(Problem):
    """A flag or variable is wrong, as opposed to a file."""


@dataclass(frozen=True)
class Config:
    """The merged settings, with where they came from and what still waits for trust."""

    settings: Settings
    chosen: frozenset[str]  # the settings that a flag or a variable set, and max_cost wherever it was set
    withheld: tuple[str, ...]  # what the project asks for and does not get until it is trusted
    trusted: bool
    fingerprint: str  # of the project's files, so that trust ends when they change


@dataclass(frozen=True)
class _SettingError:
    name: str
    reason: str
    table: str = ""  # the name of a model's table, the number of a callback's, "permissions" or "tools"


def load_config(paths: Paths, flags: Mapping[str, object], prefix: str = "") -> Config:
    """Read and merge every source of settings. `prefix`, such as `--`, goes before a flag's name in an error."""
    user_path = paths.config / "config.toml"
    project_path = paths.root / PROJECT_FILE
    project_text = text_of(project_path)
    servers = text_of(paths.root / MCP_FILE)
    user = _parse_file(user_path, text_of(user_path))
    project = _parse_file(project_path, project_text) if project_path.parent != paths.config else {}
    for layer in (user, project):  # permissions have a trust of their own, and a deny needs none
        layer.pop("permissions", None)

    risky = {name: value for name, value in project.items() if name not in HARMLESS}
    fingerprint = Grants.fingerprint(json.dumps([risky, servers], sort_keys=True))
    trusted = Grants(paths.project).has("trust", fingerprint)
    withheld = [] if trusted else [f"{name} = {json.dumps(value)}" for name, value in risky.items()]
    project = {name: value for name, value in project.items() if trusted or name in HARMLESS}

    from_environment = _environment_layer()
    from_flags = _flags_layer(flags, prefix)
    merged: Layer = {}
    for layer in (user, project, from_environment, from_flags):
        merged = _merge(merged, layer)
    settings = msgspec.convert(merged, Settings, strict=False)
    chosen = {*from_environment, *from_flags}
    if "max_cost" in merged:
        chosen.add("max_cost")
    return Config(settings, frozenset(chosen), tuple(withheld), trusted, fingerprint)


def _environment_layer() -> Layer:
    values = {name: os.environ.get(f"PANELDECK_{name.upper()}") for name in FROM_ENVIRONMENT}
    layer = {name: value for name, value in values.items() if value}
    if error := _first_error(layer):
        raise BadSetting(f"PANELDECK_{error.name.upper()}: {error.reason}.")
    return layer


def _flags_layer(flags: Mapping[str, object], prefix: str) -> Layer:
    layer = _normalized({name: value for name, value in flags.items() if value is not None})
    if error := _first_error(layer):
        name = error.name.replace("_", "-") if prefix else error.name
        raise BadSetting(f"{prefix}{name}: {error.reason}.")
    return layer


def with_setting(settings: Settings, name: str, value: object) -> Settings:
    """Return the settings with one of them changed. Raise `BadSetting` if the value is wrong."""
    layer = {name: _normalized({name: value})[name]}
    if error := _first_error(layer):
        raise BadSetting(f"{name}: {error.reason}.")
    converted = getattr(msgspec.convert(layer, Settings, strict=False), name)
    return dataclasses.replace(settings, **{name: converted})


def _merge(lower: Layer, upper: Layer) -> Layer:
    """Lay one layer over another. Tables are merged and lists are joined; for anything else the upper layer wins."""
    merged = lower | upper
    if "model" in upper and "model" in lower and upper["model"].split(":")[0] != lower["model"].split(":")[0]:
        merged["base_url"] = upper.get("base_url")  # the lower one's address is for another kind of server
    for name in ("models", "tools"):
        merged[name] = lower.get(name, {}) | upper.get(name, {})
    for name in ("callbacks", "allow_commands", "allow_secrets", "add_dirs", "sandbox_writable", "snapshot_exclude"):
        merged[name] = [*lower.get(name, ()), *upper.get(name, ())]
    return merged


def size_in(text: str) -> int | None:
    """Parse a number of tokens, as in 30000, 30,000, 30k or 1.5M. Return None if the text is no such number."""
    if match := re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]{1,3})?) ?([km])", text, re.IGNORECASE):
        unit = 1_000 if match[2] in "kK" else 10**6
        return round(float(match[1]) * unit)
    if re.fullmatch(r"[0-9]{1,9}|[0-9]{1,3}([,_][0-9]{3}){1,2}", text):
        return int(re.sub("[,_]", "", text))
    return None


def _normalized(layer: Layer) -> Layer:
    """Return the layer with each setting under its own name, and with sizes such as 30k as numbers."""
    layer = {name.replace("-", "_"): value for name, value in layer.items()}
    windows = [layer.pop(name) for name in _WINDOW_NAMES if name in layer]
    for name in LIMITS:
        if isinstance(layer.get(name), str):
            layer[name] = size_in(layer[name]) or layer[name]
    models = layer.get("models")
    if isinstance(models, dict):
        layer["models"] = {spec: _normalized(own) if isinstance(own, dict) else own for spec, own in models.items()}
    if windows:
        return {"window": windows[-1]} | layer
    return layer


def _parse_file(path: Path, text: str) -> Layer:
    """Parse and check a config file. Raise `Problem`, naming the line, for a wrong setting or rule."""
    layer = _normalized(object_in(path, text))
    if error := _first_error(layer):
        raise Problem(f"{path}, line {_line_of(error.name, text, error.table)}: {error.name}: {error.reason}.")
    for verdict, rules in layer.get("permissions", {}).items():
        for rule in rules:
            Rule.of(verdict, rule, place_of(path, text, "permissions", verdict, rule), path.parent, strict=True)
    return layer


def _line_of(name: str, text: str, table: str) -> int:
    """Return the number of the line that sets `name`. `table` is as in `_SettingError`."""
    callback_starts = [match.start() for match in re.finditer(r"\[\[\s*callbacks", text)]
    if table.isdigit() and int(table) < len(callback_starts):
        start = callback_starts[int(table)]
    else:
        start = max(0, text.find(table))
    names = "|".join(("window", *_WINDOW_NAMES)) if name == "window" else re.escape(name).replace("_", "[-_]")
    match = re.compile(rf"^[ \t\[\"']*({names})\b", re.MULTILINE).search(text, start)
    return text.count("\n", 0, match.start() if match else start) + 1


def _first_error(layer: Layer) -> _SettingError | None:
    """Return the first setting that is wrong, or None if all are right."""
    if error := _setting_among_tools(layer.get("tools")):
        return error
    for table_name, table, kind in _tables_in(layer):
        if error := _unknown_setting(table_name, table, kind) or _wrong_value(table_name, table, kind):
            return error
    for name in ("model", "child_model"):
        try:
            if layer.get(name, NO_MODEL) != NO_MODEL:
                kind_of(layer[name])
        except Problem as problem:
            return _SettingError(name, str(problem).rstrip("."))
    return None


def _tables_in(layer: Layer) -> list[tuple[str, Any, type]]:
    """Return the name, content and dataclass of each table in the layer. The layer itself comes last."""
    tables: list[tuple[str, Any, type]] = []
    if isinstance(layer.get("models"), dict):
        tables += [(spec, table, ModelSettings) for spec, table in layer["models"].items()]
    if isinstance(layer.get("callbacks"), list):
        tables += [(str(number), table, Callback) for number, table in enumerate(layer["callbacks"])]
    if "permissions" in layer:
        tables.append(("permissions", layer["permissions"], Permissions))
    tables.append(("", layer, Settings))
    return tables


def _unknown_setting(table_name: str, table: Any, kind: type) -> _SettingError | None:
    if not isinstance(table, dict):
        return None
    known = [field.name for field in dataclasses.fields(kind)]
    for name in table:
        if name in known:
            continue
        if name in _SETTING_NAMES:
            return _SettingError(name, _MISPLACED, table_name)
        similar = difflib.get_close_matches(name, known, 1)
        hint = f" (did you mean {similar[0]}?)" if similar else ""
        return _SettingError(name, f"there is no such setting{hint}", table_name)
    return None


def _setting_among_tools(tools: object) -> _SettingError | None:
    """Find a setting below `[tools]` that stops the start. One that is true or false is named as an unknown group."""
    if not isinstance(tools, dict):
        return None
    for name, value in tools.items():
        if name in _SETTING_NAMES and not isinstance(value, bool):
            return _SettingError(name, _MISPLACED, "tools")
    return None


def _wrong_value(table_name: str, table: Any, kind: type) -> _SettingError | None:
    try:
        msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$.")
        name = re.split(r"\W", place)[0] or {Callback: "callbacks", Permissions: "permissions"}.get(kind, "models")
        if "enum" in reason:
            choices = re.findall(r"'(\w+)'", str(typing.get_type_hints(kind)[name]))
            reason = "choose from " + ", ".join(choices)
        return _SettingError(name, reason.replace(" | null", "").replace("`", ""), table_name)
    return None

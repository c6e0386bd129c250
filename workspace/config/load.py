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
from paneldeck.panels.base.text import split_lines
from paneldeck.panels.callbacks import Callback
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.workspace.config.files import MAX_BYTES, object_in, place_of, text_of
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.settings import LIMITS, NO_MODEL, ModelSettings, Permissions, Settings, kind_of

PROJECT_FILE, MCP_FILE = ".paneldeck/config.toml", ".mcp.json"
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
_WINDOW_NAMES = ("context_window", "max_context_tokens", "context_window_tokens")  # the last has the most say
Layer = dict[str, Any]


class BadSetting(Problem):
    """A flag or variable is wrong, as opposed to a file."""


@dataclass(frozen=True)
class Config:
    settings: Settings
    chosen: frozenset[str]  # the settings that a flag or a variable gave, and max_cost wherever it was set
    withheld: tuple[str, ...]  # what the project asks for and does not get until it is trusted
    trusted: bool
    fingerprint: str  # of the project's files, so that trust ends when they change


def load_config(paths: Paths, flags: Mapping[str, object], prefix: str = "") -> Config:
    """`prefix` goes before a flag's name in a complaint."""
    project_path = paths.root / PROJECT_FILE
    project_text, servers = text_of(project_path), text_of(paths.root / MCP_FILE)
    user = _file(paths.config / "config.toml", text_of(paths.config / "config.toml"))
    project = _file(project_path, project_text) if project_path.parent != paths.config else {}
    for own in (user, project):  # they have a trust of their own, and a deny needs none
        own.pop("permissions", None)
    risky = {name: value for name, value in project.items() if name not in HARMLESS}
    fingerprint = Grants.fingerprint(json.dumps([risky, servers], sort_keys=True))
    trusted = Grants(paths.project).has("trust", fingerprint)
    withheld = [] if trusted else [f"{name} = {json.dumps(value)}" for name, value in risky.items()]
    project = {name: value for name, value in project.items() if trusted or name in HARMLESS}
    variables = {name: value for name in FROM_ENVIRONMENT if (value := os.environ.get(f"PANELDECK_{name.upper()}"))}
    given = _aliased({name: value for name, value in flags.items() if value is not None})
    if fault := _fault(variables):
        raise BadSetting(f"PANELDECK_{fault[0].upper()}: {fault[1]}.")
    if fault := _fault(given):
        raise BadSetting(f"{prefix}{fault[0].replace('_', '-') if prefix else fault[0]}: {fault[1]}.")
    merged: Layer = {}
    for layer in (user, project, variables, given):
        merged = _over(merged, layer)
    settings = msgspec.convert(merged, Settings, strict=False)
    chosen = frozenset({*variables, *given, *merged.keys() & {"max_cost"}})
    return Config(settings, chosen, tuple(withheld), trusted, fingerprint)


def with_setting(settings: Settings, name: str, value: object) -> Settings:
    value = _aliased({name: value})[name]
    if fault := _fault({name: value}):
        raise BadSetting(f"{name}: {fault[1]}.")
    return dataclasses.replace(
        settings, **{name: getattr(msgspec.convert({name: value}, Settings, strict=False), name)}
    )


def _over(lower: Layer, upper: Layer) -> Layer:
    merged = lower | upper
    if "model" in upper and "model" in lower and upper["model"].split(":")[0] != lower["model"].split(":")[0]:
        merged["base_url"] = upper.get("base_url")  # the lower one's address is for another kind of server
    for name in ("models", "tools"):
        merged[name] = lower.get(name, {}) | upper.get(name, {})
    for name in ("callbacks", "allow_commands", "allow_secrets", "sandbox_writable", "snapshot_exclude"):
        merged[name] = [*lower.get(name, ()), *upper.get(name, ())]
    return merged


def size_in(text: str) -> int | None:
    """A number of tokens, as in 30000, 30,000, 30k or 1.5M."""
    if match := re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]{1,3})?) ?([km])", text, re.IGNORECASE):
        return round(float(match[1]) * (1_000 if match[2] in "kK" else 10**6))
    return int(re.sub("[,_]", "", text)) if re.fullmatch(r"[0-9]{1,9}|[0-9]{1,3}([,_][0-9]{3}){1,2}", text) else None


def _aliased(layer: Layer) -> Layer:
    layer = {name.replace("-", "_"): value for name, value in layer.items()}
    windows = [layer.pop(name) for name in _WINDOW_NAMES if name in layer]
    for name in LIMITS:
        if isinstance(layer.get(name), str) and (size := size_in(layer[name])):
            layer[name] = size
    if isinstance(models := layer.get("models"), dict):
        layer["models"] = {spec: _aliased(own) if isinstance(own, dict) else own for spec, own in models.items()}
    return {"window": windows[-1]} | layer if windows else layer


def _file(path: Path, text: str) -> Layer:
    layer = _aliased(object_in(path, text))
    if fault := _fault(layer):
        name, reason, nth = fault
        raise Problem(f"{path}, line {_line_of(name, text, nth)}: {name}: {reason}.")
    for verdict, rules in layer.get("permissions", {}).items():
        for rule in rules:
            Rule.of(verdict, rule, place_of(path, text, "permissions", verdict, rule), path.parent, strict=True)
    return layer


def _line_of(name: str, text: str, within: str) -> int:
    """`within` is the name of a model's table, or the number of a callback's."""
    tables = [match.start() for match in re.finditer(r"\[\[\s*callbacks", text)]
    start = tables[int(within)] if within.isdigit() and int(within) < len(tables) else max(0, text.find(within))
    names = "|".join(("window", *_WINDOW_NAMES)) if name == "window" else re.escape(name).replace("_", "[-_]")
    match = re.compile(rf"^[ \t\[\"']*({names})\b", re.MULTILINE).search(text, start)
    return text.count("\n", 0, match.start() if match else start) + 1


def _fault(layer: Layer) -> tuple[str, str, str] | None:
    """The first setting that is wrong, what is wrong with it, and the table that it is in."""
    models, callbacks = layer.get("models"), layer.get("callbacks")
    tables: list[tuple[str, Any, type]] = (
        [(spec, own, ModelSettings) for spec, own in models.items()] if isinstance(models, dict) else []
    )
    tables += [(str(n), own, Callback) for n, own in enumerate(callbacks)] if isinstance(callbacks, list) else []
    tables += [("permissions", layer["permissions"], Permissions)] if "permissions" in layer else []
    for within, table, kind in (*tables, ("", layer, Settings)):
        known = [field.name for field in dataclasses.fields(kind)]
        for name in [name for name in table if name not in known] if isinstance(table, dict) else []:
            like = difflib.get_close_matches(name, known, 1)
            return name, "there is no such setting" + (f" (did you mean {like[0]}?)" if like else ""), within
        try:
            msgspec.convert(table, kind, strict=False)
        except msgspec.ValidationError as error:
            reason, _, place = str(error).partition(" - at `$.")
            name = re.split(r"\W", place)[0] or {Callback: "callbacks", Permissions: "permissions"}.get(kind, "models")
            if "enum" in reason:
                reason = "choose from " + ", ".join(re.findall(r"'(\w+)'", str(typing.get_type_hints(kind)[name])))
            return name, reason.replace(" | null", "").replace("`", ""), within
    for name in ("model", "child_model"):
        try:
            if layer.get(name, NO_MODEL) != NO_MODEL:
                kind_of(layer[name])
        except Problem as problem:
            return name, str(problem).rstrip("."), ""
    return None


def remember_model(paths: Paths, model: str, base_url: str | None) -> str | None:
    """Writes the choice into the user's config, and keeps all else there. Gives an address that a new one replaced."""
    import tomlkit

    path = paths.config / "config.toml"
    old = decode(disk.read(path, str(path), MAX_BYTES) if path.exists() else b"", str(path))
    document = tomlkit.parse("".join(f"{line}\n" for line in split_lines(old.text)))
    key = "base-url" if "base-url" in document else "base_url"
    replaced = document.get(key) if base_url else None
    document.update({"model": model, key: base_url} if base_url else {"model": model})
    ending = "\r\n" if "\r\n" in old.text else "\n"
    try:
        data = old.bom + old.encode(tomlkit.dumps(document).replace("\n", ending))
    except UnicodeEncodeError:
        raise Problem(f"The model was not saved: {path} is in {old.encoding}, which cannot spell it.") from None
    disk.write(path.resolve(), data, str(path), mode=0o600)
    return str(replaced) if replaced not in (None, base_url) else None

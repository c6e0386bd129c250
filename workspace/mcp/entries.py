"""Which MCP servers are set up: in our own files, and in those of Claude Code, Cursor and Codex.

The person's own start at once. A project's wait for their trust.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import plural
from paneldeck.panels.sources.files.setup_files import Found
from paneldeck.workspace.config.files import MAX_BYTES, member, object_in, place_of, plain_key, text_of
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.load import MCP_FILE, Config
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.policy import TRUSTED_ITEMS, Waiting, files_of
from paneldeck.workspace.config.settings import Amount


@dataclass(frozen=True)
class Entry:
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    type: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    disabled: bool = False
    enabled: bool = True
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()
    bearer_token_env_var: str = ""
    env_http_headers: dict[str, str] = field(default_factory=dict)
    startup_timeout_sec: Amount = 60
    tool_timeout_sec: Amount = 300
    folder: str = ""  # that it runs in, and that `cwd` starts from

    def offers(self, tool: str) -> bool:
        return tool not in self.disabled_tools and (self.enabled_tools is None or tool in self.enabled_tools)


_FIELDS = {plain_key(each.name): each.name for each in fields(Entry) if each.name != "folder"}
_FIELDS |= {"httpheaders": "headers", "serverurl": "url", "httpurl": "url", "transport": "type"}
_UNTRUSTED, _SWITCHED_OFF = "waiting for /trust", "disabled by disabledMcpjsonServers"
_NEEDLESS = ("envvars", "description", "name", "note")  # a server gets the whole environment anyway


@dataclass
class Setup:
    entries: dict[str, Entry] = field(default_factory=dict)
    sources: dict[str, Path] = field(default_factory=dict)
    idle: dict[str, str] = field(default_factory=dict)  # why each of the other servers is not started
    waiting: list[Waiting] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)

    @property
    def untrusted(self) -> set[str]:
        return {name for name, why in self.idle.items() if why == _UNTRUSTED}


def servers_in(data: dict[str, Any]) -> object:
    """Under `mcpServers`, `mcp_servers` or `servers`, or else at the top."""
    return member(data, "mcpServers", member(data, "servers", {k: v for k, v in data.items() if k[:1] != "$"}))


def entry_of(given: object, folder: Path) -> tuple[Entry, list[str]]:
    """Also gives the fields that have no effect."""

    def text(value: object) -> object:
        return json.dumps(value) if isinstance(value, int | float) else value

    if not isinstance(given, dict):
        raise Problem("it must be an object with a command or a url")
    known = {_FIELDS[plain_key(key)]: value for key, value in given.items() if plain_key(key) in _FIELDS}
    known = {name: value for name, value in known.items() if value is not None}
    known |= {"args": list(map(text, known["args"]))} if isinstance(known.get("args"), list) else {}
    known |= {"env": {k: text(v) for k, v in known["env"].items()}} if isinstance(known.get("env"), dict) else {}
    try:
        entry = msgspec.convert(known | {"folder": str(folder)}, Entry, strict=False)
    except msgspec.ValidationError as error:
        raise Problem(str(error).replace("`$.", "").replace("`", "")) from None
    if not (entry.command or entry.url or entry.disabled or not entry.enabled):
        raise Problem("it has neither a command nor a url")
    return entry, [key for key in given if plain_key(key) not in (*_FIELDS, *_NEEDLESS)]


def _files(paths: Paths, other_agents: bool) -> dict[Path, Path | None]:
    """The first to name a server wins. Each comes with its project's folder, or None if it is the person's own."""
    home, names = (
        Path(os.path.expanduser("~")),
        [MCP_FILE, *([".cursor/mcp.json", ".codex/config.toml"] if other_agents else [])],
    )
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex") / "config.toml"
    theirs = dict.fromkeys([home / ".claude.json", home / ".cursor/mcp.json", codex] if other_agents else [])
    project = {level / name: level for level in reversed(paths.levels) for name in names if level / name not in theirs}
    return {paths.config / "mcp.json": None, **project, **theirs}


def _listed(path: Path, text: str, paths: Paths) -> object:
    if path.name == ".claude.json":  # it holds much else, and a part for each project
        data = object_in(path, text) if '"mcpServers"' in text else {}
        projects = data.get("projects") if isinstance(data.get("projects"), dict) else {}
        parts = [data, *(projects.get(str(level)) for level in paths.levels)]  # type: ignore[union-attr]
        tables = (part.get("mcpServers") for part in parts if isinstance(part, dict))
        return {name: entry for table in tables if isinstance(table, dict) for name, entry in table.items()}
    data = object_in(path, text)
    return member(data, "mcpServers", {}) if path.suffix == ".toml" else servers_in(data)


def _trusted_whole(path: Path, text: str, paths: Paths, config: Config) -> bool:
    """Trust in a folder's fingerprint covers only the servers that plain JSON under `mcpServers` gives."""
    try:
        return config.trusted and path == paths.root / MCP_FILE and "mcpServers" in json.loads(text)
    except ValueError:
        return False


def load_setup(paths: Paths, config: Config) -> Setup:
    setup, trusted = Setup(), set(Grants(paths.project).all().get(TRUSTED_ITEMS, ()))
    setup.idle = dict.fromkeys(_switched_off(paths, config), _SWITCHED_OFF)
    for path, folder in _files(paths, config.settings.other_agents).items():
        if os.path.lexists(path):
            try:
                text = text_of(path, MAX_BYTES * 50)
                if not isinstance(listed := _listed(path, text, paths), dict):
                    raise Problem(f"{place_of(path, text, 'servers')}: the servers must be an object, by their names.")
            except Problem as problem:
                setup.found.append(Found("mcp", path, "skipped", str(problem)))
                continue
            free = folder is None or _trusted_whole(path, text, paths, config)
            _take(setup, path, text, listed, folder or paths.root, None if free else trusted)
    setup.idle = {name: why for name, why in setup.idle.items() if why != _SWITCHED_OFF or name in setup.sources}
    return setup


def _switched_off(paths: Paths, config: Config) -> Iterator[str]:
    """The servers of `.mcp.json` that the person has turned off in Claude Code. A broken file is named elsewhere."""
    for path in (path for path in files_of(paths, config.settings) if path.suffix == ".json"):
        with contextlib.suppress(Problem, TypeError):
            yield from map(str, member(object_in(path, text_of(path)), "disabledMcpjsonServers", ()))


def _take(setup: Setup, path: Path, text: str, listed: dict[str, Any], folder: Path, trusted: set[str] | None) -> None:
    notes, waiting = [plural(len(listed), "server")], len(setup.waiting)
    for name, given in listed.items():
        item = Waiting(path, f"{name} = {json.dumps(given, default=str)}")
        try:
            entry, unused = entry_of(given, folder)
        except Problem as problem:
            setup.found.append(
                Found("mcp", path, "skipped", f"{place_of(path, text, name)}: server {name}: {problem}.")
            )
            continue
        notes += [f"{name} ignores {', '.join(unused)}"] if unused else []
        if name in setup.sources:
            notes.append(f"{name} is taken from {setup.sources[name]}")
        elif path.name == MCP_FILE and setup.idle.get(name) == _SWITCHED_OFF:
            setup.sources[name] = path
        elif trusted is not None and item.mark not in trusted:
            setup.idle[name] = "disabled" if entry.disabled or not entry.enabled else _UNTRUSTED
            setup.waiting += [] if entry.disabled or not entry.enabled else [item]
        elif entry.disabled or not entry.enabled:
            setup.idle[name], setup.sources[name] = "disabled", path
        else:
            setup.idle.pop(name, None)
            setup.entries[name], setup.sources[name] = entry, path
    notes += ["nothing but mcp_servers is read"] if path.suffix == ".toml" else []
    if listed or path.name != ".claude.json":
        setup.found.append(
            Found("mcp", path, "waiting" if len(setup.waiting) > waiting else "loaded", "; ".join(notes))
        )

"""Which MCP servers are set up: in our own files, and in those of Claude Code, Cursor and Codex.

The user's own servers start at once. A project's servers wait until the user trusts them.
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
from paneldeck.panels.sources.files.claude_folders import claude_json
from paneldeck.panels.sources.files.setup_files import Found, codex_home
from paneldeck.workspace.config.files import MAX_BYTES, as_list, member, object_in, place_of, plain_key, text_of
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.load import MCP_FILE, Config
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.policy import TRUSTED_ITEMS, Waiting, files_of
from paneldeck.workspace.config.settings import Amount


@dataclass(frozen=True)
class Entry:
    """One server's settings: a command to run or a URL to connect to, and which of its tools to use."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    env_file: str = ""  # holds more variables, which `env` overrides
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
    folder: str = ""  # where the server runs, and what `cwd` is relative to

    def offers(self, tool: str) -> bool:
        """Tell whether the entry lets the model use this tool."""
        return tool not in self.disabled_tools and (self.enabled_tools is None or tool in self.enabled_tools)


# The field of `Entry` for each key in a file, as `plain_key` normalizes it. Other agents have their own names for some.
_FIELDS = {plain_key(each.name): each.name for each in fields(Entry) if each.name != "folder"}
_FIELDS |= {"httpheaders": "headers", "serverurl": "url", "httpurl": "url", "transport": "type"}
# Keys that are ignored without a note. A server gets the whole environment anyway.
_SILENTLY_IGNORED = ("envvars", "description", "name", "note")
_MAX_FILE_BYTES = MAX_BYTES * 50
# Two of the reasons in `Setup.idle`.
_UNTRUSTED = "waiting for /trust"
_SWITCHED_OFF = "disabled by disabledMcpjsonServers"


@dataclass
class Setup:
    """The servers that the files set up, and what became of each."""

    entries: dict[str, Entry] = field(default_factory=dict)  # the servers to start, by name
    sources: dict[str, Path] = field(default_factory=dict)  # the file that each name is taken from
    idle: dict[str, str] = field(default_factory=dict)  # why each of the other servers is not started
    waiting: list[Waiting] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)

    @property
    def untrusted(self) -> set[str]:
        return {name for name, why in self.idle.items() if why == _UNTRUSTED}


def servers_in(data: dict[str, Any]) -> object:
    """Return a file's table of servers: under `mcpServers`, `mcp_servers` or `servers`, or else at the top level."""
    top_level = {key: value for key, value in data.items() if not key.startswith("$")}
    return member(data, "mcpServers", member(data, "servers", top_level))


def entry_of(given: object, folder: Path) -> tuple[Entry, list[str]]:
    """Parse one server's settings. Return its entry, and the keys that have no effect."""
    if not isinstance(given, dict):
        raise Problem("it must be an object with a command or a url")
    known = {_FIELDS[plain_key(key)]: value for key, value in given.items() if plain_key(key) in _FIELDS}
    known = {name: value for name, value in known.items() if value is not None}
    if isinstance(known.get("args"), list):
        known["args"] = [_scalar_as_text(argument) for argument in known["args"]]
    if isinstance(known.get("env"), dict):
        known["env"] = {name: _scalar_as_text(value) for name, value in known["env"].items()}
    try:
        entry = msgspec.convert(known | {"folder": str(folder)}, Entry, strict=False)
    except msgspec.ValidationError as error:
        raise Problem(str(error).replace("`$.", "").replace("`", "")) from None
    if not (entry.command or entry.url or _is_disabled(entry)):
        raise Problem("it has neither a command nor a url")
    heeded = {*_FIELDS, *_SILENTLY_IGNORED} - (set() if entry.command else {"envfile"})
    return entry, [key for key, value in given.items() if plain_key(key) not in heeded and value not in (None, [], {})]


def _scalar_as_text(value: object) -> object:
    """Serialize a number or a boolean as JSON, and return any other value unchanged."""
    return json.dumps(value) if isinstance(value, int | float) else value


def _is_disabled(entry: Entry) -> bool:
    return entry.disabled or not entry.enabled


def _files(paths: Paths, other_agents: bool) -> dict[Path, Path | None]:
    """Return the files that may list servers, in order: the first to name a server wins.

    Each maps to its folder in the project, or to None if it is the user's own.
    """
    project_names = [MCP_FILE]
    user_files: list[Path] = []
    if other_agents:
        home = Path(os.path.expanduser("~"))
        project_names += [".cursor/mcp.json", ".codex/config.toml"]
        user_files = [claude_json(), home / ".cursor/mcp.json", codex_home() / "config.toml"]
    project_files = {
        level / name: level
        for level in reversed(paths.levels)
        for name in project_names
        if level / name not in user_files
    }
    return {paths.config / "mcp.json": None, **project_files, **dict.fromkeys(user_files)}


def _server_table(path: Path, text: str, paths: Paths) -> dict[str, Any]:
    """Return the servers in a file, unparsed and by name."""
    if path.name == ".claude.json":
        return _claude_server_table(path, text, paths)
    data = object_in(path, text)
    table = member(data, "mcpServers", {}) if path.suffix == ".toml" else servers_in(data)
    if not isinstance(table, dict):
        raise Problem(f"{place_of(path, text, 'servers')}: the servers must be an object, by their names.")
    return table


def _claude_server_table(path: Path, text: str, paths: Paths) -> dict[str, Any]:
    """Return the global servers in `.claude.json`, and those in its section for this project. It holds much else."""
    if '"mcpServers"' not in text:
        return {}
    data = object_in(path, text)
    sections: list[object] = [data]
    projects = data.get("projects")
    if isinstance(projects, dict):
        sections += [projects.get(str(level)) for level in paths.levels]
    tables = (section.get("mcpServers") for section in sections if isinstance(section, dict))
    return {name: entry for table in tables if isinstance(table, dict) for name, entry in table.items()}


def _trusted_whole(path: Path, text: str, paths: Paths, config: Config) -> bool:
    """Tell whether trust in the folder's fingerprint covers this file's servers.

    It covers only those under `mcpServers` in the root's `.mcp.json`, and only if that is plain JSON.
    """
    try:
        return config.trusted and path == paths.root / MCP_FILE and "mcpServers" in json.loads(text)
    except ValueError:
        return False


def load_setup(paths: Paths, config: Config) -> Setup:
    """Read every file that lists servers. A broken file or entry is skipped, and reported in `found`."""
    trusted = set(Grants(paths.project).all().get(TRUSTED_ITEMS, ()))
    setup = Setup(idle=dict.fromkeys(_switched_off(paths, config), _SWITCHED_OFF))
    for path, folder in _files(paths, config.settings.other_agents).items():
        if not os.path.lexists(path):
            continue
        try:
            text = text_of(path, _MAX_FILE_BYTES)
            table = _server_table(path, text, paths)
        except Problem as problem:
            setup.found.append(Found("mcp", path, "skipped", str(problem)))
            continue
        all_trusted = folder is None or _trusted_whole(path, text, paths, config)
        _add_file(setup, path, text, table, folder or paths.root, None if all_trusted else trusted)
    setup.idle = {
        name: reason for name, reason in setup.idle.items() if reason != _SWITCHED_OFF or name in setup.sources
    }
    return setup


def _switched_off(paths: Paths, config: Config) -> Iterator[str]:
    """Yield the servers of `.mcp.json` that the user has turned off in Claude Code."""
    for path in files_of(paths, config.settings):
        if path.suffix == ".json":
            with contextlib.suppress(Problem):  # a broken file is reported elsewhere
                yield from map(str, as_list(member(object_in(path, text_of(path)), "disabledMcpjsonServers")))


def _add_file(
    setup: Setup, path: Path, text: str, table: dict[str, Any], folder: Path, trusted: set[str] | None
) -> None:
    """Add a file's servers to the setup. `trusted` holds the marks of trusted items, or is None if all are trusted."""
    notes = [plural(len(table), "server")]
    waiting_before = len(setup.waiting)
    for name, given in table.items():
        item = Waiting(path, f"{name} = {json.dumps(given, default=str)}")
        try:
            entry, unused = entry_of(given, folder)
        except Problem as problem:
            reason = f"{place_of(path, text, name)}: server {name}: {problem}."
            setup.found.append(Found("mcp", path, "skipped", reason))
            continue
        if name in setup.sources:
            notes.append(f"{name} is taken from {setup.sources[name]}")
        else:
            needs_trust = trusted is not None and item.mark not in trusted
            _add_server(setup, path, name, entry, item if needs_trust else None)
        if unused and setup.entries.get(name) is entry:
            reason = f"{place_of(path, text, name)}: server {name} ignores {', '.join(unused)}."
            setup.found.append(Found("mcp", path, "skipped", reason))
        elif unused:
            notes.append(f"{name} ignores {', '.join(unused)}")
    if path.suffix == ".toml":
        notes.append("nothing but mcp_servers is read")
    if table or path.name != ".claude.json":
        any_waiting = len(setup.waiting) > waiting_before
        setup.found.append(Found("mcp", path, "waiting" if any_waiting else "loaded", "; ".join(notes)))


def _add_server(setup: Setup, path: Path, name: str, entry: Entry, untrusted: Waiting | None) -> None:
    """Record a server as one to start, or as idle. An untrusted entry leaves its name free for a later file."""
    if path.name == MCP_FILE and setup.idle.get(name) == _SWITCHED_OFF:
        setup.sources[name] = path
    elif _is_disabled(entry):
        setup.idle[name] = "disabled"
        if untrusted is None:
            setup.sources[name] = path
    elif untrusted is not None:
        setup.idle[name] = _UNTRUSTED
        setup.waiting.append(untrusted)
    else:
        setup.idle.pop(name, None)
        setup.entries[name] = entry
        setup.sources[name] = path

"""`paneldeck mcp`: add, list, remove or log in to MCP servers."""

from __future__ import annotations

import argparse
import asyncio
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import visible
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.processes.guard import Guard
from paneldeck.workspace.cli.usage import DONE, Parser, WrongUsage, print_error
from paneldeck.workspace.config.files import object_in, plain_key, text_of, without_comments
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.load import MCP_FILE, load_config
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.policy import TRUSTED_ITEMS, Waiting
from paneldeck.workspace.mcp import entries
from paneldeck.workspace.project import Project

_SETTLE_SECONDS = 20  # how long to wait for the servers to connect
_USER_FILE = "mcp.json"


def make_parser() -> Parser:
    parser = Parser(
        prog="paneldeck mcp", description=__doc__, epilog="as in: paneldeck mcp add notes -- notes-server --stdio"
    )
    add = parser.add_argument
    add("action", nargs="?", choices=("list", "add", "remove", "login"), default="list", help="what to do (list)")
    add("name", nargs="?", help="the server's name")
    add("target", nargs="*", metavar="URL | -- COMMAND", help="for add, its address, or the command that starts it")
    add("--url", help="the same as the URL argument")
    add(
        "-e",
        "--env",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a variable for its command; can be repeated",
    )
    add(
        "-H",
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="a header for its address; can be repeated",
    )
    add("-t", "--transport", choices=("stdio", "http", "sse"), help="how to reach it (http for a URL)")
    add(
        "-s", "--scope", choices=("user", "project"), default="user", help=f"your mcp.json, or this folder's {MCP_FILE}"
    )
    add("--json", action="store_true", help="print the list as one JSON array")
    return parser


def _pairs(arguments: Sequence[str], separator: str) -> dict[str, str]:
    """Parse arguments such as NAME=VALUE. An error quotes only the start of one, which may hold a secret."""
    pairs = {}
    for argument in arguments:
        name, found, value = argument.partition(separator)
        if not found:
            start = argument.split()[0][:20] if argument.strip() else ""
            raise WrongUsage(f"Write NAME{separator}VALUE, not {start}….")
        pairs[name.strip()] = value.strip()
    return pairs


def _entry(options: argparse.Namespace, words: list[str]) -> dict[str, Any]:
    """Build a server's entry for mcp.json. `words` is its URL, or its command with the arguments."""
    if options.url or (len(words) == 1 and re.match(r"https?://", words[0])):
        given = {
            "type": options.transport or "http",
            "url": options.url or words[0],
            "headers": _pairs(options.header, ":"),
        }
    elif words:
        given = {"command": words[0], "args": words[1:], "env": _pairs(options.env, "=")}
    else:
        raise WrongUsage("Add the server's URL, or -- and the command that starts it.")
    if (options.env and "url" in given) or (options.header and "command" in given):
        raise WrongUsage("--env is for a command, and --header for a URL.")
    return {name: value for name, value in given.items() if value}


class _ServersFile:
    """A file of servers, to be changed. Everything else in it is kept."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = text_of(path)
        self._data = object_in(path, self._text) or {"mcpServers": {}}
        key = next((key for key in self._data if plain_key(key) in ("mcpservers", "servers")), None)
        servers = self._data[key] if key else self._data
        if not isinstance(servers, dict):
            raise Problem(f"{path}: the servers must be an object, by their names.")
        self.servers: dict[str, Any] = servers

    def save(self) -> None:
        path = self._path
        if without_comments(self._text) != self._text:
            raise Problem(f"{path} has comments, which would be lost. Edit it by hand.")
        text = json.dumps(self._data, indent=2, ensure_ascii=False) + "\n"
        disk.write(path.resolve(), text.encode(), str(path), mode=0o666 if path.name == MCP_FILE else 0o600)


async def states(project: Project) -> list[dict[str, object]]:
    """Connect to each server that may be started, and return every server's name, state and file."""
    try:
        project.connect()
        await project.servers.settle(_SETTLE_SECONDS)
        sources = project.mcp.sources
        return [
            {"name": name, "state": state, "file": str(sources[name]) if name in sources else None}
            for name, state in project.servers.states().items()
        ]
    finally:
        await project.servers.close()


async def _log_in(project: Project, name: str) -> str:
    try:
        project.connect()
        server = project.servers.named(name)
        await server.log_in(print_error)
        return f"MCP server {server.name}: {server.status}"
    finally:
        await project.servers.close()


def _add(options: argparse.Namespace, command: list[str], paths: Paths) -> str:
    """Add a server, and return the message to print."""
    name = options.name
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise WrongUsage("A server's name can have only letters, digits, dots and dashes.")
    project_file = paths.root / MCP_FILE
    path = project_file if options.scope == "project" else paths.config / _USER_FILE
    entry = _entry(options, [*options.target, *command])
    file = _ServersFile(path)
    if name in file.servers:
        raise Problem(f"{path} has a server {name} already. `paneldeck mcp remove {name}` removes it.")
    file.servers[name] = entry
    file.save()
    if path == project_file:  # the user typed the entry, so it need not wait for trust
        paths.create()
        Grants(paths.project).add(TRUSTED_ITEMS, Waiting(path, f"{name} = {json.dumps(entry)}").mark)
    return f"Added {name} to {path}. `paneldeck mcp list` tries it."


def _remove(name: str, scope: str, paths: Paths) -> str:
    """Remove a server, and return the message to print. The user scope falls back on the project's file."""
    user_file = paths.config / _USER_FILE
    project_file = paths.root / MCP_FILE
    files = [project_file] if scope == "project" else [user_file, project_file]
    for path in files:
        file = _ServersFile(path)
        if name in file.servers:
            del file.servers[name]
            file.save()
            return f"Removed {name} from {path}."
    if source := entries.load_setup(paths, load_config(paths, {})).sources.get(name):
        raise Problem(f"{name} is in {source}, which paneldeck does not change. Remove it there.")
    raise Problem(f"Neither {user_file} nor {project_file} has a server {name}.")


def _print_list(project: Project, as_json: bool) -> None:
    servers = asyncio.run(states(project))
    for found in project.mcp.found:
        if found.state == "skipped":
            print_error(f"Skipped: {found.why}")
    if as_json:
        print(json.dumps(servers))
        return
    lines = []
    for server in servers:
        where = f" ({server['file']})" if server["file"] else ""
        lines.append(f"{server['name']}: {server['state']}{where}")
    print(visible("\n".join(lines)) or "No MCP server is set up.")


def main(arguments: Sequence[str]) -> int:
    separator = list(arguments).index("--") if "--" in arguments else len(arguments)
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments[:separator])
    command = list(arguments[separator + 1 :])
    takes_name = options.action != "list"
    has_name = options.name is not None
    has_stray_target = options.action != "add" and (options.target or command)
    if takes_name != has_name or has_stray_target:
        parser.error(f"{options.action} takes {'the name of one server' if takes_name else 'no name'}")
    paths = Paths.of()
    if options.action in ("add", "remove"):
        with Guard(paths.root, paths.project).own_change([(paths.root / MCP_FILE).resolve()]):
            if options.action == "add":
                message = _add(options, command, paths)
            else:
                message = _remove(options.name, options.scope, paths)
            print(visible(message))
    elif options.action == "login":
        print(visible(asyncio.run(_log_in(Project(paths, {}), options.name))))
    else:
        _print_list(Project(paths, {}), options.json)
    return DONE

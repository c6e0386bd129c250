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
from paneldeck.workspace.cli.usage import DONE, Parser, WrongUsage, complain
from paneldeck.workspace.config.files import object_in, plain_key, text_of, without_comments
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.load import MCP_FILE, load_config
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.policy import TRUSTED_ITEMS, Waiting
from paneldeck.workspace.mcp import entries
from paneldeck.workspace.project import Project

SETTLE_SECONDS = 20


def make_parser() -> Parser:
    parser = Parser(
        prog="paneldeck mcp", description=__doc__, epilog="as in: paneldeck mcp add notes -- notes-server --stdio"
    )
    add = parser.add_argument
    add("action", nargs="?", choices=("list", "add", "remove", "login"), default="list")
    add("name", nargs="?")
    add("target", nargs="*", metavar="URL | -- COMMAND")
    add("--url", help="the same as giving the URL alone")
    add("-e", "--env", action="append", default=[], metavar="NAME=VALUE")
    add("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'")
    add("-t", "--transport", choices=("stdio", "http", "sse"))
    add(
        "-s", "--scope", choices=("user", "project"), default="user", help=f"your mcp.json, or this folder's {MCP_FILE}"
    )
    add("--json", action="store_true", help="the list as one array")
    return parser


def _pairs(given: Sequence[str], sign: str) -> dict[str, str]:
    if bad := [each for each in given if sign not in each]:
        raise WrongUsage(f"Write NAME{sign}VALUE, not {bad[0].split()[0][:20] if bad[0].strip() else ''}….")
    return {name.strip(): value.strip() for name, _, value in (each.partition(sign) for each in given)}


def _entry(options: argparse.Namespace, words: list[str]) -> dict[str, Any]:
    if options.url or (len(words) == 1 and re.match(r"https?://", words[0])):
        given = {
            "type": options.transport or "http",
            "url": options.url or words[0],
            "headers": _pairs(options.header, ":"),
        }
    elif words:
        given = {"command": words[0], "args": words[1:], "env": _pairs(options.env, "=")}
    else:
        raise WrongUsage("Give a URL, or -- and a command.")
    if (options.env and "url" in given) or (options.header and "command" in given):
        raise WrongUsage("--env is for a command, and --header for a URL.")
    return {name: value for name, value in given.items() if value}


def _change(path: Path, name: str, entry: dict[str, Any] | None) -> bool:
    """Adds or removes a server, and keeps all else in the file. Gives whether it was there."""
    data = object_in(path, text := text_of(path)) or {"mcpServers": {}}
    key = next((key for key in data if plain_key(key) in ("mcpservers", "servers")), None)
    if not isinstance(servers := data[key] if key else data, dict):
        raise Problem(f"{path}: the servers must be an object, by their names.")
    if (name in servers) == (entry is not None):
        return name in servers
    if without_comments(text) != text:
        raise Problem(f"{path} has comments, which would be lost. Edit it by hand.")
    there = servers.pop(name, None) is not None
    servers.update({name: entry} if entry else {})
    mode = 0o666 if path.name == MCP_FILE else 0o600
    disk.write(path.resolve(), json.dumps(data, indent=2, ensure_ascii=False).encode() + b"\n", str(path), mode=mode)
    return there


async def states(project: Project) -> list[dict[str, object]]:
    """Connects to each server that may be started."""
    try:
        project.connect()
        await project.servers.settle(SETTLE_SECONDS)
        sources, found = project.mcp.sources, project.servers.states()
        return [
            {"name": name, "state": state, "file": str(sources[name]) if name in sources else None}
            for name, state in found.items()
        ]
    finally:
        await project.servers.close()


async def _log_in(project: Project, name: str) -> str:
    try:
        project.connect()
        await (server := project.servers.named(name)).log_in(complain)
        return f"MCP server {server.name}: {server.status}"
    finally:
        await project.servers.close()


def _edited(options: argparse.Namespace, command: list[str], paths: Paths) -> str:
    name, own, shared = options.name, paths.config / "mcp.json", paths.root / MCP_FILE
    if options.action == "add":
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise WrongUsage("A server's name takes letters, digits, dots and dashes.")
        path, entry = shared if options.scope == "project" else own, _entry(options, [*options.target, *command])
        if _change(path, name, entry):
            raise Problem(f"{path} has a server {name} already. `paneldeck mcp remove {name}` removes it.")
        if path == shared:  # the person has typed it
            paths.create()
            Grants(paths.project).add(TRUSTED_ITEMS, Waiting(path, f"{name} = {json.dumps(entry)}").mark)
        return f"Added {name} to {path}. `paneldeck mcp list` tries it."
    for path in [shared] if options.scope == "project" else [own, shared]:
        if _change(path, name, None):
            return f"Removed {name} from {path}."
    if source := entries.load_setup(paths, load_config(paths, {})).sources.get(name):
        raise Problem(f"{name} is in {source}, which paneldeck does not change. Remove it there.")
    raise Problem(f"Neither {own} nor {shared} has a server {name}.")


def main(arguments: Sequence[str]) -> int:
    cut = list(arguments).index("--") if "--" in arguments else len(arguments)
    options, command = (parser := make_parser()).parse_intermixed_args(arguments[:cut]), list(arguments[cut + 1 :])
    if (options.action == "list") != (options.name is None) or (
        options.action != "add" and (options.target or command)
    ):
        parser.error(f"{options.action} takes {'no name' if options.action == 'list' else 'the name of one server'}")
    paths = Paths.of()
    if options.action in ("add", "remove"):
        with Guard(paths.root, paths.project).own_change([(paths.root / MCP_FILE).resolve()]):
            print(visible(_edited(options, command, paths)))
    elif options.action == "login":
        print(visible(asyncio.run(_log_in(Project(paths, {}), options.name))))
    else:
        found = asyncio.run(states(project := Project(paths, {})))
        for each in (each for each in project.mcp.found if each.state == "skipped"):
            complain(f"Skipped: {each.why}")
        lines = [f"{each['name']}: {each['state']}" + (f" ({each['file']})" if each["file"] else "") for each in found]
        print(json.dumps(found) if options.json else visible("\n".join(lines)) or "No MCP server is set up.")
    return DONE

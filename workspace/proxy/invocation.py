"""The arguments and environment with which an agent is started, so that its requests come to the proxy."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from paneldeck.workspace.proxy.address import LOOPBACK, PROVIDERS, Address

WRAPPED_VARIABLE = "PANELDECK_WRAPPED"  # tells `paneldeck deck` that the wrapped model runs it
_RUNNERS = (("npx",), ("bunx",), ("pnpx",), ("pnpm", "dlx"), ("pnpm", "exec"), ("yarn", "dlx"))
_RUNNER_OPTIONS_WITH_VALUE = ("-p", "--package", "--registry")
_PI = re.compile(r"(.*/)?pi(-coding-agent)?(@[^/]*)?")  # its program, or its package with any version
_PI_EXTENSION = Path(__file__).with_name("pi_extension.js")
_PI_COMMANDS = {"install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"}  # each must come first


def arguments_for(command: Sequence[str]) -> list[str]:
    """Return the command as it is, but give pi an extension, since it ignores the base URL variables."""
    start = _after_runner(command)
    agent = command[start:]
    if not (agent and _PI.fullmatch(agent[0]) and _PI_COMMANDS.isdisjoint(agent[1:2])):
        return list(command)
    return [*command[: start + 1], "--extension", str(_PI_EXTENSION), *agent[1:]]


def _after_runner(command: Sequence[str]) -> int:
    """Return the position of the agent's name: after a package runner and its options, or else 0."""
    words = (Path(command[0]).name, *command[1:])
    position = next((len(runner) for runner in _RUNNERS if words[: len(runner)] == runner), 0)
    while position < len(words) and words[position].startswith("-"):
        position += 2 if words[position] in _RUNNER_OPTIONS_WITH_VALUE else 1
    return position


def environment_for(address: Address, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the agent's environment: the inherited one, with the proxy's address in it."""
    environment = {**inherited, WRAPPED_VARIABLE: "1"}
    redirects: dict[str, str] = {}  # for pi's extension
    for provider, (variable, default) in PROVIDERS.items():
        environment[variable] = address.base_url(provider)
        redirects |= dict.fromkeys((default, address.upstreams[provider].url), address.base_url(provider))
    environment["PANELDECK_REDIRECTS"] = json.dumps(redirects)
    for name in ("NO_PROXY", "no_proxy"):  # programs differ in which one they read
        environment[name] = _with_loopback(inherited.get(name) or inherited.get(name.swapcase()) or LOOPBACK)
    path = inherited.get("PATH", os.defpath)
    if shutil.which("paneldeck", path=path) is None:  # the model runs `paneldeck deck` from its shell
        environment["PATH"] = f"{path}{os.pathsep}{Path(sys.argv[0]).absolute().parent}"
    return environment


def _with_loopback(hosts: str) -> str:
    return hosts if hosts == "*" or LOOPBACK in hosts.split(",") else f"{hosts},{LOOPBACK}"

"""`paneldeck doctor`: every file that sets paneldeck up here, and what became of it. It calls no model."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from paneldeck.panels import library, memories, rules
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, visible, without_surrogates
from paneldeck.panels.base.tokens import count
from paneldeck.panels.sources.files.setup_files import Found
from paneldeck.panels.sources.processes.sandbox import Sandbox
from paneldeck.panels.sources.system import launcher
from paneldeck.panels.world import World
from paneldeck.workspace.approvals.guards import Guards
from paneldeck.workspace.cli.scripts import mcp
from paneldeck.workspace.cli.usage import DONE, FAILED, Parser
from paneldeck.workspace.commands.line import shadowed
from paneldeck.workspace.config import cursor_ignore
from paneldeck.workspace.config.load import PROJECT_FILE, load_config
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import NO_MODEL
from paneldeck.workspace.engine.state import Setup
from paneldeck.workspace.project import Project
from paneldeck.workspace.providers.choice import first_choice

_WHEN = {
    "by path": "when a file that matches {globs} is opened",
    "if relevant": "when the model finds that its description applies",
    "if named": "when you write @{name}",
}
_RULES_BELOW = re.compile(
    r"(.+?)/(AGENTS(\.override)?\.md|CLAUDE(\.local)?\.md|\.cursorrules|\.claude/CLAUDE\.md|\.(claude|cursor)/rules/.*)"
)
_OTHERS_BELOW = re.compile(
    r"(.+?)/(\.mcp\.json|\.claude/settings.*\.json|\.(claude|agents|paneldeck)/(commands/.*\.md|skills/.*/SKILL\.md))"
)
_CANNOT_START = "paneldeck cannot start here."
_PROGRAMS = {  # and what is lost without each
    "git": "there are no git panels, and .gitignore is read without it",
    "rg": "search works, and is slower in large projects",
    "gh": "there are no github tools",
}


def _rules(world: World, below: Sequence[str]) -> Iterator[Found]:
    folders = dict.fromkeys(
        match[1] for name in below if (match := _RULES_BELOW.fullmatch(name)) and match[1][0] != "."
    )
    surveys = {"": rules.general(world)} | {name: rules.in_folder(world.root / name, world) for name in folders}
    texts: dict[str, Path] = {}
    for folder, (files, unused) in surveys.items():
        yield from unused
        for file in files:
            when = _WHEN.get(file.when, "").format(globs=", ".join(file.globs), name=file.path.stem)
            when = when or (folder and f"when a file below {folder} is opened")
            for found in rules.loaded(file, world):
                if found.state == "skipped":
                    yield found
                elif found.text and (first := texts.setdefault(found.text, found.path)) != found.path:
                    yield replace(found, why=f"the same as {world.name(first)}, so it is sent once", text="")
                else:
                    yield replace(
                        found, state="on demand" if when else "loaded", why="; ".join(filter(None, [when, found.why]))
                    )


def _files(project: Project) -> Iterator[Found]:
    world, paths = project.new_world(), project.paths
    for path in dict.fromkeys((paths.config / "config.toml", paths.root / PROJECT_FILE)):
        if os.path.lexists(path):
            waits = path.parent != paths.config and project.config.withheld
            yield Found("config", path, "waiting" if waits else "loaded", "a part waits for /trust" if waits else "")
    below = world.folders.files(world.root).names() if paths.root != Path.home() else []
    yield from _rules(world, below)
    for kind in get_args(library.EntryKind):
        entries, found = library.survey(world, kind)
        clashes = {
            entry.path: told for entry in entries.values() if kind != "agents" and (told := shadowed(entry.command))
        }
        yield from (
            replace(each, why=f"{each.why}; {clashes[each.path]}") if each.path in clashes else each for each in found
        )
    yield from (Found("memory", memories.folder(world), "skipped", why) for why in memories.remembered(world)[1])
    yield from (*project.policy.found, *project.mcp.found, *project.packages.found)
    if ignores := project.rulebook().ignores:
        for name in below:
            if os.path.basename(name) == cursor_ignore.NAME:
                ignores.excluding(paths.root / name)  # one in a subfolder is read when it is first needed
        yield from ignores.found
    yield from (Found("permissions", fault.path, "skipped", fault.why) for fault in project.guards.faults)
    for name in below if world.other_agents else ():
        if (match := _OTHERS_BELOW.fullmatch(name)) and match[1][0] != ".":
            yield Found("other", paths.root / name, "on demand", f"when paneldeck is started in {match[1]}")


def _route(project: Project) -> dict[str, Any]:
    choice = first_choice(project.config, Setup(), project.access.stored)
    route: dict[str, Any] = {"model": None, "url": None, "key": None, "fault": None}
    if choice.spec in (None, NO_MODEL):
        return route | {"fault": "No model is set. paneldeck offers some when it starts."}
    try:
        endpoint = project.access.endpoint(str(choice.spec), choice.url, project.settings)
    except Problem as problem:
        return route | {"model": choice.spec, "fault": str(problem)}
    key = endpoint.key.name if endpoint.key.value or type(endpoint.key).__name__ != "Key" else None
    return route | {"model": choice.spec, "url": re.sub(r"//[^/]*@", "//", endpoint.url), "key": key}


def _version(program: str) -> str | None:
    if not (path := shutil.which(program)):
        return None
    try:
        return (
            one_line(launcher.run([path, "--version"], Path.cwd(), 10).output.decode(errors="replace").split("\n")[0])
            or None
        )
    except OSError:
        return None


def _report() -> dict[str, Any]:
    paths = Paths.of()
    guards = Guards(paths, load_config(paths, {}).settings)
    unreadable = " ".join(each.why for each in guards.faults)
    project = Project(paths, {}, guards)
    with contextlib.closing(Sandbox(project.paths.root)) as sandbox:
        fault = sandbox.fault()
    servers = asyncio.run(mcp.states(project))
    files = [
        {"kind": each.kind, "path": str(each.path), "state": each.state, "why": each.why, "tokens": count(each.text)}
        for each in dict.fromkeys(_files(project))
    ]
    report: dict[str, Any] = {"model": _route(project), **{name: _version(name) for name in _PROGRAMS}, "files": files}
    report["sandbox"] = {"works": not fault, "fault": fault or None}
    report |= {
        "fault": unreadable or None,
        "mcp": servers,
        "waiting": project.waiting(project.config),
        "other_agents": project.settings.other_agents,
    }
    return dict(_masked(report, lambda text: project.secrets.mask(without_surrogates(text))))


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _masked(item, mask) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


def _lines(report: dict[str, Any]) -> Iterator[str]:
    def short(text: str) -> str:
        return text.replace(os.path.join(os.path.realpath("."), ""), "").replace(os.path.join(Path.home(), ""), "~/")

    if report["fault"]:
        yield f"{_CANNOT_START} {short(report['fault'])}\n"
    route = report["model"]
    where = route["fault"] or f"at {route['url']}, with {route['key'] or 'no key'}"
    yield f"Model: {route['model'] or 'none'}; {where}"
    yield from (f"{name}: {report[name] or f'missing: {loss}'}" for name, loss in _PROGRAMS.items())
    fault = report["sandbox"]["fault"]
    yield f"Sandbox: {f'none, as {fault}' if fault else 'works, so --approve auto can use it'}"
    yield from () if report["other_agents"] else ["Other agents' files are not read: other_agents is false."]
    yield (
        f"\n{'state':<10}{'tokens':>7}  {'kind':<12}file"
        if report["files"]
        else "\nNo rules, skills, commands or settings were found."
    )
    for file in report["files"]:
        told = file["why"] if file["state"] == "skipped" else file["path"] + (f": {file['why']}" if file["why"] else "")
        tokens = format(file["tokens"], ",") if file["tokens"] else ""
        yield f"{file['state']:<10}{tokens:>7}  {file['kind']:<12}{short(told)}"
    yield from (
        ["\nMCP servers", *(f"  {each['name']}: {each['state']}" for each in report["mcp"])] if report["mcp"] else ()
    )
    yield from (
        ["\nWaiting for /trust or --trust", *(f"  {short(line)}" for line in report["waiting"])]
        if report["waiting"]
        else ()
    )


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck doctor", description=__doc__)
    parser.add_argument("--json", action="store_true", help="as one object")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    as_json = parser.parse_args(arguments).json
    try:
        report = _report()
    except Problem as problem:
        print(json.dumps({"fault": str(problem)}) if as_json else visible(f"{_CANNOT_START} {problem}"))
        return FAILED
    print(json.dumps(report) if as_json else visible("\n".join(_lines(report))))
    return FAILED if report["fault"] else DONE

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
from paneldeck.workspace.providers.credentials import Key

_WHEN_LOADED = {
    "by path": "when a file that matches {globs} is opened",
    "if relevant": "when the model finds that its description applies",
    "if named": "when you write @{name}",
}
_RULES_IN_SUBFOLDER = re.compile(
    r"(.+?)/(AGENTS(\.override)?\.md|CLAUDE(\.local)?\.md|\.cursorrules|\.claude/CLAUDE\.md|\.(claude|cursor)/rules/.*)"
)
_SETUP_IN_SUBFOLDER = re.compile(
    r"(.+?)/(\.mcp\.json|\.claude/settings.*\.json|\.(claude|agents|paneldeck)/(commands/.*\.md|skills/.*/SKILL\.md))"
)
_CANNOT_START = "paneldeck cannot start here."
_VERSION_SECONDS = 10
_PROGRAMS = {  # each optional program, and what is lost without it
    "git": "there are no git panels, and .gitignore is read without it",
    "rg": "search works, and is slower in large projects",
    "gh": "there are no github tools",
}


def _subfolder_of(name: str, pattern: re.Pattern[str]) -> str | None:
    """Return the subfolder that a setup file belongs to, or None if it does not match or the path starts with a dot."""
    match = pattern.fullmatch(name)
    return match[1] if match and not match[1].startswith(".") else None


def _rules(world: World, project_files: Sequence[str]) -> Iterator[Found]:
    """Yield what becomes of each rule file, both the general ones and those of subfolders."""
    surveys = {"": rules.general(world)}
    for name in project_files:
        folder = _subfolder_of(name, _RULES_IN_SUBFOLDER)
        if folder and folder not in surveys:
            surveys[folder] = rules.in_folder(world.root / folder, world)
    first_with_text: dict[str, Path] = {}
    for folder, (files, unused) in surveys.items():
        yield from unused
        for file in files:
            when = _WHEN_LOADED.get(file.when, "").format(globs=", ".join(file.globs), name=file.path.stem)
            if folder and not when:
                when = f"when a file below {folder} is opened"
            for found in rules.loaded(file, world):
                yield _rule_outcome(found, when, first_with_text, world)


def _rule_outcome(found: Found, when: str, first_with_text: dict[str, Path], world: World) -> Found:
    """Return the rule file with when it is loaded, or with the file that it repeats. Record its text as seen."""
    if found.state == "skipped":
        return found
    if found.text:
        first = first_with_text.setdefault(found.text, found.path)
        if first != found.path:
            return replace(found, why=f"the same as {world.name(first)}, so it is sent once", text="")
    why = "; ".join(filter(None, [when, found.why]))
    return replace(found, state="on demand" if when else "loaded", why=why)


def _config_files(project: Project) -> Iterator[Found]:
    paths = project.paths
    for path in dict.fromkeys((paths.config / "config.toml", paths.root / PROJECT_FILE)):
        if not os.path.lexists(path):
            continue
        if path.parent != paths.config and project.config.withheld:
            yield Found("config", path, "waiting", "a part waits for /trust")
        else:
            yield Found("config", path, "loaded", "")


def _library_files(world: World, kind: library.EntryKind) -> Iterator[Found]:
    """Yield the library's files of one kind, with a note on each whose name a built-in command has too."""
    entries, files = library.survey(world, kind)
    clashes: dict[Path | None, str] = {}
    if kind != "agents":
        for entry in entries.values():
            if note := shadowed(entry.command):
                clashes[entry.path] = note
    for found in files:
        yield replace(found, why=f"{found.why}; {clashes[found.path]}") if found.path in clashes else found


def _files(project: Project) -> Iterator[Found]:
    """Yield every file that sets paneldeck up here, with what became of it."""
    world = project.new_world()
    root = project.paths.root
    yield from _config_files(project)
    project_files = world.folders.files(world.root).names() if root != Path.home() else []
    yield from _rules(world, project_files)
    for kind in get_args(library.EntryKind):
        yield from _library_files(world, kind)
    _, skipped_memories = memories.remembered(world)
    yield from (Found("memory", memories.folder(world), "skipped", why) for why in skipped_memories)
    project.read_entry_hooks(project.settings)
    yield from (*project.policy.found, *project.entry_policy.found, *project.mcp.found, *project.packages.found)
    if ignores := project.rulebook().ignores:
        for name in project_files:
            if os.path.basename(name) == cursor_ignore.NAME:
                ignores.excluding(root / name)  # one in a subfolder is read only when it is first needed
        yield from ignores.found
    yield from (Found("permissions", error.path, "skipped", error.why) for error in project.guards.faults)
    if world.other_agents:
        for name in project_files:
            if folder := _subfolder_of(name, _SETUP_IN_SUBFOLDER):
                yield Found("other", root / name, "on demand", f"when paneldeck is started in {folder}")


def _route(project: Project) -> dict[str, Any]:
    """Return the model that a new session would use, its URL and the name of its key, or why there is none."""
    choice = first_choice(project.config, Setup(), project.access.stored)
    route: dict[str, Any] = {"model": None, "url": None, "key": None, "fault": None}
    if choice.spec in (None, NO_MODEL):
        return route | {"fault": "No model is set. paneldeck asks you to choose one when it starts."}
    try:
        endpoint = project.access.endpoint(str(choice.spec), choice.url, project.settings)
    except Problem as problem:
        return route | {"model": choice.spec, "fault": str(problem)}
    is_fetched_later = type(endpoint.key) is not Key  # such as a key command's
    key = endpoint.key.name if endpoint.key.value or is_fetched_later else None
    url_without_login = re.sub(r"//[^/]*@", "//", endpoint.url)
    return route | {"model": choice.spec, "url": url_without_login, "key": key}


def _version(program: str) -> str | None:
    """Return the first line that `program --version` prints, or None if the program is missing or prints nothing."""
    path = shutil.which(program)
    if not path:
        return None
    try:
        output = launcher.run([path, "--version"], Path.cwd(), _VERSION_SECONDS).output
    except OSError:
        return None
    first_line = output.decode(errors="replace").split("\n")[0]
    return one_line(first_line) or None


def _report() -> dict[str, Any]:
    """Return the whole report as data for JSON, with secrets masked."""
    paths = Paths.of()
    guards = Guards(paths, load_config(paths, {}).settings)
    unreadable = " ".join(each.why for each in guards.faults)
    project = Project(paths, {}, guards)
    with contextlib.closing(Sandbox(project.paths.root)) as sandbox:
        sandbox_error = sandbox.fault()
    servers = asyncio.run(mcp.states(project))
    files = [
        {"kind": each.kind, "path": str(each.path), "state": each.state, "why": each.why, "tokens": count(each.text)}
        for each in dict.fromkeys(_files(project))
    ]
    report = {
        "model": _route(project),
        **{name: _version(name) for name in _PROGRAMS},
        "files": files,
        "sandbox": {"works": not sandbox_error, "fault": sandbox_error or None},
        "fault": unreadable or None,
        "mcp": servers,
        "waiting": project.waiting(project.config),
        "other_agents": project.settings.other_agents,
    }
    return dict(_masked(report, lambda text: project.secrets.mask(without_surrogates(text))))


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Return the data with `mask` applied to every string value in it."""
    if isinstance(value, dict):
        return {name: _masked(item, mask) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


def _short_paths(text: str) -> str:
    """Rewrite the paths in a text relative to the working folder, or else to `~`."""
    working_folder = os.path.join(os.path.realpath("."), "")
    home = os.path.join(Path.home(), "")
    return text.replace(working_folder, "").replace(home, "~/")


def _file_table(files: list[dict[str, Any]]) -> Iterator[str]:
    if not files:
        yield "\nNo rules, skills, commands or settings were found."
        return
    yield f"\n{'state':<10}{'tokens':>7}  {'kind':<12}file"
    for file in files:
        if file["state"] == "skipped":
            description = file["why"]
        elif file["why"]:
            description = f"{file['path']}: {file['why']}"
        else:
            description = file["path"]
        tokens = format(file["tokens"], ",") if file["tokens"] else ""
        yield f"{file['state']:<10}{tokens:>7}  {file['kind']:<12}{_short_paths(description)}"


def _lines(report: dict[str, Any]) -> Iterator[str]:
    """Format the report as text."""
    if report["fault"]:
        yield f"{_CANNOT_START} {_short_paths(report['fault'])}\n"
    route = report["model"]
    where = route["fault"] or f"at {route['url']}, with {route['key'] or 'no key'}"
    yield f"Model: {route['model'] or 'none'}; {where}"
    for name, loss in _PROGRAMS.items():
        version = report[name] or f"missing: {loss}"
        yield f"{name}: {version}"
    if sandbox_error := report["sandbox"]["fault"]:
        yield f"Sandbox: none, because {sandbox_error}"
    else:
        yield "Sandbox: works, so --approve auto can use it"
    if not report["other_agents"]:
        yield "Other agents' files are not read: other_agents is false."
    yield from _file_table(report["files"])
    if report["mcp"]:
        yield "\nMCP servers"
        yield from (f"  {server['name']}: {server['state']}" for server in report["mcp"])
    if report["waiting"]:
        yield "\nWaiting for /trust or --trust"
        yield from (f"  {_short_paths(line)}" for line in report["waiting"])


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck doctor", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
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

"""P2: agents, skills and slash commands, as Markdown files. A skill costs its description until it is loaded."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Gone, Panel, Rank
from paneldeck.panels.base.text import one_line, some, without_surrogates
from paneldeck.panels.base.tokens import lines_within
from paneldeck.panels.library_entry import LibraryEntry, is_skill_file
from paneldeck.panels.sources.documents.markdown import read_page
from paneldeck.panels.sources.files.setup_files import Found, files_below, spelt
from paneldeck.panels.world import World

EntryKind = Literal["skills", "agents", "commands"]
SHIPPED, _REPLACEABLE = Path(__file__).with_name("agents"), Path(__file__).with_name("subagents")
_HOMES = {
    "agents": (".paneldeck", ".claude"),
    "skills": (".paneldeck", ".agents", ".claude", ".codex", ".cursor"),
    "commands": (".paneldeck", ".claude", ".cursor"),
}
_OURS = (".paneldeck", ".agents")
_AGENT_CHARS = 200  # of a description, for the model
_BESIDE = re.compile(r"(readme|licen[cs]e|changelog|contributing|agents|claude)\b", re.IGNORECASE)


def stays_home(path: Path, world: World) -> Path:
    """These files are read unasked, so a link in a repository must not turn one into any file on the machine."""
    real = Path(os.path.realpath(path))
    if real != path and real.suffix.lower() not in (".md", ".mdc") and not real.is_relative_to(world.folders.top):
        raise Problem(f"{world.name(path)} links to a file outside the project that is not Markdown.")
    if real != path and not os.path.exists(real):
        raise Problem(f"{world.name(path)} links to {world.name(real)}, which is not there.")
    shipped = path.parent in (SHIPPED, _REPLACEABLE)  # they may lie in the project's own .venv
    if not shipped and (rule := world.project_denial(real)):
        raise Problem(f"{world.name(path)}: {rule} denies reading it.")
    return path


def _folders(world: World, kind: EntryKind) -> list[Path]:
    """The nearest first."""
    homes = [home for home in _HOMES[kind] if world.other_agents or home in _OURS]
    places = (level / home for level in reversed(world.levels) for home in homes)
    project = [spelt(place, kind) for place in places if os.path.isdir(place)]
    personal = [world.user_config / kind, *(Path(os.path.expanduser(f"~/{home}/{kind}")) for home in homes[1:])]
    personal += [Path(os.path.expanduser("~/.codex/prompts"))] if kind == "commands" and world.other_agents else []
    # A repository cannot replace the planner with one that writes.
    agents = [personal[0], SHIPPED, *project, *personal[1:], _REPLACEABLE]
    return list(dict.fromkeys(agents if kind == "agents" else [*project, *personal]))


def survey(world: World, kind: EntryKind) -> tuple[dict[str, LibraryEntry], list[Found]]:
    """The entries by name, and what became of each file. The first of a name wins, and a later one takes an alias."""
    entries, found, taken = dict[str, LibraryEntry](), list[Found](), dict[str, LibraryEntry]()

    def skip(path: Path, why: str) -> None:
        found.append(Found(kind[:-1], path, "skipped", f"{world.name(path)}: {why}"))

    for folder in _folders(world, kind):
        for path in files_below(folder, skip, is_skill_file if kind == "skills" else lambda _: False):
            if path.suffix.lower() != ".md" or (kind == "skills" and not is_skill_file(path.name)):
                if not _BESIDE.match(path.name) and path.suffix.lower() in (
                    ".md",
                    ".mdc",
                    ".markdown",
                    ".txt",
                    ".toml",
                    "",
                ):
                    skip(
                        path, "a skill is a folder with a SKILL.md." if kind == "skills" else "only .md files are read."
                    )
                continue
            try:
                page = read_page(world.documents, stays_home(path, world))
                if kind == "agents" and _BESIDE.match(path.name) and not page.fields:
                    continue
                entry = (LibraryEntry.of_agent if kind == "agents" else LibraryEntry.of)(page, folder)
            except Problem as problem:
                found.append(Found(kind[:-1], path, "skipped", str(problem)))
                continue
            first, shipped = taken.get(entry.name.lower()), folder in (SHIPPED, _REPLACEABLE)
            if first and first.path.parent == SHIPPED and folder.parent.name.lower() == ".claude":
                entry = replace(entry, aliases=(f"claude:{entry.name}",))
            if first and shipped:
                continue
            if first and first.body == entry.body:
                found.append(Found(kind[:-1], path, "loaded", f"the same as {world.name(first.path)}"))
            elif name := next((each for each in (entry.name, *entry.aliases) if each.lower() not in taken), None):
                entries[name] = taken[name.lower()] = entry = replace(entry, name=name)
                clash = f"{world.name(first.path)} has taken the name {first.name}" if first else ""
                found += [_described(entry, kind, clash)] if not shipped else []
            elif first:
                skip(path, f"{world.name(first.path)} has the same name, and comes first.")
    return entries, found


def _described(entry: LibraryEntry, kind: EntryKind, clash: str) -> Found:
    notes = [
        f"/agent {entry.name}, or for delegate"
        if kind == "agents"
        else f"/{entry.command}"
        if entry.for_person
        else "for the model only"
    ]
    notes += [clash] if clash else []
    notes += [] if entry.for_model else ["for you only"]
    notes += [f"ignores {', '.join(entry.ignored)}"] if entry.ignored else []
    if kind == "skills" and entry.for_model:
        return Found("skill", entry.path, "loaded", "; ".join([*notes, "its body loads on demand"]), entry.line)
    return Found(kind[:-1], entry.path, "on demand", "; ".join(notes), entry.body)


def entries_of(world: World, kind: EntryKind) -> dict[str, LibraryEntry]:
    return survey(world, kind)[0]


def by_any_name(entries: Iterable[LibraryEntry]) -> dict[str, LibraryEntry]:
    """In lower case. A name beats an alias, and the first entry a later one."""
    every = list(entries)[::-1]
    return {alias.lower(): each for each in every for alias in each.aliases} | {e.name.lower(): e for e in every}


def entry_named(world: World, kind: EntryKind, name: str) -> LibraryEntry:
    entries = entries_of(world, kind)
    if entry := by_any_name(entries.values()).get(name.lower().removeprefix("/")):
        return entry
    offered = [entry.name for entry in entries.values() if entry.for_model]
    raise Problem(f"There is no {kind[:-1]} {name!r}. The {kind} are: {some(offered, 50) or 'none'}.")


def agent_named(world: World, name: str) -> LibraryEntry:
    """An agent whose file has gone may have been one that cannot write, so the planner stands in for it."""
    entries = world.recent("library of agents", 2, lambda: entries_of(world, "agents"))
    return entries.get(name) or entries["planner"]


@dataclass(frozen=True)
class Library(Panel):
    skills: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # the commands and all agents, for the person
    skipped: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()  # those that the model can delegate to, apart from ours
    kind: str = field(default="library", init=False)
    title = "Library"
    rank = Rank.CORE

    def body(self) -> str:
        skills = ["Skills (load_skill gives the instructions):", *self.skills] if self.skills else []
        agents = ["Agents (for delegate):", *self.agents] if self.agents else []
        return "\n".join([*skills, *agents, *self.servers])

    def whole_text(self) -> str:
        return "\n".join(filter(None, [self.content, *self.others, *(f"Skipped: {why}" for why in self.skipped)]))

    def refresh(self, world: World) -> Panel:
        surveyed = world.recent("library", 2, lambda: self._surveyed(world))
        return replace(surveyed, servers=notes) if (notes := world.server_notes()) else surveyed

    @staticmethod
    def _surveyed(world: World) -> Library:
        skills, agents, commands = (survey(world, kind) for kind in get_args(EntryKind))
        offered = _offered([each for each in skills[0].values() if each.for_model], world.size_limits.memory_tokens * 2)
        own = (
            each for each in agents[0].values() if each.for_model and each.path.parent not in (SHIPPED, _REPLACEABLE)
        )
        brief = [replace(each, description=one_line(each.description, _AGENT_CHARS)) for each in own]
        delegates = () if world.of_child else _offered(brief, world.size_limits.memory_tokens)
        others = [f"agent {entry.line}" for entry in agents[0].values()]
        others += [f"command /{entry.line}" for entry in commands[0].values()]
        skipped = (each.why for each in (*skills[1], *agents[1], *commands[1]) if each.state == "skipped")
        return Library(offered, tuple(others), tuple(skipped), agents=delegates)


def _offered(entries: list[LibraryEntry], tokens: int) -> tuple[str, ...]:
    """A line for each as far as there is room, and then only the names."""
    shown = lines_within([entry.line for entry in entries], tokens)
    rest = ", ".join(entry.name for entry in entries[shown:])
    return (*(entry.line for entry in entries[:shown]), *([f"… and: {one_line(rest, tokens // 2)}"] if rest else []))


@dataclass(frozen=True)
class Skill(Panel):
    title: str
    text: str
    folder: str
    kind: str = field(default="skill", init=False)
    verbatim = ("title", "text", "folder")
    syntax = "markdown"
    lasting = True

    @classmethod
    def of(cls, world: World, entry: LibraryEntry) -> Skill:
        return cls(entry.name, entry.body, without_surrogates(world.name(entry.path.parent)))

    @property
    def key(self) -> str:
        return f"skill:{self.title}"

    @property
    def detail(self) -> str:
        return f"instructions to follow; its files are in {self.folder}"

    @property
    def reference(self) -> tuple[str, ...]:
        return "skill", self.title

    def body(self) -> str:
        return self.text

    def patience(self, used_this_turn: bool) -> None:
        return None

    def refresh(self, world: World) -> Panel | Gone:
        try:
            return replace(self, text=entry_named(world, "skills", self.title).body)
        except Problem:
            return Gone("skill removed")

"""P2: agents, skills and slash commands, as Markdown files. A skill costs its description until it is loaded."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Gone, Panel, Rank
from paneldeck.panels.base.text import join_first, one_line, without_surrogates
from paneldeck.panels.base.tokens import lines_within
from paneldeck.panels.library_entry import LibraryEntry, is_skill_file
from paneldeck.panels.sources.documents.markdown import read_page
from paneldeck.panels.sources.files.claude_folders import in_home, is_claude_folder
from paneldeck.panels.sources.files.setup_files import Found, files_below, with_disk_case
from paneldeck.panels.world import World

EntryKind = Literal["skills", "agents", "commands"]
ENTRY_KINDS: tuple[EntryKind, ...] = ("agents", "skills", "commands")
PLANNER = "planner"  # the agent of /plan
SHIPPED = Path(__file__).with_name("agents")  # built-in agents, which only the user's own config can replace
_REPLACEABLE = Path(__file__).with_name("subagents")  # built-in agents that any file of the same name replaces
_HOMES = {
    "agents": (".paneldeck", ".claude"),
    "skills": (".paneldeck", ".agents", ".claude", ".codex", ".cursor"),
    "commands": (".paneldeck", ".claude", ".cursor"),
}
_OUR_HOMES = (".paneldeck", ".agents")
_AGENT_CHARS = 200  # how much of an agent's description the model is shown
_CACHE_SECONDS = 2
_ENTRY_LIKE_SUFFIXES = (".md", ".mdc", ".markdown", ".txt", ".toml", "")  # such a file is reported if it is not read
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e|changelog|contributing|agents|claude)\b", re.IGNORECASE)


def check_safe_to_read(path: Path, world: World) -> Path:
    """Return the path if it is safe to read as a library or rules file, and raise `Problem` if not.

    These files are read unasked, so a link in a repository must not turn one into any file on the machine.
    """
    real = Path(os.path.realpath(path))
    if real != path and real.suffix.lower() not in (".md", ".mdc") and not real.is_relative_to(world.folders.top):
        raise Problem(f"{world.name(path)} links to a file outside the project that is not Markdown.")
    if real != path and not os.path.exists(real):
        raise Problem(f"{world.name(path)} links to {world.name(real)}, which is not there.")
    shipped = path.parent in (SHIPPED, _REPLACEABLE)  # they may lie in the project's own .venv
    rule = "" if shipped else world.project_denial(real)
    if rule:
        raise Problem(f"{world.name(path)}: {rule} denies reading it.")
    return path


def _folders(world: World, kind: EntryKind) -> list[Path]:
    """Return the folders to read entries from. An entry in an earlier one wins over a later one of the same name."""
    homes = [home for home in _HOMES[kind] if world.other_agents or home in _OUR_HOMES]
    places = (level / home for level in reversed(world.levels) for home in homes)
    project = [with_disk_case(place, kind) for place in places if os.path.isdir(place)]
    user_config = world.user_config / kind
    user_homes = [in_home(f"{home}/{kind}") for home in homes[1:]]
    if kind == "commands" and world.other_agents:
        user_homes.append(Path(os.path.expanduser("~/.codex/prompts")))
    if kind == "agents":  # a repository must not replace the planner with one that writes
        folders = [user_config, SHIPPED, *project, *user_homes, _REPLACEABLE]
    else:
        folders = [*project, user_config, *user_homes]
    return list(dict.fromkeys(folders))


class _Survey:
    """Collects the entries of one kind, and a report of what became of each file."""

    def __init__(self, world: World, kind: EntryKind) -> None:
        self.entries: dict[str, LibraryEntry] = {}
        self.report: list[Found] = []
        self._world = world
        self._kind = kind
        self._noun = kind.removesuffix("s")
        self._by_lower_name: dict[str, LibraryEntry] = {}

    def read_folder(self, folder: Path) -> None:
        is_leaf = is_skill_file if self._kind == "skills" else lambda _: False
        for path in files_below(folder, self._skip, is_leaf):
            if entry := self._read_entry(path, folder):
                self._add(entry, path, folder)

    def _skip(self, path: Path, why: str) -> None:
        self.report.append(Found(self._noun, path, "skipped", f"{self._world.name(path)}: {why}"))

    def _read_entry(self, path: Path, folder: Path) -> LibraryEntry | None:
        """Parse one file. Return None if it holds no entry, and report that if it seems meant to."""
        suffix = path.suffix.lower()
        is_documentation = _DOCUMENTATION.match(path.name)
        for_skills = self._kind == "skills"
        if suffix != ".md" or (for_skills and not is_skill_file(path.name)):
            if not is_documentation and suffix in _ENTRY_LIKE_SUFFIXES:
                self._skip(path, "a skill is a folder with a SKILL.md." if for_skills else "only .md files are read.")
            return None
        try:
            page = read_page(self._world.documents, check_safe_to_read(path, self._world))
            if self._kind != "agents":
                return LibraryEntry.of(page, folder, self._noun)
            if is_documentation and not page.fields:
                return None
            return LibraryEntry.of_agent(page, folder)
        except Problem as problem:
            self.report.append(Found(self._noun, path, "skipped", str(problem)))
            return None

    def _add(self, entry: LibraryEntry, path: Path, folder: Path) -> None:
        """Add an entry under its name or, if an earlier and different entry has that, under its first free alias."""
        earlier = self._by_lower_name.get(entry.name.lower())
        built_in = folder in (SHIPPED, _REPLACEABLE)
        if earlier is None and entry.name:  # one with a blank name is dropped
            self._register(entry)
            if not built_in:
                self.report.append(_describe_entry(entry, self._kind, clash=""))
        if earlier is None or built_in:
            return
        earlier_file = self._world.name(earlier.path)
        if earlier.body == entry.body:
            self.report.append(Found(self._noun, path, "loaded", f"the same as {earlier_file}"))
            return
        if earlier.path.parent == SHIPPED and is_claude_folder(folder.parent):
            entry = replace(entry, aliases=(f"claude:{entry.name}",))
        free_aliases = (alias for alias in entry.aliases if alias.lower() not in self._by_lower_name)
        if alias := next(free_aliases, None):
            entry = replace(entry, name=alias)
            self._register(entry)
            self.report.append(_describe_entry(entry, self._kind, f"{earlier_file} has taken the name {earlier.name}"))
        else:
            self._skip(path, f"{earlier_file} has the same name, and comes first.")

    def _register(self, entry: LibraryEntry) -> None:
        self.entries[entry.name] = entry
        self._by_lower_name[entry.name.lower()] = entry


def survey(world: World, kind: EntryKind) -> tuple[dict[str, LibraryEntry], list[Found]]:
    """Return the entries by name, and what became of each file.

    The first entry with a name keeps it, and a later one takes an alias.
    """
    result = _Survey(world, kind)
    for folder in _folders(world, kind):
        result.read_folder(folder)
    return result.entries, result.report


def _describe_entry(entry: LibraryEntry, kind: EntryKind, clash: str) -> Found:
    """Report how a usable entry is invoked. `clash` says why it has lost its own name, if it has."""
    if kind == "agents":
        notes = [f"/agent {entry.name}, or for delegate"]
    elif entry.for_person:
        notes = [f"/{entry.command}"]
    else:
        notes = ["for the model only"]
    if clash:
        notes.append(clash)
    if not entry.for_model:
        notes.append("for you only")
    if entry.ignored:
        notes.append(f"ignores {', '.join(entry.ignored)}")
    if kind == "skills" and entry.for_model:
        return Found("skill", entry.path, "loaded", "; ".join([*notes, "its body loads on demand"]), entry.line)
    return Found(kind.removesuffix("s"), entry.path, "on demand", "; ".join(notes), entry.body)


def entries_of(world: World, kind: EntryKind) -> dict[str, LibraryEntry]:
    return survey(world, kind)[0]


def by_any_name(entries: Iterable[LibraryEntry]) -> dict[str, LibraryEntry]:
    """Index entries by name and alias, in lower case. A name beats an alias, and an earlier entry a later one."""
    last_first = list(entries)[::-1]
    by_alias = {alias.lower(): entry for entry in last_first for alias in entry.aliases}
    by_name = {entry.name.lower(): entry for entry in last_first}
    return by_alias | by_name


def entry_named(world: World, kind: EntryKind, name: str) -> LibraryEntry:
    """Return the entry with that name or alias. Raise `Problem`, listing the choices, if there is none."""
    entries = entries_of(world, kind)
    if entry := by_any_name(entries.values()).get(name.lower().removeprefix("/")):
        return entry
    offered = [entry.name for entry in entries.values() if entry.for_model]
    raise Problem(f"There is no {kind[:-1]} {name!r}. The {kind} are: {join_first(offered, 50) or 'none'}.")


def agent_named(world: World, name: str) -> LibraryEntry:
    """Return the agent with that name, or the planner if its file has gone, since it may have been read-only."""
    entries = world.recent("library of agents", _CACHE_SECONDS, lambda: entries_of(world, "agents"))
    return entries.get(name) or entries["planner"]


def entries_named(world: World, kind: EntryKind, names: Collection[str]) -> list[LibraryEntry]:
    """Return those of the named entries that still exist."""
    if not names:
        return []
    entries = world.recent(f"library of {kind}", _CACHE_SECONDS, lambda: entries_of(world, kind))
    return [entry for name, entry in entries.items() if name in names]


def body_with_folders(entry: LibraryEntry, world: World) -> str:
    """Return an entry's text, with Claude Code's variables for its folder and the project's filled in."""
    folders = {"CLAUDE_SKILL_DIR": entry.path.parent, "CLAUDE_PROJECT_DIR": world.folders.top}
    return without_surrogates(re.sub(r"\$\{(\w+)\}", lambda match: str(folders.get(match[1], match[0])), entry.body))


@dataclass(frozen=True)
class Library(Panel):
    skills: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # the commands and all agents, for the user
    skipped: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()  # those that the model can delegate to, apart from ours
    kind: str = field(default="library", init=False)
    title = "Library"
    rank = Rank.CORE

    def body(self) -> str:
        skills = ["Skills (load_skill loads the instructions):", *self.skills] if self.skills else []
        agents = ["Agents (for delegate):", *self.agents] if self.agents else []
        return "\n".join([*skills, *agents, *self.servers])

    def whole_text(self) -> str:
        return "\n".join(filter(None, [self.content, *self.others, *(f"Skipped: {why}" for why in self.skipped)]))

    def refresh(self, world: World) -> Panel:
        library = world.recent("library", _CACHE_SECONDS, lambda: self._load(world))
        if notes := world.server_notes():
            return replace(library, servers=notes)
        return library

    @staticmethod
    def _load(world: World) -> Library:
        skills, skill_report = survey(world, "skills")
        agents, agent_report = survey(world, "agents")
        commands, command_report = survey(world, "commands")
        tokens = world.size_limits.memory_tokens
        skill_lines = _offer_lines([skill for skill in skills.values() if skill.for_model], tokens * 2)
        custom_agents = [
            replace(agent, description=one_line(agent.description, _AGENT_CHARS))
            for agent in agents.values()
            if agent.for_model and agent.path.parent not in (SHIPPED, _REPLACEABLE)
        ]
        agent_lines = () if world.of_child else _offer_lines(custom_agents, tokens)
        others = [f"agent {agent.line}" for agent in agents.values()]
        others += [f"command /{command.line}" for command in commands.values()]
        skipped = (found.why for found in (*skill_report, *agent_report, *command_report) if found.state == "skipped")
        return Library(skill_lines, tuple(others), tuple(skipped), agents=agent_lines)


def _offer_lines(entries: list[LibraryEntry], tokens: int) -> tuple[str, ...]:
    """Return a line for each entry that fits in `tokens`, and then one line with the names of the rest."""
    shown = lines_within([entry.line for entry in entries], tokens)
    lines = [entry.line for entry in entries[:shown]]
    if rest := ", ".join(entry.name for entry in entries[shown:]):
        lines.append(f"… and: {one_line(rest, tokens // 2)}")
    return tuple(lines)


@dataclass(frozen=True)
class Skill(Panel):
    """The instructions of a skill that has been loaded."""

    title: str
    text: str
    folder: str
    kind: str = field(default="skill", init=False)
    verbatim = ("title", "text", "folder")
    syntax = "markdown"
    lasting = True

    @classmethod
    def of(cls, world: World, entry: LibraryEntry) -> Skill:
        return cls(entry.name, body_with_folders(entry, world), without_surrogates(world.name(entry.path.parent)))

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

    def max_idle_steps(self, used_this_turn: bool) -> None:
        return None

    def refresh(self, world: World) -> Panel | Gone:
        try:
            return replace(self, text=body_with_folders(entry_named(world, "skills", self.title), world))
        except Problem:
            return Gone("skill removed")

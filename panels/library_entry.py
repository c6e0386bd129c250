"""One agent, skill or command, as its Markdown file describes it."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

from paneldeck.panels import agent_tools
from paneldeck.panels.agent_tools import AgentTools
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.sources.documents.markdown import Page
from paneldeck.panels.sources.files import disk

_READ = {
    "name",
    "description",
    "when-to-use",
    "argument-hint",
    "arguments",
    "read-only",
    "disable-model-invocation",
    "user-invocable",
}
_READ_OF_AGENTS = {"tools", "disallowed-tools", "model", "max-turns"}
_ONLY_ABOUT = {"license", "version", "author", "metadata", "tags", "category", "compatibility"}
_CALLABLE = re.compile(r"[\w:.-]+")


@dataclass(frozen=True)
class LibraryEntry:
    name: str
    description: str
    body: str
    path: Path
    read_only: bool = False
    aliases: tuple[str, ...] = ()
    for_model: bool = True
    for_person: bool = True
    hint: str = ""  # at its arguments
    arguments: tuple[str, ...] = ()  # their names
    ignored: tuple[str, ...] = ()  # the fields of its front matter that have no effect here
    tools: AgentTools = AgentTools()  # this and the rest are an agent's
    model: str = ""
    max_steps: int | None = None

    @classmethod
    def of(cls, page: Page, within: Path) -> LibraryEntry:
        """In a subfolder of `within`, `git/tidy.md` is `tidy` and also `git:tidy`."""
        if not page.body:
            raise Problem(f"{page.path} has no text below its front matter.")
        skill = is_skill_file(page.path.name)
        parts = (page.path.parent if skill else page.path.with_suffix("")).relative_to(within).parts or (within.name,)
        name = one_line(without_surrogates(page.text("name", parts[-1]) if skill else parts[-1]), 64)
        others = (re.sub(r"[^\w:.-]+", "-", each) for each in (parts[-1], ":".join(parts), name))
        description = page.text("description") or page.body.partition("\n")[0].lstrip("# ")
        return cls(
            name,
            one_line(f"{description} {page.text('when-to-use')}", 1_536),
            page.body,
            page.path,
            page.flag("read-only"),
            tuple(dict.fromkeys(without_surrogates(each) for each in others if each != name)),
            not (page.flag("disable-model-invocation") or (skill and _kept_from_models(page.path.parent))),
            page.flag("user-invocable", True),
            page.text("argument-hint"),
            tuple(name for each in page.words("arguments") for name in each.split()),
            tuple(key for key in page.fields if key not in _READ | _ONLY_ABOUT),
        )

    @classmethod
    def of_agent(cls, page: Page, within: Path) -> LibraryEntry:
        """In `.claude/agents` the front matter names it, and elsewhere the file does."""
        entry, turns = cls.of(page, within), page.text("max-turns").partition("#")[0].strip()
        if turns and not re.fullmatch(r"[1-9][0-9]{0,8}", turns):
            raise Problem(f"{page.where('max-turns')}: maxTurns must be a number over 0.")
        listed = _tools_in(page, "tools") if "tools" in page.fields else None
        tools, unmet = agent_tools.read(listed, _tools_in(page, "disallowed-tools"))
        planning = [word.lower() for word in page.words("permission-mode")] == ["plan"]
        heeded = _READ_OF_AGENTS | ({"permission-mode"} if planning else set())
        own = one_line(without_surrogates(page.text("name", entry.name)), 64)
        name = own if within.parent.name.lower() == ".claude" else entry.name
        return replace(
            entry,
            name=name,
            aliases=tuple(each for each in dict.fromkeys((own, entry.name, *entry.aliases)) if each != name),
            read_only=entry.read_only or planning,
            ignored=(*(key for key in entry.ignored if key not in heeded), *unmet),
            tools=tools,
            model=next(iter(page.words("model")), ""),
            max_steps=int(turns) if turns else None,
        )

    @property
    def is_skill(self) -> bool:
        return is_skill_file(self.path.name)

    @property
    def line(self) -> str:
        return f"{self.name}: {self.description}"

    @property
    def command(self) -> str:
        """The name to type after a slash."""
        return next((each for each in (self.name, *self.aliases) if _CALLABLE.fullmatch(each)), self.name).lower()


def _tools_in(page: Page, key: str) -> list[agent_tools.Listed]:
    """Read the field as one text, since a comma or a quote within brackets belongs to the limit."""
    value = page.fields.get(key, (0, ""))[1]
    text = ", ".join(value) if isinstance(value, list) else re.sub(r"(^|\s)#.*", "", str(value))
    try:
        return list(agent_tools.listed_in(" ".join(text.split())))
    except Problem as problem:
        raise Problem(f"{page.where(key)}: {problem}") from None


def _kept_from_models(folder: Path) -> bool:
    """As Codex says it."""
    with contextlib.suppress(Problem):
        policy = disk.read(folder / "agents/openai.yaml", "").decode(errors="replace")
        return bool(re.search(r"^\s*allow_implicit_invocation:\s*false", policy, re.IGNORECASE | re.MULTILINE))
    return False


def is_skill_file(name: str) -> bool:
    return name.lower() == "skill.md"

"""P6: what the project's sessions remember. Summaries stand in context within a cap; bodies load on demand."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel, Rank
from paneldeck.panels.base.text import one_line
from paneldeck.panels.base.tokens import lines_within
from paneldeck.panels.sources.documents.markdown import Page, read_pages, with_front_matter
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.setup_files import names_in
from paneldeck.panels.world import World

IMPORTANCE = ("critical", "high", "normal", "low")


@dataclass(frozen=True)
class Memory:
    name: str
    summary: str
    importance: str = "normal"
    labels: tuple[str, ...] = ()
    body: str = ""

    @classmethod
    def of(cls, page: Page) -> Memory:
        """Build a memory from its file. Without a `summary` field, the first line is the summary."""
        importance = page.text("importance", "normal").lower().replace("medium", "normal")
        if importance not in IMPORTANCE:
            raise Problem(f"{page.where('importance')}: importance must be one of {', '.join(IMPORTANCE)}.")
        if not (page.body or page.text("summary")):
            raise Problem(f"{page.path} is empty.")
        summary = page.text("summary")
        body = page.body
        if not summary:
            first_line, _, body = page.body.partition("\n")
            summary = first_line.lstrip("# ")
        return cls(page.path.stem, summary, importance, page.words("labels"), body.strip())

    def line(self) -> str:
        """Format the memory as one line: its name, summary and tags."""
        tags = []
        if self.importance != "normal":
            tags.append(self.importance)
        tags += self.labels
        if self.body:
            tags.append("has a body")
        line = f"{self.name}: {one_line(self.summary, 300)}"
        return f"{line} [{', '.join(tags)}]" if tags else line


@dataclass(frozen=True)
class Memories(Panel):
    lines: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    kind: str = field(default="memories", init=False)
    title = "Memories"
    rank = Rank.CORE

    def body(self) -> str:
        return "\n".join(self.lines)

    def refresh(self, world: World) -> Panel:
        memories, errors = remembered(world)
        lines = [memory.line() for memory in memories]
        shown = lines_within(lines, world.size_limits.memory_tokens)
        more = [f"… {len(lines) - shown} more; the memory tool lists them"] if shown < len(lines) else []
        return Memories((*lines[:shown], *more), errors)


def folder(world: World) -> Path:
    return world.project_state / "memories"


def path_of(world: World, name: str) -> Path:
    """Return a memory's file: the one with exactly that name if it exists, or else one named by a slug of it."""
    stems = {path.stem for path in folder(world).glob("*.md")}
    slug = name if name in stems else re.sub(r"\W+", "-", name.lower()).strip("-")[:60]
    if not slug:
        raise Problem("A memory needs a name with a letter or digit in it.")
    return folder(world) / f"{slug}.md"


def remembered(world: World) -> tuple[list[Memory], tuple[str, ...]]:
    """Return every memory, the most important first, and the errors in the files that were skipped."""
    paths = [folder(world) / name for name in names_in(folder(world)) if name.endswith(".md")]
    memories, errors = read_pages(world.documents, paths, Memory.of)
    return sorted(memories, key=lambda memory: IMPORTANCE.index(memory.importance)), errors


def remember(world: World, memory: Memory) -> None:
    """Save a memory with its secrets masked, replacing any of the same name."""
    fields = {"summary": memory.summary, "importance": memory.importance, "labels": list(memory.labels)}
    folder(world).mkdir(parents=True, exist_ok=True, mode=0o700)
    text = world.secrets.mask(with_front_matter(fields, memory.body))
    disk.write(path_of(world, memory.name), text.encode(), memory.name, mode=0o600)

"""The tools that an agent's file gives it or takes away, in Claude Code's names or in ours."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line

THEIR_AGENTS = {"general-purpose": "default", "explore": "explorer", "plan": "planner"}
_THEIRS = {
    "read": "open_file",
    "grep": "search",
    "glob": "search tree",
    "ls": "search tree",
    "edit": "edit_file",
    "multiedit": "edit_file",
    "write": "write_file",
    "bash": "run_command run_outside console git github",
    "bashoutput": "console",
    "webfetch": "open_url",
    "skill": "load_skill",
    "todowrite": "todo",
    "askuserquestion": "ask_person",
    "task": "delegate",
    "agent": "delegate",
}
_ABSENT = ("websearch", "notebookedit", "notebookread", "killshell", "killbash", "slashcommand", "todoread")
_DECK = ("close_panel", "reopen_panel", "page_panel", "recall", "deck", "enable_tools")
# The names that take brackets, each with the permission rule that it is then read as.
_RULES = {
    name: rule
    for rule, names in {
        "Bash": "bash run_command run_outside",
        "Read": "read open_file",
        "Grep": "grep glob ls search",
        "Edit": "edit multiedit edit_file",
        "Write": "write write_file",
        "WebFetch": "webfetch open_url",
        "Skill": "skill load_skill",
        "Agent": "agent task delegate",
    }.items()
    for name in names.split()
}
_RUN_NO_COMMAND = ("git", "github")  # so the brackets of Bash could not limit them
_WORD = re.compile(r"([\w*][\w*.:-]*+)(?:\s*\(((?:[^()\0]|\([^()\0]*+\))*+)\))?")
_BETWEEN_COMMANDS = re.compile(r"(?:(?<=\*)\s*,|,\s+(?=[a-z./]))(?![^(]*\))")  # other commas are the command's
_BETWEEN_OTHERS = re.compile(r",(?![^{]*\})(?![^(]*\))")


@dataclass(frozen=True)
class AgentTools:
    only: tuple[str, ...] | None = None  # None is all
    without: tuple[str, ...] = ()
    only_for: tuple[str, ...] = ()  # rules such as `Bash(git log *)`; a tool that one names may do only what they match
    never_for: tuple[str, ...] = ()  # rules that deny

    def has(self, tool: str) -> bool:
        """The tools for one's own deck need not be listed."""
        if self.only is None and not self.without:
            return True
        kept = self.only is None or tool in _DECK or _among(tool, self.only)
        reaches_servers = tool == "mcp" and any(name.startswith("mcp__") for name in self.only or ())
        return (kept or reaches_servers) and not _among(tool, self.without)

    @property
    def told(self) -> str:
        """Describe the limits for the model, which would otherwise learn them by being refused."""
        lists = {"Your tools are limited to": self.only_for, "You may not use": self.never_for}
        return "".join(f"\n\n{words} {', '.join(rules)}." for words, rules in lists.items() if rules)

    def unmet_by(self, served: Sequence[str]) -> list[str]:
        """The MCP tools that it asks for, and that are not among those."""
        wanted = (name for name in self.only or () if name.startswith("mcp__"))
        return [name for name in wanted if not any(_among(tool, [name]) for tool in served)]


def _among(tool: str, names: Iterable[str]) -> bool:
    name = tool.lower()
    return any(fnmatch.fnmatchcase(name, each) or name.startswith(f"{each}__") for each in names)


@dataclass(frozen=True)
class Listed:
    """One tool in an agent's file."""

    name: str  # as it is written
    limits: tuple[str, ...]  # what its brackets hold, as permission rules

    @property
    def ours(self) -> list[str]:
        names = _THEIRS.get(self.name.lower(), self.name.lower()).split()
        return [name for name in names if not (self.limits and name in _RUN_NO_COMMAND)]

    @property
    def absent(self) -> bool:
        name = self.name.lower()
        return name in _ABSENT or (name not in _THEIRS and name != self.name and "_" not in name and name != "all")


def listed_in(text: str) -> Iterator[Listed]:
    """Parse a field's value. Raise `Problem` for brackets that cannot be honoured, which must not widen the tool."""
    if re.search(r"[()]", _WORD.sub("", text)):
        raise Problem(f"the brackets in {one_line(text, 80)} do not pair up.")
    for name, inside in _WORD.findall(text):
        rule = _RULES.get(name.lower())
        pieces = [piece.strip() for piece in (_BETWEEN_COMMANDS if rule == "Bash" else _BETWEEN_OTHERS).split(inside)]
        whole = Listed(name, ())
        if pieces == [""] or "*" in pieces or (whole.absent and not rule):
            yield whole
        elif rule:
            yield Listed(name, tuple(f"{rule}({piece})" for piece in pieces if piece))
        else:
            raise Problem(f"{name} takes nothing in brackets.")


def read(only: Sequence[Listed] | None, without: Sequence[Listed]) -> tuple[AgentTools, list[str]]:
    """Return an agent's tools, and the words of its file that have no effect."""
    given = only or ()
    kept = tuple(dict.fromkeys(name for each in given for name in each.ours))
    whole = {each.name.lower() for each in given if not each.limits}
    tools = AgentTools(
        only=None if only is None or {"*", "all"} & set(kept) else kept,
        without=tuple(dict.fromkeys(name for each in without if not each.limits for name in each.ours)),
        only_for=tuple(rule for each in given for rule in each.limits if each.name.lower() not in whole),
        never_for=tuple(rule for each in without for rule in each.limits),
    )
    return tools, [f"the tool {each.name}" for each in (*given, *without) if each.absent]

"""The tools that an agent's file gives it or takes away, in Claude Code's names or in ours."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Sequence

from paneldeck.panels.values import frozen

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
_WORD = re.compile(r"([\w*.:-]+)(\s*\([^)]*\)?)?")


@frozen
class AgentTools:
    only: tuple[str, ...] | None = None  # None is all
    without: tuple[str, ...] = ()

    def has(self, tool: str) -> bool:
        """The tools for one's own deck need not be listed."""
        if self.only is None and not self.without:
            return True
        kept = self.only is None or tool in _DECK or _among(tool, self.only)
        reaches_servers = tool == "mcp" and any(name.startswith("mcp__") for name in self.only or ())
        return (kept or reaches_servers) and not _among(tool, self.without)

    def unmet_by(self, served: Sequence[str]) -> list[str]:
        """The MCP tools that it asks for, and that are not among those."""
        wanted = (name for name in self.only or () if name.startswith("mcp__"))
        return [name for name in wanted if not any(_among(tool, [name]) for tool in served)]


def _among(tool: str, names: Iterable[str]) -> bool:
    name = tool.lower()
    return any(fnmatch.fnmatchcase(name, each) or name.startswith(f"{each}__") for each in names)


def read(only: Iterable[str] | None, without: Iterable[str]) -> tuple[AgentTools, list[str]]:
    """Also gives the words that have no effect, or not all of theirs."""
    ignored = list[str]()

    def ours(words: Iterable[str]) -> tuple[str, ...]:
        names = list[str]()
        for match in _WORD.finditer(",".join(words)):
            name = match[1].lower()
            if name in _ABSENT or (name not in _THEIRS and name != match[1] and "_" not in name and name != "all"):
                ignored.append(f"the tool {match[1]}")
            elif match[2]:
                ignored.append(f"the brackets of {match[0]}")
            names += _THEIRS.get(name, name).split()
        return tuple(dict.fromkeys(names))

    kept = None if only is None else ours(only)
    return AgentTools(None if kept and {"*", "all"} & set(kept) else kept, ours(without)), ignored

"""One allow, ask or deny rule, as Claude Code spells them, and what it matches.

Where a spelling can be read two ways, an allow takes the narrower, and the others both.
"""

from __future__ import annotations

import difflib
import fnmatch
import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded, one_line

_RULE = re.compile(r"((?i:mcp__)[^\s(),]+|[A-Za-z][\w*-]*|\*)\s*(?:\(([^\0]*)\))?")
# Each name in a rule, with the tools of ours that it stands for.
TOOLS = {
    "bash": ("run_command", "run_outside", "callback"),
    "read": ("open_file", "search"),
    "edit": ("edit_file", "write_file"),
    "write": ("write_file",),
    "grep": ("search",),
    "webfetch": ("open_url",),
    "skill": ("load_skill",),
    "agent": ("delegate",),
    "askuserquestion": ("ask_person",),
    "todowrite": ("todo",),
}
_SAME = {
    "run_command": "bash",
    "shell": "bash",
    "open_file": "read",
    "edit_file": "edit",
    "multiedit": "edit",
    "write_file": "write",
    "search": "grep",
    "glob": "grep",
    "open_url": "webfetch",
    "load_skill": "skill",
    "task": "agent",
    "delegate": "agent",
}
_OURS = ("git", "github", "console", "callback", "memory", "note", "todo", "tree", "recall", "set_timer", "mcp")
_ABSENT = (
    "websearch",
    "notebookedit",
    "notebookread",
    "ls",
    "slashcommand",
    "bashoutput",
    "killshell",
)
_WITH_SPECIFIERS = ("bash", "read", "edit", "write", "grep", "webfetch", "skill", "agent")


class NoSuchTool(Problem):
    """The rule is well formed, and is about a tool that we lack."""


def misspelling_of(word: str, names: Iterable[str]) -> str | None:
    """Return the name that the word is a slip of the fingers away from, if there is one."""
    alike = [name for name in names if name[:1] == word[:1] and abs(len(name) - len(word)) <= 2]
    return next(iter(difflib.get_close_matches(word, alike, 1, 0.75)), None)


def _closes_early(specifier: str) -> bool:
    """Tell whether a bracket ends the rule before its end, as with two rules in one string."""
    brackets = re.findall(r"(?<!\\)[()]", specifier)
    return any(depth < 0 for depth in itertools.accumulate(1 if each == "(" else -1 for each in brackets))


@dataclass(frozen=True)
class Rule:
    verdict: str  # allow, ask or deny
    tool: str  # a key of TOOLS, one of our own tools, or an MCP name; empty for a tool that we lack
    specifier: str
    text: str
    place: str
    base: Path  # where `/x` starts
    root: Path = Path("/")  # the working folder
    imported: bool = False
    file: Path | None = None  # the settings that hold it

    @classmethod
    def of(cls, verdict: str, text: object, place: str, base: Path, strict: bool = False) -> Rule:
        """With `strict`, a tool that we lack is a mistake too."""
        if not (isinstance(text, str) and len(text) < 10_000 and (match := _RULE.fullmatch(text.strip()))):
            raise Problem(f"{place}: {one_line(str(text), 60)} is no rule. Write Tool, or Tool(specifier).")
        tool, specifier = _SAME.get(name := match[1].lower(), name), (match[2] or "").strip()
        if not (tool in (*TOOLS, *_OURS, "*") or tool.startswith("mcp__")):
            if strict or tool not in _ABSENT:
                error = Problem if misspelling_of(tool, [*TOOLS, *_SAME]) else NoSuchTool
                raise error(f"{place}: there is no tool {match[1]}. Try Bash, Read, Edit, WebFetch or mcp__SERVER.")
            tool = ""
        if verdict != "allow" and _closes_early(specifier):
            raise Problem(f"{place}: the brackets of {one_line(text, 60)} do not pair up. Write one rule in a string.")
        specifier = "" if specifier in ("*", "*:*", ":*", "domain:*") else specifier
        if specifier and tool and tool not in _WITH_SPECIFIERS:
            raise Problem(f"{place}: {match[1]} takes nothing in brackets.")
        return cls(verdict, tool, specifier, one_line(text, 200), place, base)

    def __str__(self) -> str:
        return f"the rule {self.text} ({self.place})"

    @property
    def identity(self) -> tuple[object, ...]:
        """Return what makes two entries the same rule, on whichever line they stand."""
        return self.verdict, self.tool, self.specifier, self.base, self.imported

    @property
    def _broad(self) -> bool:
        return self.verdict != "allow"

    def names(self, tool: str) -> bool:
        """Whether it speaks of that tool of ours, or of a server's."""
        if self.tool.startswith("mcp__"):
            wanted, name = (re.sub(r"[^\w*-]", "_", each.lower()) for each in (self.tool, tool))
            return fnmatch.fnmatchcase(name, wanted) or (wanted.count("__") == 1 and name.startswith(f"{wanted}__"))
        return self.tool == "*" or tool in TOOLS.get(self.tool, (self.tool,))

    def matches_command(self, spellings: Sequence[str]) -> bool:
        """`ls *` and `ls:*` take whole words, and `ls*` does not."""
        return not self.specifier or any(self._command_matches(" ".join(each.split())) for each in spellings)

    def _command_matches(self, command: str) -> bool:
        pattern = re.sub(r":\*$", " *", " ".join(self.specifier.split()))
        literal = pattern.replace("[", "[[]").replace("?", "[?]")
        return any(fnmatch.fnmatchcase(command, each) for each in (literal, literal.removesuffix(" *")))

    def matches_site(self, host: str) -> bool:
        wanted = re.sub(r"^(domain:|\w+://)\s*|/.*|\.$", "", self.specifier.lower())
        hosts = {host, re.sub(r"\.?(:\d+)?$", "", host)}
        return not wanted or any(
            fnmatch.fnmatchcase(h, wanted) or (self._broad and h.endswith(f".{wanted}")) for h in hosts
        )

    def matches_path(self, path: Path) -> bool:
        return not self.specifier or self._path_matcher(folded(str(path)) if self._broad else str(path))

    @cached_property
    def _path_matcher(self) -> Callable[[str], bool]:
        from wcmatch import glob

        spelt, globs = self.specifier.rstrip("/") or "/", []
        for base, pattern in self._anchored(spelt):
            parts = pattern.split("/")
            named = next((n for n, part in enumerate(parts) if re.search(r"[*?\[{]", part)), len(parts))
            start = os.path.normpath(base.joinpath(*parts[:named]))
            for folder in {start, os.path.realpath(start)} if self._broad else {os.path.realpath(start)}:
                whole = "/".join([glob.escape(folder).rstrip("/"), *parts[named:]])
                globs += [whole, f"{whole}/**"]
        globs = list(map(folded, globs)) if self._broad else globs
        return glob.compile(globs, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE, limit=0).match

    @cached_property
    def places(self) -> list[Path]:
        spellings = self._anchored(self.specifier.removesuffix("/**").rstrip("/") or "/") if self.specifier else []
        return [base / pattern for base, pattern in spellings if not re.search(r"[*?\[{]", pattern)]

    def _anchored(self, spelt: str) -> list[tuple[Path, str]]:
        if spelt.startswith("//"):
            return [(Path("/"), spelt.lstrip("/"))]
        if spelt == "~" or spelt.startswith("~/"):
            return [(Path(os.path.expanduser("~")), spelt[2:])]
        if spelt.startswith("/"):
            return [(base, spelt[1:]) for base in (self.base, *([Path("/")] if self._broad else []))]
        plain = spelt.removeprefix("./")
        if not self._broad:
            return [(self.root, plain if "/" in spelt else f"**/{plain}")]
        anywhere = [(Path("/"), f"**/{plain}")] if "/" not in plain or plain.startswith("**/") else []
        return [(self.root, plain), (self.base, plain), *anywhere]

"""One allow, ask or deny rule, in Claude Code's syntax, and what it matches.

Where a rule can be read two ways, an allow takes the narrower reading, and an ask or a deny takes both.
"""

from __future__ import annotations

import difflib
import fnmatch
import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded, one_line

_RULE = re.compile(r"((?i:mcp__)[^\s(),]+|[A-Za-z][\w*-]*|\*)\s*(?:\(([^\0]*)\))?")
_MAX_RULE_CHARS = 10_000
_WILDCARD = re.compile(r"[*?\[{]")
# Each name in a rule, with the tools of ours that it stands for.
TOOLS = {
    "bash": ("run_command", "run_outside", "callback"),
    "read": ("open_file", "search"),
    "edit": ("edit_file", "write_file", "apply_patch"),
    "write": ("write_file",),
    "grep": ("search",),
    "webfetch": ("open_url",),
    "websearch": ("web_search",),
    "skill": ("load_skill",),
    "agent": ("delegate",),
    "askuserquestion": ("ask_person",),
    "todowrite": ("todo",),
}
_ALIASES = {
    "run_command": "bash",
    "shell": "bash",
    "open_file": "read",
    "edit_file": "edit",
    "multiedit": "edit",
    "apply_patch": "edit",
    "write_file": "write",
    "search": "grep",
    "glob": "grep",
    "open_url": "webfetch",
    "web_search": "websearch",
    "load_skill": "skill",
    "task": "agent",
    "delegate": "agent",
}
_OTHER_OWN_TOOLS = (
    "git",
    "github",
    "console",
    "callback",
    "memory",
    "note",
    "todo",
    "tree",
    "recall",
    "set_timer",
    "mcp",
)
_TOOLS_WE_LACK = (
    "notebookedit",
    "notebookread",
    "ls",
    "slashcommand",
    "bashoutput",
    "killshell",
)
_WITH_SPECIFIERS = ("bash", "read", "edit", "write", "grep", "webfetch", "websearch", "skill", "agent")


class NoSuchTool(Problem):
    """The rule is well formed, and is about a tool that we lack."""


def misspelling_of(word: str, names: Iterable[str]) -> str | None:
    """Return the name that the word is a slip of the fingers away from, if there is one."""
    alike = [name for name in names if name[:1] == word[:1] and abs(len(name) - len(word)) <= 2]
    return next(iter(difflib.get_close_matches(word, alike, 1, 0.75)), None)


def takes_specifier(name: str) -> bool:
    """Tell whether a rule about the tool of that name may have something in brackets."""
    return _ALIASES.get(name.lower(), name.lower()) in _WITH_SPECIFIERS


def _closes_early(specifier: str) -> bool:
    """Tell whether a bracket ends the rule before its end, as with two rules in one string."""
    brackets = re.findall(r"(?<!\\)[()]", specifier)
    return any(depth < 0 for depth in itertools.accumulate(1 if each == "(" else -1 for each in brackets))


@dataclass(frozen=True)
class Rule:
    verdict: str  # allow, ask or deny
    tool: str  # a key of TOOLS, one of our own tools, or an MCP name; empty for a tool that we lack
    specifier: str  # what its brackets hold; empty if it covers every use of the tool
    text: str  # as it was written
    place: str  # the file and line, for messages
    base: Path  # where `/x` starts
    root: Path = Path("/")  # the working folder
    imported: bool = False  # it comes from Claude Code's settings
    file: Path | None = None  # the settings that hold it
    trust_mark: str = ""  # under which the trust that an allow rule needs is stored

    @classmethod
    def of(cls, verdict: str, text: object, place: str, base: Path, strict: bool = False) -> Rule:
        """Parse a rule, or raise `Problem`. With `strict`, a Claude Code tool that we lack is an error too."""
        match = _RULE.fullmatch(text.strip()) if isinstance(text, str) and len(text) < _MAX_RULE_CHARS else None
        if not match:
            raise Problem(f"{place}: {one_line(str(text), 60)} is not a rule. Write Tool, or Tool(specifier).")
        text = str(text)
        name = match[1].lower()
        tool = _ALIASES.get(name, name)
        specifier = (match[2] or "").strip()
        if not (tool in (*TOOLS, *_OTHER_OWN_TOOLS, "*") or tool.startswith("mcp__")):
            if strict or tool not in _TOOLS_WE_LACK:
                error = Problem if misspelling_of(tool, [*TOOLS, *_ALIASES]) else NoSuchTool
                raise error(f"{place}: there is no tool {match[1]}. Try Bash, Read, Edit, WebFetch or mcp__SERVER.")
            tool = ""
        if verdict != "allow" and _closes_early(specifier):
            raise Problem(f"{place}: the brackets of {one_line(text, 60)} do not pair up. Write one rule in a string.")
        if specifier in ("*", "*:*", ":*", "domain:*"):
            specifier = ""
        if specifier and tool and tool not in _WITH_SPECIFIERS:
            raise Problem(f"{place}: {match[1]} takes nothing in brackets.")
        return cls(verdict, tool, specifier, one_line(text, 200), place, base)

    @classmethod
    def from_flag(cls, text: str, root: Path) -> Rule:
        """Parse the rule of one `--allow`, or raise `Problem`."""
        rule = cls.of("allow", text, "--allow", root, strict=True)
        if _closes_early(rule.specifier):
            raise Problem(
                f"--allow: the brackets of {one_line(text, 60)} do not pair up. Give each rule its own --allow."
            )
        return replace(rule, root=root)

    def __str__(self) -> str:
        return f"the rule {self.text} ({self.place})"

    @property
    def identity(self) -> tuple[object, ...]:
        """Return what makes two entries the same rule, on whichever line they stand."""
        return self.verdict, self.tool, self.specifier, self.base, self.imported

    @property
    def _restricts(self) -> bool:
        return self.verdict != "allow"

    def names(self, tool: str) -> bool:
        """Tell whether the rule is about that tool, which is one of ours or an MCP server's."""
        if self.tool.startswith("mcp__"):
            wanted, name = (re.sub(r"[^\w*-]", "_", each.lower()) for each in (self.tool, tool))
            return fnmatch.fnmatchcase(name, wanted) or (wanted.count("__") == 1 and name.startswith(f"{wanted}__"))
        return self.tool == "*" or tool in TOOLS.get(self.tool, (self.tool,))

    def matches_command(self, spellings: Sequence[str]) -> bool:
        """Tell whether the rule matches a command in any of those forms.

        `ls *` and `ls:*` match `ls` as a whole word, with or without arguments. `ls*` also matches `lsof`.
        """
        return not self.specifier or any(self._command_matches(" ".join(each.split())) for each in spellings)

    def _command_matches(self, command: str) -> bool:
        for pattern in self.word_patterns:
            escaped = pattern.replace("[", "[[]").replace("?", "[?]")
            if any(fnmatch.fnmatchcase(command, each) for each in (escaped, escaped.removesuffix(" *"))):
                return True
        return False

    @cached_property
    def word_patterns(self) -> list[str]:
        """The readings of the specifier as words, each with a final `:*` written as ` *`.

        In `rm: *` or `rm :*`, the space may be a slip, or the colon may belong to the command. An ask or a deny takes
        both readings, and an allow is not widened.
        """
        written = " ".join(self.specifier.split())
        patterns = [re.sub(r":\*$", " *", written)]
        if self._restricts:
            patterns.append(re.sub(r" ?: ?\*$", " *", written).lstrip())
        return patterns

    def matches_site(self, host: str) -> bool:
        """Tell whether the rule matches the host, with or without its port. An ask or a deny covers subdomains too."""
        wanted = re.sub(r"^(domain\s*:|\w+://)\s*|/.*|\.$", "", self.specifier.lower())
        if not wanted:
            return True
        hosts = {host, re.sub(r"\.?(:\d+)?$", "", host)}
        if self._restricts and any(each.endswith(f".{wanted}") for each in hosts):
            return True
        return any(fnmatch.fnmatchcase(each, wanted) for each in hosts)

    def matches_path(self, path: Path) -> bool:
        """Tell whether the rule matches the path or a folder above it. An ask or a deny ignores letter case."""
        return not self.specifier or self._path_matcher(folded(str(path)) if self._restricts else str(path))

    @cached_property
    def _path_matcher(self) -> Callable[[str], bool]:
        from wcmatch import glob

        globs = []
        for base, pattern in self._anchored(self.specifier.rstrip("/") or "/"):
            parts = pattern.split("/")
            literal = list(itertools.takewhile(lambda part: not _WILDCARD.search(part), parts))
            start = os.path.normpath(base.joinpath(*literal))
            folders = {os.path.realpath(start)}
            if self._restricts:
                folders.add(start)
            for folder in folders:
                whole = "/".join([glob.escape(folder).rstrip("/"), *parts[len(literal) :]])
                globs += [whole, f"{whole}/**"]
        if self._restricts:
            globs = list(map(folded, globs))
        return glob.compile(globs, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE, limit=0).match

    @cached_property
    def places(self) -> list[Path]:
        """The files and folders that the rule names without a wildcard."""
        if not self.specifier:
            return []
        readings = self._anchored(self.specifier.removesuffix("/**").rstrip("/") or "/")
        return [base / pattern for base, pattern in readings if not _WILDCARD.search(pattern)]

    def _anchored(self, pattern: str) -> list[tuple[Path, str]]:
        """Return each reading of a path pattern, as a folder and a glob below it."""
        if pattern.startswith("//"):
            return [(Path("/"), pattern.lstrip("/"))]
        if pattern == "~" or pattern.startswith("~/"):
            return [(Path(os.path.expanduser("~")), pattern[2:])]
        if pattern.startswith("/"):
            bases = [self.base, Path("/")] if self._restricts else [self.base]
            return [(base, pattern[1:]) for base in bases]
        relative = pattern.removeprefix("./")
        if not self._restricts:
            return [(self.root, relative if "/" in pattern else f"**/{relative}")]
        readings = [(self.root, relative), (self.base, relative)]
        if "/" not in relative or relative.startswith("**/"):
            readings.append((Path("/"), f"**/{relative}"))
        return readings

"""What the tools and notices of Claude Code and pi mean. Another host's are more rows."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from paneldeck.workspace.engine.formats import Json


@dataclass(frozen=True)
class Read:
    path: str
    start: int | None = None  # the first line, from 1
    limit: int | None = None  # how many lines
    numbered: bool = False  # each line of the result starts with its number


@dataclass(frozen=True)
class Edit:
    path: str
    replacements: tuple[tuple[str, str], ...]  # each old text, and its new text
    numbered: bool = False  # this host numbers the lines of its reads


@dataclass(frozen=True)
class Write:
    path: str
    content: str
    numbered: bool = False


@dataclass(frozen=True)
class Run:
    command: str


@dataclass(frozen=True)
class Ask:
    """The result is the user's answer."""


@dataclass(frozen=True)
class Instruct:
    """The result tells the model how to work from then on, so it stays."""


ToolUse = Read | Edit | Write | Run | Ask | Instruct


def _claude_edits(given: Json) -> Edit:
    pairs = tuple((edit["old_string"], edit["new_string"]) for edit in given.get("edits") or [given])
    return Edit(given["file_path"], pairs, numbered=True)


def _pi_edits(given: Json) -> Edit:
    return Edit(given["path"], tuple((edit["oldText"], edit["newText"]) for edit in given.get("edits") or [given]))


_TOOLS: dict[str, Callable[[Json], ToolUse]] = {
    # Claude Code
    "Read": lambda given: Read(given["file_path"], given.get("offset"), given.get("limit"), numbered=True),
    "Edit": _claude_edits,
    "MultiEdit": _claude_edits,
    "Write": lambda given: Write(given["file_path"], given["content"], numbered=True),
    "Bash": lambda given: Run(given["command"]),
    "AskUserQuestion": lambda given: Ask(),
    "Skill": lambda given: Instruct(),
    "ExitPlanMode": lambda given: Instruct(),
    # pi
    "read": lambda given: Read(given["path"], given.get("offset"), given.get("limit")),
    "edit": _pi_edits,
    "write": lambda given: Write(given["path"], given["content"]),
    "bash": lambda given: Run(given["command"]),
}

LINE_NUMBER = re.compile(r" *(\d+)(?:\t|→|$)")  # at the start of each line of a numbered read
AFTER_THE_LINES = re.compile(r"\s*(\[[^\n]*\]|<system-reminder>.*</system-reminder>)?\s*", re.DOTALL)  # of a read
NOT_REPEATED = re.compile(
    r"(?!\s*\d+[\t→])[^\n]{0,80}\bfile\b[^\n]{0,30}\bunchanged\b.{0,400}", re.DOTALL | re.IGNORECASE
)
EXIT_CODE = re.compile(r"\AExit code (\d+)$|^Command exited with code (\d+)\Z", re.MULTILINE)
REFUSAL = re.compile(r"The user doesn't want to proceed with this tool use\..*?the user said:\s*(.+)", re.DOTALL)
_CHANGE_NOTICE = re.compile(r"^Note: (.+) changed on disk since you last read it.*", re.MULTILINE)
# A line of a system message that is true only of its moment: a notice, or a changed line that one quotes.
_PASSING_LINE = re.compile(
    rf"{_CHANGE_NOTICE.pattern}|The user hasn't heard from you in a while.*| *\d+(?:[\t→].*)?|\.\.\..*|\s*"
)
_REMINDER = re.compile(r"<system-reminder>.*?</system-reminder>", re.DOTALL)


def typed_part(message: str) -> str:
    """Return what the user typed of a message. A host puts its own reminders round that."""
    return _REMINDER.sub("", message).strip() or message


def is_passing(message: str) -> bool:
    """Tell whether a system message holds only notices of its moment. A host may join them to lasting orders."""
    rows = message.split("\n")
    return message[:1].isalpha() and all(map(_PASSING_LINE.fullmatch, rows))


def changed_files(message: str) -> list[str]:
    """Return the paths that a system message says have changed."""
    return _CHANGE_NOTICE.findall(message)


def loads_a_skill(use: ToolUse | None, prompt: str) -> bool:
    """Tell whether the call reads a skill that the system prompt lists, which is how pi loads one."""
    return isinstance(use, Read) and use.path.endswith("/SKILL.md") and use.path in prompt


def use_of(name: str, arguments: Json) -> ToolUse | None:
    """Return what a call does. Return None if the tool is not in the table, or its arguments are not the usual ones."""
    try:
        use = _TOOLS[name](arguments)
        return msgspec.convert(vars(use), type(use), strict=False)
    except (KeyError, TypeError, msgspec.ValidationError):
        return None

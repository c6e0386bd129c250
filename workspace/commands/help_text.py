"""The text of /help."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_DAILY = {  # each with a summary of one row, so that all fit in 80 by 24
    "model": "Switch the model",
    "plan": "Plan first, and change nothing until you approve",
    "open": "Put files in the context",
    "close": "Remove panels or turns from the context",
    "context": "See how full the context is, and what fills it",
    "diff": "See what the agent has changed",
    "review": "Have a second agent review the changes",
    "undo": "Undo the last turn, with its changes",
    "copy": "Copy the last answer, or a code block of it",
    "compact": "Replace the conversation with a summary",
    "resume": "Switch to another session",
    "new": "Start an empty session",
}
_EXAMPLES = {
    "model": {"": "Choose from a list", "ollama:qwen3": "Switch to that model, and keep the conversation"},
    "plan": {"add a cache": "Get a plan, then approve it or say what to change", "off": "Stop planning"},
    "open": {"app.py:10-40": "Open those lines", "src/*.py": "Open every file that matches"},
    "close": {"P8-P12": "Close those panels; /reopen brings them back", "results": "Close every tool result"},
    "clean": {"30k": "Cut the next request down to that size"},
    "diff": {"T3": "Show what that turn changed", "app.py": "Show the changes to that file"},
    "undo": {"preview": "Say what would be undone, and change nothing", "all": "Include changes that may be yours"},
    "rewind": {"T3": "Return the files and the conversation to just before that turn"},
    "copy": {"": "Copy the whole answer, as Markdown", "2": "Copy its second code block", "code": "Choose a block"},
    "compact": {"the parser": "Summarise, and keep most about that subject", "undo": "Restore the conversation"},
    "resume": {"": "Choose from this folder's sessions", "refactor": "Switch to the session with that name"},
    "allow": {"": "List the grants, numbered for /revoke", ".env": "Stop masking that file's secrets"},
    "set": {"": "List the settings", "theme light": "Change that setting"},
}


class Entry(NamedTuple):
    """A command as a list shows it."""

    name: str  # what the user types after the slash
    arguments: str
    help: str


def _line(name: str, arguments: str, help: str) -> str:
    usage = f"/{name} {arguments}".strip()
    return f"  {usage:<23}  {help}"


def overview(topics: Mapping[str, Sequence[Entry]], own: Sequence[Entry]) -> str:
    """List the commands of a normal day, then all others by topic, and last the user's own."""
    offered = {entry.name for entries in topics.values() for entry in entries}
    daily = [Entry(name, "", summary) for name, summary in _DAILY.items() if name in offered]
    others = {topic: [each for each in entries if each.name not in _DAILY] for topic, entries in topics.items()}
    lines = ["Type a message. @PATH adds a file, !COMMAND runs one, /help NAME explains."]
    for topic, entries in {"Every day": daily, **others, "Yours": own}.items():
        if entries:
            lines += ["", topic, *(_line(*entry) for entry in entries)]
    return "\n".join(lines)


def explanation(entry: Entry, aliases: Iterable[str] = (), examples: bool = True) -> str:
    """Describe one command: its usage, what it does, its other names and some examples."""
    lines = [_line(*entry).strip()]
    if others := [f"/{alias}" for alias in aliases]:
        lines += ["", f"Other names: {', '.join(others)}."]
    if examples and entry.name in _EXAMPLES:
        lines += ["", "Examples", *(_line(entry.name, *example) for example in _EXAMPLES[entry.name].items())]
    return "\n".join(lines)

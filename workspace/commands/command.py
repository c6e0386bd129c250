"""Declares a slash command. Its docstring is its line in /help."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto

from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Shown

Action = Callable[[Controller, str], Awaitable[str | Shown | None]]


class When(Enum):
    """When a command runs, if the agent is working."""

    AT_ONCE = auto()
    BETWEEN_STEPS = auto()  # it changes the session, so it waits for the step to end
    BETWEEN_TURNS = auto()  # it is refused until the turn has ended


@dataclass(frozen=True)
class Command:
    name: str
    arguments: str  # as /help shows them; one that is not in brackets is required
    help: str
    run: Action
    when: When
    unmasked: bool = False  # it needs its text as typed, and itself masks what it keeps of it

    @property
    def needs_text(self) -> bool:
        return bool(self.arguments) and (self.arguments[0], self.arguments[-1]) != ("[", "]")


def command(
    name: str, arguments: str = "", when: When = When.BETWEEN_STEPS, unmasked: bool = False
) -> Callable[[Action], Command]:
    """Return a decorator that turns a function into a `Command`."""

    def declare(action: Action) -> Command:
        help = " ".join((action.__doc__ or "").split())
        return Command(name, arguments, help, action, when, unmasked)

    return declare


def number_in(text: str) -> int | None:
    """Return the number that the whole text is, or None if it is anything else."""
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def words_of(text: str) -> list[str]:
    """Split the text at spaces and commas."""
    return text.replace(",", " ").split()

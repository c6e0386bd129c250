"""Declares a slash command. Its docstring is its line in /help."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Shown

Action = Callable[[Controller, str], Awaitable[str | Shown | None]]


@dataclass(frozen=True)
class Command:
    name: str
    arguments: str  # as help spells them; one that is not in brackets is required
    help: str
    run: Action
    waits: bool  # for the end of the step, since it changes the session
    unmasked: bool = False  # it needs its text as typed, and itself masks what it keeps of it

    @property
    def needs_text(self) -> bool:
        return bool(self.arguments) and (self.arguments[0], self.arguments[-1]) != ("[", "]")


def command(name: str, arguments: str = "", waits: bool = True, unmasked: bool = False) -> Callable[[Action], Command]:
    return lambda action: Command(name, arguments, " ".join((action.__doc__ or "").split()), action, waits, unmasked)


def number_in(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def words_of(text: str) -> list[str]:
    return text.replace(",", " ").split()

"""A request for the user's approval, and their answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from paneldeck.panels.base.diffs import Edit


@dataclass(frozen=True)
class Question:
    """What the user is shown before an action, and what the answer "always" would store."""

    title: str
    detail: str
    syntax: str  # diff, bash or text
    always: str  # what that answer would allow; empty if it is not on offer
    remember: Callable[[], None] = lambda: None
    labels: Mapping[str, str] = field(default_factory=dict)  # for y, a or n, where the usual words would mislead
    rule: str = ""  # what `remember` stores, as the user can edit it
    rule_hint: str = ""
    with_rule: Callable[[str], Question] | None = None  # raises `Problem` if an edited rule would not cover the action
    granted: Callable[[], bool] = lambda: False  # whether it need no longer be asked
    moot: Callable[[], bool] = lambda: False  # whether it could no longer be done
    tool: str = ""  # this and the next two are of the model's call, if it is about one
    arguments: Mapping[str, Any] = field(default_factory=dict)
    call: str = ""
    edit: Callable[[], Edit] | None = None


@dataclass(frozen=True)
class Answer:
    verdict: Literal["once", "always", "no"]
    reason: str = ""  # for no, in the user's own words
    rule: str = ""  # for always, if the user has edited it
    cause: str = ""  # for a no that is not the user's

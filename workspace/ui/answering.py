"""What the person's keys mean to an approval, on the screen and in the plain REPL alike.

One key answers, but only one that stands alone: after the question could be seen, and with no other on its heels.
So neither a key that was typed ahead nor the first letter of a sentence approves anything.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection

from prompt_toolkit.buffer import Buffer

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.approvals.questions import Answer, Question

UNSEEN_SECONDS = 0.25  # nobody has read a question sooner
_ALONE_SECONDS = 0.35
_WORDS = {"yes": "y", "always": "a", "edit": "e", "no": "n"}


def choices(question: Question) -> dict[str, str]:
    always = {"a": f"Always {question.always}"} if question.always else {}
    edit = {"e": "Edit that rule first"} if question.with_rule else {}
    return {"y": "Yes, once" if always else "Yes", **always, **edit, "n": "No"} | dict(question.labels)


def letter_of(typed: str) -> str:
    return _WORDS.get(word := typed.strip().lower(), word)


def when_alone(buffer: Buffer, letters: Callable[[], Collection[str]], answer: Callable[[str], object]) -> None:
    """Answers once one of the letters has been the buffer's whole text for a moment."""
    waiting: list[asyncio.TimerHandle] = []

    def changed(_: Buffer) -> None:
        while waiting:
            waiting.pop().cancel()
        if (letter := buffer.text.lower()) in letters():
            waiting.append(asyncio.get_running_loop().call_later(_ALONE_SECONDS, answer, letter))

    buffer.on_text_changed += changed


async def approval(
    question: Question, choose: Callable[[], Awaitable[str]], edit: Callable[[str, str], Awaitable[str]]
) -> Answer:
    """`choose` gives what was typed. `edit` takes a heading and a rule, and gives the new rule, or none to go back."""
    while (letter := letter_of(typed := await choose())) == "e" and question.with_rule:
        heading, rule = f"Edit the rule: {question.rule_hint}.", question.rule
        while rule := await edit(heading, rule):
            try:
                question.with_rule(rule)
                return Answer("always", rule=rule)
            except Problem as problem:
                heading = str(problem)
    if letter in ("y", "a") and letter in choices(question):
        return Answer("once" if letter == "y" else "always")
    return Answer("no", "" if letter == "n" else typed.strip())

"""How the user's keys answer an approval, on the full screen and in the plain REPL alike.

A single key answers only if it was pressed after the question became visible and no other key follows at once.
So neither a key that was typed ahead nor the first letter of a sentence approves anything.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection

from prompt_toolkit.buffer import Buffer

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.ui.timer import Timer

UNSEEN_SECONDS = 0.25  # nobody has read a question sooner
_ALONE_SECONDS = 0.35  # a letter counts as an answer if no other key follows within this time
_LETTER_BY_WORD = {"yes": "y", "always": "a", "edit": "e", "no": "n"}


def choices(question: Question) -> dict[str, str]:
    """Return the label of each possible answer, by its letter."""
    labels = {"y": "Yes"}
    if question.always:
        labels["y"] = "Yes, once"
        labels["a"] = f"Always {question.always}"
    if question.with_rule:
        labels["e"] = "Edit that rule first"
    labels["n"] = "No"
    return labels | dict(question.labels)


def letter_of(typed: str) -> str:
    """Return the letter for a word such as "yes". Any other text is returned stripped and in lower case."""
    word = typed.strip().lower()
    return _LETTER_BY_WORD.get(word, word)


def when_alone(buffer: Buffer, letters: Callable[[], Collection[str]], answer: Callable[[str], object]) -> None:
    """Call `answer` once one of the letters has been the buffer's whole text for a moment."""
    timer = Timer()

    def changed(_: Buffer) -> None:
        timer.cancel()
        letter = buffer.text.lower()
        if letter in letters():
            timer.start(_ALONE_SECONDS, lambda: answer(letter))

    buffer.on_text_changed += changed


async def approval(
    question: Question, choose: Callable[[], Awaitable[str]], edit: Callable[[str, str], Awaitable[str]]
) -> Answer:
    """Ask until the user approves or refuses. Text that is none of the choices refuses, and is the reason.

    `choose` returns what the user typed. `edit` takes a heading and a rule, and returns the edited rule, or "" to
    go back to the choices.
    """
    while True:
        typed = await choose()
        letter = letter_of(typed)
        if letter != "e" or not question.with_rule:
            break
        heading = f"Edit the rule: {question.rule_hint}."
        rule = question.rule
        while rule := await edit(heading, rule):
            try:
                question.with_rule(rule)
                return Answer("always", rule=rule)
            except Problem as problem:
                heading = str(problem)
    if letter in ("y", "a") and letter in choices(question):
        return Answer("once" if letter == "y" else "always")
    return Answer("no", "" if letter == "n" else typed.strip())

"""Sends a new session's first request before the vocabulary and the catalogue have loaded, if it plainly fits.

Both then load while the model thinks, and the guessed sizes are counted before anything is decided by them.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import re
import threading
from dataclasses import replace

from paneldeck.panels import tokens
from paneldeck.panels.deck import SYSTEM
from paneldeck.panels.errors import Problem
from paneldeck.workspace import toolset
from paneldeck.workspace.context import frames
from paneldeck.workspace.context.changes import Checkpoint
from paneldeck.workspace.context.packing import rewritten
from paneldeck.workspace.context.state import State
from paneldeck.workspace.session import Session

_LARGE_WINDOWS, _LARGE_WINDOW = r"claude|gpt-(oss|4o|4\.|[5-9])|gemini-[2-9]|grok-[3-9]|deepseek-(flash|v4)", 128_000
_SMALL_REQUEST = 4_500  # guessed tokens that any window holds which is fit for tools


def begin(session: Session) -> None:
    """For a process that has this one session, and a task for it already."""
    if (model := session.model) and not (session.state.units or session.project.servers.awaited):
        tokens.guessing.set()
        session.assumed_window = _LARGE_WINDOW if re.search(_LARGE_WINDOWS, model.spec.lower()) else 0
        session.apply(Checkpoint(replace(session.state, guessed=True)))


def load_the_rest(session: Session) -> None:
    """Once the request has left."""

    def load() -> None:
        with contextlib.suppress(Problem):  # it is met again when something is counted
            tokens.load()
        importlib.import_module("regex")  # which the first search would wait for

    if tokens.guessing.is_set():
        tokens.guessing.clear()
        threading.Thread(target=load, daemon=True).start()
        session.start_pricing()


def plainly_fits(session: Session, state: State, message: str) -> bool:
    """No token is shorter than a byte, so the bytes are a bound. Half the threshold is below every cap."""
    texts = [message, *(card.panel.content for card in state.cards.values())]
    text, limits = "\n".join(texts + [tool.text for tool in toolset.definitions(session, state)]), state.setup.limits
    if len(text.encode(errors="replace")) > (limits.ceiling or 10**5) * 0.9:
        return False
    return tokens.guess(text) < (limits.threshold // 2 if limits.window else _SMALL_REQUEST)


async def end(session: Session) -> None:
    """Loads what was put off, and replaces the guesses."""
    tokens.guessing.clear()
    if await session.priced() or session.assumed_window is not None:
        session.assumed_window = None
        session.configure()
    if session.state.guessed:
        session.apply(Checkpoint(await asyncio.to_thread(_recounted, session.state)))


def _recounted(state: State) -> State:
    state = replace(
        state,
        guessed=False,
        tool_tokens=sum(tool.tokens for tool in state.fixture.tools),
        system=replace(state.system, tokens=state.cards[SYSTEM].panel.tokens if state.system.text else 0),
        head=tuple(map(frames.recounted, state.head)),
        units=tuple(rewritten(unit, frames.recounted) or unit for unit in state.units),
    )
    sizes = tuple(state.estimate for _ in state.ledger.sizes)
    return replace(state, noted=state.estimate, ledger=replace(state.ledger, sizes=sizes))

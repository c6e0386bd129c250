"""`paneldeck acp --login`, which an editor runs in a terminal. It succeeds only if a new thread would have a model."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Mapping

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.network import origin_of
from paneldeck.workspace.commands import first_run
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import NO_MODEL, kind_of
from paneldeck.workspace.engine.state import Setup
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.project import Project
from paneldeck.workspace.providers.choice import Choice, first_choice
from paneldeck.workspace.session import open_session
from paneldeck.workspace.ui.plain_front_ends import PipeFrontEnd, TerminalFrontEnd


class _PipedKey(PipeFrontEnd):
    """Takes the key from the first line of a pipe, and answers no other question."""

    attended = True

    async def ask_secret(self, question: str) -> str | None:
        return sys.stdin.buffer.readline().decode(errors="replace").strip() or None


def _front_end() -> FrontEnd:
    if not sys.stdin.isatty():
        return _PipedKey()
    front = TerminalFrontEnd()
    task = asyncio.current_task()
    assert task
    front.interrupt = task.cancel
    return front


async def _choose_first_model(project: Project, front: FrontEnd) -> None:
    """Offer the choices of a first run, and remember the one that is made."""
    session = open_session(project, front)
    try:
        await first_run.welcome(session)
        if session.models.model is None:
            raise Problem("Not signed in: no model was chosen.")
    finally:
        await session.close()


async def _store_key(project: Project, front: FrontEnd, default: Choice) -> Choice:
    """Store a key for the default model, or for another provider if none is given. Return what it was checked with."""
    # The session has no model, since one that lacks its key would keep it from opening.
    session = open_session(Project(project.paths, {**project.flags, "model": NO_MODEL}), front)
    try:
        chosen = None
        if default.spec and default.spec != NO_MODEL and kind_of(default.spec) in first_run.KINDS_WITH_LOGIN:
            session.events.notice(f"Signing in for {default.spec}. Leave the key empty to choose another provider.")
            chosen = await first_run.log_in(session, default.spec, _address(project, default))
        chosen = chosen or await first_run.log_in(session)
    finally:
        await session.close()
    if not chosen:
        raise Problem("Not signed in: no key was entered.")
    return chosen


def _address(project: Project, choice: Choice) -> str:
    """Return the base URL that is set for a model, or "" if none is."""
    configured = project.settings.models.get(choice.spec or "")
    if choice.url or not configured:
        return choice.url or ""
    return configured.base_url or ""


def _check_in_use(project: Project, choice: Choice) -> None:
    """Raise `Problem` if a variable or a key command would be used instead of the stored key."""
    assert choice.spec
    endpoint = project.access.endpoint(choice.spec, choice.url, project.settings)
    if endpoint.key.value != project.access.stored.get(origin_of(endpoint.url)):
        raise Problem(f"Not signed in: {endpoint.key.name} overrides the stored key. Remove or correct it.")


def _check_default(project: Project, default: Choice) -> None:
    """Raise `Problem` if the model that a thread starts with still has no key."""
    if not default.spec or default.spec == NO_MODEL:
        return
    try:
        project.access.endpoint(default.spec, default.url, project.settings)
    except Problem as problem:
        raise Problem(f"A thread starts with the model in your flags or config. {problem}") from None


async def _sign_in(project: Project) -> None:
    front = _front_end()
    default = first_choice(project.config, Setup(), project.access.stored)
    if default.spec is None:
        await _choose_first_model(project, front)
    else:
        chosen = await _store_key(project, front, default)
        _check_in_use(project, chosen)
        _check_default(project, default)
        if chosen.spec != default.spec:
            print(f"Threads start with {default.spec}. In one, /model {chosen.spec} switches to this provider.")
    print("Signed in. Send your message again in the editor.")


def main(paths: Paths, flags: Mapping[str, object]) -> None:
    try:
        asyncio.run(_sign_in(Project(paths, flags)))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None

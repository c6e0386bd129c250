"""The sign-in that an editor is offered, the errors that call for it, and the use of what it has stored."""

from __future__ import annotations

import asyncio
import re

from acp import schema

from paneldeck.workspace.config.load import load_config
from paneldeck.workspace.engine.state import Setup
from paneldeck.workspace.model_selection import ModelSelection
from paneldeck.workspace.project import Project
from paneldeck.workspace.providers.choice import first_choice
from paneldeck.workspace.providers.credentials import Key
from paneldeck.workspace.providers.remote import Remote

METHOD = schema.TerminalAuthMethod(
    type="terminal",
    id="login",
    name="Sign in with a key",
    description="Paste a provider's key in a terminal, or choose a model that needs none",
    args=["--login"],  # the editor appends them to the command that it starts the agent with
)
_COMMAND = "`paneldeck acp --login`"
# A failed task reports only its error's text. These are the starts of those that a sign-in can fix.
_CALLS_FOR_SIGN_IN = re.compile(r"\S+ (needs a key|refused the key|denied access): |No model is set\.")
_LOGIN_ADVICE = re.compile(r"\b(use|with|which|and) /login\b")


def is_needed(error: str) -> bool:
    """Tell whether an error's text is about a missing model, or a missing or refused key."""
    return _CALLS_FOR_SIGN_IN.match(error) is not None


def reworded(error: str) -> str:
    """Name the sign-in command where an error advises /login, which an editor does not have."""
    return _LOGIN_ADVICE.sub(rf"\1 {_COMMAND}", error)


async def use_new_model(models: ModelSelection, project: Project) -> None:
    """Use the model that a new session would start with now, if there is one."""
    choice = first_choice(load_config(project.paths, project.flags), Setup(), project.access.stored)
    if choice.spec:
        await models.use(choice.spec, choice.url)


async def use_new_key(models: ModelSelection, project: Project) -> None:
    """Build the model again if another key has been stored for it."""
    model = models.model
    # A key that is fetched or signed renews itself, and the embedded model's server has a key of its own.
    if not isinstance(model, Remote) or type(model.endpoint.key) is not Key or model.spec.startswith("local:"):
        return
    url = models.choice.url
    latest = await asyncio.to_thread(project.access.endpoint, model.spec, url, project.settings)
    if latest.key.value != model.endpoint.key.value:
        await models.use(model.spec, url)

"""Helps the user to choose a model. No server is contacted until they have chosen it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.config.saving import model_settings, save_settings, saved_settings
from paneldeck.workspace.config.settings import NO_MODEL
from paneldeck.workspace.front_end import EventBus, FrontEnd
from paneldeck.workspace.model_selection import HOW_TO_GET_ONE, ModelSelection
from paneldeck.workspace.project import Project
from paneldeck.workspace.providers.choice import Choice, configured_url, may_hold_secret
from paneldeck.workspace.providers.embedded import DEFAULT
from paneldeck.workspace.providers.faults import BadKey, ProviderError, Unavailable
from paneldeck.workspace.providers.model_list import line_for, offers, served
from paneldeck.workspace.providers.routes import ROUTES, usual_url
from paneldeck.workspace.session import Session

LOGIN = "Paste a key for Anthropic, OpenAI, OpenRouter, Gemini or another provider"
OLLAMA = "Ollama, on this machine"
LM_STUDIO = "LM Studio, on this machine"
URL = "A server at a URL (llama.cpp, vLLM, a gateway)"
AZURE = "A deployment at Azure OpenAI"
EMBEDDED = f"The embedded model: {DEFAULT}, about 2.5 GB, no key"
NONE = "No model"
KINDS_WITH_LOGIN = [kind for kind in ROUTES if kind not in ("local", "vertex", "ollama")]
_HOW_TO_CHOOSE = "Choose a model with /model, or paste a provider's key with /login."
_MODELS_AT_TOP = 5  # of the list, above the options that are not models
_SERVERS = {OLLAMA: "ollama", LM_STUDIO: "lmstudio", URL: "compat", AZURE: "azure"}


async def pick_model(session: Session) -> Choice | None:
    """Let the user choose a model. Return None if they choose none."""
    front = session.events.front
    if not front.attended:
        return None
    listed = await offers(session.models.choice, session.settings, session.project.access)
    spec_by_line = {line_for(spec, listing): spec for spec, listing in listed.items()}
    lines = list(spec_by_line)
    others = [LOGIN, AZURE, OLLAMA, LM_STUDIO, URL, EMBEDDED, NONE]
    if not usual_url("azure"):
        others.remove(AZURE)
    options = [*lines[:_MODELS_AT_TOP], *others, *lines[_MODELS_AT_TOP:]]
    question = "Which model? Type to search, or type KIND:NAME."
    if lines:
        question += " Prices are per million tokens."
    answer = await _ask_with_search(front, question, options)
    if answer == LOGIN:
        return await log_in(session)
    if answer in _SERVERS:
        return await _pick_at_server(session, _SERVERS[answer])
    spec_by_option = {EMBEDDED: f"local:{DEFAULT}", NONE: NO_MODEL, **spec_by_line}
    spec, _, url = spec_by_option.get(answer, answer).partition(" ")
    return Choice(spec, url.strip() or None) if spec else None


async def _ask_with_search(front: FrontEnd, question: str, options: Sequence[str]) -> str:
    """Ask until the answer is an option, a model's name or empty. Any other words narrow the options."""
    answer = await front.ask(question, options) or ""
    while answer not in ("", NO_MODEL, *options) and ":" not in answer:
        words = answer.lower().split()
        found = [option for option in options if all(word in option.lower() for word in words)]
        if found:
            answer = await front.ask(question, found) or ""
        else:
            answer = await front.ask(f"Nothing matches. {question}", options) or ""
    return answer


async def _ask_for_url(front: FrontEnd, kind: str) -> str | None:
    """Ask for a server's base URL. Return "" if its kind has a usual one, and None if there is no answer."""
    if usual_url(kind):
        return ""
    example = ", as in http://localhost:8080/v1" if kind == "compat" else ""
    answer = await front.ask(f"Its base URL{example}") or ""
    return answer.strip() or None


async def _pick_at_server(session: Session, kind: str) -> Choice | None:
    """Let the user choose one of a server's models. Return None if they choose none."""
    front = session.events.front
    url = await _ask_for_url(front, kind)
    if url is None:
        return None
    if kind == "azure":
        name = await front.ask("The deployment's name")
    else:
        address = url or None
        if not url and not session.models.choice.url:
            address = configured_url(f"{kind}:any", session.settings)
        try:
            models = await served(kind, address, session.settings, session.project.access)
        except ProviderError as error:
            models = {}
            session.events.notice(f"Cannot list its models. {error}")
            if isinstance(error, BadKey) and kind != "ollama":
                return await log_in(session, kind, address or "")
        name_by_line = {line_for(name, listing): name for name, listing in models.items()}
        question = "Which of its models?" if name_by_line else "No models are listed. The model's name"
        answer = await front.ask(question, list(name_by_line)) or ""
        name = name_by_line.get(answer, answer)
    return Choice(f"{kind}:{name.strip()}", url or None) if name else None


async def log_in(session: Session, named: str = "", url: str = "") -> Choice | None:
    """Ask for a provider's key, check it and store it. `named` is a kind of provider, or a model.

    Return the model that the key was checked with, or None if a question goes unanswered.
    """
    front = session.events.front
    kind_by_title = {ROUTES[kind].title: kind for kind in KINDS_WITH_LOGIN}
    if not front.attended:
        raise Problem("/login needs a terminal. In a script, set the key's variable.")
    named = named or await front.ask("A key for which provider?", list(kind_by_title)) or ""
    if not named:
        return None
    kind, _, name = kind_by_title.get(named, named).partition(":")
    kind = kind.lower()
    if kind not in kind_by_title.values():  # it may be a key, so it is not repeated
        raise Problem(f"/login takes one of {', '.join(kind_by_title.values())}, and then asks for the key.")
    current = session.models.choice
    if not (current.spec or "").startswith(f"{kind}:"):
        current = Choice()
    address = url or current.url or await _ask_for_url(front, kind)
    if address is None:
        return None
    current_name = (current.spec or "").partition(":")[2]
    name = name or current_name or ROUTES[kind].usual or await front.ask("The model's name") or ""
    if not name:
        return None
    key = await front.ask_secret(f"{ROUTES[kind].title}: paste its key. It is not shown.")
    if not key:
        return None
    spec = f"{kind}:{name}"
    report = await session.project.access.log_in(spec, address or None, session.settings, key)
    session.events.notice(report)
    return Choice(spec, address or None)


async def warm_up(models: ModelSelection, lock: asyncio.Lock | None = None) -> None:
    """Load the model and learn its window. If it is unavailable, raise and leave the session without a model.

    A caller that does not hold the session's lock passes it as `lock`.
    """
    try:
        if models.model:
            await models.ready()
    except Unavailable:
        async with lock or contextlib.nullcontext():
            await models.use(None)
        raise


def _drop_foreign_address(project: Project, choice: Choice) -> None:
    """Keep a hosted provider's model, and so its key, from an address that the config has for no model."""
    route = ROUTES.get((choice.spec or "").partition(":")[0])
    if route and route.hosted and project.settings.base_url and "base_url" not in project.config.chosen:
        project.set("base_url", None)


def _remember_model(project: Project, choice: Choice, events: EventBus) -> None:
    """Save the model in the user's config, and tell the user if that removes the address that was there."""
    old_url = str(saved_settings(project.paths).get("base_url", ""))
    save_settings(project.paths, model_settings(choice.spec, choice.url))
    if not old_url or (choice.spec and old_url == choice.url):
        return
    shown = "" if may_hold_secret(old_url) else f" = {old_url!r}"
    events.notice(f"Your config no longer has the old base_url{shown}, which was not for this model.")


async def welcome(session: Session) -> None:
    """Offer a model if none was ever chosen, and remember the choice unless the model cannot be loaded."""
    models = session.models
    events = session.events
    lock = session.conversation.lock
    choice = None
    try:
        if models.model is None and session.settings.model is None:
            choice = await pick_model(session)
        if choice:
            _drop_foreign_address(session.project, choice)
            async with lock:
                await models.use(choice.spec, choice.url)
        await warm_up(models, lock)
        if choice:
            await asyncio.to_thread(_remember_model, session.project, models.choice, events)
    except Problem as problem:
        events.notice(str(problem))
    async with lock:
        models.configure()
    script_wants_none = session.settings.model == NO_MODEL and not events.front.attended
    if models.model is None and not script_wants_none:
        advice = _HOW_TO_CHOOSE if events.front.attended else HOW_TO_GET_ONE
        events.notice(f"No model is set; panels, the meter and commands all work without one.\n{advice}")

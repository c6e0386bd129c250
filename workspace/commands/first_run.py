"""Helps the person to a model. No server is contacted until they have chosen it."""

from __future__ import annotations

import asyncio
import contextlib

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.config.load import remember_model
from paneldeck.workspace.config.settings import NO_MODEL
from paneldeck.workspace.model_selection import HOW_TO_GET_ONE
from paneldeck.workspace.providers.choice import Choice, configured_url
from paneldeck.workspace.providers.embedded import DEFAULT
from paneldeck.workspace.providers.faults import BadKey, Fault, Unavailable
from paneldeck.workspace.providers.model_list import line_for, offers, served
from paneldeck.workspace.providers.routes import ROUTES, usual_url
from paneldeck.workspace.session import Session

LOGIN = "Paste a key for Anthropic, OpenAI, OpenRouter, Gemini or another provider"
OLLAMA, LM_STUDIO = "Ollama, on this machine", "LM Studio, on this machine"
URL, AZURE = "A server at a URL (llama.cpp, vLLM, a gateway)", "A deployment at Azure OpenAI"
EMBEDDED, NONE = f"The embedded model: {DEFAULT}, about 2.5 GB, no key", "No model"
_SERVERS = {OLLAMA: "ollama", LM_STUDIO: "lmstudio", URL: "compat", AZURE: "azure"}


async def pick_model(session: Session) -> tuple[str, str] | None:
    """A model and its base URL, or None if the person does not choose."""
    if not session.events.front.attended:
        return None
    listed = await offers(session.models.choice, session.settings, session.project.access)
    lines = {line_for(spec, listing): spec for spec, listing in listed.items()}
    others = [LOGIN, *([AZURE] if usual_url("azure") else []), OLLAMA, LM_STUDIO, URL, EMBEDDED, NONE]
    options = [*list(lines)[:5], *others, *list(lines)[5:]]
    question = "Which model? Type to search, or type KIND:NAME." + (" Prices are per million tokens." if lines else "")
    answer = await session.events.front.ask(question, options) or ""
    while answer not in ("", NO_MODEL, *options) and ":" not in answer:  # words to search for
        found = [option for option in options if all(word in option.lower() for word in answer.lower().split())]
        answer = (
            await session.events.front.ask(question if found else f"Nothing matches. {question}", found or options)
            or ""
        )
    if answer == LOGIN:
        return await log_in(session)
    if answer in _SERVERS:
        return await _pick_at(session, _SERVERS[answer])
    spec, _, url = {EMBEDDED: f"local:{DEFAULT}", NONE: NO_MODEL, **lines}.get(answer, answer).partition(" ")
    return (spec, url) if spec else None


async def _address(session: Session, kind: str) -> str | None:
    """Empty where the kind has a usual one."""
    if usual_url(kind):
        return ""
    example = ", as in http://localhost:8080/v1" if kind == "compat" else ""
    return (await session.events.front.ask(f"Its base URL{example}") or "").strip() or None


async def _pick_at(session: Session, kind: str) -> tuple[str, str] | None:
    if (url := await _address(session, kind)) is None:
        return None
    if kind == "azure":
        name = await session.events.front.ask("The deployment's name")
    else:
        address = url or (configured_url(f"{kind}:any", session.settings) if not session.models.choice.url else None)
        try:
            models = await served(kind, address, session.settings, session.project.access)
        except Fault as fault:
            models = {}
            session.events.notice(f"Cannot list its models. {fault}")
            if isinstance(fault, BadKey) and kind != "ollama":
                return await log_in(session, kind, address or "")
        lines = {line_for(name, listing): name for name, listing in models.items()}
        question = "Which of its models?" if lines else "No models are listed. The model's name"
        name = lines.get(answer := await session.events.front.ask(question, list(lines)) or "", answer)
    return (f"{kind}:{name.strip()}", url) if name else None


async def log_in(session: Session, named: str = "", url: str = "") -> tuple[str, str] | None:
    """Takes a key for a kind or a model, and gives the model that it was checked with."""
    titles = {route.title: kind for kind, route in ROUTES.items() if kind not in ("local", "vertex", "ollama")}
    if not session.events.front.attended:
        raise Problem("/login needs a terminal. In a script, set the key's variable.")
    if not (named := named or await session.events.front.ask("A key for which provider?", list(titles)) or ""):
        return None
    kind, _, name = titles.get(named, named).partition(":")
    if (kind := kind.lower()) not in titles.values():  # it may be a key, so it is not repeated
        raise Problem(f"/login takes one of {', '.join(titles.values())}, and then asks for the key.")
    current = session.models.choice if (session.models.choice.spec or "").startswith(f"{kind}:") else Choice()
    if (address := url or current.url or await _address(session, kind)) is None:
        return None
    name = name or (current.spec or "").partition(":")[2] or ROUTES[kind].usual
    if not (name := name or await session.events.front.ask("The model's name") or ""):
        return None
    if not (key := await session.events.front.ask_secret(f"{ROUTES[kind].title}: paste its key. It is not shown.")):
        return None
    session.events.notice(await session.project.access.log_in(f"{kind}:{name}", address or None, session.settings, key))
    return f"{kind}:{name}", address


async def warm_up(session: Session, lock: asyncio.Lock | None = None) -> None:
    """Loads the model and learns its window. One that cannot be had leaves a session without a model.

    A caller that does not hold the session's lock gives it.
    """
    try:
        if session.models.model:
            await session.models.ready()
    except Unavailable:
        async with lock or contextlib.nullcontext():
            await session.models.use(None)
        raise


async def welcome(session: Session) -> None:
    """Offers a model if none was ever chosen, and remembers the choice unless the model cannot be loaded."""
    choice = None
    try:
        if session.models.model is None and session.settings.model is None and (choice := await pick_model(session)):
            async with session.conversation.lock:
                await session.models.use(choice[0], choice[1] or None)
        await warm_up(session, session.conversation.lock)
        if choice and (old := await asyncio.to_thread(remember_model, session.project.paths, *choice)):
            session.events.notice(f"The new address has replaced base_url = {old!r} in your config.")
    except Problem as problem:
        session.events.notice(str(problem))
    async with session.conversation.lock:
        session.models.configure()
    if session.models.model is None:
        session.events.notice(
            f"No model is set; panels, the meter and commands all work without one.\nUse /model. Or: {HOW_TO_GET_ONE}"
        )

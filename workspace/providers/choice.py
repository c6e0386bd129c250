"""Which model a session uses, and at which address."""

from __future__ import annotations

from dataclasses import dataclass

from paneldeck.panels.sources.system.network import origin_of
from paneldeck.workspace.config.keys import StoredKeys
from paneldeck.workspace.config.load import Config
from paneldeck.workspace.config.settings import NO_MODEL, ModelSettings, Settings, kind_of
from paneldeck.workspace.engine.state import Setup
from paneldeck.workspace.providers.routes import ROUTES, usual_url, variable


@dataclass(frozen=True)
class Choice:
    spec: str | None = None  # KIND:NAME
    url: str | None = None


def kinds_with_keys(stored: StoredKeys) -> list[str]:
    """A Google Cloud project stands for Vertex's key, which gcloud gives."""
    in_variables = [kind for kind, route in ROUTES.items() if variable(*route.keys)]
    pasted = [kind for kind, route in ROUTES.items() if route.hosted and origin_of(usual_url(kind)) in stored]
    return list(
        dict.fromkeys([*in_variables, *pasted, *(["vertex"] if variable("ANTHROPIC_VERTEX_PROJECT_ID") else [])])
    )


def _by_key(base_url: str | None, stored: StoredKeys) -> Choice:
    """A base URL alone chooses nothing: a key must not go to a server that it may not be for."""
    kinds = [] if base_url else [kind for kind in kinds_with_keys(stored) if ROUTES[kind].usual and usual_url(kind)]
    if kinds[:1] == ["deepseek"]:  # under the name that people's configs know it by
        return Choice(f"compat:{ROUTES['deepseek'].usual}", ROUTES["deepseek"].url)
    return Choice(f"{kinds[0]}:{ROUTES[kinds[0]].usual}") if kinds else Choice(None, base_url)


def configured_url(spec: str, settings: Settings) -> str | None:
    """The address in the settings, unless it is there for another kind of server."""
    other = settings.model
    return settings.base_url if other is None or other == NO_MODEL or kind_of(other) == kind_of(spec) else None


def first_choice(config: Config, stored: Setup, keys: StoredKeys) -> Choice:
    """Chooses a session's model: by a flag or variable, else as it was stored, else by the files, else by a key."""
    settings = config.settings
    if "model" not in config.chosen and stored.model and not stored.model.startswith("custom:"):
        if "base_url" in config.chosen:
            return Choice(stored.model, settings.base_url)
        return Choice(stored.model, stored.base_url or configured_url(stored.model, settings))
    return Choice(settings.model, settings.base_url) if settings.model else _by_key(settings.base_url, keys)


def completed(choice: Choice, current: Choice, settings: Settings) -> Choice:
    """Finds the address for a model that the person has named without one."""
    spec = choice.spec
    if choice.url or not spec or spec == NO_MODEL or settings.models.get(spec, ModelSettings()).base_url:
        return choice
    same_kind = current.spec and current.spec.partition(":")[0] == kind_of(spec)
    if same_kind and current.url:
        return Choice(spec, current.url)
    url = configured_url(spec, settings)
    return Choice(spec, None if current.spec and url == current.url else url)  # that one is another kind's

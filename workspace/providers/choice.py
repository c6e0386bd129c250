"""Which model a session uses, and at which address."""

from __future__ import annotations

from dataclasses import dataclass

from paneldeck.panels.sources.system.network import origin_of
from paneldeck.workspace.config.keys import StoredKeys
from paneldeck.workspace.config.load import Config
from paneldeck.workspace.config.settings import NO_MODEL, ModelSettings, Settings, kind_of
from paneldeck.workspace.engine.state import Setup
from paneldeck.workspace.providers.addresses import variable
from paneldeck.workspace.providers.routes import ROUTES, usual_url


@dataclass(frozen=True)
class Choice:
    """A model and its server's address. Either may be undecided."""

    spec: str | None = None  # KIND:NAME
    url: str | None = None


def may_hold_secret(url: str) -> bool:
    """Tell whether an address has a place for a password or a key."""
    return "@" in url or "?" in url


def kinds_with_keys(stored: StoredKeys) -> list[str]:
    """Return the kinds of model that have a key, in the environment or stored.

    A Google Cloud project counts as a key for Vertex, since gcloud supplies the token.
    """
    in_variables = [kind for kind, route in ROUTES.items() if variable(*route.keys)]
    in_store = [kind for kind, route in ROUTES.items() if route.hosted and origin_of(usual_url(kind)) in stored]
    kinds = in_variables + in_store
    if variable("ANTHROPIC_VERTEX_PROJECT_ID"):
        kinds.append("vertex")
    return list(dict.fromkeys(kinds))


def _by_key(base_url: str | None, stored: StoredKeys) -> Choice:
    """Choose the usual model of the first provider that has a key.

    With a base URL, choose no model: a key must not go to a server that it may not be for.
    """
    kinds = [] if base_url else [kind for kind in kinds_with_keys(stored) if ROUTES[kind].usual and usual_url(kind)]
    if not kinds:
        return Choice(None, base_url)
    kind = kinds[0]
    route = ROUTES[kind]
    if kind == "deepseek":  # users' configs know it under this name
        return Choice(f"compat:{route.usual}", route.url)
    return Choice(f"{kind}:{route.usual}")


def configured_url(spec: str, settings: Settings) -> str | None:
    """Return the base URL in the settings, unless it is there for another kind of model."""
    if settings.model in (None, NO_MODEL) or kind_of(str(settings.model)) == kind_of(spec):
        return settings.base_url
    return None


def first_choice(config: Config, stored: Setup, keys: StoredKeys) -> Choice:
    """Choose a session's model: from a flag or variable, else as stored, else from config files, else by a key."""
    settings = config.settings
    if "model" not in config.chosen and stored.model and not stored.model.startswith("custom:"):
        if "base_url" in config.chosen:
            return Choice(stored.model, settings.base_url)
        return Choice(stored.model, stored.base_url or configured_url(stored.model, settings))
    return Choice(settings.model, settings.base_url) if settings.model else _by_key(settings.base_url, keys)


def completed(choice: Choice, current: Choice, settings: Settings) -> Choice:
    """Fill in the address for a model that the user has named without one."""
    spec = choice.spec
    if choice.url or not spec or spec == NO_MODEL or settings.models.get(spec, ModelSettings()).base_url:
        return choice
    same_kind = current.spec and current.spec.partition(":")[0] == kind_of(spec)
    if same_kind and current.url:
        return Choice(spec, current.url)
    url = configured_url(spec, settings)
    if current.spec and url == current.url:  # that address belongs to the current model, which is of another kind
        return Choice(spec)
    return Choice(spec, url)

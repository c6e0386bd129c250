"""Parses what a compatible server says about a model. Each kind of server has its own field names."""

from __future__ import annotations

from dataclasses import dataclass

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.prices import Prices, Rates
from paneldeck.workspace.providers.model import as_count

_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_PRICE_LIMIT = 1e6  # a price per million tokens from here up is nonsense


@dataclass(frozen=True)
class ServerModelInfo:
    """A model's limits, prices and abilities, according to its server."""

    window: int | None = None
    prices: Prices = ()
    most_output: int | None = None
    tools: bool = True
    images: bool = True
    reasons: bool = False
    engine: str = ""  # the software of a self-hosted server, such as llama.cpp
    awaits_loading: bool = False  # the window is unknown until a request has loaded the model
    drops_reused_connections: bool = False  # sometimes, after a stream


def _prices(pricing: Json) -> Prices:
    """Convert prices per token to rates per million. Return none if the input or output price is not plausible."""
    per_million = {name: float(value) * 1e6 for name, value in pricing.items() if isinstance(value, str)}
    prompt = per_million.get("prompt", -1)
    completion = per_million.get("completion", -1)
    if not (0 <= prompt < _PRICE_LIMIT and 0 <= completion < _PRICE_LIMIT):
        return ()
    cache_read = per_million.get("input_cache_read", prompt)
    cache_write = per_million.get("input_cache_write") or prompt
    return (Rates(prompt, completion, cache_read, cache_write),)


def from_entry(model: Json) -> ServerModelInfo:
    """Parse one entry of the `/models` response."""
    parameters = model.get("supported_parameters") or ["tools"]
    abilities = model.get("capabilities")
    if not isinstance(abilities, dict):
        abilities = {}
    modalities = (model.get("architecture") or {}).get("input_modalities", ["image"])
    windows = (as_count(model.get(name)) for name in _WINDOW_FIELDS)
    return ServerModelInfo(
        window=next(filter(None, windows), None),
        prices=_prices(model.get("pricing") or {}),
        most_output=as_count((model.get("top_provider") or model).get("max_completion_tokens")),
        tools="tools" in parameters and abilities.get("function_calling") is not False,
        images="image" in modalities and abilities.get("vision") is not False,
        reasons="reasoning" in parameters,
        engine="vLLM" if "max_model_len" in model else "",
    )


def entry_for(name: str, listed: Json) -> Json:
    """Find a model's entry in the `/models` response, or return {}.

    OpenRouter accepts suffixes such as `:nitro` that it does not list, and Gemini lists `models/NAME`.
    """
    models = (model for model in listed.get("data") or () if isinstance(model, dict))
    by_name = {str(model.get("id")).removeprefix("models/"): model for model in models}
    name = name.removeprefix("models/")
    return by_name.get(name) or by_name.get(name.rpartition(":")[0]) or {}


def from_llama(props: Json) -> ServerModelInfo:
    """Parse llama.cpp's `/props` response."""
    window = as_count((props.get("default_generation_settings") or {}).get("n_ctx")) or None
    tools = (props.get("chat_template_caps") or {}).get("supports_tools") is not False
    images = (props.get("modalities") or {}).get("vision") is not False
    return ServerModelInfo(window, tools=tools, images=images, engine="llama.cpp", drops_reused_connections=True)


def from_lm_studio(name: str, listed: Json) -> ServerModelInfo | None:
    """Find a model in LM Studio's own list, or return None.

    The window is that of the loaded instance, so it is unknown until a request has loaded the model.
    """
    for model in listed.get("models") or ():
        loaded = model["loaded_instances"]
        named = [each for each in loaded if each.get("id") == name]
        if named or name in (model["key"], model["key"].rpartition("/")[2]):
            window = next((as_count(each["config"]["context_length"]) for each in named or loaded), None)
            images = (model.get("capabilities") or {}).get("vision") is not False
            return ServerModelInfo(window, images=images, engine="LM Studio", awaits_loading=window is None)
    return None

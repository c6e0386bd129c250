"""What a compatible server says of a model in its lists. Each kind of server has its own words."""

from __future__ import annotations

from dataclasses import dataclass

from paneldeck.workspace.engine.prices import Prices, Rates
from paneldeck.workspace.providers.model import whole
from paneldeck.workspace.providers.transport import Json

_WINDOWS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")


@dataclass(frozen=True)
class Listed:
    window: int | None = None
    prices: Prices = ()
    most_output: int | None = None
    tools: bool = True
    images: bool = True
    reasons: bool = False
    engine: str = ""  # of a server that someone runs for themselves


def _prices(pricing: Json) -> Prices:
    price = {name: float(value) * 1e6 for name, value in pricing.items() if isinstance(value, str)}
    if not (0 <= (base := price.get("prompt", -1)) < 1e6 and 0 <= price.get("completion", -1) < 1e6):
        return ()
    return (
        Rates(base, price["completion"], price.get("input_cache_read", base), price.get("input_cache_write") or base),
    )


def described(model: Json) -> Listed:
    """An entry of `/models`."""
    parameters, abilities = model.get("supported_parameters") or ["tools"], model.get("capabilities")
    abilities = abilities if isinstance(abilities, dict) else {}
    modalities = (model.get("architecture") or {}).get("input_modalities", ["image"])
    return Listed(
        next(filter(None, (whole(model.get(name)) for name in _WINDOWS)), None),
        _prices(model.get("pricing") or {}),
        whole((model.get("top_provider") or model).get("max_completion_tokens")),
        "tools" in parameters and abilities.get("function_calling") is not False,
        "image" in modalities and abilities.get("vision") is not False,
        "reasoning" in parameters,
        "vLLM" if "max_model_len" in model else "",
    )


def entry_for(name: str, listed: Json) -> Json:
    """OpenRouter takes suffixes such as `:nitro` that it does not list, and Gemini lists `models/NAME`."""
    models = (model for model in listed.get("data") or () if isinstance(model, dict))
    by_name = {str(model.get("id")).removeprefix("models/"): model for model in models}
    name = name.removeprefix("models/")
    return by_name.get(name) or by_name.get(name.rpartition(":")[0]) or {}


def from_llama(props: Json) -> Listed:
    window = whole((props.get("default_generation_settings") or {}).get("n_ctx")) or None
    tools = (props.get("chat_template_caps") or {}).get("supports_tools") is not False
    images = (props.get("modalities") or {}).get("vision") is not False
    return Listed(window, tools=tools, images=images, engine="llama.cpp")


def from_lm_studio(name: str, listed: Json) -> Listed | None:
    """The window is the loaded one, so it is unknown until a request has loaded the model."""
    for model in listed.get("models") or ():
        loaded = model["loaded_instances"]
        own = [each for each in loaded if each.get("id") == name]
        if own or name in (model["key"], model["key"].rpartition("/")[2]):
            window = next((whole(each["config"]["context_length"]) for each in own or loaded), None)
            images = (model.get("capabilities") or {}).get("vision") is not False
            return Listed(window, images=images, engine="LM Studio")
    return None

"""Each kind of model: its wire format, its server's address and its key's variables."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.network import has_sound_port, is_loopback, origin_of
from paneldeck.workspace.config.settings import kind_of
from paneldeck.workspace.providers.chat import Chat
from paneldeck.workspace.providers.embedded import Embedded
from paneldeck.workspace.providers.messages import Cloud, Messages, Vertex
from paneldeck.workspace.providers.ollama import Ollama
from paneldeck.workspace.providers.remote import Remote
from paneldeck.workspace.providers.responses import Responses

OWN_KEY = "PANELDECK_API_KEY"


@dataclass(frozen=True)
class Route:
    title: str
    format: type[Remote]
    url: str = ""
    keys: tuple[str, ...] = ()  # the variables, of which the first that is set counts
    usual: str = ""  # the model that a key alone chooses
    catalogue: str = ""  # the provider's id in genai-prices
    url_variable: str = ""
    headers_variable: str = ""

    @property
    def hosted(self) -> bool:
        return bool(self.keys) and not is_loopback(self.url)


def _compatible(title: str, url: str, key: str, usual: str, catalogue: str) -> Route:
    return Route(title, Chat, f"https://{url}", tuple(key.split()), usual, catalogue)


_SONNET, _HEADERS = "claude-sonnet-5-6", "ANTHROPIC_CUSTOM_HEADERS"
# In the order in which keys choose a model.
ROUTES = {
    "anthropic": Route(
        "Anthropic",
        Messages,
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        _SONNET,
        "anthropic",
        "ANTHROPIC_BASE_URL",
        _HEADERS,
    ),
    "openai": Route(
        "OpenAI",
        Responses,
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "gpt-6.2-sol",
        "openai",
        "OPENAI_BASE_URL",
        "OPENAI_CUSTOM_HEADERS",
    ),
    "deepseek": _compatible("DeepSeek", "api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-flash", "deepseek"),
    "openrouter": _compatible(
        "OpenRouter", "openrouter.ai/api/v1", "OPENROUTER_API_KEY", "anthropic/claude-sonnet-5.6", "openrouter"
    ),
    "gemini": _compatible(
        "Gemini",
        "generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY GOOGLE_API_KEY",
        "gemini-3.8-flash",
        "google",
    ),
    "xai": _compatible("xAI", "api.x.ai/v1", "XAI_API_KEY", "grok-4.7", "x-ai"),
    "mistral": _compatible("Mistral", "api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest", "mistral"),
    "groq": _compatible("Groq", "api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b", "groq"),
    "bedrock": Route(
        "Amazon Bedrock",
        Cloud,
        "",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "anthropic.claude-sonnet-5",
        "aws",
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
    ),
    "foundry": Route(
        "Microsoft Foundry",
        Cloud,
        "",
        ("ANTHROPIC_FOUNDRY_API_KEY",),
        _SONNET,
        "anthropic",
        "ANTHROPIC_FOUNDRY_BASE_URL",
    ),
    "vertex": Route(
        "Google Vertex", Vertex, "", ("CLOUDSDK_AUTH_ACCESS_TOKEN",), _SONNET, "google", "ANTHROPIC_VERTEX_BASE_URL"
    ),
    "azure": Route("Azure OpenAI", Responses, "", ("AZURE_OPENAI_API_KEY",), url_variable="AZURE_OPENAI_ENDPOINT"),
    "ollama": Route("Ollama", Ollama, "http://localhost:11434", url_variable="OLLAMA_HOST"),
    "lmstudio": Route("LM Studio", Chat, "http://localhost:1234", ("LM_API_TOKEN",)),
    "local": Route("The embedded engine", Embedded, "http://127.0.0.1"),
    "compat": Route("A compatible server", Chat),
}
_NEEDED = {
    "bedrock": "AWS_REGION",
    "foundry": "ANTHROPIC_FOUNDRY_RESOURCE",
    "vertex": "ANTHROPIC_VERTEX_PROJECT_ID",
    "azure": "AZURE_OPENAI_ENDPOINT",
}


def variable(*names: str) -> str:
    """The value of the first that is set."""
    return next((value for name in names if (value := os.environ.get(name, "").strip())), "")


def hosting(url: str) -> Route | None:
    """The provider whose own address this is."""
    return next((r for r in ROUTES.values() if r.url and r.hosted and origin_of(r.url) == origin_of(url)), None)


def format_of(spec: str) -> type[Remote]:
    kind, other = kind_of(spec), {"bedrock": Responses, "vertex": Chat}
    return other[kind] if kind in other and not re.search("claude|anthropic", spec, re.I) else ROUTES[kind].format


def _vertex_project() -> tuple[str, str]:
    region = variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global"
    return variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"), region


def usual_url(kind: str) -> str:
    """Where the environment says that the kind's server is, or else where it usually is."""
    if url := variable(ROUTES[kind].url_variable) or ROUTES[kind].url:
        return url
    if kind == "bedrock" and (region := variable("AWS_REGION", "AWS_DEFAULT_REGION")):
        return f"https://bedrock-mantle.{region}.api.aws"
    if kind == "foundry" and (resource := variable("ANTHROPIC_FOUNDRY_RESOURCE")):
        return f"https://{resource}.services.ai.azure.com"
    if kind == "vertex":
        region = _vertex_project()[1]
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        return f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1"
    return ""


def _base(spec: str, url: str) -> str:
    """People paste the address of a whole request as often as the base."""
    kind, format = kind_of(spec), format_of(spec)
    url = re.sub(r"/(chat/completions|responses|messages)$", "", url)
    root = url.removesuffix(path := urlsplit(url).path)
    if kind == "azure":
        return root + re.sub(r"/openai(/.*)?$", "", path) + "/openai/v1"
    if kind in ("bedrock", "foundry"):
        return (
            root
            + re.sub(r"(/anthropic|/openai)?(/v1)?$", "", path)
            + ("/anthropic" if format is Cloud else "/openai/v1")
        )
    if kind == "vertex":
        if "/projects/" not in url:
            project, region = _vertex_project()
            if not project:
                raise Problem(f"{spec} needs a project: set {_NEEDED[kind]}.")
            url = f"{url.removesuffix('/v1')}/v1/projects/{project}/locations/{region}"
        return re.sub("/(endpoints|publishers)/.*", "", url) + ("" if format is Vertex else "/endpoints/openapi")
    if kind in ("ollama", "lmstudio"):
        return url.removesuffix("/v1") + "/v1"
    return url.removesuffix("/v1") if format is Messages else url


def address_of(spec: str, given: str | None) -> tuple[str, str]:
    """The base URL, and apart from it the query."""
    kind = kind_of(spec)
    if not (url := (given or usual_url(kind)).strip()):
        otherwise = f" or set {_NEEDED[kind]}" if kind in _NEEDED else ""
        raise Problem(f"{spec} needs the server's address: give --base-url{otherwise}.")
    if kind == "ollama" and "://" not in url:
        url = f"http://{url}" if ":" in url else f"http://{url.rstrip('/')}:11434"
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and has_sound_port(url) and url.isprintable()
    except ValueError:
        sound = False
    if not sound:
        raise Problem(f"The base URL {url!r} is not an http or https address.")
    query = re.sub(r"(^|&)api-version=[^&]*", "", parts.query).lstrip("&") if kind == "azure" else parts.query
    return _base(spec, f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"), query

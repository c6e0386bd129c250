"""Each kind of model: its wire format, its server's address and its key's variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.network import has_sound_port, is_loopback, origin_of
from paneldeck.workspace.config.settings import kind_of
from paneldeck.workspace.providers import addresses
from paneldeck.workspace.providers.addresses import variable
from paneldeck.workspace.providers.chat import Chat, SelfHosted
from paneldeck.workspace.providers.embedded import Embedded
from paneldeck.workspace.providers.gateway import Gateway
from paneldeck.workspace.providers.messages import Cloud, Messages, Vertex
from paneldeck.workspace.providers.ollama import Ollama
from paneldeck.workspace.providers.remote import Remote
from paneldeck.workspace.providers.responses import Responses

OWN_KEY = "PANELDECK_API_KEY"
_REQUEST_PATH = re.compile(r"/(chat/completions|responses|messages)$")  # users often paste a whole request's address


@dataclass(frozen=True)
class CloudTerms:
    """What a route has besides, if its address depends on the user's account."""

    needs: str  # the variable that the address is made from
    url: Callable[[], str] = lambda: ""  # makes it, or returns "" if the variable is not set
    claude_prefix: str | None = None  # before the names of Claude's models, if those are what it offers
    other_format: type[Remote] | None = None  # for a model other than Claude


@dataclass(frozen=True)
class Route:
    """How to reach one kind of model."""

    title: str
    format: type[Remote]
    url: str = ""
    keys: tuple[str, ...] = ()  # the variables, of which the first that is set counts
    usual: str = ""  # the model that a key alone chooses
    catalogue: str = ""  # the provider's id in genai-prices
    url_variable: str = ""  # the variable that overrides `url`
    headers_variable: str = ""  # the variable that holds extra headers, one a line
    header_variables: Mapping[str, str] = field(default_factory=dict)  # by header, the variable that holds its value
    key_headers: tuple[str, ...] = ()  # the headers that carry the key, if not Authorization
    base: Callable[[str, str], str] = addresses.plain_base  # makes the base URL from a model's spec and its address
    cloud: CloudTerms | None = None

    @property
    def hosted(self) -> bool:
        """Whether this is a provider's service, as opposed to a server that the user runs."""
        return bool(self.keys) and not is_loopback(self.url)


def _compatible(title: str, url: str, key: str, usual: str, catalogue: str) -> Route:
    return Route(title, Chat, f"https://{url}", tuple(key.split()), usual, catalogue)


_SONNET = "claude-sonnet-5-6"
# In the order in which keys choose a model.
ROUTES = {
    "anthropic": Route(
        "Anthropic",
        Messages,
        url="https://api.anthropic.com",
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        usual=_SONNET,
        catalogue="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        base=addresses.anthropic_base,
    ),
    "openai": Route(
        "OpenAI",
        Responses,
        url="https://api.openai.com/v1",
        keys=("OPENAI_API_KEY",),
        usual="gpt-6.2-sol",
        catalogue="openai",
        url_variable="OPENAI_BASE_URL",
        headers_variable="OPENAI_CUSTOM_HEADERS",
        header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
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
        keys=("AWS_BEARER_TOKEN_BEDROCK",),
        usual="anthropic.claude-sonnet-5",
        catalogue="aws",
        url_variable="ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        base=addresses.bedrock_base,
        cloud=CloudTerms("AWS_REGION", addresses.bedrock_url, claude_prefix="anthropic.", other_format=Responses),
    ),
    "foundry": Route(
        "Microsoft Foundry",
        Cloud,
        keys=("ANTHROPIC_FOUNDRY_API_KEY",),
        usual=_SONNET,
        catalogue="anthropic",
        url_variable="ANTHROPIC_FOUNDRY_BASE_URL",
        key_headers=("x-api-key", "api-key"),
        base=addresses.foundry_base,
        cloud=CloudTerms("ANTHROPIC_FOUNDRY_RESOURCE", addresses.foundry_url, claude_prefix=""),
    ),
    "vertex": Route(
        "Google Vertex",
        Vertex,
        keys=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
        usual=_SONNET,
        catalogue="google",
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        base=addresses.vertex_base,
        cloud=CloudTerms("ANTHROPIC_VERTEX_PROJECT_ID", addresses.vertex_url, claude_prefix="", other_format=Chat),
    ),
    "azure": Route(
        "Azure OpenAI",
        Responses,
        keys=("AZURE_OPENAI_API_KEY",),
        url_variable="AZURE_OPENAI_ENDPOINT",
        base=addresses.azure_base,
        cloud=CloudTerms("AZURE_OPENAI_ENDPOINT"),
    ),
    "ollama": Route("Ollama", Ollama, "http://localhost:11434", url_variable="OLLAMA_HOST", base=addresses.engine_base),
    "lmstudio": Route("LM Studio", SelfHosted, "http://localhost:1234", ("LM_API_TOKEN",), base=addresses.engine_base),
    "local": Route("The embedded engine", Embedded, "http://127.0.0.1"),
    "compat": Route("A compatible server", Gateway),
}


def hosting(url: str) -> Route | None:
    """Return the route of the provider whose own address this is, or None."""
    for route in ROUTES.values():
        if route.url and route.hosted and origin_of(route.url) == origin_of(url):
            return route
    return None


def format_of(spec: str) -> type[Remote]:
    """Return the class that speaks this model's wire format."""
    route = ROUTES[kind_of(spec)]
    if route.cloud and route.cloud.other_format and not addresses.is_claude_on_a_cloud(spec):
        return route.cloud.other_format
    return route.format


def usual_url(kind: str) -> str:
    """Return the address of a kind's server: from the environment, else its default, else ""."""
    route = ROUTES[kind]
    return variable(route.url_variable) or (route.cloud.url() if route.cloud else route.url)


def address_of(spec: str, given: str | None) -> tuple[str, str]:
    """Return a model's base URL and its query string. Raise `Problem` if the address is missing or invalid."""
    kind = kind_of(spec)
    route = ROUTES[kind]
    url = (given or usual_url(kind)).strip()
    if not url:
        otherwise = f" or set {route.cloud.needs}" if route.cloud else ""
        raise Problem(f"{spec} needs the server's address: use --base-url{otherwise}.")
    if kind == "ollama" and "://" not in url:
        url = f"http://{url}" if ":" in url else f"http://{url.rstrip('/')}:11434"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and has_sound_port(url) and url.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise Problem(f"The base URL {url!r} is not an http or https address.")
    query = parts.query
    if kind == "azure":
        query = re.sub(r"(^|&)api-version=[^&]*", "", query).lstrip("&")
    url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    return route.base(spec, _REQUEST_PATH.sub("", url)), query

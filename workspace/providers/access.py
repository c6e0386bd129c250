"""Builds a model from `KIND:NAME` and the settings. A key or a header goes only to the server that it is for."""

from __future__ import annotations

import asyncio
import importlib.util
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.network import origin_of
from paneldeck.workspace.config.keys import StoredKeys
from paneldeck.workspace.config.settings import ModelSettings, Settings, kind_of
from paneldeck.workspace.engine.prices import Rates
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Message
from paneldeck.workspace.providers import embedded, routes
from paneldeck.workspace.providers.addresses import aws_region, variable
from paneldeck.workspace.providers.credentials import AwsSignature, Key, KeyCommand
from paneldeck.workspace.providers.downloads import Confirm, Progress
from paneldeck.workspace.providers.faults import BadKey, NoQuota, OverAllowance, ProviderError, Retryable
from paneldeck.workspace.providers.remote import Remote
from paneldeck.workspace.providers.routes import OWN_KEY, ROUTES, Route
from paneldeck.workspace.providers.transport import Endpoint

_GATEWAY_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_GCLOUD_COMMAND = "gcloud auth print-access-token"
# These kinds use PANELDECK_API_KEY even at a known provider's own address.
_KINDS_USING_OWN_KEY = ("anthropic", "openai", "azure", "ollama", "lmstudio", "compat")
_ALSO_FORMATS = ("anthropic", "openai")  # these kinds name a wire format too, which any server may speak
_CHECK_SECONDS = 60  # the timeout of the request that checks a new key
_VARIABLE_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|(?<!\S)\$([A-Z_]\w*)")
_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|cookie")


def keys_in(settings: Settings) -> set[str]:
    """Return the API keys that are set in the environment, under the names of any provider or configured model."""
    names = {OWN_KEY, *(name for route in ROUTES.values() for name in route.keys)}
    names -= {"GOOGLE_API_KEY", "CLOUDSDK_AUTH_ACCESS_TOKEN"}  # other programs need these; in use, they are withheld
    names |= {model.api_key_env for model in settings.models.values() if model.api_key_env}
    return {os.environ[name] for name in names if os.environ.get(name)}


def _same_server(spec: str, url: str, other: str) -> bool:
    return origin_of(url) == origin_of(routes.address_of(spec, other)[0])


def _expand_variables(spec: str, value: str) -> str:
    """Expand `${NAME}`, `${NAME:-default}` and `$NAME` in a header's value."""

    def expand(reference: re.Match[str]) -> str:
        name = reference[1] or reference[3]
        found = variable(name) or reference[2]
        if found is None:
            raise Problem(f"A header for {spec} needs {name}, which is not set.")
        return found

    return _VARIABLE_REFERENCE.sub(expand, value)


def _check_key_variable(spec: str, name: str) -> None:
    """Raise `Problem` if `api_key_env` seems to hold a key instead of a variable's name."""
    if not variable(name) and not re.fullmatch(r"[A-Z_\d]+|[a-z_]+", name):
        raise Problem(f"api_key_env for {spec} must name a variable that is set. /login stores a key itself.")


def _missing_key(spec: str, url: str, configured: ModelSettings, variables: list[str]) -> Key:
    """Return an empty key for a server that may need none. Raise `Problem` if it is known to need one."""
    kind = kind_of(spec)
    name = next(iter(variables or ROUTES[kind].keys), OWN_KEY)
    hosted = routes.hosting(url) is not None or ROUTES[kind].cloud is not None
    has_credential_header = any(_CREDENTIAL_HEADER.search(header.lower()) for header in configured.headers)
    if configured.api_key_env or (hosted and not has_credential_header):
        otherwise = ", or for IAM install paneldeck's `aws` extra" if kind == "bedrock" else ""
        raise Problem(f"{spec} needs a key: set {name}, or use /login{otherwise}.")
    return Key(name=name, advice=f"{name}, which is not set, or use /login")


def _environment_headers(route: Route) -> dict[str, str]:
    """Return the headers that environment variables set for this route."""
    headers = {header: variable(name) for header, name in route.header_variables.items() if variable(name)}
    for line in variable(route.headers_variable).splitlines():
        header, colon, value = line.partition(":")
        if colon:
            headers[header.strip().lower()] = value.strip()
    return headers


def _configured_rates(configured: ModelSettings, input_price: float) -> Rates:
    """Return the prices in a model's settings. A cache price that is not set is the input price."""
    cache_read = input_price if configured.cache_read_price is None else configured.cache_read_price
    cache_write = input_price if configured.cache_write_price is None else configured.cache_write_price
    return Rates(input_price, configured.output_price or 0, cache_read, cache_write)


@dataclass(frozen=True)
class Access:
    """Finds the address, key and headers for a model.

    In its methods, `env_applies` is false if the kind's URL variable names another server than the one in use.
    """

    stored: StoredKeys
    withhold: Callable[[str], None]  # hides a secret from the model, the journal and commands

    def _key_variables(self, spec: str, url: str, env_applies: bool) -> list[str]:
        """Return the environment variables that may hold this server's key, in order of preference."""
        kind = kind_of(spec)
        provider = routes.hosting(url)
        route = provider if kind == "compat" and provider else ROUTES[kind]
        names = list(route.keys)
        if kind != "anthropic":
            return names
        if not env_applies:  # the variables are for the gateway that ANTHROPIC_BASE_URL names
            return [] if origin_of(url) in self.stored else [name for name in names if name != _GATEWAY_TOKEN]
        return names if provider else names[::-1]  # a gateway gets its own token, or failing that a plain key

    def _key(self, spec: str, url: str, configured: ModelSettings, env_applies: bool, override: str) -> Key:
        """Return the key for this server from the first source that has one."""
        kind = kind_of(spec)
        fields = ROUTES[kind].key_headers
        if override:
            return Key(override, "the key", fields)
        if configured.api_key_command:
            return KeyCommand(configured.api_key_command, self.withhold)
        if configured.api_key_env:
            _check_key_variable(spec, configured.api_key_env)
            names = [configured.api_key_env]
        else:
            names = self._key_variables(spec, url, env_applies)
        if name := next(filter(variable, names), None):
            return Key(variable(name), name, fields)
        if key := self.stored.get(origin_of(url)):
            return Key(key, "the stored key", fields, advice="the stored key, which /login replaces")
        if variable(OWN_KEY) and (kind in _KINDS_USING_OWN_KEY or not routes.hosting(url)):
            return Key(variable(OWN_KEY), OWN_KEY, fields)
        return self._cloud_credentials(kind, url) or _missing_key(spec, url, configured, names)

    def _cloud_credentials(self, kind: str, url: str) -> Key | None:
        """Return gcloud's token for Vertex or an AWS signature for Bedrock, where one can be used."""
        if kind == "vertex" and re.search(r"^https://[^/]*\.googleapis\.com/", url):
            return KeyCommand(_GCLOUD_COMMAND, self.withhold)
        if kind == "bedrock" and importlib.util.find_spec("botocore"):
            region = re.search(r"bedrock-mantle\.([\w-]+)\.", url)
            return AwsSignature(region[1] if region else aws_region())
        return None

    def _headers(self, spec: str, configured: ModelSettings, env_applies: bool) -> dict[str, str]:
        """Return the extra headers from the environment and the settings, and withhold the credentials among them."""
        headers = _environment_headers(ROUTES[kind_of(spec)]) if env_applies else {}
        for header, value in configured.headers.items():
            headers[header.strip().lower()] = _expand_variables(spec, value).strip()
        for header, value in headers.items():
            if not (re.fullmatch(r"[\w.-]+", header, re.ASCII) and value.isascii() and value.isprintable()):
                raise Problem(f"The header {header!r} for {spec} holds characters that HTTP does not allow.")
            if _CREDENTIAL_HEADER.search(header):
                self.withhold(value.rpartition(" ")[2])  # without a scheme such as Bearer
        return headers

    def endpoint(self, spec: str, base_url: str | None, settings: Settings, key: str = "") -> Endpoint:
        """Return everything needed to reach a model. A non-empty `key` replaces the one that would be used."""
        kind = kind_of(spec)
        configured = settings.models.get(spec, ModelSettings())
        url, query = routes.address_of(spec, base_url or configured.base_url)
        if configured.base_url and not _same_server(spec, url, configured.base_url):
            configured = replace(configured, api_key_env=None, api_key_command=None, headers={})
        env_url = variable(ROUTES[kind].url_variable)
        env_applies = not env_url or _same_server(spec, url, env_url)
        credentials = self._key(spec, url, configured, env_applies, key)
        self.withhold(credentials.value)
        name = spec.partition(":")[2].strip()
        if kind == "vertex" and name.startswith("gemini"):
            name = f"google/{name}"
        hosted = routes.hosting(url) is not None or (ROUTES[kind].hosted and kind not in _ALSO_FORMATS)
        return Endpoint(
            name=name,
            url=url,
            query=query,
            key=credentials,
            headers=self._headers(spec, configured, env_applies),
            timeout=settings.timeout,
            images=configured.images,
            max_output=configured.max_output,
            long_cache=configured.long_cache,
            cache_seconds=configured.cache_minutes and configured.cache_minutes * 60,
            hosted=hosted,
        )

    def model(
        self, spec: str, base_url: str | None, settings: Settings, confirm: Confirm, progress: Progress
    ) -> Remote:
        """Build the model that `spec` names. `confirm` and `progress` are for downloading and loading a local one."""
        configured = settings.models.get(spec, ModelSettings())
        endpoint = self.endpoint(spec, base_url, settings)
        if kind_of(spec) == "local":
            if endpoint.name in ("", "default"):
                endpoint = replace(endpoint, name=embedded.DEFAULT)
            window = settings.window_for(spec)
            return embedded.Embedded(spec, endpoint, window, configured.chat_template, confirm, progress)
        model = routes.format_of(spec)(spec, endpoint)
        if configured.input_price is not None:
            model.prices = (_configured_rates(configured, configured.input_price),)
        return model

    async def log_in(self, spec: str, base_url: str | None, settings: Settings, key: str) -> str:
        """Check the key with one small request, store it, and return a message for the user."""
        model = routes.format_of(spec)(spec, self.endpoint(spec, base_url, settings, key))
        caveat = await _try_key(model)
        place = await asyncio.to_thread(self.stored.put, origin_of(model.url), model.endpoint.key.value)
        key_in_use = self.endpoint(spec, base_url, settings).key
        if key_in_use.value != model.endpoint.key.value:
            caveat += f" It is not used as long as {key_in_use.name} is set."
        return f"The key for {model.endpoint.server} is stored in {place}.{caveat}"


async def _try_key(model: Remote) -> str:
    """Send one small request, close the model, and return any caveat. Raise `Problem` unless the key was recognized."""
    try:
        async with asyncio.timeout(_CHECK_SECONDS):
            await model.exchange(Request("Say OK.", (Message("user", "OK?"),), max_output=16), lambda *_: None)
    except TimeoutError:
        raise Problem(f"{model.endpoint.server} did not answer, so the key was not stored.") from None
    except ProviderError as error:
        # Only these errors show that the server knows whose key it is.
        recognized = isinstance(error, OverAllowance | NoQuota) or (isinstance(error, Retryable) and error.rate_limit)
        if not recognized:
            advice = "" if isinstance(error, BadKey) else " /login KIND:NAME checks it with another model."
            raise Problem(f"The key was not stored. {error}{advice}") from None
        return f" It was accepted, but the request failed: {error}"
    finally:
        await model.close()
    return ""

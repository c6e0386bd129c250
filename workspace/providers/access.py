"""From `KIND:NAME` and the settings to a model. A key or a header goes only to the server that it is for."""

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
from paneldeck.workspace.providers.credentials import AwsSignature, Key, KeyCommand
from paneldeck.workspace.providers.downloads import Confirm, Progress
from paneldeck.workspace.providers.faults import BadKey, Fault, NoQuota, OverAllowance, Retryable
from paneldeck.workspace.providers.remote import Remote
from paneldeck.workspace.providers.routes import OWN_KEY, ROUTES, variable
from paneldeck.workspace.providers.transport import Endpoint

_TOKEN, _GCLOUD = "ANTHROPIC_AUTH_TOKEN", "gcloud auth print-access-token"
_TAKE_OWN_KEY = ("anthropic", "openai", "azure", "ollama", "lmstudio", "compat")
_OPENAI_IDS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_CHECK_SECONDS = 60
_PLACE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|(?<!\S)\$([A-Z_]\w*)")
_CREDENTIAL = re.compile("auth|key|token|secret|cookie")


def keys_in(settings: Settings) -> set[str]:
    names = {OWN_KEY, *(name for route in ROUTES.values() for name in route.keys)}
    names -= {"GOOGLE_API_KEY", "CLOUDSDK_AUTH_ACCESS_TOKEN"}  # other programs need these; in use, they are withheld
    names |= {model.api_key_env for model in settings.models.values() if model.api_key_env}
    return {key for name in names if (key := os.environ.get(name))}


def _same_server(spec: str, url: str, other: str) -> bool:
    return origin_of(url) == origin_of(routes.address_of(spec, other)[0])


def _filled(spec: str, value: str) -> str:
    def fill(place: re.Match[str]) -> str:
        if (found := variable(name := place[1] or place[3]) or place[2]) is None:
            raise Problem(f"A header for {spec} needs {name}, which is not set.")
        return found

    return _PLACE.sub(fill, value)


@dataclass(frozen=True)
class Access:
    stored: StoredKeys
    withhold: Callable[[str], None]  # from the model, the journal and commands

    def _variables(self, spec: str, url: str, at_home: bool) -> list[str]:
        kind, host = kind_of(spec), routes.hosting(url)
        names = list((host if kind == "compat" and host else ROUTES[kind]).keys)
        if kind != "anthropic":
            return names
        if not at_home:  # the variables are for the gateway that ANTHROPIC_BASE_URL names
            return [] if origin_of(url) in self.stored else [name for name in names if name != _TOKEN]
        return names if host else names[::-1]  # a gateway gets its own token, and a plain key only for want of one

    def _key(self, spec: str, url: str, own: ModelSettings, at_home: bool, given: str) -> Key:
        kind = kind_of(spec)
        fields = ("x-api-key", "api-key") if kind == "foundry" else ()
        if given:
            return Key(given, "the key", fields)
        if own.api_key_command:
            return KeyCommand(own.api_key_command, self.withhold)
        if (
            own.api_key_env
            and not variable(own.api_key_env)
            and not re.fullmatch(r"[A-Z_\d]+|[a-z_]+", own.api_key_env)
        ):
            raise Problem(f"api_key_env for {spec} must name a variable that is set. /login stores a key itself.")
        names = [own.api_key_env] if own.api_key_env else self._variables(spec, url, at_home)
        if name := next(filter(variable, names), None):
            return Key(variable(name), name, fields)
        if key := self.stored.get(origin_of(url)):
            return Key(key, "the stored key, which /login replaces", fields)
        hosted = routes.hosting(url) is not None or kind in ("azure", "bedrock", "foundry", "vertex")
        if variable(OWN_KEY) and (kind in _TAKE_OWN_KEY or not routes.hosting(url)):
            return Key(variable(OWN_KEY), OWN_KEY, fields)
        if kind == "vertex" and re.search(r"^https://[^/]*\.googleapis\.com/", url):
            return KeyCommand(_GCLOUD, self.withhold)
        if kind == "bedrock" and importlib.util.find_spec("botocore"):
            region = re.search(r"bedrock-mantle\.([\w-]+)\.", url)
            return AwsSignature(region[1] if region else variable("AWS_REGION", "AWS_DEFAULT_REGION"))
        name = next(iter(names or ROUTES[kind].keys), OWN_KEY)
        if own.api_key_env or (hosted and not any(map(_CREDENTIAL.search, map(str.lower, own.headers)))):
            otherwise = ", or for IAM install paneldeck's `aws` extra" if kind == "bedrock" else ""
            raise Problem(f"{spec} needs a key: set {name}, or use /login{otherwise}.")
        return Key(name=f"{name}, which is not set, or use /login")

    def _headers(self, spec: str, own: ModelSettings, at_home: bool) -> dict[str, str]:
        kind, headers = kind_of(spec), dict[str, str]()
        if at_home:
            lines = (line.partition(":") for line in variable(ROUTES[kind].headers_variable).splitlines())
            headers = {
                field: variable(name) for field, name in _OPENAI_IDS.items() if kind == "openai" and variable(name)
            }
            headers |= {field.strip().lower(): value.strip() for field, colon, value in lines if colon}
        headers |= {field.strip().lower(): _filled(spec, value).strip() for field, value in own.headers.items()}
        for field, value in headers.items():
            if not (re.fullmatch(r"[\w.-]+", field, re.ASCII) and value.isascii() and value.isprintable()):
                raise Problem(f"The header {field!r} for {spec} holds characters that HTTP does not allow.")
            if _CREDENTIAL.search(field):
                self.withhold(value.rpartition(" ")[2])
        return headers

    def endpoint(self, spec: str, base_url: str | None, settings: Settings, key: str = "") -> Endpoint:
        """`key` stands in for whichever would be used."""
        kind, own = kind_of(spec), settings.models.get(spec, ModelSettings())
        url, query = routes.address_of(spec, base_url or own.base_url)
        if own.base_url and not _same_server(spec, url, own.base_url):
            own = replace(own, api_key_env=None, api_key_command=None, headers={})
        home = variable(ROUTES[kind].url_variable)
        at_home = not home or _same_server(spec, url, home)  # or the environment's headers are for another server
        found = self._key(spec, url, own, at_home, key)
        self.withhold(found.value)
        name = spec.partition(":")[2].strip()
        name = f"google/{name}" if kind == "vertex" and name.startswith("gemini") else name
        hosted = routes.hosting(url) is not None or (ROUTES[kind].hosted and kind not in ("anthropic", "openai"))
        headers = self._headers(spec, own, at_home)
        return Endpoint(
            name,
            url,
            query,
            found,
            headers,
            settings.timeout,
            own.images,
            own.max_output,
            own.long_cache,
            own.cache_minutes and own.cache_minutes * 60,
            hosted,
        )

    def model(
        self, spec: str, base_url: str | None, settings: Settings, confirm: Confirm, progress: Progress
    ) -> Remote:
        own, endpoint = settings.models.get(spec, ModelSettings()), self.endpoint(spec, base_url, settings)
        if kind_of(spec) == "local":
            endpoint = replace(endpoint, name=embedded.DEFAULT) if endpoint.name in ("", "default") else endpoint
            return embedded.Embedded(spec, endpoint, settings.window_for(spec), own.chat_template, confirm, progress)
        model = routes.format_of(spec)(spec, endpoint)
        model.self_hosted |= kind_of(spec) == "lmstudio"
        if (price := own.input_price) is not None:
            read, write = (price if rate is None else rate for rate in (own.cache_read_price, own.cache_write_price))
            model.prices = (Rates(price, own.output_price or 0, read, write),)
        return model

    async def log_in(self, spec: str, base_url: str | None, settings: Settings, key: str) -> str:
        """Checks the key with one small request, stores it, and gives what the person should be told."""
        model, caveat = routes.format_of(spec)(spec, self.endpoint(spec, base_url, settings, key)), ""
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                await model.exchange(Request("Say OK.", (Message("user", "OK?"),), max_output=16), lambda *_: None)
        except TimeoutError:
            raise Problem(f"{model.endpoint.server} did not answer, so the key was not stored.") from None
        except Fault as fault:
            known = isinstance(fault, OverAllowance | NoQuota) or (isinstance(fault, Retryable) and fault.rate_limit)
            if not known:  # only these show that the server knows whose key it is
                other = "" if isinstance(fault, BadKey) else " /login KIND:NAME checks it with another model."
                raise Problem(f"The key was not stored. {fault}{other}") from None
            caveat = f" It was taken, but the request failed: {fault}"
        finally:
            await model.close()
        place = await asyncio.to_thread(self.stored.put, origin_of(model.url), model.endpoint.key.value)
        if (used := self.endpoint(spec, base_url, settings).key).value != model.endpoint.key.value:
            caveat += f" It is not used as long as {used.name} is set."
        return f"The key for {model.endpoint.server} is stored in {place}.{caveat}"

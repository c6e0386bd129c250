"""The addresses of the clouds, and the base URL that each kind of server expects. `ROUTES` says which applies.

Users often paste more or less of an address than is needed, so each `*_base` function takes any of the usual forms.
"""

from __future__ import annotations

import os
import re
from urllib.parse import urlsplit

from paneldeck.panels.base.errors import Problem

_VERTEX_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


def variable(*names: str) -> str:
    """Return the value of the first of these environment variables that is not blank, or ""."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next(filter(None, values), "")


def aws_region() -> str:
    return variable("AWS_REGION", "AWS_DEFAULT_REGION")


def _vertex_region() -> str:
    return variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global"


def is_claude_on_a_cloud(spec: str) -> bool:
    return re.search("claude|anthropic", spec, re.IGNORECASE) is not None


def bedrock_url() -> str:
    region = aws_region()
    return f"https://bedrock-mantle.{region}.api.aws" if region else ""


def foundry_url() -> str:
    resource = variable("ANTHROPIC_FOUNDRY_RESOURCE")
    return f"https://{resource}.services.ai.azure.com" if resource else ""


def vertex_url() -> str:
    region = _vertex_region()
    host = _VERTEX_HOSTS.get(region, f"{region}-aiplatform")
    return f"https://{host}.googleapis.com/v1"


def _with_ending(url: str, old_ending: str, new_ending: str) -> str:
    """Return the URL with `new_ending` in place of what the pattern `old_ending` matches at the end of its path."""
    path = urlsplit(url).path
    return url.removesuffix(path) + re.sub(f"{old_ending}$", "", path) + new_ending


def plain_base(spec: str, url: str) -> str:
    return url


def anthropic_base(spec: str, url: str) -> str:
    return url.removesuffix("/v1")


def engine_base(spec: str, url: str) -> str:
    return url.removesuffix("/v1") + "/v1"


def azure_base(spec: str, url: str) -> str:
    return _with_ending(url, "/openai(/.*)?", "/openai/v1")


def foundry_base(spec: str, url: str) -> str:
    return _with_ending(url, "(/anthropic|/openai)?(/v1)?", "/anthropic")


def bedrock_base(spec: str, url: str) -> str:
    ending = "/anthropic" if is_claude_on_a_cloud(spec) else "/openai/v1"
    return _with_ending(url, "(/anthropic|/openai)?(/v1)?", ending)


def vertex_base(spec: str, url: str) -> str:
    """Return the address with its project and location, taking those from the environment if it has none."""
    if "/projects/" not in url:
        project = variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        if not project:
            raise Problem(f"{spec} needs a project: set ANTHROPIC_VERTEX_PROJECT_ID.")
        url = f"{url.removesuffix('/v1')}/v1/projects/{project}/locations/{_vertex_region()}"
    url = re.sub("/(endpoints|publishers)/.*", "", url)
    return url if is_claude_on_a_cloud(spec) else f"{url}/endpoints/openapi"

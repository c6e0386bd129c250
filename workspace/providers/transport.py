"""HTTP to one model's server. Its key and headers go to that server alone, wherever a redirect leads."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import socket
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urljoin

import msgspec

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.system.network import (
    certificate_advice,
    is_loopback,
    options_for,
    origin_of,
    proxy_for,
    server_of,
)
from paneldeck.workspace.providers.credentials import Key
from paneldeck.workspace.providers.faults import ProviderError, Retryable, Unreachable

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 10
_MAX_REDIRECTS = 5
_HEADERS = {
    **dict.fromkeys(("content-type", "accept"), "application/json"),
    "accept-encoding": "gzip, deflate",
    "user-agent": "paneldeck",
}
# So that a long silence neither loses the connection at a router nor hides that it has gone.
_TCP_KEEPIDLE = getattr(socket, "TCP_KEEPIDLE", 0x10)  # macOS calls it TCP_KEEPALIVE
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), (socket.IPPROTO_TCP, _TCP_KEEPIDLE, 60)]


@dataclass(frozen=True)
class Endpoint:
    """A model's name and server, with the credentials and the user's settings for its requests."""

    name: str
    url: str  # without its query
    query: str = ""
    key: Key = field(default_factory=Key)
    headers: Mapping[str, str] = field(default_factory=dict)  # in lower case
    timeout: float | None = None  # the longest silence in a reply, if the user has set one
    images: bool = True
    max_output: int | None = None
    long_cache: bool = False
    cache_seconds: float | None = None  # if the user has set it
    hosted: bool = False  # by a known provider, so it is not asked whether it is some local engine

    @property
    def server(self) -> str:
        return server_of(self.url)

    @property
    def password(self) -> dict[str, str]:
        """The Authorization header for a password in the URL, or {}. It takes the key's place."""
        import httpx2

        address = httpx2.URL(self.url)
        pair = f"{address.username}:{address.password}".encode()
        return {"authorization": f"Basic {base64.b64encode(pair).decode()}"} if address.userinfo else {}

    def address(self, path: str) -> str:
        """Return a request's URL, with the query. `path` is below the base URL, or a whole URL on the same server."""
        url = path if "://" in path else self.url + path
        if not self.query:
            return url
        separator = "&" if "?" in url else "?"
        return f"{url}{separator}{self.query}"


class Transport:
    """One model's HTTP connections."""

    def __init__(self) -> None:
        self.reached = False  # a response has arrived before, so a failure to connect is worth retrying
        self._clients: dict[str, httpx2.AsyncClient] = {}  # by origin, since each may need another proxy

    @staticmethod
    def _new_client(url: str) -> httpx2.AsyncClient:
        import httpx2

        transport = httpx2.AsyncHTTPTransport(socket_options=_KEEP_ALIVE, **options_for(url))
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        return httpx2.AsyncClient(transport=transport, timeout=timeout, trust_env=False)

    async def client_for(self, url: str) -> httpx2.AsyncClient:
        if origin_of(url) not in self._clients:
            self._clients.setdefault(origin_of(url), await asyncio.to_thread(self._new_client, url))
        return self._clients[origin_of(url)]

    async def _send(self, method: str, url: str, data: bytes, headers: dict[str, str]) -> httpx2.Response:
        client = await self.client_for(url)
        return await client.send(client.build_request(method, url, content=data, headers=headers), stream=True)

    @contextlib.asynccontextmanager
    async def open(
        self,
        endpoint: Endpoint,
        path: str,
        body: Mapping[str, object] | None,
        headers: Mapping[str, str],
    ) -> AsyncIterator[httpx2.Response]:
        """POST the body, or GET if there is none, and yield the response. A network error is a `ProviderError`."""
        import httpx2

        method = "GET" if body is None else "POST"
        data = b"" if body is None else msgspec.json.encode(body)
        url = endpoint.address(path)
        origin = origin_of(endpoint.url)
        try:
            for redirects in range(_MAX_REDIRECTS):
                all_headers = {**_HEADERS, **headers}
                same_server = origin_of(url) in (origin, origin.replace("http:", "https:"))
                if same_server:
                    all_headers |= await endpoint.key.headers(method, url, data)
                    all_headers |= dict(endpoint.headers)
                    all_headers |= endpoint.password
                response = await self._send(method, url, data, all_headers)
                async with contextlib.aclosing(response):
                    self.reached = True
                    if not response.has_redirect_location:
                        if redirects:
                            _check_redirect_target(endpoint, path, response, same_server)
                        yield response
                        return
                    url = urljoin(url, response.headers["location"])
            raise ProviderError(f"{endpoint.server} keeps redirecting. Check the base URL.")
        except (httpx2.InvalidURL, httpx2.HTTPError) as error:
            raise self._translate_error(error, endpoint, url) from None

    def _translate_error(self, error: Exception, endpoint: Endpoint, url: str) -> ProviderError:
        """Return the exception to raise for an error from the HTTP client."""
        import httpx2

        if isinstance(error, httpx2.InvalidURL | httpx2.UnsupportedProtocol | httpx2.LocalProtocolError):
            return ProviderError(f"The address or a header for {endpoint.server} is not valid in HTTP.")
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            text = _cannot_reach(url, str(error) or "it does not answer")
            return Retryable(text) if self.reached else Unreachable(text)
        if isinstance(error, httpx2.DecodingError):
            return Retryable(f"{way_to(url)} sent a reply that cannot be unpacked.")
        return Retryable(f"The connection to {way_to(url)} broke.")

    async def close(self) -> None:
        while self._clients:
            _, client = self._clients.popitem()
            await client.aclose()


def way_to(url: str) -> str:
    """Name the server and any proxy before it, since an error may be the proxy's doing."""
    if proxy := proxy_for(url):
        return f"{server_of(url)} (through the proxy {server_of(proxy)})"
    return server_of(url)


def _check_redirect_target(endpoint: Endpoint, path: str, response: httpx2.Response, same_server: bool) -> None:
    """Raise `ProviderError` if a redirect led to a web page, or to another server that wants a key.

    Such a response says nothing about the user's key or about the model.
    """
    place = server_of(str(response.url)) + one_line(response.url.path, 100)
    if response.status_code in (401, 403) and not same_server:
        advice = "If that is the model's server, make it the base URL."
        raise ProviderError(
            f"{endpoint.server} redirects to {place}, which wants a key and is never sent yours. {advice}"
        )
    if "text/html" in response.headers.get("content-type", "") and path.rpartition("/")[2] not in response.url.path:
        raise ProviderError(
            f"{endpoint.server} redirects to a web page, {place}. It may want a sign-in, or another base URL."
        )


def _cannot_reach(url: str, cause: str) -> str:
    if "certificate" in cause.lower():
        advice = certificate_advice(cause)
    elif proxy := proxy_for(url):
        advice = f"That went through the proxy {server_of(proxy)}. Check it, or put the server in NO_PROXY."
    elif is_loopback(url):
        advice = "Start the server, or check the base URL."
    else:
        advice = "Check the network and the base URL."
    return f"Cannot reach {server_of(url)}: {cause.rstrip('.')}. {advice}"

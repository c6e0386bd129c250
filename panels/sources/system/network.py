"""How a server is reached: through which proxy, and trusting which certificates. Loopback never uses a proxy."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import os
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from paneldeck.panels.base.errors import Problem

if TYPE_CHECKING:
    import ssl

_CERTIFICATE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_BAD_PROXY = (
    "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY holds no http, https or socks5 address. "
    "Check its port, and in a password write / ? and # as %2F %3F and %23."
)


def server_of(url: str) -> str:
    """Return the URL's host and port, without a user or password."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


@functools.lru_cache(maxsize=16)
def origin_of(url: str) -> str:
    """Return the URL's scheme, host and port. A default port is left out."""
    scheme = urlsplit(url).scheme
    return f"{scheme}://{server_of(url)}".removesuffix(":443" if scheme == "https" else ":80")


def _in_networks(host: str, *networks: str) -> bool:
    for network in networks:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return True
    return False


def is_loopback(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    named = host == "localhost" or host.endswith(".localhost")
    return named or _in_networks(host, "127.0.0.0/8", "::1", "::ffff:127.0.0.0/104", "0.0.0.0", "::")


def proxy_for(url: str) -> str | None:
    """Return the address of the proxy that is set for this URL, or None to connect directly."""
    if is_loopback(url):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    parts = urlsplit(url)
    exempt = proxies.get("no", "").split(",")
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(server_of(url)) or _in_networks(parts.hostname or "", *exempt):
        return None
    return proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"


def _ssl_context() -> ssl.SSLContext:
    """Return a context that trusts the usual certificates, and those that the environment names."""
    import httpx2

    variable = "SSL_CERT_FILE"  # the one that is being loaded, for the error message
    try:
        context = httpx2.create_ssl_context()
        for variable in filter(os.environ.get, _CERTIFICATE_VARIABLES):
            context.load_verify_locations(os.environ[variable])
        variable = "SSL_CERT_DIR"
        if os.environ.get(variable):  # httpx2 passes over it if there is a file too
            context.load_verify_locations(capath=os.environ[variable])
    except OSError as error:
        raise Problem(f"Cannot read the certificates that {variable} names: {error.strerror}.") from None
    return context


def certificate_advice(cause: str) -> str:
    """Return what the user can do about a certificate error with this text."""
    if re.search("mismatch|expired|not yet valid", cause):
        return "Check the host's name in the address, and this machine's clock."
    folders = os.environ.get("SSL_CERT_DIR")
    if folders and not any(map(os.path.isdir, folders.split(os.pathsep))):
        return "SSL_CERT_DIR names no folder that exists."
    return "If your company or the server has its own certificate authority, name its file in SSL_CERT_FILE."


def has_sound_port(url: str) -> bool:
    """Tell whether the URL has no port, or one from 1 to 65535."""
    try:
        return urlsplit(url).port != 0
    except ValueError:
        return False


def options_for(url: str) -> dict[str, Any]:
    """Return the keyword arguments for an httpx2 client or transport that talks to this server alone."""
    import ssl

    import httpx2

    if not has_sound_port(url):
        raise Problem(f"The port in {server_of(url)} must be a number from 1 to 65535.")
    try:
        address = proxy_for(url)
        proxy = httpx2.Proxy(address) if address else None
        if address and not has_sound_port(address):
            raise ValueError("port")
    except (ValueError, httpx2.InvalidURL):
        raise Problem(_BAD_PROXY) from None
    secure = urlsplit(url).scheme == "https"  # loading certificates takes a while
    verify = _ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if proxy and proxy.url.scheme == "https":
        proxy.ssl_context = _ssl_context()
    return {"proxy": proxy, "verify": verify, "trust_env": False}

"""A web page as text: a snapshot, within a size limit."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urljoin, urlsplit

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.text import one_line, without_codes, without_surrogates
from paneldeck.panels.sources.files.encodings import encoding_of
from paneldeck.panels.sources.system.cancellation import unless_stopped
from paneldeck.panels.sources.system.network import options_for
from paneldeck.panels.world import World

MAX_BYTES = 2_000_000
MAX_SECONDS = 30
MAX_REDIRECTS = 5


def site_of(url: str) -> str:
    """Return an address's host and port, in lower case. Raise `Problem` unless it is http or https."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Problem(f"{one_line(url)!r} is not an http or https address.")
    return parts.netloc.rpartition("@")[2].lower()


@dataclass(frozen=True)
class Web(Output):
    kind: str = field(default="web", init=False)
    syntax = "markdown"

    @classmethod
    def open(cls, world: World, url: str, permit: Callable[[str], None], stop: threading.Event) -> Web:
        """Fetch a page. `permit` is asked about the address, and again about a redirect to another site."""
        address = url
        permitted_site = ""
        for _ in range(MAX_REDIRECTS + 1):
            site = site_of(address)
            if site != permitted_site:
                permit(address)
                permitted_site = site
            text, redirect = unless_stopped(partial(_fetch, address, stop), stop)
            if not redirect:
                if not text.strip():
                    raise Problem(f"{url} has no text. It may need JavaScript, which is not run.")
                text = excerpt(world.secrets.mask(without_codes(without_surrogates(text))).strip(), MAX_CHARS)
                return cls(url, text, world.size_limits.output_chars)
            address = urljoin(address, redirect)
        raise Problem(f"{url} redirects more than {MAX_REDIRECTS} times.")

    @property
    def reference(self) -> tuple[str, ...]:
        return "web", self.title

    @property
    def question(self) -> str:
        return f"web {self.title}"

    def inline(self) -> None:
        return None


def _fetch(url: str, stop: threading.Event) -> tuple[str, str | None]:
    """Make one request. Return the page's text and None, or no text and the address that it redirects to."""
    import httpx2

    data = bytearray()
    deadline = time.monotonic() + MAX_SECONDS
    try:
        with httpx2.stream("GET", url, timeout=15, headers={"User-Agent": "paneldeck"}, **options_for(url)) as response:
            if response.has_redirect_location:
                return "", response.headers["location"]
            if response.is_error:
                raise Problem(f"{url} answered {response.status_code} {response.reason_phrase}.")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_BYTES:
                    raise Problem(f"{url} is over the limit of {MAX_BYTES:,} bytes.")
                if stop.is_set() or time.monotonic() > deadline:
                    raise Problem(f"{url} did not finish loading.")
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise Problem(f"Cannot load {url}: {str(error) or 'no answer'}.") from None
    content_type = response.headers.get("content-type", "")
    guess_encoding = partial(encoding_of, name=url)
    headers = {"content-type": content_type}
    text = httpx2.Response(200, headers=headers, content=bytes(data), default_encoding=guess_encoding).text
    if "\0" in text:
        raise Problem(f"{url} is not text.")
    if "html" in content_type:
        text = _from_html(text, url)
    return text, None


def _from_html(html: str, url: str) -> str:
    from html2text import HTML2Text

    reader = HTML2Text(baseurl=url, bodywidth=0)
    reader.ignore_images = True
    reader.unicode_snob = True
    return reader.handle(html)

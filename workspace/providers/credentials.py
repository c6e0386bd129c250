"""Credentials for a model's server: a key, a command that prints a short-lived one, or an AWS signature."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.system import launcher
from paneldeck.panels.sources.system.cancellation import run_cancellable
from paneldeck.workspace.providers.faults import BadKey

_COMMAND_SECONDS = 120  # the key command's timeout
_MAX_COMMAND_OUTPUT = 100_000
_FRESH_SECONDS = 300  # how long the command's key is used before the command is run again


def _checked(key: str, name: str) -> str:
    """Return the key without surrounding space. Raise `BadKey` unless it is printable ASCII."""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise BadKey(f"{name} holds characters that no key has.")
    return key


class Key:
    """A fixed API key, which may be empty.

    `name` says where it comes from. `advice` says what to check if it is refused, where the name is not enough.
    `fields` are the headers that carry it, if not Authorization.
    """

    def __init__(
        self, value: str = "", name: str = "PANELDECK_API_KEY", fields: tuple[str, ...] = (), advice: str = ""
    ) -> None:
        self.value = _checked(value, name)
        self.name = name
        self.advice = advice or name
        self._fields = fields

    async def ready(self) -> None:
        """Fetch the key, if it has to be fetched."""

    async def headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        """Return the headers that authenticate a request."""
        if not self.value:
            return {}
        return dict.fromkeys(self._fields, self.value) or {"authorization": f"Bearer {self.value}"}

    def expire(self) -> bool:
        """Mark a refused key as expired, and return whether `ready` can fetch another."""
        return False


class KeyCommand(Key):
    """A key that a shell command prints.

    The command runs in the home folder, so that a project cannot put its own program in the command's place.
    """

    def __init__(self, command: str, withhold: Callable[[str], None]) -> None:
        super().__init__(name="the key command")
        self._command = command
        self._withhold = withhold
        self._good_until = 0.0
        self._running = asyncio.Lock()

    def _run(self) -> str:
        ran = launcher.run(["/bin/sh", "-c", self._command], Path.home(), _COMMAND_SECONDS, _MAX_COMMAND_OUTPUT)
        if ran.code is None:
            raise BadKey(f"The key command did not end within {_COMMAND_SECONDS} seconds, or printed too much.")
        if ran.code:
            raise BadKey(f"The key command failed with status {ran.code}: {one_line(ran.complaints[-300:], 300)}")
        words = ran.output.decode(errors="replace").split()
        if len(words) != 1:
            raise BadKey(f"The key command must print the key alone, and printed {len(words)} words.")
        self._withhold(words[0])
        return _checked(words[0], "The key command's output")

    async def ready(self) -> None:
        async with self._running:
            if time.time() >= self._good_until:
                stop = threading.Event()
                try:
                    self.value = await asyncio.to_thread(run_cancellable, stop, self._run)
                finally:
                    stop.set()
                self._good_until = time.time() + _FRESH_SECONDS

    def expire(self) -> bool:
        self._good_until = 0
        return True


class AwsSignature(Key):
    """An AWS signature on each request, made with whatever botocore finds: keys, a profile, SSO or a role."""

    def __init__(self, region: str) -> None:
        super().__init__(name="your AWS credentials", advice="your AWS credentials, or set AWS_BEARER_TOKEN_BEDROCK")
        self._region = region
        self._credentials: Any = None

    def _signed_headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        from botocore import auth, awsrequest, exceptions, session

        request = awsrequest.AWSRequest(method, url, data=body)
        try:
            self._credentials = self._credentials or session.Session().get_credentials()
            keys = self._credentials.get_frozen_credentials() if self._credentials else None
            auth.SigV4Auth(keys, "bedrock-mantle", self._region).add_auth(request)
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise BadKey(f"Cannot sign for AWS: {str(error).rstrip('.')}. Check {self.advice}.") from None
        return {name.lower(): value for name, value in request.headers.items()}

    async def headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        return await asyncio.to_thread(self._signed_headers, method, url, body)

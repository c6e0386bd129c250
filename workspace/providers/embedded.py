"""`local:` models: a GGUF file, served by the embedded engine on loopback with a random key."""

from __future__ import annotations

import asyncio
import importlib.util
import json
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.system import launcher
from paneldeck.workspace.engine.prices import Rates
from paneldeck.workspace.providers.chat import SelfHosted
from paneldeck.workspace.providers.credentials import Key
from paneldeck.workspace.providers.downloads import Confirm, Progress, fetched
from paneldeck.workspace.providers.faults import Unavailable
from paneldeck.workspace.providers.transport import Endpoint

DEFAULT = "Qwen/Qwen3-4B-GGUF"
DEFAULT_WINDOW = 16_384


class Embedded(SelfHosted):
    """A model served by a child process, which is started on first use and again if it has died."""

    def __init__(
        self,
        spec: str,
        endpoint: Endpoint,
        window: int | None,
        template: str | None,
        confirm: Confirm,
        progress: Progress,
    ) -> None:
        super().__init__(spec, replace(endpoint, key=Key(os.urandom(16).hex())))
        self.prices = (Rates(0, 0, 0, 0),)
        self._requested_window = window or DEFAULT_WINDOW
        self._template = template
        self._confirm = confirm
        self._progress = progress
        self._child: launcher.Child | None = None
        self._starting = asyncio.Lock()

    async def prepare(self) -> None:
        async with self._starting:
            if self._child is None or self._child.poll() is not None:
                await self.close()
                try:
                    await self._start()
                except BaseException:
                    await self.close()
                    raise
        await super().prepare()

    async def _model_file(self) -> Path:
        """Return the GGUF file that the model's name stands for, downloading it if the name is a repository."""
        name = self.endpoint.name
        path = Path(name).expanduser()
        if not (path.is_file() or (name.endswith(".gguf") and ":" not in name)):
            return await fetched(name, self._confirm, self._progress)
        try:
            with open(path, "rb") as file:
                if file.read(4) == b"GGUF":
                    return path
        except OSError as error:
            raise Unavailable(f"Cannot read the model {name}: {error.strerror}.") from None
        raise Unavailable(f"{name} is not a GGUF file.")

    async def _start(self) -> None:
        """Start the server process, and point the endpoint at the address that it prints."""
        if importlib.util.find_spec("xllamacpp") is None:
            raise Unavailable("The embedded engine is not installed. Install paneldeck with its `local` extra.")
        template = disk.read(Path(self._template).expanduser(), self._template).decode() if self._template else ""
        settings = {
            "path": str(await self._model_file()),
            "key": self.endpoint.key.value,
            "window": self._requested_window,
            "template": template,
        }
        self._progress(f"Loading {self.endpoint.name}")
        with tempfile.TemporaryFile() as log:
            command = [sys.executable, "-P", "-m", "paneldeck.workspace.providers.inference_server"]
            child = launcher.launch(command, stdin=PIPE, stdout=PIPE, stderr=log)
            self._child = child
            assert child.stdin
            assert child.stdout
            child.stdin.write(f"{json.dumps(settings)}\n".encode())
            child.stdin.flush()
            address = (await asyncio.to_thread(child.stdout.readline)).decode(errors="replace").strip()
            if not address.startswith("http://127.0.0.1:"):
                log.seek(0)
                lines = log.read().decode(errors="replace").strip().splitlines() or ["the engine crashed"]
                reason = next((line for line in lines if "error" in line.lower()), lines[-1])
                raise Unavailable(f"Cannot load {self.endpoint.name}: {one_line(reason, 200)}")
        self.endpoint = replace(self.endpoint, url=f"{address}/v1")

    async def close(self) -> None:
        await super().close()
        self._learnt = False
        if child := self._child:
            self._child = None
            child.kill()
            await asyncio.to_thread(child.communicate)

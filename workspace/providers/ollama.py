"""Ollama: Chat Completions, with the window that is really loaded. Past it, Ollama drops messages silently."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.providers.chat import SelfHosted
from paneldeck.workspace.providers.faults import ProviderError
from paneldeck.workspace.providers.model import as_count

if TYPE_CHECKING:
    from httpx2 import Response

_SMALL_WINDOW = 8_192  # the user is warned of a window below this
_LOADING_SECONDS = 300
_CLOUD_ROUTE = r"[:-]cloud | (.*\.)?ollama\.com$"  # by its tag, or at Ollama's own server


class Ollama(SelfHosted):
    idle_seconds = 300  # then it unloads the model

    async def _fetch_details(self, name: object) -> Json:
        return await self.fetch_json(f"{self._root}/api/show", {"model": name})

    async def _loaded_window(self, details: Json) -> int | None:
        """Load the model, and return the window that Ollama loaded it with."""
        name = self.endpoint.name
        # With no prompt this only loads. It also undoes another client's window, as our first request would.
        await self.fetch_json(f"{self._root}/api/generate", {"model": name}, self.endpoint.timeout or _LOADING_SECONDS)
        names = (name, f"{name}:latest")
        weights = _weights(details)
        running = await self.fetch_json(f"{self._root}/api/ps")
        for model in running.get("models") or []:
            # Models that share their weights are loaded once, and listed under whichever name came first.
            loaded_name = model.get("name")
            if loaded_name in names or (weights and weights == _weights(await self._fetch_details(loaded_name))):
                return as_count(model.get("context_length"))
        return None

    async def learn(self) -> None:
        details = await self._fetch_details(self.endpoint.name)
        if not details:
            self._learnt = False  # it may be pulled later
            return
        abilities = details.get("capabilities")
        if abilities and "tools" not in abilities:
            self.notices.append("Ollama says that this model takes no tools. Choose one that does.")
        if abilities and "vision" not in abilities:
            self.support.declined.add("images")
        if details.get("remote_host") or re.search(_CLOUD_ROUTE, self.route):
            self.window = _trained_window(details)  # a cloud model is not loaded here, and always has all of it
            return
        window = await self._loaded_window(details)
        self.window = window
        if window and window < _SMALL_WINDOW:
            self.notices.append(f"Ollama loaded a window of only {window:,} tokens. OLLAMA_CONTEXT_LENGTH raises it.")

    def error_for(self, body: object, response: Response) -> ProviderError:
        if response.status_code == 404 and re.search(r"model .* not found", str(body)):
            return ProviderError(
                f"Ollama has no model {self.endpoint.name}. Get it with `ollama pull {self.endpoint.name}`."
            )
        return super().error_for(body, response)


def _trained_window(details: Json) -> int | None:
    """Return the model's full window, which `/api/show` gives under the name of its architecture."""
    facts = details.get("model_info") or {}
    own = facts.get(f"{facts.get('general.architecture')}.context_length")
    return as_count(own or next((size for name, size in facts.items() if name.endswith(".context_length")), None))


def _weights(details: Json) -> list[str]:
    """Return the files of weights that a model's Modelfile names."""
    return re.findall(r"^FROM (.+)", str(details.get("modelfile")), re.MULTILINE)

"""Ollama: Chat Completions, with the window that is really loaded. Past it, Ollama drops messages silently."""

from __future__ import annotations

from paneldeck.workspace.providers.chat import Chat
from paneldeck.workspace.providers.model import whole

_SMALL_WINDOW = 8_192


class Ollama(Chat):
    async def _loaded_window(self) -> int | None:
        names = (self.endpoint.name, f"{self.endpoint.name}:latest")
        loaded = (await self.enquire(f"{self._root}/api/ps")).get("models") or []
        return next((whole(model.get("context_length")) for model in loaded if model.get("name") in names), None)

    async def learn(self) -> None:
        model = {"model": self.endpoint.name}
        abilities = (await self.enquire(f"{self._root}/api/show", model)).get("capabilities")
        if abilities and "tools" not in abilities:
            self.notices.append("Ollama says that this model takes no tools. Choose one that does.")
        if abilities and "vision" not in abilities:
            self.declined.add("images")
        if (window := await self._loaded_window()) is None:
            await self.enquire(
                f"{self._root}/api/generate", model, self.endpoint.timeout
            )  # with no prompt, it only loads
            window = await self._loaded_window()
        self.window = window
        if window and window < _SMALL_WINDOW:
            self.notices.append(f"Ollama loaded a window of only {window:,} tokens. OLLAMA_CONTEXT_LENGTH raises it.")

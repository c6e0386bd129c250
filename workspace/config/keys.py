"""Keys that the user has pasted, each for one server: in the keyring, or else in a file that only they can read."""

from __future__ import annotations

import contextlib
from pathlib import Path

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk

_SERVICE = "paneldeck"


class StoredKeys:
    def __init__(self, config: Path) -> None:
        self._path = config / "credentials.json"

    def _entries(self) -> dict[str, str | None]:
        """Return the keys by their server's origin. None stands for a key in the keyring, which is slow to load."""
        try:
            data = disk.read(self._path, str(self._path)).decode("utf-8-sig")
            return msgspec.json.decode(data.strip() or "{}", type=dict[str, str | None])
        except disk.Missing:
            return {}
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Problem(f"{self._path} is damaged: {error}. Fix it, or delete it and /login again.") from None

    def __contains__(self, origin: str) -> bool:
        return origin in self._entries()

    def in_file(self) -> list[str]:
        """Return the keys that are in the file, and not in the keyring."""
        with contextlib.suppress(Problem):  # that is reported when a key is needed
            return list(filter(None, self._entries().values()))
        return []

    def get(self, origin: str) -> str:
        """Return the server's key, or an empty string if none is stored."""
        key = self._entries().get(origin, "")
        if key is not None:
            return key
        try:
            import keyring

            return keyring.get_password(_SERVICE, origin) or ""
        except Exception as error:  # each backend has its own
            raise Problem(f"The key for {origin} is in the keyring, which did not open: {error}") from None

    def put(self, origin: str, key: str) -> str:
        """Store a key, in the keyring if that works. Return where it went, in words for the user."""
        entries = self._entries() | {origin: key}
        with contextlib.suppress(Exception):  # it is not installed, or there is no desktop
            import keyring

            keyring.set_password(_SERVICE, origin, key)
            if keyring.get_password(_SERVICE, origin) == key:
                entries[origin] = None
        with contextlib.suppress(FileNotFoundError):
            self._path.chmod(0o600)
        disk.write(self._path, msgspec.json.format(msgspec.json.encode(entries)) + b"\n", str(self._path), mode=0o600)
        return str(self._path) if entries[origin] else "the keyring"

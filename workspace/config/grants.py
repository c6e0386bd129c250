"""What the user has allowed for good in one project: trust, and "always" answers. Kept outside the project."""

from __future__ import annotations

import hashlib
from pathlib import Path

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk


class Grants:
    """Lists of allowed values by kind, such as "commands" or "sites". The file is read on each use."""

    def __init__(self, project_state: Path) -> None:
        self._path = project_state / "grants.json"

    @staticmethod
    def fingerprint(text: str) -> str:
        return hashlib.sha256(text.encode()).hexdigest()

    def all(self) -> dict[str, list[str]]:
        try:
            return msgspec.json.decode(disk.read(self._path, str(self._path)), type=dict[str, list[str]])
        except disk.Missing:
            return {}
        except msgspec.DecodeError as error:
            raise Problem(f"{self._path} is damaged ({error}). Fix or delete it.") from None

    def has(self, kind: str, value: str) -> bool:
        return value in self.all().get(kind, ())

    def add(self, kind: str, *values: str) -> None:
        grants = self.all()
        self._save(grants | {kind: list(dict.fromkeys([*grants.get(kind, ()), *values]))})

    def remove(self, kind: str, value: str) -> None:
        grants = self.all()
        self._save(grants | {kind: [each for each in grants.get(kind, ()) if each != value]})

    def clear(self, *kinds: str) -> None:
        """Forget the grants of those kinds, or of every kind if none is given."""
        self._save({kind: values for kind, values in self.all().items() if kind not in kinds} if kinds else {})

    def _save(self, grants: dict[str, list[str]]) -> None:
        disk.write(self._path, msgspec.json.format(msgspec.json.encode(grants)), str(self._path), mode=0o600)

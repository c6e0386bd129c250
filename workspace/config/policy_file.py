"""One file whose rules, hooks and variables are being added to a `Policy`.

What cannot be read is skipped and named if it could only have allowed something. If it may have been meant to
restrict, it is an error, and is recorded as a `SettingsError`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paneldeck.panels.sources.files.claude_folders import managed_settings
from paneldeck.panels.sources.files.setup_files import Found
from paneldeck.workspace.config.files import member, place_of
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.policy import Policy, SettingsError, Waiting


@dataclass
class PolicyFile:
    policy: Policy  # that it is added to
    paths: Paths
    path: Path
    base: Path  # where `/x` in a rule starts
    trusted: set[str]  # the marks of the items that the user has trusted
    text: str = ""
    notes: list[str] = field(default_factory=list)  # for the file's line in `paneldeck doctor`

    @property
    def is_imported(self) -> bool:
        """Tell whether the file is in Claude Code's format, and not one of our configs."""
        return self.path.suffix != ".toml"

    @property
    def is_managed(self) -> bool:
        """Tell whether the file is an organisation's, which needs no trust."""
        return self.path in managed_settings()

    def place(self, *trail: object) -> str:
        """Return "FILE, line N" for the last of a trail of keys and values."""
        return place_of(self.path, self.text, *trail)

    def skip(self, why: str) -> None:
        self.policy.found.append(Found("permissions", self.path, "skipped", why))

    def add_error(self, why: str) -> None:
        self.policy.faults.append(SettingsError(self.path, why))

    def reject(self, why: str, restricts: bool) -> None:
        """Record something unreadable: as an error if it may be meant to restrict, and otherwise as skipped."""
        if restricts:
            self.add_error(why)
        else:
            self.skip(why)

    def table(self, data: dict[str, Any], key: str) -> dict[str, Any]:
        """Return the object under a key. Any other value there is an error, and counts as empty."""
        value = member(data, key)
        if value and not isinstance(value, dict):
            self.add_error(f"{self.place(key)}: {key} must be an object, in braces.")
        return value if isinstance(value, dict) else {}

    def check_trust(self, what: str, protects: bool = False) -> bool:
        """Tell whether an item that needs trust is in force. If it is not, list it as waiting."""
        item = Waiting(self.path, what, protects)
        if self.path == self.paths.config / "config.toml" or item.mark in self.trusted:
            return True
        self.policy.waiting.append(item)
        return False

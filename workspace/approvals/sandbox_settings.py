"""Turns the settings and the deny rules into what the sandbox lets a command read and write."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.reach import Reach
from paneldeck.panels.sources.processes.sandbox_policy import SandboxSettings
from paneldeck.workspace.approvals.read_only_commands import READER_NAMES
from paneldeck.workspace.approvals.rulebook import Rulebook
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import Settings

_MAY_HOLD_KEYS = ("config.toml", "mcp.json", "credentials.json")  # in paneldeck's own config


def sandbox_settings(
    paths: Paths, settings: Settings, rulebook: Rulebook, rule_files: Sequence[str], reach: Reach
) -> SandboxSettings:
    writable = (*reach.added, *(disk.resolve(paths.root, each) for each in settings.sandbox_writable))
    governing = (paths.config, *map(Path, rule_files))
    if rulebook.ignores:
        governing += tuple(rulebook.ignores.paths)
    protected = tuple(rulebook.denied_places("edit"))
    hidden = (paths.state, *(paths.config / name for name in _MAY_HOLD_KEYS), *rulebook.denied_places("read"))
    return SandboxSettings(writable, governing, protected, hidden, READER_NAMES, reach.added)

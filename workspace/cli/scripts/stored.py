"""Reads a session without opening it for work, so one that is running can be read too."""

from __future__ import annotations

import contextlib

from paneldeck.workspace.cli.usage import complain
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.store import relocation
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.sessions import Sessions


def sessions_here() -> Sessions:
    if news := relocation.follow(paths := Paths.of()):
        relocation.record(paths)
        complain(news)
    return Sessions(paths.project)


def reading(id: str | None) -> contextlib.closing[Journal]:
    """This folder's session with that id, or its newest."""
    return sessions_here().reading(id)

"""Access to stored sessions without opening them for work, so that a running one can be read too."""

from __future__ import annotations

import contextlib

from paneldeck.workspace.cli.usage import print_error
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.store import relocation
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.sessions import Sessions


def sessions_here() -> Sessions:
    """Return this folder's sessions. If the folder has moved, follow the move first and report it on stderr."""
    paths = Paths.of()
    if news := relocation.follow(paths):
        relocation.record(paths)
        print_error(news)
    return Sessions(paths.project)


def reading(id: str | None) -> contextlib.closing[Journal]:
    """Open the journal of this folder's session with that id, or of its newest session if `id` is None."""
    return sessions_here().reading(id)

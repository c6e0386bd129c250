"""Names the folders of a project's state that hold copies of its files."""

from __future__ import annotations

import os
import time
from pathlib import Path

SNAPSHOTS = "snapshots"
KEPT = "kept"  # what was taken out of the project, for the user to get back by hand
GUARD = "guard"


def new_kept_folder(project_state: Path, cause: str) -> Path:
    """Return a name for one occasion's folder. It is made when the first file is kept."""
    return project_state / KEPT / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{cause}-{os.urandom(2).hex()}"


def with_tilde(folder: Path) -> str:
    """Write a folder's path for a message, with `~` for the home folder."""
    home = os.path.expanduser("~")
    return str("~" / folder.relative_to(home) if folder.is_relative_to(home) else folder)

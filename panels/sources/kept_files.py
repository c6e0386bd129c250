"""Where paneldeck keeps a file that it takes out of the project, so that the user can get it back by hand."""

from __future__ import annotations

import os
import time
from pathlib import Path

FOLDER = "kept"


def new_kept_folder(project_state: Path, cause: str) -> Path:
    """Return a name for one occasion's folder. It is made when the first file is kept."""
    return project_state / FOLDER / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{cause}-{os.urandom(2).hex()}"

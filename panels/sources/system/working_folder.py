"""Names a working folder that has gone, which the system reports only as some missing file."""

from __future__ import annotations

import os
from pathlib import Path


def absence(folder: Path) -> str:
    """Return a message if the folder has gone, or else an empty string."""
    if os.path.isdir(folder):
        return ""
    return f"The working folder {folder} no longer exists. Restore it, or start paneldeck in another folder."


def explained(error: str, folder: Path) -> str:
    """Return the error, after the folder's absence if that may be its cause."""
    gone = absence(folder)
    return error if gone in error else f"{gone}\n{error}"

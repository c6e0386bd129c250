"""Fetches a GGUF file from Hugging Face. Nothing is asked of the hub until the person has agreed."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.providers.faults import Unavailable

Confirm = Callable[[str], Awaitable[bool]]
Progress = Callable[[str], None]
PREFERRED = ("q4_k_m", "q4_0", "q5_k_m", "q8_0", "")


def _chosen(names: list[str], wanted: str) -> str | None:
    whole = [name for name in sorted(names) if name.endswith(".gguf") and not re.search(r"mmproj|-of-\d+", name)]
    return next(
        (name for part in ([wanted.lower()] if wanted else PREFERRED) for name in whole if part in name.lower()), None
    )


def _on_disk(repository: str, wanted: str) -> Path | None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants

    folder = Path(constants.HF_HUB_CACHE, "models--" + repository.replace("/", "--"), "snapshots")
    found = _chosen([str(path.relative_to(folder)) for path in folder.glob("**/*.gguf") if path.exists()], wanted)
    return folder / found if found else None


def _download(repository: str, wanted: str, progress: Progress, stop: threading.Event) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files
    from tqdm import tqdm

    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # it would write over the screen

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *_: Any, total: int | None = None, initial: int = 0, **__: Any) -> None:
            super().__init__(disable=True)
            self._whole, self._done, self._said = total or 0, initial, -1

        def update(self, n: int = 1) -> None:
            if stop.is_set():
                raise Problem("stopped")
            self._done += n
            if self._said != (share := 100 * self._done // (self._whole or 1)):
                self._said = share
                progress(f"Downloading {name}: {share}% of {self._whole / 1e6:,.0f} MB")

    if (name := _chosen(list_repo_files(repository), wanted)) is None:
        raise Problem("it has no single GGUF file" + (f" that matches {wanted}" if wanted else ""))
    return Path(hf_hub_download(repository, name, tqdm_class=Bar))


async def fetched(name: str, confirm: Confirm, progress: Progress) -> Path:
    """`name` is OWNER/REPOSITORY, and may add a colon and part of a file's name."""
    repository, _, wanted = name.partition(":")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):
        raise Unavailable(f"{name} is neither a GGUF file nor a Hugging Face repository (OWNER/NAME).")
    if path := await asyncio.to_thread(_on_disk, repository, wanted):
        return path
    if not await confirm(f"Download {repository} from Hugging Face? A model takes up to several gigabytes."):
        raise Unavailable(f"{repository} was not downloaded. Choose it in an interactive session to agree to that.")
    stop = threading.Event()
    try:
        return await asyncio.to_thread(_download, repository, wanted, progress, stop)
    except Exception as error:  # the hub's library raises its own errors, its HTTP client's and the disk's
        raise Unavailable(f"Cannot download {repository}: {one_line(str(error), 200)}") from None
    finally:
        stop.set()

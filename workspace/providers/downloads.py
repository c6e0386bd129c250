"""Fetches a GGUF file from Hugging Face. The hub is not contacted until the user has agreed."""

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
PREFERRED = ("q4_k_m", "q4_0", "q5_k_m", "q8_0", "")  # quantizations; the last matches any file


def _choose_file(names: list[str], wanted: str) -> str | None:
    """Return the GGUF file whose name contains `wanted`, or the preferred quantization if that is empty.

    Vision projectors and the parts of a split model are skipped.
    """
    models = [name for name in sorted(names) if name.endswith(".gguf") and not re.search(r"mmproj|-of-\d+", name)]
    parts = [wanted.lower()] if wanted else PREFERRED
    matching = (name for part in parts for name in models if part in name.lower())
    return next(matching, None)


def _find_cached(repository: str, wanted: str) -> Path | None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants

    folder = Path(constants.HF_HUB_CACHE, "models--" + repository.replace("/", "--"), "snapshots")
    found = _choose_file([str(path.relative_to(folder)) for path in folder.glob("**/*.gguf") if path.exists()], wanted)
    return folder / found if found else None


def _download(repository: str, wanted: str, progress: Progress, stop: threading.Event) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files
    from tqdm import tqdm

    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # it would write over the screen

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *_: Any, total: int | None = None, initial: int = 0, **__: Any) -> None:
            super().__init__(disable=True)
            self._total_bytes = total or 0
            self._done_bytes = initial
            self._shown_percent = -1

        def update(self, n: int = 1) -> None:
            if stop.is_set():
                raise Problem("stopped")
            self._done_bytes += n
            percent = 100 * self._done_bytes // (self._total_bytes or 1)
            if percent != self._shown_percent:
                self._shown_percent = percent
                progress(f"Downloading {name}: {percent}% of {self._total_bytes / 1e6:,.0f} MB")

    name = _choose_file(list_repo_files(repository), wanted)
    if name is None:
        raise Problem("it has no single GGUF file" + (f" that matches {wanted}" if wanted else ""))
    return Path(hf_hub_download(repository, name, tqdm_class=Bar))


async def fetched(name: str, confirm: Confirm, progress: Progress) -> Path:
    """Return the path of a model's file, downloading it first if it is not cached and the user agrees.

    `name` is OWNER/REPOSITORY, optionally followed by a colon and part of a file's name.
    """
    repository, _, wanted = name.partition(":")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):
        raise Unavailable(f"{name} is neither a GGUF file nor a Hugging Face repository (OWNER/NAME).")
    if path := await asyncio.to_thread(_find_cached, repository, wanted):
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

"""Tells from a hook's text whether it redacts, so that its first failure already withholds the result."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import typed_words
from paneldeck.panels.sources.files import disk
from paneldeck.workspace.config.files import MAX_BYTES
from paneldeck.workspace.config.policy import OUTPUT_FIELDS, Hook

_MODULE = re.compile(r"(?<!\S)-m\s*(\w[\w.]*)")  # as in `python3 -m hooks.redact`


def output_fields_in(hook: Hook, root: Path) -> tuple[str, ...]:
    """Return the fields for replacing a result that the hook's command, or a file that it names, mentions."""
    if hook.event != "PostToolUse":
        return ()
    texts = list(_texts_of(hook, root))
    return tuple(field for field in OUTPUT_FIELDS if any(field in text for text in texts))


def _texts_of(hook: Hook, root: Path) -> Iterator[str]:
    words = [*typed_words(hook.command), *(hook.args or ())]
    yield from (hook.command, *words)
    parts = [part.replace('"', "") for word in words for part in re.split(r"[\s;&|()]+", word)]
    with contextlib.suppress(ValueError):  # for a path with both quotes and spaces
        parts += shlex.split(hook.command)
    for module in _MODULE.findall(" ".join([hook.command, *(hook.args or ())])):
        parts += (module.replace(".", "/") + ending for ending in (".py", "/__main__.py", "/__init__.py"))
    for word in dict.fromkeys([*words, *parts]):
        filled = re.sub(r"\$\{?CLAUDE_PROJECT_DIR(:-[^}]*)?\}?", lambda _: str(hook.project), word.replace("\0", ""))
        path = (hook.folder or root) / os.path.expanduser(os.path.expandvars(filled))
        if os.path.isfile(path):
            with contextlib.suppress(Problem):  # a large program, which is known by its first answer instead
                yield disk.read(path, word, MAX_BYTES).decode(errors="replace")

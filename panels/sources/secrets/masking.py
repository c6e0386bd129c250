"""Masks secrets before text reaches the model or the journal.

A secret is a value from an env or key file, or anything of a well-known token's shape. Its placeholder is the
same on every route and in every session, and tells nothing about it.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import hmac
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import NotText, decode
from paneldeck.panels.sources.secrets.known_secrets import KnownSecrets
from paneldeck.panels.sources.secrets.secret_clues import (
    paths_in,
    places_outside,
    printed_settings,
    quoted_files,
    walks_folders,
)
from paneldeck.panels.sources.secrets.secret_files import Secret, holds_secrets, secrets_in, secrets_in_patches
from paneldeck.panels.sources.secrets.secret_search import SecretSearch, secret_files_at
from paneldeck.panels.sources.secrets.secret_shapes import shapes_in
from paneldeck.panels.sources.system import launcher

PLACEHOLDER = re.compile(r"\[secret:[0-9a-f]{8}\]")
ESCAPED_PLACEHOLDER = re.compile(r"(?:\\*\[|%5B)secret(?:\\*:|%3A)([0-9a-f]{8})(?:\\*\]|%5D)")  # for sed, or in a URL
MISSPELT_PLACEHOLDER = re.compile(r"\[secret:(?:[0-9a-fA-F]{0,12}(?:…|\.\.\.)?|x+|\*+)\]")  # or a right one
_SEARCH_SECONDS, _OUTPUT_SEARCH_SECONDS = 2, 20  # for listing folders; a search that is cut short goes on later
_UNFINISHED = (
    "{} is too large to search for secret files at once. The search goes on as it is used. Until then, the secrets in "
    "its furthest folders are masked only where their shape or name gives them away."
)
_HISTORY = ["git", "-c", "log.showSignature=false", "log", "--all", "--reflog", "-p", "-m", "--no-color"]
_HISTORY += ["--no-ext-diff", "--no-textconv", "--format=", "--"]
_STAGED = ["git", "-c", "core.fsmonitor=", "diff", "--staged", "--no-color", "--no-ext-diff", "--no-textconv", "--"]
_HISTORY_SECONDS, _REMEMBERED, _REMEMBERED_CHARS = 20, 8, 100_000
_OLD_TEXT = re.compile(
    r"\bgit\b.*\b(grep|cat-file|word-diff|color-words|no-prefix|(diff|log|show|stash)\b.*\|)", re.DOTALL
)


class Secrets:
    def __init__(self, root: Path, salt: bytes) -> None:
        self._root, self._salt = root, salt
        self._allowed: set[Path] = set()
        self._keys: set[str] = set()
        self._files: dict[Path, disk.Stamp | None] = {}
        self._held: dict[Path, set[Secret]] = {}  # now or earlier: a replaced secret is still one
        self._printed: set[Secret] = set()  # known only from a command's output
        self._searches: dict[Path, SecretSearch] = {}
        self._searching = threading.Lock()
        self._originals: dict[str, str] = {}
        self._known: KnownSecrets | None = None
        self._public: set[str] = set()
        self._clean = deque[str](maxlen=_REMEMBERED)  # the latest texts that held none, as each route masks again
        self._looked_back: set[str] = set()
        self._lock = threading.RLock()
        self.edition = 0  # grows whenever the same text might be masked differently
        self.faults: dict[Path, str] = {}  # why the secrets in a file or folder could not be learnt

    def withhold(self, key: str) -> None:
        """A provider's key: masked everywhere, and kept out of every command's environment."""
        with self._lock:
            if len(key) >= 8 and key not in self._keys:
                self._keys.add(key)
                self._changed()

    def allow(self, path: Path) -> None:
        with self._lock:
            if path not in self._allowed:
                self._allowed.add(path)
                self._learn(path)
                self._changed()

    def environment(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if value not in self._keys}

    def look_around(self, command: str = "") -> None:
        """Learn the project's secret files that are new or changed, and those that a command names."""
        self._search(self._root, _SEARCH_SECONDS)
        self._learn_all([*self._files, *self._named_in(command)])

    def look_in(self, folder: Path) -> None:
        """Learn the secret files in a folder outside the project, which is about to be read."""
        if not folder.is_relative_to(self._root) and os.path.isdir(folder):
            self._search(folder, _SEARCH_SECONDS)

    def mask_output(self, command: str, text: str) -> str:
        """Mask what a command has printed, having learnt each secret file that it may have read or written."""
        if not text:
            return text
        self._search(self._root, _OUTPUT_SEARCH_SECONDS)
        self._look_outside(command)
        quoted = list(quoted_files(text))
        self._learn_all([*self._files, *self._named_in(command), *(self._root / path for path, _ in quoted)])
        with self._lock:
            printed = set(printed_settings(text)).union(*(found for _, found in quoted))
            if new := printed - self._every():
                self._printed |= new
                self._changed()
        return self.mask(text)

    def look_back(self, command: str) -> None:
        """Learns what secret files have held, before git prints old values without the header that would tell."""
        names = {Path(word).name for word in _secret_files_in(command)} if re.search(r"\bgit\b", command) else set()
        if _OLD_TEXT.search(command[:4000]):
            with self._lock:
                every = {".env*", "*.env", *(path.name for path in self._held)} - self._looked_back
                self._looked_back |= every
            names |= every
        for git in (_HISTORY, _STAGED) if names else ():
            with contextlib.suppress(OSError):
                everywhere = [f":(top,glob)**/{name}" for name in sorted(names)]
                ran = launcher.run([*git, *everywhere], self._root, _HISTORY_SECONDS, disk.MAX_BYTES)
                self._learn_patches(ran.output.decode(errors="replace"))

    def _look_outside(self, command: str) -> None:
        """Learn the secret files at the places that a command names. Go no deeper than it does: `ls ~` stays quick."""
        deadline = time.monotonic() + _OUTPUT_SEARCH_SECONDS
        walks = walks_folders(command)
        for place in places_outside(command, self._root):
            if walks and os.path.isdir(place):
                self._search(place, min(_SEARCH_SECONDS, deadline - time.monotonic()))
            else:
                self._learn_all(secret_files_at(place))

    def _named_in(self, command: str) -> list[Path]:
        return [self._root / word for word in _secret_files_in(command)]

    def _search(self, top: Path, seconds: float) -> None:
        with self._searching:  # a lock of its own, so that masking for the screen does not wait
            search = self._searches.setdefault(top, SecretSearch(top))
            self._learn_all(search.advance(seconds))
            if search.finished:
                self.faults.pop(top, None)
            else:
                self.faults[top] = _UNFINISHED.format(top)

    def _learn_all(self, paths: Iterable[Path]) -> None:
        with self._lock:
            for path in dict.fromkeys(paths):
                self._learn(path)

    def _every(self) -> set[Secret]:
        return self._printed.union(*self._held.values())

    def _learn(self, path: Path) -> None:
        stamp = disk.stamp(path)
        if stamp is None and os.path.islink(path):  # its target may yet come, and its folder will not show that
            self._files[path] = None
        if stamp is None or stamp == self._files.get(path) or not os.path.isfile(path):
            return
        self._files[path] = stamp if stamp.settled else None
        try:
            self._hold(path, secrets_in(path.name, decode(disk.read(path, str(path)), str(path)).text))
        except NotText:
            pass
        except Problem as problem:
            self.faults[path] = f"{problem} Its secrets are masked only where their shape or name gives them away."

    def _learn_patches(self, text: str) -> None:
        with self._lock:
            for name, found in secrets_in_patches(text):
                self._hold(self._root / name, found)

    def _hold(self, path: Path, found: set[Secret]) -> None:
        if not found <= (held := self._held.setdefault(path, set())):
            held |= found
            self._changed()

    def _changed(self) -> None:
        self._known, self._clean = None, deque(maxlen=_REMEMBERED)
        self.edition += 1

    def _compiled(self) -> KnownSecrets:
        if self._known is None:
            self._public = {each.value for path in self._allowed for each in self._held.get(path, ())} - self._keys
            every = {each for each in self._every() if each.value not in self._public}
            self._known = KnownSecrets(every | set(map(Secret, self._keys)))
        return self._known

    def mask(self, text: str, source: Path | None = None) -> str:
        """The text with a placeholder for each secret. Lines keep their numbers."""
        with self._lock:
            if source and holds_secrets(source.name):
                self._learn(source)
                if source in self.faults:  # too large to learn at once, so it is learnt as it is read
                    self._hold(source, secrets_in(source.name, text))
            if source in self._allowed or text in self._clean:
                return text
            self._learn_patches(text)
            known, public, clean = self._compiled(), self._public, self._clean
        spans = [*known.spans_in(text), *(span for span in shapes_in(text) if text[slice(*span)] not in public)]
        if not spans and len(text) <= _REMEMBERED_CHARS:
            with self._lock:
                clean.append(text)
        if spans and "[secret:" in text:  # masking twice changes nothing
            masked = {place for match in PLACEHOLDER.finditer(text) for place in range(*match.span())}
            spans = [(start, end) for start, end in spans if start not in masked or end - 1 not in masked]
        pieces, done = [], 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > done:
                pieces += [text[done:start], self._placeholder(text[max(start, done) : end])]
                done = end
        return "".join([*pieces, text[done:]])

    def _placeholder(self, value: str) -> str:
        placeholder = f"[secret:{hmac.new(self._salt, value.encode(errors='replace'), hashlib.sha256).hexdigest()[:8]}]"
        self._originals[placeholder] = value
        return placeholder

    def unmask(self, text: str, file_text: str, path: Path | None = None) -> str:
        """Text bound for a file, with its secrets put back. A secret goes only where it is, or has been."""

        @functools.cache
        def original(placeholder: str) -> str:
            if placeholder in file_text:
                return placeholder
            if (value := self._originals.get(placeholder)) is None:
                if not PLACEHOLDER.fullmatch(placeholder) and self.mask(file_text) == file_text:
                    return placeholder  # there is nothing for it to land on
                raise Problem(f"{placeholder} stands for no secret. Copy the placeholder exactly as the file shows it.")
            if value not in file_text and not (path and any(value == each.value for each in self._held.get(path, ()))):
                raise Problem(f"{placeholder} stands for a secret that is not in this file. Ask the person to add it.")
            return value

        return MISSPELT_PLACEHOLDER.sub(lambda match: original(match[0]), text)

    def restored(self, command: str) -> str:
        """A command that was stored masked, as it was typed."""

        def original(match: re.Match[str]) -> str:
            if match[0] not in self._originals:
                with self._lock:
                    for value in {*self._keys, *(each.value for each in self._every())}:
                        self._placeholder(value)
            if match[0] not in self._originals:
                raise Problem(f"{match[0]} stands for a secret that is no longer known, so the command was not run.")
            return self._originals[match[0]]

        return PLACEHOLDER.sub(original, command)


def _secret_files_in(command: str) -> list[str]:
    return [path for path in paths_in(command) if holds_secrets(os.path.basename(path))]

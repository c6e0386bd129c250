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
from collections.abc import Iterable, Mapping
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
from paneldeck.panels.sources.secrets.secret_shapes import Span, shapes_in
from paneldeck.panels.sources.system import launcher

PLACEHOLDER = re.compile(r"\[secret:[0-9a-f]{8}\]")
ESCAPED_PLACEHOLDER = re.compile(r"(?:\\*\[|%5B)secret(?:\\*:|%3A)([0-9a-f]{8})(?:\\*\]|%5D)")  # for sed, or in a URL
MISSPELT_PLACEHOLDER = re.compile(r"\[secret:(?:[0-9a-fA-F]{0,12}(?:…|\.\.\.)?|x+|\*+)\]")  # or a right one
# Time limits for listing folders. A search that is cut short goes on later.
_SEARCH_SECONDS = 2
_OUTPUT_SEARCH_SECONDS = 20  # before a command's output is masked
_UNFINISHED_SEARCH = (
    "{} is too large to search for secret files at once. The search continues as it is used. Until then, the secrets "
    "in its furthest folders are masked only where their shape or name gives them away."
)
_GIT_HISTORY = ["git", "-c", "log.showSignature=false", "log", "--all", "--reflog", "-p", "-m", "--no-color"]
_GIT_HISTORY += ["--no-ext-diff", "--no-textconv", "--format=", "--"]
_GIT_STAGED = ["git", "-c", "core.fsmonitor=", "diff", "--staged", "--no-color", "--no-ext-diff", "--no-textconv", "--"]
_HISTORY_SECONDS = 20
_MAX_CLEAN_TEXTS = 8  # how many texts are remembered as holding no secret
_MAX_CLEAN_TEXT_CHARS = 100_000
_MIN_KEY_CHARS = 8
_MAX_COMMAND_CHARS = 4_000  # how much of a command the pattern below is tried on
# Git commands that can print a file's old text without the diff header that names the file.
_PRINTS_WITHOUT_HEADERS = re.compile(
    r"\bgit\b.*\b(grep|cat-file|word-diff|color-words|no-prefix|(diff|log|show|stash)\b.*\|)", re.DOTALL
)


def _is_function_or_path(value: str) -> bool:
    """Tell whether a variable holds a shell function, or paths, whose hashes would pass for secrets."""
    return value.startswith("() {") or (value.startswith("/") and any(map(os.path.exists, value.split(":"))))


class Secrets:
    """The secrets that are known in one project, and the placeholders that stand for them."""

    def __init__(self, root: Path, salt: bytes) -> None:
        self._root = root
        self.beside: tuple[Path, ...] = ()  # other folders that are read unasked, and so are searched as the project is
        self._salt = salt
        self._allowed: set[Path] = set()  # files that the user lets the model read unmasked
        self._allowed_values: set[str] = set()  # the secrets in those files
        self._provider_keys: set[str] = set()
        self._stamps: dict[Path, disk.Stamp | None] = {}  # of each secret file; None if it must be read again
        self._by_file: dict[Path, set[Secret]] = {}  # past values too: a replaced secret is still one
        self._printed: set[Secret] = set()  # known only from a command's output, or from a variable
        self._searches: dict[Path, SecretSearch] = {}
        self._search_lock = threading.Lock()
        self._originals: dict[str, str] = {}  # the secret for each placeholder
        self._known: KnownSecrets | None = None  # built when it is needed
        # The latest texts that held no secret. The same text is masked again on each route that it takes.
        self._clean_texts: deque[str] = deque(maxlen=_MAX_CLEAN_TEXTS)
        self._history_read: set[str] = set()  # file names and globs whose git history has been read
        self._lock = threading.RLock()
        self.edition = 0  # grows whenever the same text might be masked differently
        self.faults: dict[Path, str] = {}  # why the secrets in a file or folder could not be learnt

    def withhold(self, key: str) -> None:
        """Mask a provider's key everywhere, and keep it out of every command's environment."""
        with self._lock:
            if len(key) >= _MIN_KEY_CHARS and key not in self._provider_keys:
                self._provider_keys.add(key)
                self._invalidate()

    def allow(self, path: Path) -> None:
        """Stop masking a file, and its values wherever they appear. Providers' keys stay masked in other text."""
        with self._lock:
            if path not in self._allowed:
                self._allowed.add(path)
                self._learn(path)
                self._invalidate()

    def allow_only(self, paths: set[Path]) -> None:
        """Allow these files, and mask again any other that was allowed."""
        with self._lock:
            if self._allowed - paths:
                self._allowed &= paths
                self._invalidate()
            for path in paths:
                self.allow(path)

    def environment(self) -> dict[str, str]:
        """Return the environment for a command, without the variables that hold a provider's key."""
        return self.without_keys(os.environ)

    def without_keys(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in variables.items() if value not in self._provider_keys}

    def learn_variables(self, variables: Iterable[tuple[str, str]]) -> None:
        """Learn the secrets among names and values, as if each pair were a line of an env file."""
        lines = (f"{name}={value}" for name, value in variables if not _is_function_or_path(value))
        found = {secret for line in lines for secret in secrets_in(".env", line)}
        with self._lock:
            if new := found - self._printed:
                self._printed |= new
                self._invalidate()

    def learn_project(self, command: str = "", folder: Path | None = None) -> None:
        """Learn the project's secret files that are new or changed, and those that a command in `folder` names."""
        self._search_project(_SEARCH_SECONDS)
        self._learn_all([*self._stamps, *_files_named_in(command, folder or self._root)])

    def learn_folder(self, folder: Path) -> None:
        """Learn the secret files in a folder outside the project, which is about to be read."""
        if not folder.is_relative_to(self._root) and os.path.isdir(folder):
            self._search(folder, _SEARCH_SECONDS)

    def mask_output(self, command: str, text: str, folder: Path | None = None) -> str:
        """Mask what a command in `folder` has printed, having learnt each secret file that it may have touched."""
        if not text:
            return text
        self._search_project(_OUTPUT_SEARCH_SECONDS)
        folder = folder or self._root
        self._look_outside(command, folder)
        quoted = list(quoted_files(text))
        quoted_paths = [folder / path for path, _ in quoted]
        self._learn_all([*self._stamps, *_files_named_in(command, folder), *quoted_paths])
        with self._lock:
            printed = set(printed_settings(text))
            for _, found in quoted:
                printed |= found
            if new := printed - self._all_secrets():
                self._printed |= new
                self._invalidate()
        return self.mask(text)

    def learn_git_history(self, command: str) -> None:
        """Learn the past values of secret files before a git command runs.

        Git may print those values without the header that would show which file they are from.
        """
        names: set[str] = set()
        if re.search(r"\bgit\b", command):
            names = {Path(word).name for word in _secret_paths_in(command)}
        if _PRINTS_WITHOUT_HEADERS.search(command[:_MAX_COMMAND_CHARS]):
            with self._lock:
                unread = {".env*", "*.env", *(path.name for path in self._by_file)} - self._history_read
                self._history_read |= unread
            names |= unread
        if not names:
            return
        pathspecs = [f":(top,glob)**/{name}" for name in sorted(names)]
        for git_command in (_GIT_HISTORY, _GIT_STAGED):
            with contextlib.suppress(OSError):
                result = launcher.run([*git_command, *pathspecs], self._root, _HISTORY_SECONDS, disk.MAX_BYTES)
                self._learn_patches(result.output.decode(errors="replace"))

    def _look_outside(self, command: str, folder: Path) -> None:
        """Learn the secret files at the places that a command names. Go no deeper than it does: `ls ~` stays quick."""
        deadline = time.monotonic() + _OUTPUT_SEARCH_SECONDS
        walks = walks_folders(command)
        for place in places_outside(command, self._root, folder):
            if walks and os.path.isdir(place):
                self._search(place, min(_SEARCH_SECONDS, deadline - time.monotonic()))
            else:
                self._learn_all(secret_files_at(place))

    def _search_project(self, seconds: float) -> None:
        """Search the project for that long, and then each folder beside it briefly: a repository may be vast."""
        self._search(self._root, seconds)
        for folder in self.beside:
            self._search(folder, _SEARCH_SECONDS)

    def _search(self, top: Path, seconds: float) -> None:
        with self._search_lock:  # a lock of its own, so that masking for the screen does not wait
            search = self._searches.setdefault(top, SecretSearch(top))
            self._learn_all(search.advance(seconds))
            if search.finished:
                self.faults.pop(top, None)
            else:
                self.faults[top] = _UNFINISHED_SEARCH.format(top)

    def _learn_all(self, paths: Iterable[Path]) -> None:
        with self._lock:
            for path in dict.fromkeys(paths):
                self._learn(path)

    def _all_secrets(self) -> set[Secret]:
        return self._printed.union(*self._by_file.values())

    def _learn(self, path: Path) -> None:
        """Read the secrets in a file, unless it is unchanged since it was last read."""
        stamp = disk.stamp(path)
        if stamp is None and os.path.islink(path):  # its target may yet appear, and its folder will not show that
            self._stamps[path] = None
        if stamp is None or stamp == self._stamps.get(path) or not os.path.isfile(path):
            return
        self._stamps[path] = stamp if stamp.settled else None
        try:
            text = decode(disk.read(path, str(path)), str(path)).text
            self._add_secrets(path, secrets_in(path.name, text))
        except NotText:
            pass
        except Problem as problem:
            self.faults[path] = f"{problem} Its secrets are masked only where their shape or name gives them away."

    def _learn_patches(self, text: str) -> None:
        with self._lock:
            for name, found in secrets_in_patches(text):
                self._add_secrets(self._root / name, found)

    def _add_secrets(self, path: Path, found: set[Secret]) -> None:
        known = self._by_file.setdefault(path, set())
        if not found <= known:
            known.update(found)
            self._invalidate()

    def _invalidate(self) -> None:
        """Drop what was computed from the set of secrets, which has changed."""
        self._known = None
        self._clean_texts = deque(maxlen=_MAX_CLEAN_TEXTS)
        self.edition += 1

    def _known_secrets(self) -> KnownSecrets:
        """Return the secrets to mask. After a change, compute them and `_allowed_values` again."""
        if self._known is None:
            allowed = {secret.value for path in self._allowed for secret in self._by_file.get(path, ())}
            self._allowed_values = allowed - self._provider_keys
            to_mask = {secret for secret in self._all_secrets() if secret.value not in self._allowed_values}
            self._known = KnownSecrets(to_mask | set(map(Secret, self._provider_keys)))
        return self._known

    def mask(self, text: str, source: Path | None = None) -> str:
        """Return the text with a placeholder for each secret. Lines keep their numbers.

        `source` is the file that the text is from, if any.
        """
        with self._lock:
            if source and holds_secrets(source.name):
                self._learn(source)
                if source in self.faults:  # too large to learn at once, so it is learnt as it is read
                    self._add_secrets(source, secrets_in(source.name, text))
            if source in self._allowed or text in self._clean_texts:
                return text
            self._learn_patches(text)
            # Take these under the lock: another thread may replace them while the text is searched.
            known = self._known_secrets()
            allowed_values = self._allowed_values
            clean_texts = self._clean_texts
        spans = list(known.spans_in(text))
        spans += [(start, end) for start, end in shapes_in(text) if text[start:end] not in allowed_values]
        if not spans and len(text) <= _MAX_CLEAN_TEXT_CHARS:
            with self._lock:
                clean_texts.append(text)
        return self._replace_spans(text, _outside_placeholders(text, spans))

    def _replace_spans(self, text: str, spans: list[Span]) -> str:
        """Replace each span with a placeholder. Where spans overlap, the later one covers only what is left."""
        pieces = []
        position = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > position:
                pieces.append(text[position:start])
                pieces.append(self._placeholder(text[max(start, position) : end]))
                position = end
        pieces.append(text[position:])
        return "".join(pieces)

    def _placeholder(self, value: str) -> str:
        """Return the value's placeholder, and remember what it stands for."""
        digest = hmac.new(self._salt, value.encode(errors="replace"), hashlib.sha256).hexdigest()
        placeholder = f"[secret:{digest[:8]}]"
        self._originals[placeholder] = value
        return placeholder

    def originals_in(self, masked: str) -> dict[str, str]:
        """Return the secret for each placeholder in a text that `mask` has returned."""
        return {each: self._originals[each] for each in PLACEHOLDER.findall(masked) if each in self._originals}

    def unmask(self, text: str, file_text: str, path: Path | None = None) -> str:
        """Put the secrets back into text that is to be written to a file, whose current text is `file_text`.

        Raise `Problem` unless the file holds the secret, or has held it.
        """

        @functools.cache
        def original(placeholder: str) -> str:
            if placeholder in file_text:
                return placeholder
            value = self._originals.get(placeholder)
            if value is None:
                if not PLACEHOLDER.fullmatch(placeholder) and self.mask(file_text) == file_text:
                    return placeholder  # the file has no secret that this could be meant for
                raise Problem(f"{placeholder} stands for no secret. Copy the placeholder exactly as the file shows it.")
            if value not in file_text and not self._has_held(path, value):
                raise Problem(f"{placeholder} stands for a secret that is not in this file. Ask the user to add it.")
            return value

        return MISSPELT_PLACEHOLDER.sub(lambda match: original(match[0]), text)

    def _has_held(self, path: Path | None, value: str) -> bool:
        return path is not None and any(secret.value == value for secret in self._by_file.get(path, ()))

    def restored(self, command: str) -> str:
        """Return a command that was stored masked, as it was typed. Raise `Problem` if a secret is not known."""

        def original(match: re.Match[str]) -> str:
            if match[0] not in self._originals:
                with self._lock:  # the placeholder may be from an earlier session, so compute every known one
                    for value in {*self._provider_keys, *(each.value for each in self._all_secrets())}:
                        self._placeholder(value)
            if match[0] not in self._originals:
                raise Problem(f"{match[0]} stands for a secret that is no longer known, so the command was not run.")
            return self._originals[match[0]]

        return PLACEHOLDER.sub(original, command)


def _outside_placeholders(text: str, spans: list[Span]) -> list[Span]:
    """Drop the spans that start and end inside placeholders, so that masking twice changes nothing."""
    if not spans or "[secret:" not in text:
        return spans
    masked = {offset for match in PLACEHOLDER.finditer(text) for offset in range(*match.span())}
    return [(start, end) for start, end in spans if start not in masked or end - 1 not in masked]


def _files_named_in(command: str, folder: Path) -> list[Path]:
    return [folder / word for word in _secret_paths_in(command)]


def _secret_paths_in(command: str) -> list[str]:
    return [path for path in paths_in(command) if holds_secrets(os.path.basename(path))]

"""All that a panel may consult. Text that comes through here is already masked."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent import futures
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.size_limits import SizeLimits
from paneldeck.panels.sources.documents.documents import Document, Documents
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.folders import Folders
from paneldeck.panels.sources.files.git import Repository
from paneldeck.panels.sources.files.reach import Reach
from paneldeck.panels.sources.processes.processes import Processes
from paneldeck.panels.sources.processes.reruns import Reruns
from paneldeck.panels.sources.system.polled_cache import PolledCache
from paneldeck.panels.sources.system.write_lock import WriteLock

T = TypeVar("T")
_GIT_CACHE_SECONDS = 5
_GITHUB_CACHE_SECONDS = 60
_CLOSE_SECONDS = 2  # how long closing waits for git and gh to stop


class World:
    """One session's access to files, git and processes. A project's sessions share the documents and secrets."""

    def __init__(self, root: Path, project_state: Path, user_config: Path, documents: Documents) -> None:
        self.root = root
        self._root_prefix = os.path.join(root, "")
        self.project_state = project_state  # shared by the project's sessions, outside the project
        self.user_config = user_config
        self.documents = documents
        self.secrets = documents.secrets
        self.size_limits = SizeLimits()
        self.folders = Folders(root)
        self.git = Repository(root)
        self.processes = Processes(root, project_state, self.secrets)
        self.reruns = Reruns(root, project_state, self.folders, self.processes, self.secrets)
        self.write_lock = WriteLock()
        self.of_child = False  # whether the session is a sub-agent's
        self.appended_prompt = ""  # the user's addition to the system prompt, not yet masked
        self.git_answers = PolledCache(_GIT_CACHE_SECONDS)
        self.github_answers = PolledCache(_GITHUB_CACHE_SECONDS)
        self.other_agents = True  # whether to read the rules and library files that were written for other agents
        # Returns a function that names the rule which denies reading a path, or None if there are no such rules.
        self.denial: Callable[[], Callable[[Path], str] | None] = lambda: None
        self.project_denial: Callable[[Path], str] = lambda _: ""  # `denied`, without the limits of the agent
        self.excludes_rules: Callable[[Path], bool] = lambda _: False  # whether the settings leave a rules file out
        self.reach: Callable[[], Reach] = lambda: Reach(root)
        self.server_notes: Callable[[], tuple[str, ...]] = tuple  # what MCP servers say of themselves
        self.numbered_every = 5  # in a file's panel, lines whose number is a multiple of this are shown with it
        self._digests: dict[str, tuple[disk.Stamp, int, str]] = {}
        self._recent: dict[str, tuple[float, object]] = {}

    def work_beside(self, parent: World) -> None:
        """Make this a sub-agent's world, which shares its parent's write lock and sandbox."""
        self.write_lock = parent.write_lock
        self.of_child = True
        self.processes.work_beside(parent.processes)

    def resolve(self, path: str) -> Path:
        return disk.resolve(self.root, self.processes.sandbox.outside_path(path))

    def name(self, path: Path) -> str:
        """Return the name that panels use for a resolved path: relative to the working folder, if it is inside."""
        return "." if str(path) == str(self.root) else str(path).removeprefix(self._root_prefix)

    @cached_property
    def levels(self) -> list[Path]:
        """The folders from the repository's top down to the working folder."""
        return [*(up for up in reversed(self.root.parents) if up.is_relative_to(self.folders.top)), self.root]

    @property
    def denies(self) -> bool:
        """True if any rule forbids reading something."""
        return self.denial() is not None

    def denied(self, path: Path) -> str:
        """Return the rule that forbids reading the path, or an empty string."""
        rule_for = self.denial() or self.project_denial
        return rule_for(path)

    def revisit(self, name: str) -> Path:
        """Resolve a name that was once permitted.

        Raise `Problem` if a rule denies it, or if a link that has since been put there leads out of the project.
        """
        rule = self.denied(self.root / name) if self.denies else ""
        if rule:
            raise Problem(f"{rule} denies reading it")
        real = self.resolve(name)
        if not real.is_relative_to(self.root) and real != self.root / name:
            raise Problem("it now leads outside the project")
        if rule := self.denied(real):
            raise Problem(f"{rule} denies reading it")
        return real

    def digest_of(self, name: str) -> str:
        """Return the digest of the file that `revisit` leads to."""
        return self._known_digest(name) or self._reread(name).digest

    def read_if_changed(self, name: str, digest: str) -> Document | None:
        """Return the file that `revisit` leads to, or None if it still has that digest."""
        if self._known_digest(name) == digest:
            return None
        document = self._reread(name)
        return None if document.digest == digest else document

    def _stamp(self, name: str) -> disk.Stamp | None:
        return disk.stamp(name if name.startswith("/") else self._root_prefix + name)

    def _known_digest(self, name: str) -> str | None:
        """Return the digest from the last read, if it still holds. So an unchanged file costs a request one stat."""
        if name not in self._digests or self.denies:
            return None
        stamp, edition, digest = self._digests[name]
        return digest if stamp == self._stamp(name) and edition == self.secrets.edition else None

    def _reread(self, name: str) -> Document:
        stamp = self._stamp(name)  # taken first, so that a write or a new link from here on is noticed next time
        return self._read_noting_digest(self.revisit(name), name, name, stamp)

    def read_permitted(self, real: Path, typed: str) -> Document:
        """Read a resolved path that has just been permitted. `typed` is what errors call it.

        Its digest is noted, so that the next request need not read it again: that saves 0.5 s for 1,000 files.
        """
        name = self.name(real)
        return self._read_noting_digest(real, name, typed, self._stamp(name))

    def _read_noting_digest(self, real: Path, name: str, typed: str, stamp: disk.Stamp | None) -> Document:
        edition = self.secrets.edition
        document = self.documents.read(real, typed)
        if stamp and stamp.settled:
            self._digests[name] = (stamp, edition, document.digest)
        return document

    def read(self, path: str) -> Document:
        return self.documents.read(self.resolve(path), path)

    def recent(self, key: str, seconds: float, fetch: Callable[[], T]) -> T:
        """Return the result of `fetch`, cached under `key` for `seconds` or until `invalidate_caches` drops it."""
        now = time.monotonic()
        known = self._recent.get(key)
        if known is None or now - known[0] >= seconds:
            known = (now, fetch())
            self._recent[key] = known
        return cast(T, known[1])

    def invalidate_caches(self, by_person: bool = False) -> None:
        """Forget cached answers, because something may have written to the project.

        The agent's work seldom touches the library, so that stays cached unless the user acted.
        """
        self.git_answers.forget()
        self._recent = {
            key: known for key, known in self._recent.copy().items() if key.startswith("library") and not by_person
        }

    def close(self) -> list[str]:
        """End everything that still runs, and return the commands that were ended."""
        futures.wait([*self.git_answers.forget(), *self.github_answers.forget()], _CLOSE_SECONDS)
        ended = self.processes.end_all()
        if not self.of_child:
            self.processes.sandbox.close()
        return ended

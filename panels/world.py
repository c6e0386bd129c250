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
from paneldeck.panels.sources.processes.processes import Processes
from paneldeck.panels.sources.processes.reruns import Reruns
from paneldeck.panels.sources.system.polled_cache import PolledCache
from paneldeck.panels.sources.system.write_lock import WriteLock

T = TypeVar("T")


class World:
    def __init__(self, root: Path, project_state: Path, user_config: Path, documents: Documents) -> None:
        """Each session has its own, round the documents and secrets that the project's sessions share."""
        self.root, self._inside = root, os.path.join(root, "")
        self.project_state = project_state  # shared by the project's sessions, outside the project
        self.user_config = user_config
        self.documents, self.secrets = documents, documents.secrets
        self.size_limits = SizeLimits()
        self.folders = Folders(root)
        self.git = Repository(root)
        self.processes = Processes(root, project_state, self.secrets)
        self.reruns = Reruns(root, project_state, self.folders, self.processes, self.secrets)
        self.write_lock, self.of_child = WriteLock(), False
        self.git_answers, self.github_answers = PolledCache(5), PolledCache(60)
        self.other_agents = True  # the files that were written for them are read
        self.denial: Callable[[], Callable[[Path], str] | None] = lambda: None
        self.project_denial: Callable[[Path], str] = lambda _: ""  # `denied`, without the limits of the agent
        self.server_notes: Callable[[], tuple[str, ...]] = tuple  # what MCP servers say of themselves
        self.numbered_every = 5  # in a file's panel, each so many lines carry a number
        self._digests: dict[str, tuple[disk.Stamp | None, int, str]] = {}
        self._recent: dict[str, tuple[float, object]] = {}

    def work_beside(self, parent: World) -> None:
        """Makes it a sub-agent's, which uses its parent's sandbox."""
        self.write_lock, self.of_child = parent.write_lock, True
        self.processes.work_beside(parent.processes)

    def resolve(self, path: str) -> Path:
        return disk.resolve(self.root, self.processes.sandbox.outside_path(path))

    def name(self, path: Path) -> str:
        """The one spelling of a resolved path that panels use."""
        return "." if str(path) == str(self.root) else str(path).removeprefix(self._inside)

    @cached_property
    def levels(self) -> list[Path]:
        """From the repository's top down to the working folder."""
        return [*(up for up in reversed(self.root.parents) if up.is_relative_to(self.folders.top)), self.root]

    @property
    def denies(self) -> bool:
        """Whether any rule forbids reading something."""
        return self.denial() is not None

    def denied(self, path: Path) -> str:
        """The rule that forbids reading it, if any."""
        return rule_for(path) if (rule_for := self.denial()) else self.project_denial(path)

    def revisit(self, name: str) -> Path:
        """The file behind a name that was once permitted. A link that has since been put there gets no further."""
        if self.denies and (rule := self.denied(self.root / name)):
            raise Problem(f"{rule} denies reading it")
        real = self.resolve(name)
        if not real.is_relative_to(self.root) and real != self.root / name:
            raise Problem("it now leads outside the project")
        if rule := self.denied(real):
            raise Problem(f"{rule} denies reading it")
        return real

    def digest_of(self, name: str) -> str:
        """Of the file that `revisit` leads to. It is asked before every request, so an unchanged one costs one look."""
        stamp, edition = disk.stamp(name if name[:1] == "/" else self._inside + name), self.secrets.edition
        if (known := self._digests.get(name)) and known[:2] == (stamp, edition) and not self.denies:
            return known[2]
        settled = stamp is not None and stamp.settled
        digest = self.documents.read(self.revisit(name), name).digest
        if settled:
            self._digests[name] = stamp, edition, digest
        return digest

    def read(self, path: str) -> Document:
        return self.documents.read(self.resolve(path), path)

    def recent(self, key: str, seconds: float, fetch: Callable[[], T]) -> T:
        """What `fetch` gave, unless that was over `seconds` ago or before the last `invalidate_caches`."""
        now = time.monotonic()
        known = self._recent.get(key)
        if known is None or now - known[0] >= seconds:
            known = self._recent[key] = now, fetch()
        return cast(T, known[1])

    def invalidate_caches(self, by_person: bool = False) -> None:
        """Something may have written to the project. The agent's work seldom touches the library, so that can wait."""
        self.git_answers.forget()
        self._recent = {
            key: known for key, known in self._recent.copy().items() if key.startswith("library") and not by_person
        }

    def close(self) -> list[str]:
        """Ends all that still runs, and gives the commands among it."""
        futures.wait([*self.git_answers.forget(), *self.github_answers.forget()], 2)
        ended = self.processes.end_all()
        if not self.of_child:
            self.processes.sandbox.close()
        return ended

"""The sessions of one project: creating, listing, finding and deleting their journals."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded, plural
from paneldeck.panels.sources.files import copy_folders
from paneldeck.workspace.store import children
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.recall import Hit, scan, words_in


@dataclass(frozen=True)
class Listed:
    id: str
    updated: str
    title: str
    turns: int = 0
    fault: str | None = None
    forked_from: str | None = None
    forked_before: int | None = None  # the turn, unless it was forked at the end

    def line(self) -> str:
        when = datetime.fromisoformat(self.updated).astimezone()
        place = f" before T{self.forked_before}" if self.forked_before else ""
        title = f"(fork of {self.forked_from}{place}) {self.title}" if self.forked_from else self.title
        return f"{self.id}  {when:%Y-%m-%d %H:%M}  " + (self.fault or f"{plural(self.turns, 'turn'):>9}  {title}")


class Sessions:
    def __init__(self, project_state: Path) -> None:
        self._folder = project_state / "sessions"

    def create(self) -> Path:
        """Makes the empty file of a new journal."""
        return Journal.reserve(self._folder / f"{os.urandom(4).hex()}.db")

    def fork(self, journal: Journal, turn: int | None = None) -> str:
        """Copies a journal as it was just before `turn`, or as it is, and gives the new session's id."""
        turns = journal.turns()
        if turn is not None and turn not in turns:
            raise Problem(f"There is no turn {turn} to fork at. /rewind lists them.")
        path = self.create()
        try:
            with contextlib.closing(Journal(path, writing=True)) as copy:
                journal.copy_into(copy, *([] if turn is None else [turns[turn]]))
                about = journal.about()
                copy.label(title=about.get("title", "(no message yet)"), origin=about.get("origin", journal.id))
                copy.label(forked_from=journal.id, forked_before=str(turn or ""))
                children.copy(journal.path, path, copy.state().step)
        except (Problem, OSError):
            self.delete(path.stem)
            raise
        return path.stem

    def listing(self) -> Iterator[Listed]:
        """The newest first. A session in which nothing was said or opened is left out."""
        for written, path in sorted(((_written(path), path) for path in self._folder.glob("*.db")), reverse=True):
            updated = datetime.fromtimestamp(written, UTC).isoformat(timespec="seconds")
            try:
                with contextlib.closing(Journal(path, writing=False)) as journal:
                    if not journal.query("PRAGMA user_version")[0][0] or not (title := journal.title):
                        continue
                    turns, about = len(journal.turns()), journal.about()
            except Problem as problem:
                yield Listed(path.stem, updated, "", fault=str(problem))
            else:
                before = int(about.get("forked_before") or 0) or None
                yield Listed(path.stem, updated, title, turns, None, about.get("forked_from"), before)

    def matching(self, id: str) -> list[Path]:
        """The sessions whose id starts so, or failing that those of that name."""
        found = [path for path in self._folder.glob("*.db") if id and path.stem.startswith(id.lower())]
        named = (each.id for each in self.listing() if id and folded(each.title) == folded(id))
        return found or [self._folder / f"{each}.db" for each in named]

    def search(self, words: str, but: str = "") -> Iterator[tuple[Listed, list[Hit]]]:
        """The sessions that hold every word, the newest first. One that cannot be read comes with its fault."""
        wanted = words_in(words)
        for listed in (each for each in self.listing() if each.id != but):
            hits: list[Hit] | None = []
            try:
                if not listed.fault:
                    with self.reading(listed.id) as journal:
                        hits = scan(journal, wanted)
            except Problem as problem:
                yield replace(listed, fault=str(problem)), []
            else:
                yield from [] if hits is None else [(listed, hits)]

    def reading(self, id: str | None) -> contextlib.closing[Journal]:
        """It may be open for work elsewhere."""
        return contextlib.closing(Journal(self.path_of(id), writing=False))

    def path_of(self, id: str | None) -> Path:
        """The session whose id starts with `id`, or the newest."""
        if id is None:
            if (newest := next(self.listing(), None)) is None:
                raise Problem("This folder has no session yet. Run paneldeck to start one.")
            id = newest.id
        found = self.matching(id)
        if len(found) != 1:
            trouble = "More than one session matches" if found else "This folder has no session"
            raise Problem(f"{trouble} {id!r}. `paneldeck sessions` lists them.")
        return found[0]

    def is_empty(self) -> bool:
        return not any(self._folder.glob("*.db"))

    def delete(self, id: str) -> str:
        """Delete a session, and return its id. With the last one go the copies of the project's files."""
        path = self.path_of(id)
        with Journal.claimed(path):
            shutil.rmtree(children.folder_of(path), ignore_errors=True)
            for suffix in (".db-wal", ".db-shm", ".db", ".lock"):
                path.with_suffix(suffix).unlink(missing_ok=True)
        if self.is_empty():
            for name in (copy_folders.SNAPSHOTS, copy_folders.KEPT, copy_folders.GUARD):
                shutil.rmtree(self._folder.with_name(name), ignore_errors=True)
        return path.stem


def _written(path: Path) -> float:
    """A reader leaves an empty write-ahead log behind, which says nothing of when the session was used."""
    times = [0.0]
    for file in (path, path.with_suffix(".db-wal")):
        with contextlib.suppress(OSError):
            status = file.stat()
            times += [status.st_mtime] if status.st_size else []
    return max(times)

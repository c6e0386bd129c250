"""One session's journal. Changes are only ever appended, each batch whole or not at all, by one process at a time."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paneldeck.panels.base.deck import Card
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Bulk, Panel
from paneldeck.workspace.engine.changes import (
    Added,
    Annexed,
    Answered,
    Change,
    Checkpoint,
    Dealt,
    Kept,
    RefMoved,
    Saved,
    Undoing,
    Withdrawn,
)
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Unit
from paneldeck.workspace.store import codec, schema

_END = 2**62
_ROOT = re.compile(r"^Working folder: (.*) \(.*\)$", re.MULTILINE)
_KEPT = "events WHERE type = 'Kept' AND subject = ?"


class Journal:
    def __init__(self, path: Path, writing: bool, kinds: Sequence[type[Panel]] = ()) -> None:
        self.path, self.id, self._kinds = path, path.stem, kinds
        self._guard = threading.RLock()
        self._claim = _claim(path) if writing else None
        try:
            with self._reporting("open"):
                address = f"{path.as_uri()}?mode={'rw' if writing else 'ro'}"
                self._connection = sqlite3.connect(address, uri=True, check_same_thread=False)
                self._connection.create_function("lowered", 1, str.lower)  # SQLite's own knows only ASCII
                try:
                    (schema.migrate if writing else schema.check)(self._connection, path)
                except BaseException:
                    self._connection.close()
                    raise
        except Problem:
            self._release()
            raise

    @functools.cached_property
    def _reader(self) -> codec.Reader:
        return codec.Reader(self._kinds, self._kept)

    def _kept(self, digest: str) -> str:
        return str(codec.unpack(self.query(f"SELECT data FROM {_KEPT}", digest)[0][0])["text"])

    @staticmethod
    def reserve(path: Path) -> Path:
        """Makes a new one's empty file."""
        try:
            path.parent.mkdir(exist_ok=True, mode=0o700)
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            raise Problem(f"Cannot create a session in {path.parent}: {error.strerror}.") from None
        return path

    @staticmethod
    @contextlib.contextmanager
    def claimed(path: Path) -> Iterator[None]:
        """Keeps everyone out of a journal without reading it, which a damaged one would not allow."""
        claim = _claim(path)
        try:
            yield
        finally:
            os.close(claim)

    @contextlib.contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            with self._guard:
                yield
        except sqlite3.OperationalError as error:
            raise Problem(f"Cannot {verb} the session in {self.path}: {error}.") from None
        except (sqlite3.DatabaseError, *codec.DAMAGE) as error:
            raise Problem(f"The session in {self.path} is damaged ({error}). It has been left as it is.") from None

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._reporting("read"):
            return self._connection.execute(sql, values).fetchall()

    def append(self, changes: Sequence[Change]) -> None:
        bulks: dict[str, Bulk] = {}

        def row(change: Change) -> tuple[object, ...]:
            return type(change).__name__, *change.subject, codec.pack(change, bulks)

        rows = list(map(row, changes))
        new = [digest for digest in bulks if not self.query(f"SELECT seq FROM {_KEPT}", digest)]
        rows[:0] = [row(Kept(digest, str(bulks[digest]))) for digest in new]
        with self._reporting("save"), self._connection:
            self._connection.executemany("INSERT INTO events (type, subject, key, data) VALUES (?, ?, ?, ?)", rows)

    def about(self) -> dict[str, str]:
        return dict(self.query("SELECT name, value FROM about"))

    @property
    def title(self) -> str:
        """The name that the person gave it, or else how it began."""
        about = self.about()
        return about.get("name") or about.get("title", "")

    def label(self, **values: str) -> None:
        with self._reporting("save"), self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO about VALUES (?, ?)", values.items())

    def changes(self, condition: str, *values: object, after: int = 0) -> Iterator[tuple[int, Change]]:
        """In order, a few at a time, so that a long session is never in memory at once."""
        sql = f"SELECT seq, type, data FROM events WHERE seq > ? AND {condition} ORDER BY seq LIMIT 100"
        while rows := self.query(sql, after, *values):
            for after, name, data in rows:
                with self._reporting("read"):
                    change = self._reader.read(name, data)
                yield after, change

    def state(self, before: int = _END) -> State:
        sql = "SELECT max(seq) FROM events WHERE type = 'Checkpoint' AND subject = '' AND seq < ?"
        start, state = self.query(sql, before)[0][0] or 1, State()
        for _, change in self.changes(
            "seq < ? AND type NOT IN ('Saved', 'Kept', 'Withdrawn')", before, after=start - 1
        ):
            with self._reporting("read"):
                state = change.apply(state)
        return state

    def _last_card(self, condition: str, value: str) -> Card | None:
        seq = self.query(f"SELECT max(seq) FROM events WHERE {condition}", value)[0][0]
        return next((change.card for _, change in self.changes("seq = ?", seq) if isinstance(change, Dealt)), None)

    def card(self, id: str) -> Card | None:
        """The card as it last stood, open or not."""
        return self._last_card("type = 'Dealt' AND subject = ?", id)

    def card_ids(self) -> list[str]:
        """Of every card that was ever dealt."""
        return [id for (id,) in self.query("SELECT DISTINCT subject FROM events WHERE type = 'Dealt'")]

    def card_for(self, key: str) -> Card | None:
        return self._last_card("key = ? AND key != ''", key)

    def units(self, reference: str = "", after: int = 0, annexes: bool = False) -> Iterator[Unit]:
        """The conversation as it first happened: all of it, one step (`S12`) or one turn (`T3`)."""
        which = {"S": "subject = ?", "T": "key = ? AND key != ''", "": "'' = ?"}[reference[:1]]
        kinds = "+type" if reference[:1] != "S" else "type"  # the plus keeps SQLite off an index that would need a sort
        unit = None
        for _, change in self.changes(
            f"{kinds} IN ('Added', 'Answered', 'Annexed') AND {which}", reference, after=after
        ):
            if isinstance(change, Added):
                yield from [unit] if unit else []
                unit = change.unit
            elif isinstance(change, Annexed) and annexes:
                yield from [unit] if unit else []
                unit = Unit("note", unit.turn if unit else 0, parts=change.parts)
            elif isinstance(change, Answered) and unit:
                unit = replace(unit, results=(*unit.results, change.result))
        yield from [unit] if unit else []

    def turns(self) -> dict[int, int]:
        """For each turn that has not been undone, where it starts."""
        marks = dict(self.query("SELECT key, type FROM events WHERE type IN ('Undone', 'Redone') ORDER BY seq"))
        undone = {key for key, mark in marks.items() if mark == "Undone"}
        starts = self.query("SELECT key, seq FROM events WHERE type = 'Added' AND subject = 'person' ORDER BY seq")
        return {int(key[1:]): seq for key, seq in starts if key not in undone}

    def originals(self, after: int = 0) -> Iterator[Saved]:
        return (change for _, change in self.changes("+type = 'Saved'", after=after) if isinstance(change, Saved))

    def ref_moves(self, after: int) -> Iterator[RefMoved]:
        return (row for _, row in self.changes("+type = 'RefMoved'", after=after) if isinstance(row, RefMoved))

    def paths_changed_since(self, id: str) -> list[str]:
        """Return the files that the agent or its commands have changed since that card was first dealt."""
        dealt = "SELECT min(seq) FROM events WHERE type = 'Dealt' AND subject = ?"
        sql = f"SELECT DISTINCT subject FROM events WHERE type = 'Saved' AND seq > ({dealt})"
        return [path for (path,) in self.query(sql, id) if path != "." and ".git" not in path.split("/")]

    def last_undo(self) -> tuple[int, tuple[int, ...], list[Withdrawn]] | None:
        """Where the latest undo that is still in force starts, its turns and its files. A new turn ends that."""
        newest = self.query("SELECT max(seq) FROM events WHERE type = 'Added' AND subject = 'person'")[0][0] or 0
        standing, end = self.turns(), _END
        for seq, undoing in reversed(list(self.changes("type = 'Undoing'", after=newest))):
            if isinstance(undoing, Undoing) and not standing.keys() & set(undoing.turns):
                rows = self.changes("type = 'Withdrawn' AND seq < ?", end, after=seq)
                return seq, undoing.turns, [row for _, row in rows if isinstance(row, Withdrawn)]
            end = seq
        return None

    def first_root(self) -> str:
        """The folder that the session began in, as its system prompt named it."""
        for _, change in self.changes("+type = 'Checkpoint'"):
            if isinstance(change, Checkpoint) and (found := _ROOT.search(change.state.system.text)):
                return found[1]
        return ""

    def copy_into(self, other: Journal, before: int = _END) -> None:
        """Appends the rows before a given one to an empty journal, all of them or none."""
        sql, rows = "SELECT * FROM events WHERE seq > ? AND seq < ? ORDER BY seq LIMIT 100", [(0,)]
        with other._reporting("save"), other._connection:
            while rows := self.query(sql, rows[-1][0], before):
                other._connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)

    def close(self) -> None:
        with self._guard:
            self._connection.close()
        self._release()

    def _release(self) -> None:
        if self._claim is not None:
            os.close(self._claim)
            self._claim = None


def _claim(path: Path) -> int:
    """A lock that the system lets go of however the process ends."""
    try:
        claim = os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise Problem(f"Cannot open the session in {path}: {error.strerror}.") from None
    try:
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(claim)
        if not isinstance(error, BlockingIOError):
            remedy = "If that is a network drive, set PANELDECK_HOME to a local folder"
            raise Problem(f"Cannot lock the session in {path.parent}: {error.strerror}. {remedy}.") from None
        raise Problem(
            f"Session {path.stem} is open in another paneldeck. Quit that one, or start a new session."
        ) from None
    return claim

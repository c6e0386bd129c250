"""The stored format and its version. A store from a later version is refused, never rewritten."""

from __future__ import annotations

import sqlite3
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.store.migrations import MIGRATIONS

APPLICATION_ID = 0x70_64_63_6B  # "pdck" in ASCII
VERSION = len(MIGRATIONS)


def check(connection: sqlite3.Connection, path: Path) -> int:
    """Return the journal's format version. Raise an error if it is too new, or is another program's database."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise Problem(
            f"{path} is from a newer paneldeck (format {version}; this one reads {VERSION}). Upgrade to open it."
        )
    ours = connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
    if not ours and (version or connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]):
        raise sqlite3.DatabaseError("it is not a paneldeck session")
    return version


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Prepare a journal for writing, and bring it up to the current format."""
    start = check(connection, path)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    if start < VERSION:
        with connection:  # a journal that cannot be taken all the way stays as it was
            connection.execute("BEGIN IMMEDIATE")
            for migration in MIGRATIONS[start:]:
                migration(connection)
            connection.execute(f"PRAGMA user_version = {VERSION}")
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")

"""The stored format and its version. A store from a later version is refused, never rewritten."""

from __future__ import annotations

import sqlite3
from pathlib import Path

from paneldeck.panels.errors import Problem

APPLICATION_ID = 0x70_64_63_6B
# Entry N takes a store from version N to N + 1. A released entry never changes.
MIGRATIONS = (
    """
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY, type TEXT NOT NULL, subject TEXT NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL
    );
    CREATE INDEX by_subject ON events (type, subject);
    CREATE INDEX by_key ON events (key) WHERE key != '';
    CREATE TABLE about (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    """,
)
VERSION = len(MIGRATIONS)


def check(connection: sqlite3.Connection, path: Path) -> int:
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
    start = check(connection, path)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    for version, script in enumerate(MIGRATIONS[start:], start + 1):
        stamp = f"PRAGMA user_version = {version}; PRAGMA application_id = {APPLICATION_ID};"
        connection.executescript(f"BEGIN; {script} {stamp} COMMIT;")

"""Entry N takes a journal from format N to N + 1, inside one transaction. A released entry never changes."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable
from typing import Any

from paneldeck.workspace.store import codec


def _create_tables(connection: sqlite3.Connection) -> None:
    columns = (
        "seq INTEGER PRIMARY KEY, type TEXT NOT NULL, subject TEXT NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL"
    )
    connection.execute(f"CREATE TABLE events ({columns})")
    connection.execute("CREATE INDEX by_subject ON events (type, subject)")
    connection.execute("CREATE INDEX by_key ON events (key) WHERE key != ''")
    connection.execute("CREATE TABLE about (name TEXT PRIMARY KEY, value TEXT NOT NULL)")


def _outcomes_as_values(connection: sqlite3.Connection) -> None:
    """Add to each result the values that, in format 1, had to be read from the tool's name and the result's line."""
    calls: dict[str, Any] = {}
    rows = connection.execute("SELECT seq FROM events WHERE type IN ('Added', 'Answered') ORDER BY seq").fetchall()
    for (seq,) in rows:
        (data,) = connection.execute("SELECT data FROM events WHERE seq = ?", [seq]).fetchone()
        change = codec.unpack(data)
        if "unit" in change:
            reply = change["unit"]["reply"]
            calls = {call["id"]: call for call in reply["calls"]} if reply else {}
            continue
        result = change["result"]
        call = calls[result["call"]]
        described, _, outcome = result["line"].partition(" → ")
        name = call["name"].lower().removeprefix("functions.")
        result |= {"outcome": outcome, "quoting": name == "recall"}
        if not result["failed"] or "Outcome unknown" in outcome:
            if name == "run_command":
                result["commands"] = [str(json.loads(call["arguments"]).get("command", ""))]
            elif name.startswith("mcp"):
                result["effects"] = [described]
        connection.execute("UPDATE events SET data = ? WHERE seq = ?", [codec.pack(change), seq])


MIGRATIONS: tuple[Callable[[sqlite3.Connection], None], ...] = (_create_tables, _outcomes_as_values)

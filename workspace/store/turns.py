"""The turns as the user sees them. A message that steered a turn has a number of its own, but belongs to that turn."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import unescape_frames
from paneldeck.workspace.engine.changes import Added
from paneldeck.workspace.store.journal import Journal


@dataclass
class Turn:
    start: int  # the `seq` of its first message
    end: int | None = None  # that of the next turn's, if there is one
    numbers: list[int] = field(default_factory=list)  # its own, and then those of the messages that steered it
    messages: list[str] = field(default_factory=list)  # as the model got them
    typed: list[str] = field(default_factory=list)  # the same, as the user would type them again

    @property
    def number(self) -> int:
        return self.numbers[0]


def standing_turns(journal: Journal) -> list[Turn]:
    """Return the turns that have not been undone, the oldest first."""
    standing = journal.turns()
    turns: list[Turn] = []
    for seq, added in journal.changes("type = 'Added' AND subject = 'person'"):
        if not isinstance(added, Added) or added.unit.turn not in standing:
            continue
        if not (added.steers and turns and turns[-1].numbers[-1] == added.unit.turn - 1):
            if turns:
                turns[-1].end = seq
            turns.append(Turn(seq))
        message = unescape_frames(added.unit.parts[0].text)
        turns[-1].numbers.append(added.unit.turn)
        turns[-1].messages.append(message)
        turns[-1].typed.append(added.typed or message)
    return turns


def turn_with(turns: list[Turn], number: int) -> Turn:
    """Return the turn that has that number, or that the message with that number steered."""
    for turn in turns:
        if number in turn.numbers:
            return turn
    raise Problem(f"There is no turn {number}. /rewind lists them.")


def files_of(journal: Journal, turn: Turn) -> list[str]:
    """Return the names of the files that a turn changed, without reading their copies."""
    own_keys = {f"T{number}" for number in turn.numbers}  # an undone turn's rows may lie before the turn's end too
    in_turn = "seq > ? AND seq < coalesce(?, seq + 1)"
    sql = f"SELECT subject, key FROM events WHERE +type = 'Saved' AND {in_turn} ORDER BY seq"
    rows = journal.query(sql, turn.start, turn.end)
    paths = dict.fromkeys(_from_root(journal, name) for name, key in rows if key in own_keys)
    folders = {folder for path in paths for folder in path.parents}
    return [str(path) for path in paths if path.parts and path not in folders and ".git" not in path.parts]


def _from_root(journal: Journal, name: str) -> PurePosixPath:
    """Return a saved file's path from the project's root, if it is inside. Format 1 stored only absolute paths."""
    path = PurePosixPath(name)
    root = journal.first_root() if path.is_absolute() else ""
    return path.relative_to(root) if root and path.is_relative_to(root) else path

"""The journals of a session's sub-agents. They lie in a folder beside its own, so no list of sessions holds them."""

from __future__ import annotations

import contextlib
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel
from paneldeck.workspace.store.journal import Journal

ID = re.compile(r"A[0-9]{1,9}")
CUT_OFF = "cut off"


@dataclass(frozen=True)
class Child:
    """A sub-agent, as the labels of its journal describe it."""

    id: str
    name: str = ""  # of its agent
    task: str = ""
    call: str = ""  # the parent's step and call
    status: str = CUT_OFF  # working, or as in a `done` event. What is stored says "cut off" until it has ended
    reason: str = ""
    tokens: int = 0  # of its context
    doing: str = ""

    @property
    def at_work(self) -> bool:
        return self.status in ("working", "asking")

    def labels(self) -> dict[str, str]:
        """Return the fields that are stored as its journal's labels."""
        return {name: str(value) for name, value in vars(self).items() if name not in ("id", "doing")}

    @classmethod
    def of(cls, journal: Journal) -> Child:
        """Read a sub-agent's description from its journal's labels."""
        labels = journal.about()
        text_fields = [field.name for field in fields(cls) if field.name != "tokens"]
        texts = {name: labels[name] for name in text_fields if name in labels}
        return cls(journal.id, **texts, tokens=int(labels.get("tokens", 0)))


def folder_of(parent: Path) -> Path:
    """Return the folder for the sub-agents of the session whose journal is at `parent`."""
    return parent.with_suffix(".agents")


def _journal_paths(parent: Path) -> list[Path]:
    found = (path for path in folder_of(parent).glob("A*.db") if ID.fullmatch(path.stem))
    return sorted(found, key=lambda path: int(path.stem[1:]))


def create(parent: Path) -> Path:
    """Create the empty journal file for the next sub-agent, and return its path."""
    number = max((int(path.stem[1:]) for path in _journal_paths(parent)), default=0) + 1
    return Journal.reserve(folder_of(parent) / f"A{number}.db")


def reading(parent: Path, id: str, kinds: Sequence[type[Panel]] = ()) -> contextlib.closing[Journal]:
    """Open a sub-agent's journal for reading, for use in a `with` statement."""
    path = folder_of(parent) / f"{id}.db"
    if not path.exists():
        raise Problem(f"There is no sub-agent {id}.")
    return contextlib.closing(Journal(path, writing=False, kinds=kinds))


def copy(parent: Path, fork: Path, last_step: int) -> None:
    """Copy to a fork the journals of the sub-agents that were started up to `last_step`."""
    for child in latest(parent, 0):
        step_reference = child.call.partition(" ")[0]  # such as S12
        if int(step_reference[1:] or 0) <= last_step:
            folder_of(fork).mkdir(exist_ok=True, mode=0o700)
            for path in folder_of(parent).glob(f"{child.id}.db*"):
                shutil.copy(path, folder_of(fork))


def latest(parent: Path, most: int) -> Iterator[Child]:
    """Yield the last `most` sub-agents, oldest first, or all of them if `most` is 0.

    One whose journal cannot be read is reported as failed.
    """
    for path in _journal_paths(parent)[-most:]:
        try:
            with reading(parent, path.stem) as journal:
                child = Child.of(journal)
        except Problem as problem:
            child = Child(path.stem, status="failed", reason=str(problem))
        yield child

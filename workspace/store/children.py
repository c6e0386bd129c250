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
    """What its journal is labelled with."""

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
        return {name: str(value) for name, value in vars(self).items() if name not in ("id", "doing")}

    @classmethod
    def of(cls, journal: Journal) -> Child:
        about = journal.about()
        texts = {each.name: about[each.name] for each in fields(cls) if each.name in about and each.name != "tokens"}
        return cls(journal.id, **texts, tokens=int(about.get("tokens", 0)))


def folder_of(parent: Path) -> Path:
    return parent.with_suffix(".agents")


def _paths(parent: Path) -> list[Path]:
    found = (path for path in folder_of(parent).glob("A*.db") if ID.fullmatch(path.stem))
    return sorted(found, key=lambda path: int(path.stem[1:]))


def create(parent: Path) -> Path:
    """Makes the empty file of the next one's journal."""
    number = max((int(path.stem[1:]) for path in _paths(parent)), default=0) + 1
    return Journal.reserve(folder_of(parent) / f"A{number}.db")


def reading(parent: Path, id: str, kinds: Sequence[type[Panel]] = ()) -> contextlib.closing[Journal]:
    if not (path := folder_of(parent) / f"{id}.db").exists():
        raise Problem(f"There is no sub-agent {id}.")
    return contextlib.closing(Journal(path, writing=False, kinds=kinds))


def copy(parent: Path, fork: Path, last_step: int) -> None:
    """Gives a fork those that its steps started."""
    for child in latest(parent, 0):
        if int(child.call.partition(" ")[0][1:] or 0) <= last_step:
            folder_of(fork).mkdir(exist_ok=True, mode=0o700)
            for path in folder_of(parent).glob(f"{child.id}.db*"):
                shutil.copy(path, folder_of(fork))


def latest(parent: Path, most: int) -> Iterator[Child]:
    """The oldest of them first; with 0, all. One whose journal cannot be read has failed."""
    for path in _paths(parent)[-most:]:
        try:
            with reading(parent, path.stem) as journal:
                child = Child.of(journal)
        except Problem as problem:
            child = Child(path.stem, status="failed", reason=str(problem))
        yield child

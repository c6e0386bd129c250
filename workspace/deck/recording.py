"""Records what a command changes, for undo, and says what could not be covered. A failure here stops no command."""

from __future__ import annotations

import contextlib
import stat
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.errors import Problem
from paneldeck.panels.sources import disk, ignores, launcher
from paneldeck.panels.sources.snapshots import Differences
from paneldeck.panels.sources.waiting import Interrupted, heeding
from paneldeck.panels.text import one_line, some, without_surrogates
from paneldeck.workspace.context.changes import Saved
from paneldeck.workspace.events import Progress
from paneldeck.workspace.session import Session

_FOLDER, _NAMED = stat.S_IFDIR | 0o755, 10


def _git(root: Path, *arguments: str) -> str:
    with contextlib.suppress(OSError):
        if (ran := launcher.run(["git", "-c", "log.showSignature=false", *arguments], root, 10)).code == 0:
            return ran.output.decode(errors="replace").strip()
    return ""


def _head(root: Path) -> str:
    """From the files where they plainly say, which saves a process."""
    if (top := ignores.top_of(root)) is None:
        return ""
    with contextlib.suppress(Problem):
        head = disk.read(top / ".git/HEAD", "HEAD").decode(errors="replace").strip()
        return (
            disk.read(top / ".git" / head[5:], "HEAD").decode(errors="replace").strip() if head[:5] == "ref: " else head
        )
    return _git(root, "rev-parse", "-q", "--verify", "HEAD")


def _commits(root: Path, before: str) -> list[str]:
    if (now := _head(root)) == before or not now:
        return []
    span = ["--end-of-options", now, *([f"^{before}"] if before else [])]
    made = _git(root, "log", f"-{_NAMED}", "--format=%h %s", *span).splitlines()
    return [f"the commit {one_line(line)}" for line in made[::-1]] or [
        f"git's HEAD, moved from {before[:7]} to {now[:7]}"
    ]


def save(session: Session, rows: Iterable[Saved]) -> None:
    """A sub-agent's go into its parent's journal and turn, so that /undo covers them."""
    if parent := session.parent:
        rows = (replace(row, turn=parent.state.turn, agent=session.journal.id) for row in rows)
    session.root.journal.append(list(rows))


def _rows(turn: int, found: Differences) -> Iterator[Saved]:
    files = {each.name for each in found.files}
    yield from (Saved(turn, name, None, "", after_mode=_FOLDER) for name in found.made_folders if name not in files)
    yield from (Saved(turn, name, None, "", mode=had) for name, had in found.lost_folders.items() if name not in files)
    for each in found.files:
        blob, mode = (each.before.blob, each.before.mode) if each.before else ("", found.lost_folders.get(each.name))
        yield Saved(turn, each.name, None, each.digest, blob, mode, each.after.mode if each.after else None)


def _catch_up(session: Session) -> None:
    """Says so if it takes long, as the first snapshot of a large project does."""
    if session.world.snapshots.quick:
        return session.world.snapshots.catch_up()
    telling = threading.Timer(1.5, session.emit, [Progress("Taking a snapshot for /undo")])
    telling.start()
    try:
        return session.world.snapshots.catch_up()
    finally:
        if telling.finished.is_set():
            session.emit(Progress("Running the command"))
        telling.cancel()


@contextlib.contextmanager
def of_command(session: Session, turn: int, effects: list[str]) -> Iterator[None]:
    """`effects` gets a line for each thing that undo cannot take back."""
    snapshots, root, covered = session.world.snapshots, session.world.root, False

    def give_up(problem: Exception) -> None:
        snapshots.close()
        why = one_line(str(problem), 200).rstrip(".")
        effects.append(f"all that commands changed: there was no snapshot, as {why}")
        session.notice(f"/undo will not cover what commands change, as {why}.", once=True)

    def record() -> None:
        effects.extend(_commits(root, head))
        if covered and (found := snapshots.differences()) != Differences():
            rows = list(_rows(turn, found))
            odd = {row.path: "its name is not UTF-8" for row in rows if without_surrogates(row.path) != row.path}
            save(session, [row for row in rows if row.path not in odd])
            left = [without_surrogates(f"{name} ({why})") for name, why in (found.uncovered | odd).items()]
            effects.extend([f"the change to {some(left, _NAMED)}"] if left else [])

    head = _head(root)
    try:
        if not snapshots.fault:
            _catch_up(session)
        covered = not snapshots.fault
    except Interrupted:
        raise
    except (Problem, OSError) as problem:
        snapshots.fault = str(problem)  # trying again would cost as much at every command
    if snapshots.fault:
        give_up(Problem(snapshots.fault))
    try:
        yield
    finally:
        try:
            heeding(threading.Event(), record)  # what an interrupted command did must be undone too
        except (Problem, OSError) as problem:
            give_up(problem)


def look_ahead(session: Session) -> None:
    """Copies what the agent has edited, which the next command would otherwise wait for."""
    try:
        session.world.snapshots.differences()
    except (Problem, OSError):
        session.world.snapshots.close()  # that command starts afresh, and says so if it cannot

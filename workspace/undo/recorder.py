"""Records what commands change, for undo. A session and its sub-agents share one recorder."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, one_line, without_surrogates
from paneldeck.panels.sources.system.cancellation import Interrupted, run_cancellable
from paneldeck.panels.world import World
from paneldeck.workspace.engine.changes import Saved
from paneldeck.workspace.events import Event, Notice, Progress
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.undo.change_rows import ChangeRows
from paneldeck.workspace.undo.ownership import NamedPaths
from paneldeck.workspace.undo.snapshot_index import Work
from paneldeck.workspace.undo.snapshot_scanner import Differences
from paneldeck.workspace.undo.snapshot_scope import is_in_git_folder, snapshot_name, stored_name
from paneldeck.workspace.undo.snapshot_store import SnapshotStore
from paneldeck.workspace.undo.snapshots import Snapshots

_PROGRESS_SECONDS = 1.5
_MAX_NAMED = 10


class Recorder:
    def __init__(
        self, world: World, journal: Journal, excluded: Callable[[], Sequence[str]], emit: Callable[[Event], None]
    ) -> None:
        self.gaps_accepted = False  # the user lets sandboxed commands run although undo does not cover everything
        self._world = world
        self._journal = journal
        self._excluded = excluded
        self._emit = emit
        self._lock = threading.RLock()
        self._snapshots: Snapshots | None = None
        self._error = ""  # why there are no snapshots in this session
        self._turn = 0  # the turn that `_edited` and `_changed` describe
        self._edited: dict[str, str] = {}  # the digest that the model's last edit of each file wrote
        self._changed: set[str] = set()  # by commands. Undo needs only the first copy of each in a turn

    def ask_about_gaps_again(self) -> None:
        self.gaps_accepted = False

    def recover(self) -> None:
        """Record what a command had changed when the session was killed."""
        world = self._world
        with self._lock, self._surviving_errors():
            self._snapshots = Snapshots.after_kill(world.root, world.project_state, self._journal.id, self._excluded())
            self.catch_up()
            self.close()

    def prepare(self, turn: int) -> str:
        """Bring the snapshot up to date for a command. Return what undo would not cover, if anything."""
        with self._lock:
            self._enter(turn)
            self.catch_up()
            try:
                snapshots = self._ready_snapshots()
                snapshots.copy_large_files(self._changed)
            except Interrupted:
                raise
            except (Problem, OSError) as problem:
                self.close()
                self._set_error(problem)
                return f"there is no snapshot, because {self._error}"
            lacking = [f"{name} ({why})" for name, why in sorted(snapshots.unprotected(self._changed).items())]
            return without_surrogates(f"it has no copy of {join_first(lacking, 3)}") if lacking else ""

    @contextlib.contextmanager
    def of_command(self, command: str, agent: str, effects: list[str]) -> Iterator[None]:
        """Record a command that runs within the block, after `prepare`. `effects` gets what undo leaves."""
        with self._lock, self._surviving_errors():
            named = NamedPaths(command, self._world.root)
            unfollowed = self._unfollowed(named)
            if self._snapshots:
                self._snapshots.expect(Work(self._turn, command))
        try:
            yield
        finally:
            with self._lock, self._surviving_errors():
                if self._snapshots:
                    found = self._record(self._turn, named, agent, unfollowed)
                    if removed := [name for name in found.lost_skipped if "cache" not in name]:
                        effects.append(without_surrogates(f"the removal of {join_first(sorted(removed), _MAX_NAMED)}"))
                else:
                    self._journal.append([Saved(self._turn, ".", None, "", agent=agent, no_copy=self._error)])

    def before_edit(self, row: Saved) -> None:
        """Record one of the agent's own edits."""
        with self._lock:
            self._enter(row.turn)
            if self._snapshots and self._snapshots.work:
                self.catch_up()
            self._journal.append([row])
            self._edited[snapshot_name(self._world.root, row.path)] = row.after

    def catch_up(self) -> None:
        """Take in what has changed since the last look. If a process was running then, that may be its work."""
        with self._lock, self._surviving_errors():
            if not (snapshots := self._snapshots):
                return
            if (work := snapshots.work) is None:
                self._look(lambda found: None)
                return
            turn = work.turn if work.command else max(self._journal.turns(), default=work.turn)
            self._record(turn, NamedPaths(work.command, self._world.root), "", [])

    def settle(self) -> None:
        """Record what background processes have changed so far."""
        with self._lock:
            if self._snapshots and self._snapshots.work and self._snapshots.work.command is None:
                self.catch_up()

    def skip_changes_of_undo(self) -> None:
        """Take in what undo has just written, as nobody's change."""
        with self._lock, self._surviving_errors():
            if self._snapshots and self._snapshots.work:
                self._look(lambda found: None)

    def finish(self) -> None:
        """End the session's recording, once its processes have ended."""
        self.settle()
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._snapshots:
                self._snapshots.close()
            self._snapshots = None

    def _enter(self, turn: int) -> None:
        if turn != self._turn:
            self.settle()
            self._turn = turn
            self._edited = {}
            self._changed = set()

    def _ready_snapshots(self) -> Snapshots:
        if self._error:
            raise Problem(self._error)  # trying again would cost as much at every command
        added = self._world.reach().added
        if not (self._snapshots and self._snapshots.can_go_on(self._excluded(), added)):
            self.close()
            world = self._world
            with self._showing_progress() as on_progress:
                self._snapshots = Snapshots.begin(
                    world.root, world.project_state, self._journal.id, self._excluded(), added, on_progress
                )
        return self._snapshots

    @contextlib.contextmanager
    def _showing_progress(self) -> Iterator[Callable[[int], None]]:
        began = time.monotonic()
        shown = began

        def on_progress(files: int) -> None:
            nonlocal shown
            if time.monotonic() - shown > _PROGRESS_SECONDS:
                shown = time.monotonic()
                self._emit(Progress(f"Taking a snapshot for /undo: {files:,} files"))

        try:
            yield on_progress
        finally:
            if shown != began:
                self._emit(Progress("Running the command"))

    def _unfollowed(self, named: NamedPaths) -> list[str]:
        """Return what the command names that exists where no snapshot looks, but for dependency and build folders."""
        world = self._world
        paths = (world.root / path for path in named.paths if os.path.isfile(path) or os.path.isdir(path))
        names = (world.name(path) for path in paths if not (path.is_dir() and world.reach().changes(path)))
        return [name for name in names if self._snapshots and not self._snapshots.follows(name)]

    def _look(self, store: Callable[[Differences], None]) -> Differences:
        """Look, whether or not the user has interrupted: what an interrupted command did must be undone too."""
        snapshots = self._snapshots
        assert snapshots

        def look() -> Differences:
            with snapshots.look() as found:
                store(found)
            return found

        return run_cancellable(threading.Event(), look)

    def _record(self, turn: int, named: NamedPaths, agent: str, unfollowed: Iterable[str]) -> Differences:
        snapshots = self._snapshots
        assert snapshots
        in_background = snapshots.work is not None and snapshots.work.command is None
        goes_on = self._world.processes.any_running()  # asked first, since one may write and end during the look

        def store(found: Differences) -> None:
            if in_background:
                self._drop_own_edits(found)
            edited = () if in_background else self._edited
            copies = SnapshotStore(self._world.project_state)
            rows = list(ChangeRows(turn, self._world.root, found, named, edited, snapshots.git_folders, copies))
            lost = self._lost_without_copy(found, snapshots.crowded, unfollowed)
            rows += [Saved(turn, without_surrogates(name), None, "", no_copy=why) for name, why in lost.items()]
            if rows:
                self._journal.append([replace(row, agent=agent) if isinstance(row, Saved) else row for row in rows])
            if turn == self._turn:
                self._changed.update(name for name in found.files if not is_in_git_folder(name))

        found = self._look(store)
        snapshots.expect(Work(turn, None) if goes_on else None)
        return found

    def _drop_own_edits(self, found: Differences) -> None:
        """Leave out the files that are as the model's edits left them, since those have rows already."""
        for name, digest in self._edited.items():
            _, after = found.files.get(name, (None, None))
            if after and after.digest == digest:
                del found.files[name]

    def _lost_without_copy(
        self, found: Differences, crowded: Mapping[str, str], unfollowed: Iterable[str]
    ) -> dict[str, str]:
        """Return what has gone from where no snapshot looks, with the reason for each.

        A file outside the project counts only if the command wrote something, which may hold what it took from there.
        """
        lost = {stored_name(self._world.root, name): crowded[name] for name in found.lost_skipped if name in crowded}
        has_written = any(after for _, after in found.files.values())
        for name in unfollowed:
            if (has_written or not os.path.isabs(name)) and not os.path.lexists(self._world.root / name):
                lost[name] = "snapshots do not look there"
        return lost

    @contextlib.contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        """Let a look fail without failing the command. Undo then knows that it cannot restore the whole turn."""
        try:
            yield
        except Interrupted:
            raise
        except (Problem, OSError) as problem:
            work = self._snapshots.work if self._snapshots else None
            self.close()
            why = _reason(problem)
            if work:
                self._emit(Notice(f"/undo does not cover the last command, because {why}."))
                with contextlib.suppress(Problem):  # the disk is full
                    self._journal.append([Saved(work.turn, ".", None, "", no_copy=why)])

    def _set_error(self, problem: Exception) -> None:
        if not self._error:
            self._error = _reason(problem)
            self._emit(Notice(f"/undo will not cover what commands change, because {self._error}."))


def _reason(problem: Exception) -> str:
    return one_line(str(problem), 200).rstrip(".")

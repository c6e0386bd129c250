"""Keeps sandboxed commands from giving themselves rights, with nothing mounted in the working tree.

While any such command runs, the files that give rights are watched. What is written there is put aside, and the
earlier version put back, unless git checked it out. The baseline is on disk, so all the project's sessions share it
and it outlasts a kill.
"""

from __future__ import annotations

import contextlib
import copy
import fcntl
import json
import os
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.copy_folders import GUARD, new_kept_folder
from paneldeck.panels.sources.files.disk import settled_stamp
from paneldeck.panels.sources.processes import guarded_files
from paneldeck.panels.sources.processes.git_versions import GitVersions
from paneldeck.panels.sources.processes.guard_baseline import Baseline, Intrusion, Keeper
from paneldeck.panels.sources.system.cancellation import run_cancellable

T = TypeVar("T")
_POLL_SECONDS = 0.05
_AFTER_KILL_SECONDS = 2  # a later change cannot be that of a command that died with its session
_NAMED = 5


class Guard:
    """One project's guard. Each sandboxed command gets a `Watch` from it."""

    def __init__(self, root: Path, project_state: Path) -> None:
        self.tell: Callable[[str], None] = lambda text: None  # shows a notice to the user
        self._root = root
        self._project_state = project_state
        self._folder = project_state / GUARD
        self._baseline = self._folder / "baseline.json"  # exists while commands run, and after a kill
        self._last_baseline = self._folder / "last.json"
        self._running = self._folder / "running"  # each watch holds a shared lock on it, and touches it at each check
        self._git = GitVersions(root, self._folder / "commits")
        self._taken_back = self._folder / "taken-back.json"  # for each path, where its latest change is kept
        self._told: set[Intrusion] = set()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        (self._folder / "versions").mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextlib.contextmanager
    def _keeping(self) -> Iterator[Keeper]:
        """Yield a keeper of the baseline, which is saved afterwards. The lock must be held."""
        stored = _load(self._baseline, Baseline)
        baseline = copy.deepcopy(stored) or Baseline(self._git.tips())
        try:
            yield Keeper(baseline, self._root, self._project_state, self._folder / "versions", self._git)
        finally:
            if baseline != stored:
                _save(self._baseline, vars(baseline))
            if new := baseline.intrusions[len(stored.intrusions) if stored else 0 :]:
                _save(self._taken_back, self._changes_taken_back() | {each.path: each.kept for each in new})

    def _changes_taken_back(self) -> dict[str, str]:
        return _load(self._taken_back, dict[str, str]) or {}

    def _is_idle(self) -> bool:
        """Tell whether no command of any session is being watched."""
        with self._running.open("a") as running:
            try:
                fcntl.flock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def watch(self, places: Iterable[Path]) -> Watch:
        """Start to guard these places for a command that is about to run."""
        self.recover()
        with self._locked(), self._keeping() as keeper:
            last = _load(self._last_baseline, Baseline)
            keeper.add_places(map(str, places), last.files if last else {})
            running = os.open(self._running, os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(running, fcntl.LOCK_SH)
            os.utime(running)
            return Watch(self, running, keeper.baseline)

    def recover(self) -> None:
        """Run the final check for commands that died with their session."""
        if not self._baseline.exists():
            return
        with self._locked():
            if not (self._baseline.exists() and self._is_idle()):
                return
            deadline = self._running.stat().st_mtime + _AFTER_KILL_SECONDS
            with self._keeping() as keeper:
                told = len(keeper.baseline.intrusions)
                self._git.note_commits_since(keeper.baseline.tips, until=deadline)
                keeper.baseline.tips = self._git.tips()  # later commits are the user's
                found = guarded_files.scan(keeper.baseline.places)
                keeper.take_back(
                    {path for path in keeper.forbidden_changes(found) if _changed_at(path) <= deadline}, found
                )
            self._baseline.replace(self._last_baseline)
        self.report(keeper.baseline.intrusions[told:])

    def check(self, suspected: set[str]) -> tuple[Baseline, set[str] | None]:
        """Compare the files with the baseline. Return it, and the paths to suspect next time, or None if all match.

        A check may catch git half way through a file. So it reverts changes only if the last one `suspected` them too.
        """
        with self._locked(), self._keeping() as keeper:
            found = guarded_files.scan(keeper.baseline.places)
            forbidden = keeper.forbidden_changes(found)
            if not forbidden:
                return keeper.baseline, None
            forbidden = self._without_gits_removals(forbidden, found)
            if forbidden.isdisjoint(suspected):
                return keeper.baseline, forbidden
            keeper.take_back(forbidden, found)
            return keeper.baseline, set()

    def _without_gits_removals(self, paths: set[str], found: Container[str]) -> set[str]:
        """Leave out the files that have gone, while git is at work and may be about to write them."""
        present = {path for path in paths if path in found}
        return present if present != paths and self._git.is_at_work() else paths

    def final_check(self, running: int) -> Baseline:
        """Revert every forbidden change after a command has ended, and release its lock, the descriptor `running`."""
        with self._locked():
            fcntl.flock(running, fcntl.LOCK_UN)
            os.close(running)
            is_last = self._is_idle()
            with self._keeping() as keeper:
                self._git.note_commits_since(keeper.baseline.tips)
                found = guarded_files.scan(keeper.baseline.places)
                forbidden = keeper.forbidden_changes(found)
                keeper.take_back(forbidden if is_last else self._without_gits_removals(forbidden, found), found)
            if is_last:
                keeper.remove_new_folders(found)
                keeper.prune_versions()
                self._baseline.replace(self._last_baseline)
        return keeper.baseline

    def stamps(self, places: Iterable[str]) -> Mapping[str, int]:
        """Return stamps that change whenever a check might find something."""
        found = guarded_files.scan([*places, os.path.realpath(self._baseline)])
        return {path: settled_stamp(status) for path, status in found.items()}

    @contextlib.contextmanager
    def own_change(self, paths: Iterable[Path]) -> Iterator[None]:
        """Let the block change these paths for the user, whatever commands are running."""
        self.recover()
        if not self._baseline.exists():
            yield
            return
        with self._locked():
            try:
                yield
            finally:
                if self._baseline.exists():
                    with self._keeping() as keeper:
                        found = guarded_files.scan(keeper.baseline.places)
                        for path in set(map(str, paths)) & {*found, *keeper.baseline.files}:
                            keeper.accept(path, found.get(path))
                            keeper.baseline.claimed[path] = time.time()

    def report(self, intrusions: Sequence[Intrusion]) -> str:
        """Tell the user what was taken back, and return the words for the model."""
        if not intrusions:
            return ""
        names = join_first(sorted({self._name(each.path) for each in intrusions}), _NAMED)
        text = f"{names} changed while a sandboxed command ran. That could give it more rights, so it was reverted."
        kept = [each.kept for each in intrusions if each.kept]
        where = f" What was written is kept in {os.path.commonpath(kept)}." if kept else ""
        if not self._told.issuperset(intrusions):  # each running command reports the same ones
            self._told.update(intrusions)
            self.tell(without_surrogates(f"{text}{where} If the change was yours, /mine FILE restores it."))
        return f"[{text} edit_file, write_file and run_outside can ask the user for it.]"

    def put_back(self, names: Sequence[str]) -> list[str]:
        """Make again the change to each of these files that was last taken back."""
        paths = list(dict.fromkeys(os.path.normpath(self._root / name) for name in names))
        kept = self._changes_taken_back()
        if unknown := [path for path in paths if path not in kept]:
            raise Problem(f"The sandbox has not reverted any change to {self._name(unknown[0])}.")
        for path in paths:
            try:
                with self.own_change([Path(path)]):
                    self._redo_change(path, kept[path])
            except OSError as error:
                raise Problem(f"Cannot restore {self._name(path)}: {error.strerror}.") from None
            with self._locked():
                remaining = self._changes_taken_back()
                remaining.pop(path, None)
                _save(self._taken_back, remaining)
        return list(map(self._name, paths))

    def _redo_change(self, path: str, kept: str) -> None:
        """Swap the file for the kept one, so that neither is lost. An empty `kept` means that the change removed it."""
        if kept:
            mode = os.lstat(kept).st_mode
            content = os.fsencode(os.readlink(kept)) if os.path.islink(kept) else disk.read(Path(kept), kept)
        if os.path.lexists(path):
            guarded_files.take_out(path, new_kept_folder(self._project_state, "mine") / self._name(path).lstrip("/"))
        if kept:
            guarded_files.put(path, mode, content)

    def waiting(self) -> list[str]:
        """Name the changes that `put_back` can make again."""
        return list(map(self._name, self._changes_taken_back()))

    def _name(self, path: str) -> str:
        return without_surrogates(path.removeprefix(f"{self._root}/"))


class Watch:
    """The guard's work for one command."""

    def __init__(self, guard: Guard, running: int, baseline: Baseline) -> None:
        self._guard = guard
        self._running = running
        self._baseline = baseline
        self._began = time.time()
        self._told = len(baseline.intrusions)
        self._over = threading.Event()
        self._thread: threading.Thread | None = None

    def begin(self, say: Callable[[str], None], end_command: Callable[[], None]) -> None:
        """Keep checking until `finish`. `say` adds a line to the command's output."""
        self._thread = threading.Thread(target=self._follow, args=(say, end_command), daemon=True)
        self._thread.start()

    def _follow(self, say: Callable[[str], None], end_command: Callable[[], None]) -> None:
        try:
            why = self._check_until_over(say)
        except (Problem, OSError) as problem:
            why = f"the files that control permissions cannot be guarded ({problem})"
        if why:
            say(f"[It was ended, since {why}.]")
            self._guard.tell(f"A sandboxed command was ended, since {why}.")
            end_command()

    def _check_until_over(self, say: Callable[[str], None]) -> str:
        """Check until the command has ended, and return "". If it must be ended first, return why."""
        clean: Mapping[str, int] = {}
        suspected: set[str] | None = None
        pause = _POLL_SECONDS
        while not self._over.wait(pause):
            began = time.monotonic()
            os.utime(self._running)
            stamps = self._guard.stamps(self._baseline.places)
            pause = max(_POLL_SECONDS, 10 * (time.monotonic() - began))  # with very many files, spare the processor
            if stamps == clean:
                continue
            self._baseline, suspected = self._guard.check(suspected or set())
            clean = stamps if suspected is None and 0 not in stamps.values() else {}
            if text := self._report_new_intrusions():
                say(text)
            if self._baseline.is_rewritten_again_and_again(self._began):
                return "a guarded file was changed again and again while it ran"
        return ""

    def _report_new_intrusions(self) -> str:
        news = self._baseline.intrusions[self._told :]
        self._told += len(news)
        return self._guard.report(news)

    def finish(self) -> str:
        """Run the final check, and return what the model must be told."""
        self._over.set()
        if self._thread:
            self._thread.join()
        try:
            self._baseline = run_cancellable(threading.Event(), lambda: self._guard.final_check(self._running))
        except (Problem, OSError) as problem:
            text = f"The files that control permissions could not be checked after a sandboxed command ({problem})."
            self._guard.tell(text)
            return f"[{text}]"
        return self._report_new_intrusions()


def _save(path: Path, value: object) -> None:
    disk.write(path, json.dumps(value).encode(), "the state of the sandbox's guard", 0o600)


def _load(path: Path, kind: type[T]) -> T | None:
    """Read what `_save` has written, or return None if the file is missing."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)  # msgspec's own parser refuses a lone surrogate
    except FileNotFoundError:
        return None
    except (ValueError, msgspec.ValidationError) as error:
        raise Problem(f"{path}, the state of the sandbox's guard, is damaged ({error}). Delete it.") from None


def _changed_at(path: str) -> float:
    """Return when a path last changed, or when it went."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime

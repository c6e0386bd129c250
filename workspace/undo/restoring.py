"""Carries out a plan: every step or none. Whatever a step overwrites or removes is first kept."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.copy_folders import new_kept_folder, with_tilde
from paneldeck.panels.world import World
from paneldeck.workspace.engine.changes import Withdrawn
from paneldeck.workspace.undo.planning import Content, Mark, Plan, content_at, mark_at
from paneldeck.workspace.undo.snapshot_scope import is_git_object


class Restorer:
    def __init__(self, world: World, plan: Plan, verb: str) -> None:
        """Prepare to carry out the plan. `verb` is `undo` or `redo`."""
        self.kept_folder = new_kept_folder(world.project_state, verb)
        self._world = world
        self._plan = plan
        self._verb = verb
        self._begun: list[Path] = []

    @property
    def has_kept(self) -> bool:
        return self.kept_folder.exists()

    def withdrawn(self) -> Iterator[Withdrawn]:
        """Yield the rows with which /redo takes the steps back.

        Objects that return to a repository stay there, since a later commit may rely on them.
        """
        revived = [path.parent for path in self._plan.steps if path.name == "HEAD"]
        for path, (now, wanted) in self._plan.steps.items():
            name = self._world.name(path)
            is_object = is_git_object(name) and any(os.path.isfile(up / "HEAD") for up in path.parents)
            if is_object and not any(map(path.is_relative_to, revived)):
                continue
            kept = str(self._kept(path).relative_to(self._world.project_state)) if now.digest else ""
            yield Withdrawn(name, None, now.mode, *wanted.mark, kept)

    def _kept(self, path: Path) -> Path:
        name = self._world.name(path)
        return self.kept_folder / (f"outside the project{name}" if name.startswith("/") else name)

    def take_steps(self) -> None:
        steps = self._plan.steps
        for path in _in_order({path: wanted.mark for path, (_, wanted) in steps.items()}):
            now, wanted = steps[path]
            if now.digest:
                self._keep(path, now)
            elif mark_at(path).digest:
                raise Problem(f"{self._world.name(path)} has just been made.")
            self._begun.append(path)
            self._put(path, wanted)
        self._world.invalidate_caches()

    def _put(self, path: Path, content: Content) -> None:
        with self._world.processes.guard.own_change([path]):
            _put(path, content, self._world.name(path))

    def _keep(self, path: Path, now: Mark) -> None:
        name = self._world.name(path)
        kept = self._kept(path)
        try:
            self.kept_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, kept, follow_symlinks=False)
        except OSError as error:
            raise Problem(f"Cannot keep a copy of {name} in {self.kept_folder}: {error.strerror or error}.") from None
        if mark_at(path) != now:
            raise Problem(f"{name} has just been changed.")

    def roll_back(self, cause: Exception) -> Problem:
        """Take back the steps so far, and return the error to show."""
        stuck = []
        before = {path: self._plan.steps[path].now for path in self._begun}
        for path in _in_order(before):
            try:
                if mark_at(path) != before[path]:
                    content = content_at(self._kept(path)) if before[path].digest else Content(before[path])
                    self._put(path, content)
            except (Problem, OSError):
                stuck.append(self._world.name(path))
        self._world.invalidate_caches()
        if not stuck:
            return Problem(f"Nothing was {self._verb}ne. {cause}")
        return Problem(
            f"{cause} The conversation is as it was, but these files have been {self._verb}ne: {', '.join(stuck)}. "
            f"What they held is in {with_tilde(self.kept_folder)}. Fix the cause, and try again."
        )


def _put(path: Path, content: Content, name: str) -> None:
    wanted = content.mark
    mode = os.lstat(path).st_mode if os.path.lexists(path) else 0
    if stat.S_ISDIR(mode):
        if wanted.is_folder:
            return
        path.rmdir()
    elif mode and (not wanted.digest or wanted.is_link or stat.S_ISLNK(mode)):
        path.unlink()
    elif mode and wanted.mode and disk.read_only(path):
        path.chmod(0o600)
    if wanted.is_folder:
        path.mkdir(0o700, parents=True, exist_ok=True)
        path.chmod(stat.S_IMODE(wanted.mode or 0) | 0o700)  # what it held has yet to be written
    elif content.data is not None and wanted.is_link:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.symlink(os.fsdecode(bytes(content.data)), path)
    elif content.data is not None:
        disk.write(path, content.data, name, 0o600 if wanted.mode else 0o666)
        if wanted.mode:
            path.chmod(stat.S_IMODE(wanted.mode))


def _in_order(wanted: Mapping[Path, Mark]) -> list[Path]:
    """Return what goes, from the deepest up, and then what arrives, from the top down."""
    going = sorted((path for path in wanted if not wanted[path].exists), key=lambda path: -len(path.parts))
    arriving = sorted((path for path in wanted if wanted[path].exists), key=lambda path: len(path.parts))
    return [*going, *arriving]

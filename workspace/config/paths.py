"""Where config and state live. State is readable by its owner only."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files.ignores import top_of


@dataclass(frozen=True)
class Paths:
    root: Path  # the working folder, which holds the user's code
    config: Path
    state: Path

    @classmethod
    def of(cls, root: Path | str = ".") -> Paths:
        """Return the paths for a project. PANELDECK_HOME, if it is set, holds both the config and the state."""
        try:
            real = Path(os.path.realpath(root, strict=True))
        except OSError as error:
            raise Problem(f"Cannot work in {root}: {error.strerror}.") from None
        if not real.is_dir():
            raise Problem(f"{root} is not a folder.")
        if home := os.environ.get("PANELDECK_HOME"):
            folder = Path(os.path.realpath(os.path.expanduser(home)))
            return cls(real, folder, folder / "state")
        import platformdirs

        return cls(real, platformdirs.user_config_path("paneldeck"), platformdirs.user_state_path("paneldeck"))

    @property
    def project(self) -> Path:
        """The folder for the state that this project's sessions share."""
        name = re.sub(r"[^A-Za-z0-9]+", "-", self.root.name)[:40]
        digest = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:12]
        return self.state / "projects" / f"{name}-{digest}"

    @property
    def levels(self) -> list[Path]:
        """The folders from the repository's top down to the working folder. Each may hold settings."""
        top = top_of(self.root) or self.root
        return [*(up for up in reversed(self.root.parents) if up.is_relative_to(top)), self.root]

    @property
    def cache(self) -> Path:
        return self.state / "cache"

    def create(self) -> None:
        try:
            for folder in (self.state, self.project.parent, self.project, self.cache):
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise Problem(
                f"Cannot create {error.filename}: {error.strerror}. PANELDECK_HOME can name another folder."
            ) from None

    def salt(self) -> bytes:
        """Return this installation's random salt, creating it on first use.

        A masked secret is shown as a hash with this salt, which is stable here and gives nothing away elsewhere.
        """
        path = self.state / "salt"
        try:
            if not path.exists():
                draft = path.with_name(f"salt-{os.getpid()}")
                with open(os.open(draft, os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
                    file.write(os.urandom(32))
                with contextlib.suppress(FileExistsError):  # another session got there first
                    os.link(draft, path)
                draft.unlink()
            return path.read_bytes()
        except OSError as error:
            raise Problem(f"Cannot use {path}: {error.strerror}.") from None

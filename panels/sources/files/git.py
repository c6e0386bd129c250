"""Asks git read-only questions through GitPython. A folder with no repository, or no git, gets a clear answer."""

from __future__ import annotations

import contextlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.ignores import top_of
from paneldeck.panels.sources.system import launcher

MAX_BYTES = 4_000_000
MAX_SECONDS = 30
_MAX_COMMITS = 20  # in a log that sets no count of its own
_NO_HELPERS = ("--no-ext-diff", "--no-textconv", "--no-color")
# The commands that may be run, each with the options that it always gets.
COMMANDS = {
    "status": ("--short", "--branch"),
    "diff": _NO_HELPERS,
    "log": (*_NO_HELPERS, f"--max-count={_MAX_COMMITS}", "--date=short", "--format=%h %ad %an: %s"),
    "show": _NO_HELPERS,
    "blame": ("--no-textconv", "--date=short"),
}
# One letter means different things to different commands: -S searches a log, but names a file for blame.
_DIFF_LETTERS = r"-\d+|-[psuwbziWREFq]|-[nU]\d*|-[MC][\d%]*|-[LSG].*"
_LETTERS = {"status": r"-[sbz]+|-u(no|all|normal)?", "blame": r"-[bceflnpstw]+|-[MC]\d*|-L.*"}
_READING_OPTION = re.compile(
    r"--|--(staged|cached|stat|numstat|shortstat|name-only|name-status"
    r"|oneline|graph|all|follow|patch|no-patch|reverse|merges|no-merges|first-parent|decorate|short|branch|ignored"
    r"|summary|check|word-diff|merge-base|abbrev-commit|porcelain|ignore-all-space|find-renames|no-color|author|grep"
    r"|no-renames|left-right|cherry-pick|function-context|ignore-space-change|ignore-blank-lines|regexp-ignore-case"
    r"|patience|histogram|minimal|relative|no-prefix|topo-order|date-order|committer|invert-grep|branches|tags|remotes"
    r"|since|until|after|before|max-count|skip|unified|diff-filter|untracked-files|date|format|pretty)(=.*)?",
    re.DOTALL,
)


def why_not_read_only(arguments: Sequence[str]) -> str | None:
    """Return why these arguments to git might do more than read the repository, or None if they only read."""
    if not arguments or arguments[0] not in COMMANDS:
        return f"The git command must be one of {', '.join(COMMANDS)}"
    letters = re.compile(_LETTERS.get(arguments[0], _DIFF_LETTERS), re.DOTALL)
    for argument in arguments[1:]:
        reads = letters.fullmatch(argument) or _READING_OPTION.fullmatch(argument)
        if (argument.startswith("-") and not reads) or "%G" in argument:
            return f"The option {argument} is not one that only reads"
    return None


class Repository:
    """The git repository that holds a project, if there is one."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._reftable_stamp: disk.Stamp | None = None  # when git was last asked for the branch
        self._reftable_branch = ""

    @property
    def _dot_git(self) -> Path | None:
        top = top_of(self._root)
        return top / ".git" if top else None

    def branch(self) -> str | None:
        """Return the current branch, the start of the commit's id if HEAD is detached, or None if neither is known.

        Read the HEAD file where that is enough, so that neither git nor a process is needed.
        """
        try:
            git_folder = self._dot_git
            if git_folder is None:
                return None
            if git_folder.is_file():  # in a worktree or submodule, it names the real folder
                git_folder = git_folder.parent / git_folder.read_text().removeprefix("gitdir:").strip()
            head = (git_folder / "HEAD").read_text().strip()
        except (OSError, UnicodeError):
            return None
        if head.endswith("/.invalid"):  # the stub of a repository that keeps its refs in a reftable
            return self._branch_by_git(disk.stamp(git_folder / "reftable/tables.list")) or None
        if head.startswith("ref:"):
            return head.removeprefix("ref: refs/heads/")
        return head[:8] or None

    def _branch_by_git(self, stamp: disk.Stamp | None) -> str:
        """Ask git for the branch, unless the reftable's stamp is the same as last time."""
        if stamp != self._reftable_stamp:
            with contextlib.suppress(OSError):
                result = launcher.run(["git", "branch", "--show-current"], self._root, seconds=1)
                self._reftable_branch = result.output.decode(errors="replace").strip()
                self._reftable_stamp = stamp
        return self._reftable_branch

    def read(self, arguments: Sequence[str]) -> str:
        """Run a git command that only reads, and return its output. Raise `Problem` if it is refused or fails."""
        if refusal := why_not_read_only(arguments):
            raise Problem(f"{refusal}. Run anything else as a command.")
        if shutil.which("git") is None:
            raise Problem("git is not installed.")
        if self._dot_git is None:
            raise Problem("This folder is not in a git repository.")
        options = ["-c", "core.fsmonitor=", "-c", "core.quotepath=off", "-c", "log.showSignature=false"]
        options += ["-c", "color.status=false"]
        command = [*options, "--no-optional-locks", arguments[0], *COMMANDS[arguments[0]], *arguments[1:]]
        result = launcher.run_git(command, self._root, MAX_SECONDS, MAX_BYTES)
        text = result.output.decode(errors="replace")
        if result.cut:
            whole_lines = text[: text.rfind("\n") + 1]
            return f"{whole_lines}[cut at {MAX_BYTES:,} bytes: name fewer paths or commits]"
        if result.code is None:
            raise Problem(f"git {arguments[0]} failed: no answer in {MAX_SECONDS} s")
        if result.code != 0:
            reason = one_line(result.complaints[-300:], 300) or f"exit {result.code}"
            raise Problem(f"git {arguments[0]} failed: {reason}")
        text = text.rstrip("\n")
        return text + self._older_commits_note(arguments, text)

    def _older_commits_note(self, arguments: Sequence[str], text: str) -> str:
        """Return a line to add to a log that our own limit has cut, or else ""."""
        if arguments[0] != "log" or any(re.match(r"-\d|-n|--max-count|--skip", word) for word in arguments):
            return ""
        if text.count("\n") < _MAX_COMMITS - 1:
            return ""
        with_one_more = self.read(["log", f"-{_MAX_COMMITS + 1}", *arguments[1:]])
        cut = text != with_one_more
        return f"\n[only the latest {_MAX_COMMITS} commits; -n shows more]" if cut else ""

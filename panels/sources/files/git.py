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

MAX_BYTES, MAX_SECONDS, _COMMITS = 4_000_000, 30, 20
_NO_HELPERS = ("--no-ext-diff", "--no-textconv", "--no-color")
COMMANDS = {
    "status": ("--short", "--branch"),
    "diff": _NO_HELPERS,
    "log": (*_NO_HELPERS, f"--max-count={_COMMITS}", "--date=short", "--format=%h %ad %an: %s"),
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


def fault_in(arguments: Sequence[str]) -> str | None:
    """Why these arguments to git might do more than read the repository."""
    if not arguments or arguments[0] not in COMMANDS:
        return f"The git command must be one of {', '.join(COMMANDS)}"
    letters = re.compile(_LETTERS.get(arguments[0], _DIFF_LETTERS), re.DOTALL)
    for argument in arguments[1:]:
        reads = letters.fullmatch(argument) or _READING_OPTION.fullmatch(argument)
        if (argument.startswith("-") and not reads) or "%G" in argument:
            return f"The option {argument} is not one that only reads"
    return None


class Repository:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._asked: tuple[disk.Stamp | None, str] = None, ""

    @property
    def _marker(self) -> Path | None:
        return (top := top_of(self._root)) and top / ".git"

    def branch(self) -> str | None:
        """Read from the file where it can be, so that it needs neither git nor a process."""
        try:
            marker = self._marker
            if marker and marker.is_file():
                marker = marker.parent / marker.read_text().removeprefix("gitdir:").strip()
            head = (marker / "HEAD").read_text().strip() if marker else ""
        except (OSError, UnicodeError):
            return None
        if marker and head.endswith("/.invalid"):  # the stub of a repository that keeps its refs in a reftable
            return self._branch_by_git(disk.stamp(marker / "reftable/tables.list")) or None
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:8] or None

    def _branch_by_git(self, stamp: disk.Stamp | None) -> str:
        if stamp != self._asked[0]:
            with contextlib.suppress(OSError):
                ran = launcher.run(["git", "branch", "--show-current"], self._root, 1)
                self._asked = stamp, ran.output.decode(errors="replace").strip()
        return self._asked[1]

    def read(self, arguments: Sequence[str]) -> str:
        if fault := fault_in(arguments):
            raise Problem(f"{fault}. Run anything else as a command.")
        if shutil.which("git") is None:
            raise Problem("git is not installed.")
        if self._marker is None:
            raise Problem("This folder is not in a git repository.")
        options = ["-c", "core.fsmonitor=", "-c", "core.quotepath=off", "-c", "log.showSignature=false"]
        options += ["-c", "color.status=false"]
        command = [*options, "--no-optional-locks", arguments[0], *COMMANDS[arguments[0]], *arguments[1:]]
        ran = launcher.run_git(command, self._root, MAX_SECONDS, MAX_BYTES)
        text = ran.output.decode(errors="replace")
        if ran.cut:
            return f"{text[: text.rfind(chr(10)) + 1]}[cut at {MAX_BYTES:,} bytes: name fewer paths or commits]"
        if ran.code != 0:
            reason = f"no answer in {MAX_SECONDS} s" if ran.code is None else one_line(ran.complaints[-300:], 300)
            raise Problem(f"git {arguments[0]} failed: {reason or f'exit {ran.code}'}")
        text = text.rstrip("\n")
        return text + self._older_commits(arguments, text)

    def _older_commits(self, arguments: Sequence[str], text: str) -> str:
        """Says so if our own limit has cut a log."""
        if arguments[0] != "log" or any(re.match(r"-\d|-n|--max-count|--skip", word) for word in arguments):
            return ""
        cut = text.count("\n") >= _COMMITS - 1 and text != self.read(["log", f"-{_COMMITS + 1}", *arguments[1:]])
        return f"\n[only the latest {_COMMITS} commits; -n gives more]" if cut else ""

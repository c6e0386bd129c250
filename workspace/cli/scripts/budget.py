"""`paneldeck budget`: judge files, a memory folder or this folder's newest session against a token budget.

It exits 0 for GOOD and OK, 1 for WARNING and 2 for CRITICAL. Wrong usage is 64, and any other error 70.
"""

from __future__ import annotations

import argparse
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import plural, split_lines, visible
from paneldeck.panels.base.tokens import count
from paneldeck.panels.sources.files.encodings import NotText
from paneldeck.panels.sources.files.folders import Folders
from paneldeck.workspace.cli.scripts.inputs import text_and_size, tokens_argument
from paneldeck.workspace.cli.scripts.stored import reading
from paneldeck.workspace.cli.usage import Parser
from paneldeck.workspace.engine.meter import percentage

DEFAULT_MAX = 130_000  # tokens
DEFAULT_WARNING = 100_000  # tokens, at the default maximum
DIARY_DAYS = 7  # older diary files are not counted
VERDICTS = {  # the exit code and the advice for each status
    "GOOD": (0, "There is plenty of room."),
    "OK": (0, "Over half is used. Keep an eye on it."),
    "WARNING": (1, "Compress or close something soon."),
    "CRITICAL": (2, "Nearly full. Compress or start afresh now."),
}


@dataclass(frozen=True)
class Counted:
    path: str
    tokens: int
    bytes: int


@dataclass(frozen=True)
class _Measurement:
    """The tokens that were counted, and the limits that they are judged against."""

    maximum: int
    warn_at: int
    boot: int = 0
    files: Sequence[Counted] = ()
    session: int | None = None  # None if files were counted instead

    @property
    def in_files(self) -> int:
        return sum(file.tokens for file in self.files)

    @property
    def total(self) -> int:
        return self.boot + self.in_files + (self.session or 0)

    @property
    def status(self) -> str:
        """CRITICAL from 90% of the maximum, WARNING from `warn_at`, OK from half, and else GOOD."""
        if self.total * 10 >= self.maximum * 9:
            return "CRITICAL"
        if self.total >= self.warn_at:
            return "WARNING"
        return "OK" if self.total * 2 >= self.maximum else "GOOD"


@dataclass(frozen=True)
class _Input:
    path: str
    label: str  # how the report names it
    must_be_text: bool


def _markdown_files(folder: Path, deep: bool = True) -> Iterator[Path]:
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise Problem(f"Cannot read {folder}: {error.strerror}.") from None
    for path in entries:
        if not path.is_dir():
            if path.suffix.lower() in (".md", ".markdown"):
                yield path
        elif deep and not path.is_symlink():
            yield from _markdown_files(path)


def _is_recent(path: Path, today: date) -> bool:
    """Tell whether a diary file is recent, by the date in its path or else by when it was last written."""
    path_end = "/".join(path.with_suffix("").parts[-3:])  # enough for year/month/day
    match = re.search(r"(\d{4})[-_/]?(\d\d)[-_/]?(\d\d)\D*$", path_end)
    try:
        day = date.fromisoformat("-".join(match.groups()) if match else "")
    except ValueError:
        day = date.fromtimestamp(path.lstat().st_mtime)
    return (today - day).days < DIARY_DAYS


def memory_files(folder: Path, today: date) -> list[Path]:
    """Return a memory folder's Markdown files: its own with working.md first, episodes, archives and recent diary."""
    found = sorted(_markdown_files(folder, deep=False), key=lambda path: path.name != "working.md")
    for name in ("episodes", "archive", "archives", "diary"):
        if (folder / name).is_dir():
            found += [path for path in _markdown_files(folder / name) if name != "diary" or _is_recent(path, today)]
    return found


def _inputs(paths: Sequence[str], memory_dir: str | None) -> list[_Input]:
    """List the files to count. Those found inside a folder in `paths` need not be text."""
    inputs = []
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            inputs.append(_Input(path, path, must_be_text=True))
            continue
        folder = Path(path).resolve()
        for name in Folders(folder).files(folder).names():
            file = folder / name
            if file.is_file() and not file.is_symlink():
                inputs.append(_Input(str(file), os.path.relpath(file), must_be_text=False))
    if memory_dir is not None:
        for file in memory_files(Path(memory_dir), date.today()):
            inputs.append(_Input(str(file), str(file.relative_to(memory_dir)), must_be_text=True))
    return inputs


def _with_unix_newlines(text: str) -> str:
    ending = "\n" if text.endswith(("\n", "\r")) else ""
    return "\n".join(split_lines(text)) + ending


def _count_files(inputs: Sequence[_Input]) -> list[Counted]:
    """Count each file once, however many names it has. Skip one that is not text, unless it must be."""
    counted: dict[str, Counted] = {}
    for file in inputs:
        real_path = os.path.realpath(file.path)
        if real_path in counted:
            continue
        try:
            text, size = text_and_size(file.path)
        except NotText:
            if file.must_be_text:
                raise
            continue
        counted[real_path] = Counted(file.label, count(_with_unix_newlines(text)), size)
    return list(counted.values())


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck budget", description=__doc__)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file or folder to count; - is stdin")
    parser.add_argument("--memory-dir", metavar="DIR", help="an agent's memory folder")
    parser.add_argument("--boot", type=tokens_argument, metavar="N", help="the tokens of the boot prompt (0)")
    parser.add_argument(
        "--warn-at",
        type=tokens_argument,
        metavar="N",
        help="warn at this many tokens: 100000, or the same share of --max",
    )
    parser.add_argument(
        "--max", type=tokens_argument, metavar="N", help="the budget in tokens: 130000, or the session's budget"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="list each file's tokens and bytes")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _usual_warning(maximum: int) -> int:
    return maximum * DEFAULT_WARNING // DEFAULT_MAX


def _measure_files(options: argparse.Namespace) -> _Measurement:
    maximum = options.max or DEFAULT_MAX
    files = _count_files(_inputs(options.paths, options.memory_dir))
    return _Measurement(maximum, _usual_warning(maximum), options.boot or 0, files)


def _measure_session(maximum: int | None) -> _Measurement:
    """Measure the newest session. Without a maximum, it is judged against its own budget and threshold."""
    with reading(None) as journal:
        state = journal.state()
    if maximum is not None:
        return _Measurement(maximum, _usual_warning(maximum), session=state.estimate)
    limits = state.setup.limits
    if limits.budget is None:
        raise Problem("This session's window is unknown. Set a budget with --max.")
    return _Measurement(limits.budget, limits.threshold, session=state.estimate)


def _as_data(measured: _Measurement, advice: str) -> dict[str, object]:
    return {
        "status": measured.status,
        "total": measured.total,
        "max": measured.maximum,
        "warn_at": measured.warn_at,
        "percentage": percentage(measured.total, measured.maximum),
        "headroom": measured.maximum - measured.total,
        "boot": measured.boot,
        "session": measured.session,
        "advice": advice,
        "files": [vars(file) for file in measured.files],
    }


def _as_text(measured: _Measurement, advice: str, verbose: bool) -> str:
    total = measured.total
    maximum = measured.maximum
    files = measured.files
    lines = [f"Context budget: {measured.status}", f"Total: {total:,} / {maximum:,} tokens ({total / maximum:.0%})"]
    if measured.session is None:
        lines += [f"Boot prompt: {measured.boot:,}", f"Files: {measured.in_files:,} ({plural(len(files), 'file')})"]
    else:
        lines.append(f"Session: {measured.session:,}")
    lines += [f"Headroom: {maximum - total:,} tokens", advice]
    if verbose:
        lines += [f"{file.tokens:>9,} tokens {file.bytes:>11,} bytes  {visible(file.path)}" for file in files]
    return "\n  ".join(lines)


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    if options.max == 0:
        parser.error("--max must be above 0")
    has_inputs = options.paths or options.memory_dir is not None or options.boot is not None
    measured = _measure_files(options) if has_inputs else _measure_session(options.max)
    if options.warn_at is not None:
        measured = replace(measured, warn_at=options.warn_at)
    code, advice = VERDICTS[measured.status]
    print(json.dumps(_as_data(measured, advice)) if options.json else _as_text(measured, advice, options.verbose))
    return code

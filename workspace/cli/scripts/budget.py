"""`paneldeck budget`: judge files, a memory folder or this folder's newest session against a token budget.

It exits 0 for GOOD and OK, 1 for WARNING and 2 for CRITICAL. Wrong usage is 64, and any other error 70.
"""

from __future__ import annotations

import argparse
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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

DEFAULT_MAX, DEFAULT_WARNING, DIARY_DAYS = 130_000, 100_000, 7
VERDICTS = {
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


def status_of(total: int, warn_at: int, most: int) -> str:
    if total * 10 >= most * 9:
        return "CRITICAL"
    return "WARNING" if total >= warn_at else "OK" if total * 2 >= most else "GOOD"


def _markdown(folder: Path, deep: bool = True) -> Iterator[Path]:
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise Problem(f"Cannot read {folder}: {error.strerror}.") from None
    for path in entries:
        if not path.is_dir():
            yield from [path] if path.suffix.lower() in (".md", ".markdown") else []
        elif deep and not path.is_symlink():
            yield from _markdown(path)


def _is_recent(path: Path, today: date) -> bool:
    """By the date in its path, or else by when it was last written."""
    match = re.search(r"(\d{4})[-_/]?(\d\d)[-_/]?(\d\d)\D*$", "/".join(path.with_suffix("").parts[-3:]))
    try:
        day = date.fromisoformat("-".join(match.groups()) if match else "")
    except ValueError:
        day = date.fromtimestamp(path.lstat().st_mtime)
    return (today - day).days < DIARY_DAYS


def memory_files(folder: Path, today: date) -> list[Path]:
    found = sorted(_markdown(folder, deep=False), key=lambda path: path.name != "working.md")
    for name in ("episodes", "archive", "archives", "diary"):
        if (folder / name).is_dir():
            found += [path for path in _markdown(folder / name) if name != "diary" or _is_recent(path, today)]
    return found


def _counted(paths: Sequence[str], memory: str | None) -> list[Counted]:
    """Each file once, however it is named. In a folder that is named, only what is text."""
    names: list[tuple[str, str, bool]] = []
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            names.append((path, path, True))
            continue
        folder = Path(path).resolve()
        files = (folder / name for name in Folders(folder).files(folder).names())
        names += [
            (str(file), os.path.relpath(file), False) for file in files if file.is_file() and not file.is_symlink()
        ]
    if memory is not None:
        names += [(str(file), str(file.relative_to(memory)), True) for file in memory_files(Path(memory), date.today())]
    found: dict[str, Counted] = {}
    for path, label, named in names:
        if (real := os.path.realpath(path)) not in found:
            try:
                text, size = text_and_size(path)
            except NotText:
                if named:
                    raise
            else:
                found[real] = Counted(
                    label, count("\n".join(split_lines(text)) + ("\n" if text.endswith(("\n", "\r")) else "")), size
                )
    return list(found.values())


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck budget", description=__doc__)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file or folder to count; - is stdin")
    parser.add_argument("--memory-dir", metavar="DIR", help="an agent's memory folder")
    parser.add_argument("--boot", type=tokens_argument, metavar="N", help="the tokens of the boot prompt (0)")
    parser.add_argument("--warn-at", type=tokens_argument, metavar="N", help="100000, or the same share of --max")
    parser.add_argument("--max", type=tokens_argument, metavar="N", help="130000, or the session's budget")
    parser.add_argument("-v", "--verbose", action="store_true", help="list each file's tokens and bytes")
    parser.add_argument("--json", action="store_true", help="as one object")
    return parser


def _session(options: argparse.Namespace) -> int:
    """Its estimate. Its budget and threshold become the defaults."""
    with reading(None) as journal:
        state = journal.state()
    limits = state.setup.limits
    if options.max is None:
        if limits.budget is None:
            raise Problem("This session's window is unknown. Give --max.")
        options.max, options.warn_at = limits.budget, limits.threshold if options.warn_at is None else options.warn_at
    return state.estimate


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    if options.max == 0:
        parser.error("--max must be above 0")
    files, boot = _counted(options.paths, options.memory_dir), options.boot or 0
    session = None if options.paths or options.memory_dir is not None or options.boot is not None else _session(options)
    most = options.max or DEFAULT_MAX
    warn_at = most * DEFAULT_WARNING // DEFAULT_MAX if options.warn_at is None else options.warn_at
    in_files = sum(file.tokens for file in files)
    total = boot + in_files + (session or 0)
    status = status_of(total, warn_at, most)
    code, advice = VERDICTS[status]
    if options.json:
        report = {
            "status": status,
            "total": total,
            "max": most,
            "warn_at": warn_at,
            "percentage": percentage(total, most),
        }
        report |= {"headroom": most - total, "boot": boot, "session": session, "advice": advice}
        print(json.dumps({**report, "files": [vars(file) for file in files]}))
        return code
    parts = [f"Boot prompt: {boot:,}", f"Files: {in_files:,} ({plural(len(files), 'file')})"]
    lines = [
        f"Total: {total:,} / {most:,} tokens ({total / most:.0%})",
        *(parts if session is None else [f"Session: {session:,}"]),
    ]
    lines += [f"Headroom: {most - total:,} tokens", advice]
    lines += [
        f"{file.tokens:>9,} tokens {file.bytes:>11,} bytes  {visible(file.path)}" for file in files if options.verbose
    ]
    print("\n  ".join([f"Context budget: {status}", *lines]))
    return code

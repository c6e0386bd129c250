"""`paneldeck estimate`: what Claude Code's and pi's sessions cost, and would have cost with panels.

It replays their transcripts through the engine. It needs no model or network, and writes no file.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.cli.scripts.inputs import tokens_argument
from paneldeck.workspace.cli.usage import DONE, FAILED, Parser, print_error
from paneldeck.workspace.transcripts import finding

_CLEAR_LINE = "\r\x1b[K"


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck estimate", description=__doc__)
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="TRANSCRIPT", help="a file or a folder; by default, this folder's own")
    add("--json", action="store_true", help="print one JSON object")
    add("--window", type=_window_argument, metavar="N", help="the context window, in place of the model's own")
    return parser


def main(arguments: Sequence[str]) -> int:
    """Print the estimates. Fail if there is none, or if a file that was named has none."""
    options = make_parser().parse_intermixed_args(arguments)
    paths = finding.transcripts_at(options.paths) if options.paths else _found_for(Path.cwd())
    from paneldeck.workspace.transcripts import report
    from paneldeck.workspace.transcripts.estimates import estimate

    estimates = []
    skipped: dict[Path, str] = {}
    for number, path in enumerate(paths, 1):
        try:
            with _progress(f"Transcript {number:,} of {len(paths):,}") as on_progress:
                estimates.append(estimate(path, options.window, on_progress))
        except Problem as problem:
            skipped[path] = str(problem)
            print_error(problem)
            continue
        if not options.json:
            print(report.text_of_estimate(estimates[-1]), flush=True)
    if options.json:
        print(json.dumps(report.json_of(estimates, skipped)))
    elif estimates:
        if len(estimates) > 1:
            print(report.text_of_total(estimates))
        print(report.CAVEAT)
    return DONE if estimates and skipped.keys().isdisjoint(options.paths) else FAILED


def _window_argument(text: str) -> int:
    tokens = tokens_argument(text)
    if not tokens:
        raise argparse.ArgumentTypeError("a window cannot be 0 tokens")
    return tokens


def _found_for(folder: Path) -> list[Path]:
    paths = finding.transcripts_for(folder, os.environ)
    if not paths:
        places = "".join(f"  {place}\n" for place in finding.places_for(folder, os.environ))
        raise Problem(
            f"Found no transcript of Claude Code or pi for {folder}. Looked in:\n{places}"
            "Run this in the folder where the agent worked, or name the files."
        )
    return paths


@contextlib.contextmanager
def _progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Provide a function that shows how far a replay is, on a terminal's last line. The line is cleared afterwards."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(f"{_CLEAR_LINE}{text}", end="", file=sys.stderr, flush=True)

    show(label)
    try:
        yield lambda done, total: show(f"{label}: request {done:,} of {total:,}")
    finally:
        show("")

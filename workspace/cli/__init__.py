"""The `paneldeck` command. It parses first and imports late, so that `--help` and `status` load next to nothing."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.cli.usage import (
    DONE,
    FAILED,
    INTERRUPTED,
    USAGE,
    Parser,
    WrongUsage,
    add_session_flags,
    print_error,
)

SUBCOMMANDS = {
    "status": "show the meter of a stored or running session",
    "sessions": "list, search, export or delete this folder's sessions",
    "doctor": "show what is set up and loaded here, and what was skipped",
    "mcp": "add, list, remove or log in to MCP servers",
    "budget": "check files, a memory folder or a session against a token budget",
    "compress": "shorten a log or diary, with no model",
    "estimate": "estimate what Claude Code's and pi's sessions would have cost with panels",
    "wrap": "run another agent, and pack its context on the way to the provider",
    "deck": "show and change the deck of a wrapped agent",
    "acp": "serve an editor over the Agent Client Protocol",
    "completion": "print the completion script for bash, zsh or fish",
}
_OUR_FLAGS = {  # for those of Claude Code and Codex
    "--allowedTools": "--allow",
    "--dangerously-bypass-approvals-and-sandbox": "--approve all",
    "--dangerously-skip-permissions": "--approve all",
    "--json-schema": "--output-schema",
    "--max-budget-usd": "--max-cost",
    "--output-format": "--json",
    "--permission-mode": "--approve",
    "--print": "-p",
    "--sandbox": "--approve auto",
}
_BUDGET_FAILED = 70  # `budget` cannot exit 1 for an error, since 1 is one of its verdicts


def make_parser(with_task: bool = True) -> Parser:
    """Build the main parser. Shell completion leaves out the task, whose place the subcommands take."""
    commands = "\n".join(f"  {name:<12}{text}" for name, text in SUBCOMMANDS.items())
    parser = Parser(
        prog="paneldeck",
        description="A terminal coding agent whose context is a deck of measured panels.",
        epilog=f"commands, each with its own --help:\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    if with_task:
        add("task", nargs="*", metavar="TASK", help="open an interactive session that starts with this task")
    add("-p", "--prompt", metavar="TEXT", help="run one task and print the answer; - reads it from stdin")
    add("--json", action="store_true", help="with -p, print one JSON event per line")
    add("--output-schema", metavar="FILE", help="with -p, print only JSON that matches this JSON Schema, or exit 1")
    add("--plain", action="store_true", help="use a line-by-line prompt instead of the full screen")
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "-c",
        "--continue",
        dest="newest",
        action="store_true",
        help="resume the newest session of this folder or a folder above it",
    )
    which.add_argument(
        "--resume", nargs="?", const=True, metavar="ID", help="resume a session; without an id, choose it from a list"
    )
    add_session_flags(parser)
    add("--deck", metavar="NAME", help="start with a saved deck's panels")
    add("--version", action="store_true", help="print the version")
    return parser


def _subcommand_like(word: str) -> str | None:
    """Return the subcommand or flag that the word resembles, if any. A typo must not start a task that costs money."""
    import difflib

    matches = difflib.get_close_matches(word.lower(), [*SUBCOMMANDS, "--help", "--version"], n=1, cutoff=0.8)
    return matches[0] if matches else None


def _check_task(parser: Parser, options: argparse.Namespace) -> None:
    """Refuse a task without -p where the screen would not open, or where it looks like a mistyped subcommand."""
    if not options.task:
        return
    first_word = options.task[0]
    if options.prompt is not None or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        parser.error(f"cannot use {first_word!r}; a task goes after -p")
    like = _subcommand_like(first_word) if len(options.task) == 1 else None
    if like:
        parser.error(f"{first_word!r} looks like the command `paneldeck {like}`, which must come first, spelt that way")


def _run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] in SUBCOMMANDS:
        code: int = importlib.import_module(f"paneldeck.workspace.cli.scripts.{arguments[0]}").main(arguments[1:])
        return code
    parser = make_parser()
    options, extra = parser.parse_known_intermixed_args(arguments)
    if extra:
        ours = _OUR_FLAGS.get(extra[0].partition("=")[0])
        parser.error(f"cannot use {extra[0]!r}" + (f"; try {ours}" if ours else ""))
    _check_task(parser, options)
    if options.version:
        print("paneldeck", importlib.import_module("importlib.metadata").version("paneldeck"))
        return DONE
    if options.json and options.prompt is None:
        parser.error("--json needs -p")
    if options.output_schema is not None and options.prompt is None:
        parser.error("--output-schema needs -p")
    if options.resume == "":
        parser.error("--resume needs a session's id")
    from paneldeck.workspace.cli.launch import launch

    return launch(options)


def _prepare_output() -> None:
    """Make stdout buffered, and make both streams able to print any text."""
    raw = getattr(sys.stdout, "buffer", None)
    if isinstance(raw, io.RawIOBase):
        # Under PYTHONUNBUFFERED, the rest of a write that a signal cuts short would be dropped.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), sys.stdout.encoding, line_buffering=True)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8" if "ascii" in stream.encoding.lower() else None, errors="replace")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code. An error is reported on stderr, without a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    _prepare_output()
    failed = _BUDGET_FAILED if list(arguments[:1]) == ["budget"] else FAILED
    try:
        code = _run(arguments)
        sys.stdout.flush()
    except WrongUsage as problem:
        print_error(problem)
        return USAGE
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return failed
    except (Problem, OSError) as problem:
        print_error(problem)
        return failed
    except Exception as error:
        if os.environ.get("PANELDECK_DEBUG"):
            raise
        print_error(f"unexpected {type(error).__name__}: {error}. PANELDECK_DEBUG=1 shows where.")
        return failed
    return code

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
    complain,
)

SUBCOMMANDS = {
    "status": "the meter of a stored or running session",
    "sessions": "list, search, export or delete this folder's sessions",
    "doctor": "what is set up here, what is loaded, and why not",
    "mcp": "add, list, remove or log in to MCP servers",
    "budget": "judge files, a memory folder or a session against a token budget",
    "compress": "shorten a log or diary, with no model",
    "acp": "serve an editor over the Agent Client Protocol",
    "completion": "print the completion script for bash, zsh or fish",
}


def make_parser(with_task: bool = True) -> Parser:
    parser = Parser(
        prog="paneldeck",
        description="A terminal coding agent whose context is a deck of measured panels.",
        epilog="commands, each with its own --help:\n"
        + "\n".join(f"  {n:<12}{text}" for n, text in SUBCOMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    if with_task:
        add("task", nargs="*", metavar="TASK", help="on a terminal, open the screen and start on this")
    add("-p", "--prompt", metavar="TEXT", help="run one task and print the answer; - reads it from stdin")
    add("--json", action="store_true", help="with -p, print one event a line")
    add("--plain", action="store_true", help="the line-by-line REPL instead of the full screen")
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "-c", "--continue", dest="newest", action="store_true", help="resume this folder's newest session"
    )
    which.add_argument("--resume", metavar="ID", help="resume a given session")
    add_session_flags(parser)
    add("--deck", metavar="NAME", help="start with a saved deck's panels")
    add("--version", action="store_true", help="print the version")
    return parser


def _subcommand_like(word: str) -> str | None:
    """A slip in one must not start a task, which costs money."""
    import difflib

    return next(iter(difflib.get_close_matches(word.lower(), [*SUBCOMMANDS, "--help", "--version"], 1, 0.8)), None)


def _run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] in SUBCOMMANDS:
        code: int = importlib.import_module(f"paneldeck.workspace.cli.scripts.{arguments[0]}").main(arguments[1:])
        return code
    parser = make_parser()
    options, extra = parser.parse_known_intermixed_args(arguments)
    if extra:
        parser.error(f"cannot use {extra[0]!r}")
    if options.task and (options.prompt is not None or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())):
        parser.error(f"cannot use {options.task[0]!r}; a task goes after -p")
    if len(options.task) == 1 and (like := _subcommand_like(options.task[0])):
        parser.error(f"{options.task[0]!r} looks like the command `paneldeck {like}`, which goes first and is spelt so")
    if options.version:
        print("paneldeck", importlib.import_module("importlib.metadata").version("paneldeck"))
        return DONE
    if options.json and options.prompt is None:
        parser.error("--json needs -p")
    if options.resume == "":
        parser.error("--resume needs a session's id")
    from paneldeck.workspace.cli.launch import launch

    return launch(options)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # Under PYTHONUNBUFFERED, the rest of a write that a signal cuts short would be dropped.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), sys.stdout.encoding, line_buffering=True)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8" if "ascii" in stream.encoding.lower() else None, errors="replace")
    failed = 70 if list(arguments[:1]) == ["budget"] else FAILED  # there, 1 is a verdict
    try:
        code = _run(arguments)
        sys.stdout.flush()
    except WrongUsage as problem:
        complain(problem)
        return USAGE
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return failed
    except (Problem, OSError) as problem:
        complain(problem)
        return failed
    except Exception as error:
        if os.environ.get("PANELDECK_DEBUG"):
            raise
        complain(f"unexpected {type(error).__name__}: {error}. PANELDECK_DEBUG=1 shows where.")
        return failed
    return code

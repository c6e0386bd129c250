"""What the command and its subcommands share: exit codes, a session's flags, and error reporting."""

from __future__ import annotations

import argparse
import os
import sys
from typing import NoReturn

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import visible

DONE = 0
FAILED = 1
LIMIT = 3  # the task reached one of its limits
USAGE = 64  # the command line is wrong
INTERRUPTED = 130


class WrongUsage(Problem):
    """An error in the command line, for which the exit code is `USAGE`."""


class Parser(argparse.ArgumentParser):
    """An argument parser that raises `WrongUsage` instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise WrongUsage(f"{message}. See `{self.prog} --help`.")


def print_error(message: object) -> None:
    """Print a message to stderr, after the program's name."""
    print(f"paneldeck: {visible(str(message))}", file=sys.stderr)


def _absolute(folder: str) -> str:
    """Fix a folder's meaning now, since a resumed session may work in another one."""
    if not folder.strip():
        raise argparse.ArgumentTypeError("it needs a folder")
    return os.path.join(os.getcwd(), os.path.expanduser(folder))


def add_session_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--model",
        metavar="KIND:NAME",
        help="KIND is anthropic, openai, openrouter, ollama, compat and others",
    )
    add("--base-url", metavar="URL", help="the server's address")
    add("--window", metavar="N", help="the model's context window, in tokens")
    add("--budget", metavar="N", help="use no more of the window than this")
    add("--threshold", metavar="N", help="repack at this size (70%% of the budget, at most 140000)")
    add("--repack", metavar="MODE", help="when to repack: auto (default), threshold or always")
    add("--effort", metavar="LEVEL", help="how hard the model reasons, from none to max")
    add(
        "--add-dir",
        metavar="DIR",
        dest="add_dirs",
        action="append",
        type=_absolute,
        help="work in this folder too, with undo and the sandbox; can be repeated",
    )
    add("--agent", metavar="NAME", help="default, planner, cleaner or one of your own")
    add(
        "--approve",
        metavar="MODE",
        help="the approval mode: ask (default), edits, auto (edits, and commands in a sandbox) or all",
    )
    add("--allow", metavar="RULE", action="append", help="an allow rule for this run, such as 'Bash(npm test *)'")
    add("--append-system-prompt", metavar="TEXT", help="add this to the system prompt for this run")
    add("--max-steps", metavar="N", help="stop a task after this many steps (200)")
    add("--max-cost", metavar="USD", help="stop a task at this cost (10)")
    add("--auto-continue", action="store_true", default=None, help="keep going until the todos are done")
    add(
        "--trust",
        action="store_true",
        help="apply the config, MCP servers, allow rules and hooks that wait for trust",
    )

"""`paneldeck completion`: print a shell's completion script."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Sequence
from typing import get_args

from paneldeck.workspace.cli.usage import DONE, Parser
from paneldeck.workspace.config.settings import Approve, Effort

_CHOICES = {
    "approve": get_args(Approve),
    "effort": get_args(Effort),
    "repack": ("auto", "threshold", "always"),
}
_PATH_ARGUMENTS = ("file", "paths", "memory_dir")


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck completion", description=__doc__)
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that will read the script")
    return parser


def _whole_command() -> argparse.ArgumentParser:
    """Build one parser for the command and its subcommands. The real ones stay apart, so each imports only its own."""
    import shtab

    command = importlib.import_module("paneldeck.workspace.cli")
    whole = argparse.ArgumentParser("paneldeck", parents=[command.make_parser(with_task=False)], add_help=False)
    parsers = [whole]
    subcommands = whole.add_subparsers()
    for name, help in command.SUBCOMMANDS.items():
        own = importlib.import_module(f"paneldeck.workspace.cli.scripts.{name}").make_parser()
        parsers.append(subcommands.add_parser(name, help=help, parents=[own], add_help=False))
    for parser in parsers:
        for action in parser._actions:
            action.choices = _CHOICES.get(action.dest, action.choices)
            action.metavar = None  # zsh would run what follows the colon of KIND:NAME
            if action.dest in _PATH_ARGUMENTS:
                vars(action)["complete"] = shtab.FILE  # shtab's own attribute, which argparse does not declare
    return whole


def main(arguments: Sequence[str]) -> int:
    shell = make_parser().parse_args(arguments).shell
    import shtab

    print(shtab.complete(_whole_command(), shell))
    return DONE

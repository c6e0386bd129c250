"""The inputs of subcommands: text in whatever encoding it was saved, and numbers of tokens."""

from __future__ import annotations

import argparse
import os
import stat
import sys
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode


def text_and_size(name: str) -> tuple[str, int]:
    """Return a file's text and its size in bytes. The name `-` means stdin."""
    if name == "-" or _is_shell_pipe(name):
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as stream:
            data = stream.read(disk.MAX_BYTES + 1)
        if len(data) > disk.MAX_BYTES:
            raise Problem(f"The input is over the limit of {disk.MAX_BYTES:,} bytes.")
    else:
        data = disk.read(Path(name), name)
    return without_surrogates(decode(data, "stdin" if name == "-" else name).text), len(data)


def _is_shell_pipe(name: str) -> bool:
    """Tell whether the name is a pipe from the shell, as in `<(command)`. Opening any other pipe might never return."""
    return name.startswith(("/dev/fd/", "/dev/stdin")) and os.path.exists(name) and stat.S_ISFIFO(os.stat(name).st_mode)


def tokens_argument(text: str) -> int:
    """Parse a number of tokens for argparse. It may contain commas or underscores."""
    digits = text.replace(",", "").replace("_", "")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of tokens")
    return int(digits)

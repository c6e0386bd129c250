"""Reads the text that a subcommand is given, in whatever encoding it was saved."""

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
    """`-` is stdin. The size is in bytes."""
    if name == "-" or _is_handed_over(name):
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as stream:
            data = stream.read(disk.MAX_BYTES + 1)
        if len(data) > disk.MAX_BYTES:
            raise Problem(f"The input is over the limit of {disk.MAX_BYTES:,} bytes.")
    else:
        data = disk.read(Path(name), name)
    return without_surrogates(decode(data, "stdin" if name == "-" else name).text), len(data)


def _is_handed_over(name: str) -> bool:
    """A pipe from the shell, as in `<(command)`. Any other pipe might never open."""
    return name.startswith(("/dev/fd/", "/dev/stdin")) and os.path.exists(name) and stat.S_ISFIFO(os.stat(name).st_mode)


def tokens_argument(text: str) -> int:
    digits = text.replace(",", "").replace("_", "")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of tokens")
    return int(digits)

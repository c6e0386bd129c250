"""The text that `paneldeck -p` takes from stdin."""

from __future__ import annotations

import os
import selectors
import stat
import sys
from dataclasses import dataclass

from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.workspace.cli.usage import print_error

_PIPE_SECONDS = 5  # how long to wait for stdin when the task is on the command line
_MAX_BYTES = (MAX_CHARS + 1) * 4  # one character over the limit, at four bytes each


@dataclass(frozen=True)
class Piped:
    text: str = ""
    is_empty_pipe: bool = False  # a pipe closed with no text, so the command before it may have failed


def read() -> Piped:
    """Read stdin to its end, however long that takes."""
    return Piped(decode(sys.stdin.buffer.read(_MAX_BYTES), "The text on stdin").text.rstrip("\r\n"))


def read_if_any() -> Piped:
    """Read stdin, unless it is a terminal or stays silent."""
    if not sys.stdin or sys.stdin.isatty():
        return Piped()
    with selectors.SelectSelector() as stdin:  # the only kind that takes files and devices on every system
        stdin.register(sys.stdin, selectors.EVENT_READ)
        if not stdin.select(_PIPE_SECONDS):  # a caller may hold it open and never send anything
            remedy = "Use -p - to wait for as long as it takes, or < /dev/null not to wait"
            print_error(f"Nothing came on stdin within {_PIPE_SECONDS} s, so the task runs without it. {remedy}.")
            return Piped()
    piped = read()
    if piped.text.strip():
        return piped
    return Piped(is_empty_pipe=stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode))

"""A change to a file, and the signs that some earlier text described that file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

_MIN_DISTINCTIVE_CHARS = 12  # a shorter line, such as `return x`, could come from any file
_MAX_LINES_SOUGHT = 50


@dataclass(frozen=True)
class FileChange:
    path: str
    old: Sequence[str] = ()  # the lines before and after, as far as they are known
    new: Sequence[str] = ()

    @cached_property
    def _removed_lines(self) -> list[str]:
        """The first few removed lines that are long enough to identify the file."""
        remaining = set(self.new)
        gone = (line.strip() for line in self.old if line not in remaining)
        return [line for line in gone if len(line) >= _MIN_DISTINCTIVE_CHARS][:_MAX_LINES_SOUGHT]

    def is_named_in(self, request: str) -> bool:
        """Tell whether a command or a title names the file, with its folder or without."""
        name = re.escape(self.path.rpartition("/")[2])
        return re.search(rf"(?<![\w.-]){name}(?![\w/-]|\.\w)", request) is not None

    def is_quoted_in(self, output: str) -> bool:
        """Tell whether output holds a line that has gone, or cites the file as grep, a search or a traceback does."""
        if any(line in output for line in self._removed_lines):
            return True
        citation = rf"""(?<![\w.-]){re.escape(self.path)}(?::\S|: +\S|\(\d|", line \d|\n\d+\t|\n@@)"""
        return self.path in output and re.search(citation, output) is not None

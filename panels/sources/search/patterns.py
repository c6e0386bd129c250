"""Regular expressions as models write them. One with no capital ignores case, and a malformed one is plain text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.secrets.masking import ESCAPED_PLACEHOLDER

if TYPE_CHECKING:
    import regex

MAX_CHARS = 10_000
_MAX_CHOICE_CHARS = 1_000  # for each part between `|` signs


@dataclass(frozen=True)
class Pattern:
    """A compiled search pattern, with the text that it was made from."""

    text: str
    expression: regex.Pattern[str]
    fault: str = ""  # why it is taken as plain text
    masked: bool = False  # it holds a placeholder, so it can match only once the text is masked

    @classmethod
    def of(cls, text: str) -> Pattern:
        """Compile a pattern. Raise `Problem` if it is too long."""
        import regex  # unlike `re`, it can time out and lets other threads run

        if len(text) > MAX_CHARS:
            raise Problem(
                f"The pattern has {len(text):,} characters, over the limit of {MAX_CHARS:,}. Use a part of it."
            )
        longest_choice = max(map(len, text.split("|")))
        if longest_choice > _MAX_CHOICE_CHARS:  # regex can take minutes over a long one, and then heeds no time limit
            raise Problem(
                f"One choice of the pattern is over the limit of {_MAX_CHOICE_CHARS:,} characters. Use a part of it."
            )
        case_flag = regex.IGNORECASE if text == text.lower() else 0
        flags = regex.MULTILINE | case_flag
        escaped, placeholders = ESCAPED_PLACEHOLDER.subn(r"\\[secret:\1\\]", text)
        try:
            return cls(text, regex.compile(escaped, flags), masked=placeholders > 0)
        except (regex.error, RecursionError) as error:
            return cls(text, regex.compile(regex.escape(text), flags), fault=str(error), masked=placeholders > 0)

    def first_line(self, text: str) -> str | None:
        """Return the first line that matches as a regular expression, or else as plain text. A long line is cut."""
        try:
            found = self.expression.search(text, timeout=1, concurrent=True)
        except TimeoutError:
            found = None
        offset = found.start() if found else text.find(self.text)
        if offset < 0:
            return None
        start = max(text.rfind("\n", 0, offset) + 1, offset - 100)
        return one_line(text[start : start + 1_000].partition("\n")[0], 200)

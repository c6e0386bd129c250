"""Regular expressions as models write them: in any case unless they hold a capital, and plain text if malformed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.secrets.masking import ESCAPED_PLACEHOLDER

if TYPE_CHECKING:
    import regex

MAX_CHARS, _MAX_RUN = 10_000, 1_000


@dataclass(frozen=True)
class Pattern:
    text: str
    expression: regex.Pattern[str]
    fault: str = ""  # why it is taken as plain text
    masked: bool = False  # it holds a placeholder, so it can match only once the text is masked

    @classmethod
    def of(cls, text: str) -> Pattern:
        import regex  # unlike `re`, it can time out and lets other threads run

        if len(text) > MAX_CHARS:
            raise Problem(f"The pattern has {len(text):,} characters, over the limit of {MAX_CHARS:,}. Give a part.")
        if max(map(len, text.split("|"))) > _MAX_RUN:  # regex can take minutes over one, and then heeds no time limit
            raise Problem(f"One choice of the pattern is over the limit of {_MAX_RUN:,} characters. Give a part.")
        flags = regex.MULTILINE | (regex.IGNORECASE if text == text.lower() else 0)
        escaped, masked = ESCAPED_PLACEHOLDER.subn(r"\\[secret:\1\\]", text)
        try:
            return cls(text, regex.compile(escaped, flags), masked=bool(masked))
        except (regex.error, RecursionError) as error:
            return cls(text, regex.compile(regex.escape(text), flags), str(error), bool(masked))

    def first_line(self, text: str) -> str | None:
        """The first line that holds it, as a regular expression or as plain text."""
        try:
            found = self.expression.search(text, timeout=1, concurrent=True)
        except TimeoutError:
            found = None
        at = found.start() if found else text.find(self.text)
        if at < 0:
            return None
        start = max(text.rfind("\n", 0, at) + 1, at - 100)
        return one_line(text[start : start + 1_000].partition("\n")[0], 200)

"""Fills the person's arguments into a command or a skill, and finds the commands that it asks to have run.

`$1` is a place for an argument, unless it is plainly a price, or belongs to the code around it. Arguments that no
place takes follow the text, so they always arrive. They stay text: nothing in them is run or filled in again.
"""

from __future__ import annotations

import bisect
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from paneldeck.panels.base.text import typed_words
from paneldeck.panels.sources.documents.markdown import code_in

_PLACE = re.compile(
    r"(?<![\\$])\$(?:ARGUMENTS\[(?P<index>[0-9])\]|(?P<number>[0-9])(?![0-9])|(?P<name>[A-Za-z_]\w*)"
    r"|\{(?:(?P<braced>[1-9]):-(?P<default>[^}\n]*)|(?P<whole>ARGUMENTS))\})"
)
_PRICE_AFTER = re.compile(
    r"[.,][0-9]|(k|K|M|B|bn)\b|\+|/(mo|month|yr|year|day|hr|hour|seat|user|1?M)\b"
    r"| (per|million|billion|USD|a (day|month|year))\b"
)
_PRICE_BEFORE = re.compile(
    r"(\b(costs?|pays?|paid|spend|spent|charges?|priced at|budget of|(more|less) than)|US) ?$", re.I
)
_OWN_DOLLARS = re.compile(r"\b(g?awk|perl)\b.*[{']|\bsed\b.*[/|]|\.replace(All)?\(|\brewrite ")
_SQL = re.compile(r"\b(WHERE|VALUES|SET|LIMIT|OFFSET|AND|OR|SELECT|IN|LIKE)\b[^$]*(\$\d[^$]*)*$")
_ANY_CASE_SQL = re.compile(
    r"\bwhere +(?:[^$]*\$\d +(?:and|or) +)*[\w.]+ *([=<>]+|i?like) *$|\bvalues *\([$\d, ]*$", re.IGNORECASE
)
_SCRIPT = re.compile(r"^\s*(#!|function \w|\w+ *\(\) *\{)", re.MULTILINE)
_FILLED_IN = ("", "!", "sh", "bash", "zsh", "shell", "console", "text", "txt", "md", "markdown")


@dataclass(frozen=True)
class Piece:
    text: str
    is_command: bool = False


def _quote_open(shell: str) -> str:
    """The quote that is open at the end of the shell text, if any."""
    quote = ""
    for match in re.finditer(r"""\\.|["']""", shell):
        mark = match[0][-1] if len(match[0]) == 1 or quote == "'" else ""
        quote = "" if mark == quote else quote or (mark if mark in ("'", '"') else "")
    return quote


class _Template:
    def __init__(self, body: str) -> None:
        self.body, self._code = body, code_in(body)
        self.commands = [
            (start - 1, end, start + 1, end - 1) if language is None else self._block(start, end)
            for start, end, language in self._code
            if language == "!"
            or (language is None and re.fullmatch(r"[^\w`]?!`[^`]", body[max(0, start - 2) : start + 2]))
        ]
        every = list(_PLACE.finditer(body))
        numbered = [match for match in every if match["number"] and self._is_place(match)]
        numbers = {int(match["number"]) for match in numbered}
        self.first = (
            0 if 0 in numbers and not re.search(r"\$0(?![0-9])", "".join(body[a:b] for a, b, _ in self._code)) else 1
        )
        counted = {n for n in numbers if self.first in numbers and n >= self.first and (n <= 3 or n - 1 in numbers)}
        kept = {match.start() for match in numbered if int(match["number"]) in counted}  # a lone $5 is money
        self.places = [match for match in every if not match["number"] or match.start() in kept]

    def _block(self, start: int, end: int) -> tuple[int, int, int, int]:
        first = self.body.find("\n", start, end) + 1 or end
        return start, end, first, max(first, self.body.rfind("\n", start, end))

    def _is_place(self, match: re.Match[str]) -> bool:
        body, at = self.body, match.start()
        before = body[max(0, at - 300) : at].rpartition("\n")[2]
        if _PRICE_AFTER.match(body, match.end()) or _PRICE_BEFORE.search(before):
            return False
        if _OWN_DOLLARS.search(before) or _ANY_CASE_SQL.search(before):
            return False
        place = bisect.bisect(self._code, at, key=lambda code: code[0]) - 1
        start, end, language = self._code[place] if place >= 0 and at < self._code[place][1] else (at, at, None)
        if start == end:
            return not (_SQL.search(before) and re.search(r"\b(SELECT|INSERT|UPDATE|DELETE)\b", before))
        if language is not None and (language not in _FILLED_IN or _SCRIPT.search(body[start:end][:5_000])):
            return False
        code = body[max(start, at - 2_000) : at]
        quoted = _quote_open(code if "awk" in code else code.rpartition("\n")[2]) == "'"
        return not (quoted or _SQL.search(before[-(at - start) :]))


def filled(body: str, arguments: str, names: Sequence[str] = ()) -> list[Piece]:
    """The text, in pieces between the commands. With no arguments at all, `$1` stays as it is.

    `$NAME` takes the argument in its place among `names`, or one that is typed as NAME=VALUE.
    """
    words, template = typed_words(arguments), _Template(body)
    by_name = {name: n for n, name in enumerate(names)}
    by_name |= {match[1]: n for n, word in enumerate(words) if (match := re.match(r"([A-Z]\w*)=", word))}

    def taken(match: re.Match[str]) -> list[int] | None:
        """Which of the words it stands for. None if it is no place."""
        if "ARGUMENTS" in (match["name"], match["whole"]):
            return list(range(len(words)))
        if match["number"]:
            return [int(match["number"]) - template.first] if words else None
        if match["name"]:
            return [by_name[match["name"]]] if match["name"] in by_name else None
        return [int(match["index"] or int(match["braced"]) - 1)]

    places = [(match, numbers) for match in template.places if (numbers := taken(match)) is not None]

    def fill(start: int, end: int, shell: bool) -> str:
        done, text = start, ""
        for match, numbers in (place for place in places if start <= place[0].start() < end):
            chosen = [words[n].removeprefix(f"{match['name']}=") for n in numbers if n < len(words)]
            chosen = chosen or ([match["default"]] if match["default"] else [])
            value = arguments if "ARGUMENTS" in (match["name"], match["whole"]) else "".join(chosen)
            if shell and (quote := _quote_open(body[start : match.start()])):
                value = re.sub(r'["$`\\]', r"\\\g<0>", value) if quote == '"' else value.replace("'", "'\\''")
            elif shell:
                value = shlex.join(chosen)
            done, text = match.end(), text + body[done : match.start()] + value
        return text + body[done:end]

    pieces, done = [], 0
    for start, end, first, last in template.commands:
        pieces += [Piece(fill(done, start, False)), Piece(fill(first, last, True).strip(), is_command=True)]
        done = end
    in_text = (place for place in places if not any(a <= place[0].start() < b for a, b, _, _ in template.commands))
    arrived = {n for _, numbers in in_text for n in numbers} >= set(range(len(words)))
    return [*pieces, Piece(fill(done, len(body), False) + ("" if arrived else f"\n\n{arguments}"))]

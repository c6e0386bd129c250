"""Fills the user's arguments into a command or a skill, and finds the commands that it asks to have run.

`$1` is a place for an argument, unless it is plainly a price, or belongs to the code around it. Arguments that no
place takes follow the text, so they always arrive. They stay text: nothing in them is run or filled in again.
"""

from __future__ import annotations

import bisect
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
_USES_DOLLARS = re.compile(r"\b(g?awk|perl)\b.*[{']|\bsed\b.*[/|]|\.replace(All)?\(|\brewrite ")
_SQL = re.compile(r"\b(WHERE|VALUES|SET|LIMIT|OFFSET|AND|OR|SELECT|IN|LIKE)\b[^$]*(\$\d[^$]*)*$")
_ANY_CASE_SQL = re.compile(
    r"\bwhere +(?:[^$]*\$\d +(?:and|or) +)*[\w.]+ *([=<>]+|i?like) *$|\bvalues *\([$\d, ]*$", re.IGNORECASE
)
_SCRIPT = re.compile(r"^\s*(#!|function \w|\w+ *\(\) *\{)", re.MULTILINE)
_FILLED_LANGUAGES = ("", "!", "sh", "bash", "zsh", "shell", "console", "text", "txt", "md", "markdown")
_LONE_NUMBER_LIMIT = 3  # a higher `$N` is a place only if the number before it is used too: a lone $5 is money


@dataclass(frozen=True)
class Piece:
    """A stretch of a filled template: either text, or a command to run."""

    text: str
    is_command: bool = False


class _Command(NamedTuple):
    """Where an inline command lies in the body, with its delimiters and without."""

    start: int
    end: int
    text_start: int
    text_end: int


class _Place(NamedTuple):
    """A placeholder, and the indexes of the arguments that it stands for."""

    match: re.Match[str]
    indexes: list[int]


def _quote_open(shell: str) -> str:
    """Return the quote that is open at the end of the shell text, or an empty string."""
    quote = ""
    for match in re.finditer(r"""\\.|["']""", shell):
        escaped = len(match[0]) > 1 and quote != "'"  # within single quotes a backslash escapes nothing
        if escaped:
            continue
        character = match[0][-1]
        if character == quote:
            quote = ""
        elif not quote:
            quote = character
    return quote


class _Template:
    """The inline commands and the possible placeholders in a body."""

    def __init__(self, body: str) -> None:
        self._body = body
        self._code = code_in(body)
        self.commands = self._find_commands()
        candidates = list(_PLACE.finditer(body))
        numbered = [match for match in candidates if match["number"] and self._is_place(match)]
        numbers = {int(match["number"]) for match in numbered}
        self.first_number = 0 if 0 in numbers and not self._code_uses_zero() else 1  # of the first argument
        accepted = self._accepted_numbers(numbers)
        starts = {match.start() for match in numbered if int(match["number"]) in accepted}
        self.placeholders = [match for match in candidates if not match["number"] or match.start() in starts]

    def _find_commands(self) -> list[_Command]:
        """Find the fenced blocks whose language is `!`, and the code spans that follow a `!`."""
        body = self._body
        commands = []
        for start, end, language in self._code:
            if language == "!":
                text_start = body.find("\n", start, end) + 1 or end
                text_end = max(text_start, body.rfind("\n", start, end))
                commands.append(_Command(start, end, text_start, text_end))
            elif language is None and re.fullmatch(r"[^\w`]?!`[^`]", body[max(0, start - 2) : start + 2]):
                commands.append(_Command(start - 1, end, start + 1, end - 1))
        return commands

    def _code_uses_zero(self) -> bool:
        code = "".join(self._body[start:end] for start, end, _ in self._code)
        return re.search(r"\$0(?![0-9])", code) is not None

    def _accepted_numbers(self, numbers: set[int]) -> set[int]:
        """Return the numbers that count arguments. None does unless the first argument's number is among them."""
        if self.first_number not in numbers:
            return set()
        return {n for n in numbers if n >= self.first_number and (n <= _LONE_NUMBER_LIMIT or n - 1 in numbers)}

    def _code_at(self, offset: int) -> tuple[int, int, str | None] | None:
        """Return the code span or fenced block that holds the offset, if one does."""
        index = bisect.bisect(self._code, offset, key=lambda code: code[0]) - 1
        return self._code[index] if index >= 0 and offset < self._code[index][1] else None

    def _is_place(self, match: re.Match[str]) -> bool:
        """Tell whether a `$N` stands for an argument, and is not a price or a part of the code around it."""
        body = self._body
        offset = match.start()
        before = body[max(0, offset - 300) : offset].rpartition("\n")[2]
        if _PRICE_AFTER.match(body, match.end()) or _PRICE_BEFORE.search(before):
            return False
        if _USES_DOLLARS.search(before) or _ANY_CASE_SQL.search(before):
            return False
        enclosing = self._code_at(offset)
        if enclosing is None:
            return not (_SQL.search(before) and re.search(r"\b(SELECT|INSERT|UPDATE|DELETE)\b", before))
        start, end, language = enclosing
        if language is not None and (language not in _FILLED_LANGUAGES or _SCRIPT.search(body[start:end][:5_000])):
            return False
        code = body[max(start, offset - 2_000) : offset]
        if "awk" not in code:  # the quotes round an awk program may span lines
            code = code.rpartition("\n")[2]
        in_single_quotes = _quote_open(code) == "'"
        return not (in_single_quotes or _SQL.search(before[-(offset - start) :]))


def _takes_all_arguments(match: re.Match[str]) -> bool:
    return "ARGUMENTS" in (match["name"], match["whole"])


def _escape_within(quote: str, value: str) -> str:
    """Escape a value that goes inside a shell string which that quote has opened."""
    if quote == '"':
        return re.sub(r'["$`\\]', r"\\\g<0>", value)
    return value.replace("'", "'\\''")


class _Filler:
    """Fills one call's arguments into a body."""

    def __init__(self, body: str, arguments: str, names: Sequence[str]) -> None:
        self._body = body
        self._arguments = arguments
        self._words = typed_words(arguments)
        self._template = _Template(body)
        self._index_by_name = {name: index for index, name in enumerate(names)}
        for index, word in enumerate(self._words):
            if assignment := re.match(r"([A-Z]\w*)=", word):
                self._index_by_name[assignment[1]] = index
        self._places: list[_Place] = []
        for match in self._template.placeholders:
            indexes = self._indexes_for(match)
            if indexes is not None:
                self._places.append(_Place(match, indexes))

    def pieces(self) -> list[Piece]:
        pieces = []
        position = 0
        for command in self._template.commands:
            pieces.append(Piece(self._fill(position, command.start, shell=False)))
            pieces.append(Piece(self._fill(command.text_start, command.text_end, shell=True).strip(), is_command=True))
            position = command.end
        rest = self._fill(position, len(self._body), shell=False)
        if not self._text_takes_every_argument():
            rest += f"\n\n{self._arguments}"
        return [*pieces, Piece(rest)]

    def _indexes_for(self, match: re.Match[str]) -> list[int] | None:
        """Return the indexes of the arguments that a placeholder stands for, or None if it stays as it is."""
        if _takes_all_arguments(match):
            return list(range(len(self._words)))
        if match["number"]:
            return [int(match["number"]) - self._template.first_number] if self._words else None
        if name := match["name"]:
            return [self._index_by_name[name]] if name in self._index_by_name else None
        if match["index"]:
            return [int(match["index"])]
        return [int(match["braced"]) - 1]

    def _fill(self, start: int, end: int, shell: bool) -> str:
        """Return that part of the body with its places filled. In `shell` text the values are quoted."""
        text = ""
        position = start
        for place in self._places:
            if start <= place.match.start() < end:
                text += self._body[position : place.match.start()]
                text += self._value(place, shell_start=start if shell else None)
                position = place.match.end()
        return text + self._body[position:end]

    def _value(self, place: _Place, shell_start: int | None) -> str:
        """Return the text for a place. `shell_start` is where its command starts, if it is in one."""
        match = place.match
        words = [self._words[index] for index in place.indexes if index < len(self._words)]
        words = [word.removeprefix(f"{match['name']}=") for word in words]
        if not words and match["default"]:
            words = [match["default"]]
        value = self._arguments if _takes_all_arguments(match) else "".join(words)
        if shell_start is None:
            return value
        if quote := _quote_open(self._body[shell_start : match.start()]):
            return _escape_within(quote, value)
        return shlex.join(words)

    def _text_takes_every_argument(self) -> bool:
        """Tell whether each argument has a place outside the commands."""
        taken: set[int] = set()
        for place in self._places:
            if not any(command.start <= place.match.start() < command.end for command in self._template.commands):
                taken.update(place.indexes)
        return taken >= set(range(len(self._words)))


def filled(body: str, arguments: str, names: Sequence[str] = ()) -> list[Piece]:
    """Fill the arguments into the body, and return it as pieces of text and commands.

    `$NAME` takes the argument in its place among `names`, or one that is typed as NAME=VALUE. With no arguments at
    all, `$1` stays as it is.
    """
    return _Filler(body, arguments, names).pieces()

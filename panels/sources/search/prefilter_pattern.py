"""Loosens a pattern into one over bytes that rg and git read alike, and that every line which matches also matches.

Their dialects differ from ours in anchors, classes, case and encodings. So they only rule files out, and the lines
are matched here, which gives the same result with either of them or with neither.
"""

from __future__ import annotations

import re

from paneldeck.panels.sources.search.patterns import Pattern

_TOKEN = re.compile(
    r"""(?P<anchor>[$^]|\\[bBAZ])
    |(?P<look>\(\?<?[=!])
    |(?P<open>\((?:\?:|\?P?<\w+>|(?![?*])))
    |(?P<bar>\|)
    |(?:(?P<close>\))
        |(?P<set>\.|\\[dDsSwWt]|\\[pP]\{\w+\}|\[\^?\]?(?:\[:\w+:\]|\\.|[^\\\]\[])*\])
        |(?P<literal>\\[^\w\n]|\\_|[^\\\[(){*+?\n]|\{(?![\d,eids])))
     (?:(?P<count>[*+?]|\{\d{1,3}(?:,\d{0,3})?\})[?+]?)?""",
    re.VERBOSE,
)
_COUNTS = {"": "1", "*": "0,", "+": "1,", "?": "0,1"}
_NON_ASCII = r"\x80-\xff"
_MAX_CHARACTER_BYTES = 4


def _loosen_set(atom: str, count: str) -> str:
    """Return a pattern over bytes for a set of characters, such as `[a-z]` or `.`, with its repeat count.

    A character outside ASCII takes several bytes, and which ones depends on the file's encoding.
    """
    import regex

    def is_member(character: str) -> bool:
        return any(regex.fullmatch(atom, character, flags) for flags in (0, regex.IGNORECASE))

    members = "".join(f"\\x{code:02x}" for code in range(128) if is_member(chr(code)) and code != ord("\n"))
    least, comma, most = _COUNTS.get(count, count.strip("{}")).partition(",")
    if not comma:
        most = least
    most_bytes = str(int(most) * _MAX_CHARACTER_BYTES) if most else ""
    return f"[{members}{_NON_ASCII}]{{{least},{most_bytes}}}"


def _loosen_literal(character: str, count: str) -> str:
    if character.isascii():
        return f"\\x{ord(character):02x}{count}"
    return f"(?:[{_NON_ASCII}].{{0,{_MAX_CHARACTER_BYTES - 1}}}){count}"


def _loosen_expression(text: str) -> str | None:
    """Translate a regular expression token by token. Anchors and lookarounds are dropped."""
    groups = [""]  # the translation so far: of the whole, and then of each group that is open
    is_lookaround: list[bool] = []  # for each group that is open
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            return None
        position = token.end()
        count = token["count"] or ""
        if token["look"] or token["open"]:
            groups.append("")
            is_lookaround.append(bool(token["look"]))
        elif token["close"]:
            if not is_lookaround:
                return None
            inside = groups.pop()
            if not is_lookaround.pop():
                groups[-1] += f"(?:{inside}){count}"
        elif token["set"]:
            groups[-1] += _loosen_set(token["set"], count)
        elif token["literal"]:
            groups[-1] += _loosen_literal(token["literal"][-1], count)
        elif token["bar"]:
            groups[-1] += "|"
    return groups[0] if len(groups) == 1 else None


def loosened(pattern: Pattern) -> str | None:
    """Return the looser pattern, which must be matched ignoring case.

    Return None if the pattern holds anything that is not understood here.
    """
    if pattern.masked:
        return None
    if pattern.fault:  # it is taken as plain text
        if "\n" in pattern.text:
            return None
        return "".join(_loosen_literal(character, "") for character in pattern.text)
    return _loosen_expression(pattern.text.removeprefix("(?i)").removeprefix("(?-i)")) or None

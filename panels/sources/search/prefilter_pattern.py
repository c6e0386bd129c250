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
_HIGH = r"\x80-\xff"
_LONGEST_CHARACTER = 4


def _one_of(atom: str, count: str) -> str:
    """A character outside ASCII takes several bytes, and which ones depends on the file's encoding."""
    import regex

    codes = [n for n in range(128) if any(regex.fullmatch(atom, chr(n), flags) for flags in (0, regex.IGNORECASE))]
    members = "".join(f"\\x{code:02x}" for code in codes if code != ord("\n"))
    least, comma, most = _COUNTS.get(count, count.strip("{}")).partition(",")
    most = most if comma else least
    return f"[{members}{_HIGH}]{{{least},{int(most) * _LONGEST_CHARACTER if most else ''}}}"


def _literal(character: str, count: str) -> str:
    spelt = f"\\x{ord(character):02x}" if character.isascii() else f"(?:[{_HIGH}].{{0,{_LONGEST_CHARACTER - 1}}})"
    return spelt + count


def loosened(pattern: Pattern) -> str | None:
    """None for a pattern with anything in it that is not understood here. The result is meant for any case."""
    if pattern.masked:
        return None
    if pattern.fault:
        return None if "\n" in pattern.text else "".join(_literal(character, "") for character in pattern.text)
    text = pattern.text.removeprefix("(?i)").removeprefix("(?-i)")
    at, groups, looking = 0, [""], list[bool]()
    while at < len(text):
        if (token := _TOKEN.match(text, at)) is None:
            return None
        at, count = token.end(), token["count"] or ""
        if token["look"] or token["open"]:
            groups.append("")
            looking.append(bool(token["look"]))
        elif token["close"]:
            if not looking:
                return None
            inside = groups.pop()
            groups[-1] += "" if looking.pop() else f"(?:{inside}){count}"
        elif token["set"]:
            groups[-1] += _one_of(token["set"], count)
        elif token["literal"]:
            groups[-1] += _literal(token["literal"][-1], count)
        elif token["bar"]:
            groups[-1] += "|"
    return None if looking else groups[0] or None

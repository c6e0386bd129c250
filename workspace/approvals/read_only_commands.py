"""The commands that plainly only read, each with the options that keep it so. An option not listed here asks."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paneldeck.panels.sources.files.git import fault_in


@dataclass(frozen=True)
class Reader:
    letters: str  # of its harmless short options; digits are always harmless
    words: str = ""  # its harmless long options
    valued: str = ""  # the letters that take a value which is no file
    operands: int | None = None  # any more would be written to
    pattern_first: bool = False  # its first operand is no path, unless -e gave the pattern

    def paths(self, arguments: Sequence[str]) -> list[str] | None:
        """The arguments that may name files, or None if the command may do more than read."""
        operands: list[str] = []
        patterned, rest = not self.pattern_first, iter(arguments)
        for argument in rest:
            if argument == "--":
                operands += rest
            elif argument.startswith("--"):
                if argument[2:].partition("=")[0] not in self.words.split():
                    return None
                patterned |= argument == "--files"
            elif argument.startswith("-") and argument != "-":
                for place, letter in enumerate(argument[1:], 2):
                    if letter in self.valued:
                        patterned |= letter == "e"
                        if place == len(argument):
                            next(rest, None)
                        break
                    if letter not in self.letters and not letter.isdigit():
                        return None
            else:
                operands.append(argument)
        if self.operands is not None and len(operands) > self.operands:
            return None
        return operands if patterned else operands[1:]


_MATCHING = (
    "ignore-case invert-match line-number count only-matching files-with-matches files-without-match fixed-strings "
    "word-regexp color context after-context before-context max-count no-filename with-filename quiet"
)
_READERS = {
    "cat": Reader("AbeEnstTv", "number"),
    "head": Reader("qv", "lines bytes", "nc"),
    "tail": Reader("qv", "lines bytes", "nc"),
    "wc": Reader("clLmw", "lines words bytes chars"),
    "ls": Reader("aAcdFghilnoprRsStu", "all color group-directories-first"),
    "grep": Reader(
        "acEFGhHiIlLnoPqrsvwx",
        f"{_MATCHING} recursive include exclude exclude-dir extended-regexp",
        "ABCem",
        None,
        True,
    ),
    "rg": Reader(
        "cFhHiIlnNoPqsSuUvwx",
        f"{_MATCHING} files glob type hidden no-ignore no-heading smart-case",
        "ABCegmMtT",
        None,
        True,
    ),
    "sort": Reader("bdfghMnrsuV", "reverse unique numeric-sort", "kt"),
    "uniq": Reader("cdiu", "count", "", 1),
    "cut": Reader("s", "", "bcdf"),
    "tr": Reader("cds"),
    "nl": Reader("", "", "bnw"),
    "tac": Reader(""),
    "diff": Reader("abBiNqsuwy", "brief color", "U"),
    "cmp": Reader("ls"),
    "comm": Reader(""),
    "du": Reader("achkms", "max-depth", "d"),
    "stat": Reader("", "format", "c"),
    "file": Reader("bi", "mime mime-type"),
    "tree": Reader("adfF", "gitignore dirsfirst", "ILP"),
    "sha256sum": Reader(""),
    "md5sum": Reader(""),
    "basename": Reader(""),
    "dirname": Reader(""),
    "realpath": Reader(""),
    "which": Reader("a"),
    "uname": Reader("amrsv"),
    "pwd": Reader("LP"),
    "whoami": Reader(""),
}
_FIND_TESTS = {
    "-name",
    "-iname",
    "-path",
    "-ipath",
    "-regex",
    "-type",
    "-size",
    "-mtime",
    "-mmin",
    "-maxdepth",
    "-mindepth",
}
_FIND_WORDS = {"-not", "-o", "-or", "-a", "-and", "-prune", "-print", "-print0", "-empty", "-ls"}
_GIT_LISTINGS = {
    "branch": Reader("arv", "all list show-current remotes", "", 0),
    "tag": Reader("l", "list", "", 0),
    "remote": Reader("v", "", "", 0),
    "rev-parse": Reader("", "abbrev-ref short show-toplevel verify is-inside-work-tree"),
    "ls-files": Reader("cdmo", "cached modified others exclude-standard"),
    "merge-base": Reader(""),
    "grep": Reader("cEFhiIlnovw", _MATCHING, "ABCe", None, True),
}


def _find(arguments: Sequence[str]) -> list[str] | None:
    paths, rest = [], iter(arguments)
    for argument in rest:
        if argument in _FIND_TESTS:
            next(rest, None)
        elif not argument.startswith("-"):
            paths.append(argument)
        elif argument not in _FIND_WORDS:
            return None
    return paths


def _sed(arguments: Sequence[str]) -> list[str] | None:
    """Only printing lines by number: a script can write files and run commands."""
    printing = len(arguments) > 1 and arguments[0] == "-n" and re.fullmatch(r"(\d+(,(\d+|\$))?p;?)+", arguments[1])
    return Reader("").paths(arguments[2:]) if printing else None


def _jq(arguments: Sequence[str]) -> list[str] | None:
    """A filter can load files by itself, and print the environment."""
    reaching = any(re.search(r"(?<![\w.])(import|include|modulemeta|env|ENV)\b", each) for each in arguments)
    return None if reaching else Reader("cenrsS", "raw-output compact-output", "", None, True).paths(arguments)


def _git(arguments: Sequence[str]) -> list[str] | None:
    arguments = arguments[1:] if arguments[:1] == ["--no-pager"] else arguments
    if arguments and arguments[0] in _GIT_LISTINGS:
        return _GIT_LISTINGS[arguments[0]].paths(arguments[1:])
    return None if fault_in(arguments) else [word for word in arguments[1:] if not word.startswith("-")]


_SPECIAL: dict[str, Callable[[Sequence[str]], list[str] | None]] = {
    "find": _find,
    "sed": _sed,
    "jq": _jq,
    "git": _git,
    "echo": lambda _: [],
    "true": lambda _: [],
    "false": lambda _: [],
    "printf": lambda arguments: None if not arguments or re.search(r"^-|%[^a-z]*n", arguments[0]) else [],
}

READER_NAMES = (*_SPECIAL, *_READERS)


def paths_read(words: Sequence[str]) -> list[str] | None:
    """What the command may read, if reading is all that it does."""
    name, *arguments = words
    if name in _SPECIAL:
        return _SPECIAL[name](arguments)
    return _READERS[name].paths(arguments) if name in _READERS else None


def is_reader(name: str) -> bool:
    return name in _SPECIAL or name in _READERS

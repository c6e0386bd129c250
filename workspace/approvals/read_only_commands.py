"""The commands that plainly only read, each with the options that keep it so. An option not listed here asks."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paneldeck.panels.sources.files.git import why_not_read_only


@dataclass(frozen=True)
class Reader:
    """The options with which a program only reads."""

    letters: str  # of its harmless short options; digits are always harmless
    words: str = ""  # its harmless long options
    valued: str = ""  # the letters that take a value which is no file
    operands: int | None = None  # how many it may have; any more would be written to
    pattern_first: bool = False  # its first operand is no path, unless -e supplied the pattern

    def paths(self, arguments: Sequence[str]) -> list[str] | None:
        """Return the arguments that may name files, or None if the command may do more than read."""
        operands: list[str] = []
        first_is_path = not self.pattern_first
        rest = iter(arguments)
        for argument in rest:
            if argument == "--":
                operands += rest
            elif argument.startswith("--"):
                if argument[2:].partition("=")[0] not in self.words.split():
                    return None
                first_is_path |= argument == "--files"
            elif argument.startswith("-") and argument != "-":
                flags, valued_letter, value = self._split_short_options(argument[1:])
                if not all(letter in self.letters or letter.isdigit() for letter in flags):
                    return None
                first_is_path |= valued_letter == "e"
                if valued_letter and not value:
                    next(rest, None)  # the value is the next argument
            else:
                operands.append(argument)
        if self.operands is not None and len(operands) > self.operands:
            return None
        return operands if first_is_path else operands[1:]

    def _split_short_options(self, letters: str) -> tuple[str, str, str]:
        """Split at the first letter that takes a value, as grep's `inA3` into `in`, `A` and `3`."""
        for index, letter in enumerate(letters):
            if letter in self.valued:
                return letters[:index], letter, letters[index + 1 :]
        return letters, "", ""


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
        valued="ABCem",
        pattern_first=True,
    ),
    "rg": Reader(
        "cFhHiIlnNoPqsSuUvwx",
        f"{_MATCHING} files glob type hidden no-ignore no-heading smart-case",
        valued="ABCegmMtT",
        pattern_first=True,
    ),
    "sort": Reader("bdfghMnrsuV", "reverse unique numeric-sort", "kt"),
    "uniq": Reader("cdiu", "count", operands=1),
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
    "branch": Reader("arv", "all list show-current remotes", operands=0),
    "tag": Reader("l", "list", operands=0),
    "remote": Reader("v", operands=0),
    "rev-parse": Reader("", "abbrev-ref short show-toplevel verify is-inside-work-tree"),
    "ls-files": Reader("cdmo", "cached modified others exclude-standard"),
    "merge-base": Reader(""),
    "grep": Reader("cEFhiIlnovw", _MATCHING, valued="ABCe", pattern_first=True),
}


def _find(arguments: Sequence[str]) -> list[str] | None:
    paths = []
    rest = iter(arguments)
    for argument in rest:
        if argument in _FIND_TESTS:
            next(rest, None)
        elif not argument.startswith("-"):
            paths.append(argument)
        elif argument not in _FIND_WORDS:
            return None
    return paths


def _sed(arguments: Sequence[str]) -> list[str] | None:
    """Accept only a script that prints lines by number. Any other can write files and run commands."""
    printing = len(arguments) > 1 and arguments[0] == "-n" and re.fullmatch(r"(\d+(,(\d+|\$))?p;?)+", arguments[1])
    return Reader("").paths(arguments[2:]) if printing else None


def _jq(arguments: Sequence[str]) -> list[str] | None:
    """Accept only a filter that neither loads files by itself nor prints the environment."""
    if any(re.search(r"(?<![\w.])(import|include|modulemeta|env|ENV)\b", each) for each in arguments):
        return None
    return Reader("cenrsS", "raw-output compact-output", pattern_first=True).paths(arguments)


def _git(arguments: Sequence[str]) -> list[str] | None:
    if arguments[:1] == ["--no-pager"]:
        arguments = arguments[1:]
    if arguments and arguments[0] in _GIT_LISTINGS:
        return _GIT_LISTINGS[arguments[0]].paths(arguments[1:])
    return None if why_not_read_only(arguments) else [word for word in arguments[1:] if not word.startswith("-")]


_CUSTOM_READERS: dict[str, Callable[[Sequence[str]], list[str] | None]] = {
    "find": _find,
    "sed": _sed,
    "jq": _jq,
    "git": _git,
    "echo": lambda _: [],
    "true": lambda _: [],
    "false": lambda _: [],
    "printf": lambda arguments: None if not arguments or re.search(r"^-|%[^a-z]*n", arguments[0]) else [],
}

READER_NAMES = (*_CUSTOM_READERS, *_READERS)


def paths_read(words: Sequence[str]) -> list[str] | None:
    """Return the paths that the command may read, or None if it may do more than read."""
    name, *arguments = words
    if name in _CUSTOM_READERS:
        return _CUSTOM_READERS[name](arguments)
    return _READERS[name].paths(arguments) if name in _READERS else None


def is_reader(name: str) -> bool:
    """Tell whether the program only reads, provided that its options are harmless."""
    return name in _CUSTOM_READERS or name in _READERS

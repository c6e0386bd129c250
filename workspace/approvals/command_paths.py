"""The files that a command would read or change, as far as its words tell. A script or a variable hides them."""

from __future__ import annotations

import fnmatch
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from paneldeck.panels.sources.files import ignores
from paneldeck.workspace.approvals.read_only_commands import is_reader
from paneldeck.workspace.approvals.shell_analysis import Words
from paneldeck.workspace.approvals.subcommands import Parts, paths_in, unwrapped

_NAMES_ONLY = "ls stat find du tree echo printf basename dirname realpath which true"
_OTHER_READERS = "less more awk base64 xxd od hexdump strings bat cp egrep fgrep dd"
_WRITERS = ("tee", "rm", "mv", "touch", "truncate")
_NO_CONTENT = re.compile(r"--(stat|numstat|shortstat|name-\w+|no-patch)|-s")
_MOST_FOLDERS, _LISTING_SECONDS = 50_000, 10


def plainly(words: Words) -> Words:
    """Without the program's folder, and without git's options before its verb."""
    words = (os.path.basename(words[0]), *words[1:])
    while words[0] == "git" and words[1:] and words[1].startswith("-"):
        words = ("git", *words[3 if words[1] in ("-C", "-c") else 2 :])
    return words


def changed_by(parts: Parts, root: Path) -> Iterator[Path]:
    names = list(parts.outputs)
    for name, *rest in parts.commands:
        if name in _WRITERS or (name == "sed" and any(word.startswith("-i") for word in rest)):
            names += _operands(rest)
        elif name == "cp":
            names += rest[-1:]
    return (path for name in names if name != "/dev/null" for path in paths_in(name, parts.folders(root)))


def moved_by(parts: Parts, root: Path) -> Iterator[Path]:
    for name, *rest in parts.commands:
        if name == "mv":
            yield from _places(_operands(rest)[:-1], parts.folders(root))


def read_by(parts: Parts, root: Path) -> Iterator[Path]:
    folders = parts.folders(root)
    yield from (path for name in parts.inputs for path in paths_in(name, folders))
    for name, *rest in map(plainly, parts.commands):
        if name == "git" and _git_prints(rest):
            yield from (path for word in rest for path in paths_in(word, folders))
            starts = _places(_operands(rest)[2 if rest[0] == "grep" else 1 :], folders)
            yield from _below(starts or [ignores.top_of(root) or root], ["--cached"])
        elif name != "git" and _prints(name):
            yield from _places(rest, folders)
            yield from _recursed(name, rest, folders)
    if any(map(_feeds_a_reader, parts.commands)):
        yield from _fed(parts, folders)


def _operands(words: Sequence[str]) -> list[str]:
    return [word for word in words if not word.startswith("-")]


def _places(words: Sequence[str], folders: list[Path]) -> list[Path]:
    return [path for word in words for path in paths_in(word, folders) if os.path.lexists(path)]


def _prints(name: str) -> bool:
    return name not in _NAMES_ONLY.split() and (is_reader(name) or name in _OTHER_READERS.split())


def _git_prints(words: Sequence[str]) -> bool:
    if any(re.match(r"-[pLU]|--patch", word) for word in words):
        return words[0] in ("diff", "show", "log", "blame", "cat-file", "stash")
    summary = any(map(_NO_CONTENT.fullmatch, words))
    return bool(words) and (words[0] in ("grep", "blame", "cat-file") or (words[0] in ("diff", "show") and not summary))


def _recursed(name: str, words: Sequence[str], folders: list[Path]) -> Iterator[Path]:
    recursive = any(re.fullmatch(r"-\w*[rR]\w*|--recursive", word) for word in words)
    if name == "diff" or (name == "cp" and (recursive or "-a" in words)):
        yield from _below(_places(_operands(words), folders))
    elif name == "rg" or (name.endswith("grep") and recursive):
        heeds_git = name == "rg" and not any(re.match(r"-\w*u|--no-ignore|-g|--glob", word) for word in words)
        yield from _below(
            _places(_operands(words)[1:], folders) or folders, ["--cached", "--others"] if heeds_git else []
        )


def _feeds_a_reader(words: Words) -> bool:
    if words[0] == "xargs":
        return _prints(unwrapped(words, any_wrapper=True)[0])
    return words[0] == "find" and any(
        word.startswith("-exec") and _prints(run) for word, run in itertools.pairwise(words)
    )


def _fed(parts: Parts, folders: list[Path]) -> Iterator[Path]:
    """What a `find` would pass on, by its folders and names. From any other source, it may be any file."""
    finds = [words[1:] for words in parts.commands if words[0] == "find"]
    for words in finds or [()]:
        names = [name.lower() for test, name in itertools.pairwise(words) if test in ("-name", "-iname")]
        names = names if names and not {"!", "-not", "-prune"} & set(words) else ["*"]
        starts = _places(list(itertools.takewhile(lambda word: word[:1] not in "-(!", words)), folders)
        yield from (
            path for path in _below(starts or folders) if any(fnmatch.fnmatch(path.name.lower(), n) for n in names)
        )


def _below(starts: Sequence[Path], listed: Sequence[str] = ()) -> Iterator[Path]:
    """The files that `git ls-files` gives with those options, or without any all of them, the shallowest first."""
    for start in filter(os.path.isdir, starts):
        if listed and (names := ignores.ls_files(start, listed, _LISTING_SECONDS)) is not None:
            yield from (start / name for name in names)
            continue
        waiting = [start]
        for folder in itertools.islice(waiting, _MOST_FOLDERS):
            _, inner, files = next(os.walk(folder), ("", [], []))
            waiting += [folder / name for name in inner if name != ".git" and not os.path.islink(folder / name)]
            yield from (folder / name for name in files)

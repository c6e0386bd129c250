"""Finds the files that a command would read or change, as far as its words tell. A script or a variable hides them.

`start` is the folder in which the command starts.
"""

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

_NAMES_ONLY = "ls stat find du tree echo printf basename dirname realpath which true"  # they print no file's content
_OTHER_READERS = "less more awk base64 xxd od hexdump strings bat cp egrep fgrep dd"
_WRITERS = ("tee", "rm", "mv", "touch", "truncate")
_IN_PLACE = re.compile(r"-[Enrsuz]*i|--in-place")  # sed's option, also after other letters
_NO_CONTENT = re.compile(r"--(stat|numstat|shortstat|name-\w+|no-patch)|-s")  # git's options for a summary
_MAX_FOLDERS = 50_000  # that are walked below one starting folder
_LISTING_SECONDS = 10  # the timeout of `git ls-files`


def normalized(words: Words) -> Words:
    """Return the command without the program's folder, and without the options between `git` and its subcommand."""
    words = (os.path.basename(words[0]), *words[1:])
    while words[0] == "git" and words[1:] and words[1].startswith("-"):
        takes_value = words[1] in ("-C", "-c")
        rest = words[3:] if takes_value else words[2:]
        words = ("git", *rest)
    return words


def changed_by(parts: Parts, start: Path) -> Iterator[Path]:
    """Yield the files that the command would write, move or delete."""
    names = list(parts.outputs)
    for words in parts.commands:
        name, *rest = normalized(words)
        if name in _WRITERS or (name == "sed" and any(map(_IN_PLACE.match, rest))):
            names += _operands(rest)
        elif name == "cp":
            names += rest[-1:]
        names += git_outputs(words)
    return (path for name in names if name != "/dev/null" for path in paths_in(name, parts.folders(start)))


def git_outputs(words: Words) -> list[str]:
    """Return the files that a git command names with `--output`, which writes them as a redirection does."""
    if os.path.basename(words[0]) != "git":
        return []
    files = []
    for word, next_word in itertools.pairwise((*words, "")):
        option, equals, value = word.partition("=")
        if option == "--output":
            files.append(value if equals else next_word)
    return files


def moved_by(parts: Parts, start: Path) -> Iterator[Path]:
    """Yield the files and folders that the command would move away with `mv`."""
    for name, *rest in map(normalized, parts.commands):
        if name == "mv":
            yield from _existing_paths(_operands(rest)[:-1], parts.folders(start))


def read_by(parts: Parts, start: Path) -> Iterator[Path]:
    """Yield the files whose content the command would print or copy."""
    folders = parts.folders(start)
    yield from (path for name in parts.inputs for path in paths_in(name, folders))
    for name, *rest in map(normalized, parts.commands):
        if name == "git" and _git_prints_content(rest):
            yield from (path for word in rest for path in paths_in(word, folders))
            named = _existing_paths(_operands(rest)[2 if rest[0] == "grep" else 1 :], folders)
            yield from _files_below(named or [ignores.top_of(start) or start], ["--cached"])
        elif name != "git" and _prints_content(name):
            yield from _existing_paths(rest, folders)
            yield from _read_recursively(name, rest, folders)
    if any(map(_feeds_a_reader, parts.commands)):
        yield from _files_fed(parts, folders)


def _operands(words: Sequence[str]) -> list[str]:
    return [word for word in words if not word.startswith("-")]


def _existing_paths(words: Sequence[str], folders: list[Path]) -> list[Path]:
    return [path for word in words for path in paths_in(word, folders) if os.path.lexists(path)]


def _prints_content(name: str) -> bool:
    return name not in _NAMES_ONLY.split() and (is_reader(name) or name in _OTHER_READERS.split())


def _git_prints_content(arguments: Sequence[str]) -> bool:
    if not arguments:
        return False
    subcommand = arguments[0]
    if any(re.match(r"-[pLU]|--patch", word) for word in arguments):
        return subcommand in ("diff", "show", "log", "blame", "cat-file", "stash")
    if subcommand in ("diff", "show"):
        return not any(map(_NO_CONTENT.fullmatch, arguments))
    return subcommand in ("grep", "blame", "cat-file")


def _read_recursively(name: str, words: Sequence[str], folders: list[Path]) -> Iterator[Path]:
    recursive = any(re.fullmatch(r"-\w*[rR]\w*|--recursive", word) for word in words)
    if name == "diff" or (name == "cp" and (recursive or "-a" in words)):
        yield from _files_below(_existing_paths(_operands(words), folders))
    elif name == "rg" or (name.endswith("grep") and recursive):
        skips_ignored = name == "rg" and not any(re.match(r"-\w*u|--no-ignore|-g|--glob", word) for word in words)
        starts = _existing_paths(_operands(words)[1:], folders) or folders
        yield from _files_below(starts, ["--cached", "--others"] if skips_ignored else [])


def _feeds_a_reader(words: Words) -> bool:
    """Tell whether this is an `xargs` or a `find -exec` that passes files to a program that prints them."""
    if words[0] == "xargs":
        return _prints_content(unwrapped(words, any_wrapper=True)[0])
    return words[0] == "find" and any(
        word.startswith("-exec") and _prints_content(run) for word, run in itertools.pairwise(words)
    )


def _files_fed(parts: Parts, folders: list[Path]) -> Iterator[Path]:
    """Yield the files that a `find` would pass on, going by its folders and names. With no `find`, yield every file."""
    finds = [words[1:] for words in parts.commands if words[0] == "find"]
    for arguments in finds or [()]:
        globs = [name.lower() for test, name in itertools.pairwise(arguments) if test in ("-name", "-iname")]
        if not globs or {"!", "-not", "-prune"} & set(arguments):
            globs = ["*"]
        before_tests = list(itertools.takewhile(lambda word: word[:1] not in "-(!", arguments))
        for path in _files_below(_existing_paths(before_tests, folders) or folders):
            if any(fnmatch.fnmatch(path.name.lower(), glob) for glob in globs):
                yield path


def _files_below(starts: Sequence[Path], git_options: Sequence[str] = ()) -> Iterator[Path]:
    """Yield the files that `git ls-files` lists with those options. With no options or no listing, yield all files."""
    for start in filter(os.path.isdir, starts):
        names = ignores.ls_files(start, git_options, _LISTING_SECONDS) if git_options else None
        if names is None:
            yield from _walk(start)
        else:
            yield from (start / name for name in names)


def _walk(start: Path) -> Iterator[Path]:
    """Yield the files below a folder, the shallowest first. Skip `.git` and links to folders."""
    queue = [start]
    for folder in itertools.islice(queue, _MAX_FOLDERS):
        _, subfolders, files = next(os.walk(folder), ("", [], []))
        queue += [folder / name for name in subfolders if name != ".git" and not os.path.islink(folder / name)]
        yield from (folder / name for name in files)

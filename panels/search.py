"""A search of the project's text or file names, as a snapshot. It names all that it did not look through."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.output import GAP_CHARS, Output
from paneldeck.panels.base.text import plural, without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import NotText
from paneldeck.panels.sources.files.folders import Files
from paneldeck.panels.sources.files.globs import glob_matcher
from paneldeck.panels.sources.files.ignores import CLUTTER
from paneldeck.panels.sources.search import scanning
from paneldeck.panels.sources.search.patterns import Pattern
from paneldeck.panels.sources.search.prefilter import shortlist
from paneldeck.panels.sources.search.prefilter_pattern import loosened
from paneldeck.panels.sources.system.cancellation import in_background, stop_signal
from paneldeck.panels.world import World

MAX_MATCHES, MAX_SECONDS, MAX_CONTEXT, MAX_CHARS = 2_000, 20, 100, 900_000
_NAMED = 3  # of each kind of file that was passed over
_FILES_INLINE = 3  # a longer list is worked through over many steps, so it needs a panel that can outlast them
_NOT_A_NAME = re.compile(r"\d+\t|…$")
_IGNORED, _BINARY, _LINK, _UNREADABLE, _DENIED = _CAUSES = (
    *("ignored path", "binary file", "link", "unreadable file", "denied file"),
)


@dataclass(frozen=True)
class Search(Output):
    files: int = 0  # how many it names
    query: tuple[str, ...] = ()  # its pattern, and its other arguments as NAME=VALUE
    kind: str = field(default="search", init=False)

    @property
    def reference(self) -> tuple[str, ...]:
        return ("search", *self.query) if self.query else ()

    @property
    def question(self) -> str:
        return repr(self.reference) if self.query else ""

    def is_outdated_by(self, change: FileChange) -> bool:
        return change.is_quoted_in(self.content)

    def inline(self) -> str | None:
        return super().inline() if self.files <= _FILES_INLINE else None

    @property
    def gist(self) -> str:
        return f"({self.text.partition(chr(10))[0]})" if self.files > _FILES_INLINE else ""

    def left_out(self) -> slice:
        """Only the head is shown: the lines of a tail would seem to be in the file that the head named last."""
        room = max(0, self.chars - GAP_CHARS)
        return slice(self.text.rfind("\n", 0, room) + 1, len(self.text))

    def heading_at(self, offset: int) -> str:
        if not _NOT_A_NAME.match(self.text[offset : offset + 30].partition("\n")[0]):
            return ""
        names = (line for line in reversed(self.text[:offset].split("\n")[:-1]) if not _NOT_A_NAME.match(line))
        return next(names, "") + "\n"


@dataclass(frozen=True)
class Query:
    pattern: str  # without one, the files are listed
    start: Path
    glob: str = ""
    context: int = 0


class _Searcher:
    def __init__(self, world: World, query: Query) -> None:
        self._world, self._query, self._stop = world, query, stop_signal()
        self._folder = query.start if query.start.is_dir() else query.start.parent
        self._prefix = "" if self._folder == world.root else os.path.join(world.name(self._folder), "")
        self._deadline, self._glob = time.monotonic() + MAX_SECONDS, glob_matcher(query.glob)
        self._pattern = Pattern.of(world.secrets.mask(query.pattern)) if query.pattern else None
        self._rows: list[str] = []
        self._passed: dict[str, list[str]] = {cause: [] for cause in _CAUSES}
        self._matches = self._files = self._chars = 0
        self._cut = ""

    def run(self) -> tuple[str, int]:
        start, folders = self._query.start, self._world.folders
        if start != self._folder:
            self._look_through([start.name], named=True)
            return self._written([]), self._files
        listing = in_background(partial(folders.files, start), self._stop)
        ignored = folders.ignored_below(start, fresh=False)
        if ignored is None:
            ignored = listing.result().ignored or []
        names = shortlist(start, loosened(self._pattern) if self._pattern else None, listing, ignored)
        self._look_through([name for name in filter(self._wanted, names) if not self._denied(name)])
        files = listing.result()
        if self._world.denies:  # all are counted, whether they match or not, or the count would tell what they hold
            self._passed[_DENIED] = [self._prefix + n for n in files.names() if self._denied(n) and self._wanted(n)]
        if files.ignored is not None:
            ignored = files.ignored
        elif not self._matches:
            ignored = folders.ignored_below(start, fresh=True) or []
        self._passed[_IGNORED] = [self._prefix + name for name in ignored if name[-1] == "/" or self._wanted(name)]
        return self._written([] if self._matches else self._hints(files)), self._files

    def _denied(self, name: str) -> bool:
        return bool(self._world.denied(self._folder / name))

    def _wanted(self, name: str) -> bool:
        return self._glob(name, self._prefix + name)

    def _left_out(self) -> str:
        """They are named only where nothing was found, since one of them is then likely to be what is sought."""
        told = []
        for cause, names in self._passed.items():
            if cause == _IGNORED:  # a file is worth naming only if the glob asks for it, and a cache last of all
                telling = [name for name in names if name[-1] == "/" or self._query.glob]
                telling.sort(key=lambda name: (name[-1] == "/", name[0] == "." or Path(name).name in CLUTTER))
            else:
                telling = names
            shown = ", ".join(telling[:_NAMED]) if not self._matches or cause == _UNREADABLE else ""
            more = ", …" if len(names) > len(telling[:_NAMED]) else ""
            told += [plural(len(names), cause) + (f" ({shown}{more})" if shown else "")] if names else []
        which = "an ignored one or a link" if self._passed[_DENIED] else "one"
        remedy = f" Give {which} as path to look in it." if self._passed[_IGNORED] or self._passed[_LINK] else ""
        return f"Left out: {', '.join(told)}.{remedy}" if told else ""

    def _look_through(self, names: list[str], named: bool = False) -> None:
        if self._pattern is None:
            shown = [name for name in names[: MAX_MATCHES * 2] if os.path.lexists(self._folder / name)]
            self._matches = self._files = len(shown) + len(names[MAX_MATCHES * 2 :])
            self._rows = [self._prefix + name for name in shown[:MAX_MATCHES]]
            if self._matches > MAX_MATCHES:
                self._cut = f"only the first {MAX_MATCHES:,} are listed"
            return
        huge = []  # they come last, so that a limit strikes them and not the source
        for name in names:
            path = os.path.join(self._folder, name)
            if os.path.islink(path):
                self._passed[_LINK].append(self._prefix + name)
            elif (stamp := disk.stamp(path)) and stamp.size > scanning.BLOCK_BYTES:
                huge.append(name)
            elif not self._read(name, self._pattern, named):
                return
        all(self._read(name, self._pattern, named) for name in huge)

    def _read(self, inside: str, pattern: Pattern, named: bool) -> bool:
        """Gives whether the search may go on."""
        path, name, last = self._folder / inside, self._prefix + inside, 0
        mask = partial(self._world.secrets.mask, source=path)
        try:
            for block in scanning.scan(path, name, pattern, self._query.context, mask):
                for line in block:
                    if (line.hit and self._matches == MAX_MATCHES) or self._chars > MAX_CHARS:
                        self._cut = f"stopped at the limit, in {name}"
                        return False
                    apart = ["…"] if self._query.context and line.number > last + 1 else []
                    self._rows += [*(apart if last else [name]), f"{line.number}\t{line.text}"]
                    self._files, self._matches = self._files + (not last), self._matches + line.hit
                    self._chars, last = self._chars + len(line.text), line.number
                if self._stop.is_set() or time.monotonic() > self._deadline:
                    why = "interrupted" if self._stop.is_set() else f"stopped after {MAX_SECONDS} s"
                    self._cut = f"{why}, in {name}"
                    return False
        except TimeoutError:
            raise Problem(f"The pattern takes too long on {name}. Simplify it.") from None
        except disk.Missing:
            pass  # git still lists a deleted file
        except Problem as problem:
            if named:
                raise Problem(f"{problem} It was not searched; a command such as grep -a may do.") from None
            self._passed[_BINARY if isinstance(problem, NotText) else _UNREADABLE].append(name)
        return True

    def _hints(self, files: Files) -> list[str]:
        """Why nothing was found, where the cause may lie in how it was asked."""
        query, pattern = self._query, self._pattern
        if pattern and query.glob and not any(map(self._wanted, files.names())):
            return ["No file matches the glob."]
        if pattern and not pattern.fault and (signs := re.findall(r"\\\||(?<!\\)\w[(\[]", pattern.text)):
            return [
                "In a regex | means or, and \\| a bar."
                if "\\|" in signs
                else "In a regex, escape ( and [ to find them."
            ]
        return []

    def _written(self, hints: list[str]) -> str:
        total = plural(self._matches, "matching line" if self._pattern else "file")
        if self._pattern and self._files > 1:
            total += f" in {self._files:,} files"
        notes = [f"{total}; {self._cut}, so narrow the search" if self._cut else total, *hints]
        if self._pattern and self._pattern.fault:
            notes.append(f"The pattern is no regex ({self._pattern.fault}), so it was taken as plain text.")
        return without_surrogates("\n".join([*notes, *filter(None, [self._left_out()]), *self._rows]))


def search(world: World, query: Query) -> Search:
    if not 0 <= query.context <= MAX_CONTEXT:
        raise Problem(f"context must be from 0 to {MAX_CONTEXT}. For more, open the file.")
    where = "" if query.start == world.root else f"in {world.name(query.start)}"
    world.secrets.look_in(query.start)
    text, files = _Searcher(world, query).run()
    title = " ".join(filter(None, [query.pattern or ("" if query.glob else "all files"), query.glob, where]))
    given = {"path": where.removeprefix("in "), "glob": query.glob, "context": query.context}
    asked = (query.pattern, *(f"{name}={value}" for name, value in given.items() if value))
    return Search(without_surrogates(title), text, world.size_limits.output_chars, files, asked)

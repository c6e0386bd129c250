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
from paneldeck.panels.sources.documents import notebook, views
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import NotText
from paneldeck.panels.sources.files.folders import Files
from paneldeck.panels.sources.files.globs import glob_matcher
from paneldeck.panels.sources.files.ignores import CLUTTER
from paneldeck.panels.sources.search import scanning
from paneldeck.panels.sources.search.patterns import Pattern
from paneldeck.panels.sources.search.prefilter import files_that_may_match
from paneldeck.panels.sources.search.prefilter_pattern import loosened
from paneldeck.panels.sources.system.cancellation import in_background, stop_signal
from paneldeck.panels.world import World

MAX_MATCHES = 2_000
MAX_SECONDS = 20
MAX_CONTEXT = 100  # lines on each side of a match
MAX_CHARS = 900_000  # in all the lines that are found
_MAX_NAMED = 3  # how many skipped files are named for each cause
_FILES_INLINE = 3  # a longer list is worked through over many steps, so it needs a panel that can outlast them
_NOT_A_NAME = re.compile(r"\d+\t|…$")

# The causes for which a path is skipped, as the result names them.
_IGNORED = "ignored path"
_BINARY = "binary file"
_LINK = "link"
_UNREADABLE = "unreadable file"
_DENIED = "denied file"
_PDF = "PDF"
_SHORTENED = "shortened notebook output"
_CAUSES = (_IGNORED, _BINARY, _LINK, _UNREADABLE, _DENIED, _PDF, _SHORTENED)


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
        first_line = self.text.partition("\n")[0]
        return f"({first_line})" if self.files > _FILES_INLINE else ""

    def left_out(self) -> slice:
        """Leave out all but the head: the lines of a tail would seem to be in the file that the head named last."""
        room = max(0, self.chars - GAP_CHARS)
        return slice(self.text.rfind("\n", 0, room) + 1, len(self.text))

    def heading_at(self, offset: int) -> str:
        """Return the name of the file whose lines go on at that offset, unless a name starts there."""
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
    """One run of a query, which collects the rows found and the paths skipped."""

    def __init__(self, world: World, query: Query) -> None:
        self._world = world
        self._query = query
        self._stop = stop_signal()
        self._folder = query.start if query.start.is_dir() else query.start.parent
        self._prefix = "" if self._folder == world.root else os.path.join(world.name(self._folder), "")
        self._deadline = time.monotonic() + MAX_SECONDS
        self._glob = glob_matcher(query.glob)
        self._pattern = Pattern.of(world.secrets.mask(query.pattern)) if query.pattern else None
        self._rows: list[str] = []
        self._skipped: dict[str, list[str]] = {cause: [] for cause in _CAUSES}
        self._match_count = 0
        self._file_count = 0
        self._char_count = 0
        self._cut_short = ""  # why the search ended early, if it did

    def run(self) -> tuple[str, int]:
        """Search, and return the text of the result and the number of files found."""
        start = self._query.start
        folders = self._world.folders
        if start != self._folder:
            self._look_through([start.name], named=True)
            return self._format_result([]), self._file_count
        listing = in_background(partial(folders.files, start), self._stop)
        ignored = folders.ignored_below(start, fresh=False)
        if ignored is None:
            ignored = listing.result().ignored or []
        names = files_that_may_match(start, loosened(self._pattern) if self._pattern else None, listing, ignored)
        # The prefilter reads bytes, which do not spell a notebook's or a PDF's text as it is shown.
        with_views = (name for name in listing.result().names() if name.lower().endswith(views.SUFFIXES))
        names = sorted({*names, *with_views})
        self._look_through([name for name in filter(self._wanted, names) if not self._denied(name)])
        files = listing.result()
        if self._world.denies:  # all are counted, whether they match or not, or the count would tell what they hold
            self._skipped[_DENIED] = [self._prefix + n for n in files.names() if self._denied(n) and self._wanted(n)]
        if files.ignored is not None:
            ignored = files.ignored
        elif not self._match_count:
            ignored = folders.ignored_below(start, fresh=True) or []
        self._skipped[_IGNORED] = [self._prefix + name for name in ignored if name[-1] == "/" or self._wanted(name)]
        return self._format_result([] if self._match_count else self._hints(files)), self._file_count

    def _denied(self, name: str) -> bool:
        return bool(self._world.denied(self._folder / name))

    def _wanted(self, name: str) -> bool:
        return self._glob(name, self._prefix + name)

    def _describe_skipped(self) -> str:
        """Return a sentence that counts the skipped paths, or an empty string if there are none."""
        counts = [self._describe_cause(cause, names) for cause, names in self._skipped.items() if names]
        if not counts:
            return ""
        which = "an ignored one or a link" if self._skipped[_DENIED] else "one"
        remedy = f" Give {which} as path to look in it." if self._skipped[_IGNORED] or self._skipped[_LINK] else ""
        if self._skipped[_PDF]:
            remedy += " Give a PDF as path to search it."
        if self._skipped[_SHORTENED]:
            remedy += ' open_file with name="output N" shows cell N\'s.'
        return f"Left out: {', '.join(counts)}.{remedy}"

    def _describe_cause(self, cause: str, names: list[str]) -> str:
        """Count the paths that were skipped for one cause.

        A few are named if nothing was found, since one of them is then likely to be what is sought. Unreadable
        files are named in any case.
        """
        total = plural(len(names), cause)
        if self._match_count and cause != _UNREADABLE:
            return total
        worth_naming = names
        if cause == _IGNORED:  # a file is worth naming only if the glob asks for it, and a cache last of all
            worth_naming = [name for name in names if name[-1] == "/" or self._query.glob]
            worth_naming.sort(key=lambda name: (name[-1] == "/", name[0] == "." or Path(name).name in CLUTTER))
        shown = worth_naming[:_MAX_NAMED]
        if not shown:
            return total
        more = ", …" if len(names) > len(shown) else ""
        return f"{total} ({', '.join(shown)}{more})"

    def _list_files(self, names: list[str]) -> None:
        checked = MAX_MATCHES * 2  # any further names are counted without checking that they exist
        existing = [name for name in names[:checked] if os.path.lexists(self._folder / name)]
        self._file_count = len(existing) + len(names[checked:])
        self._match_count = self._file_count
        self._rows = [self._prefix + name for name in existing[:MAX_MATCHES]]
        if self._match_count > MAX_MATCHES:
            self._cut_short = f"only the first {MAX_MATCHES:,} are listed"

    def _look_through(self, names: list[str], named: bool = False) -> None:
        """Search those files, or list them if there is no pattern. `named` means that the query's path is the file."""
        if self._pattern is None:
            self._list_files(names)
            return
        huge = []  # they come last, so that a limit strikes them and not the source
        for name in names:
            path = os.path.join(self._folder, name)
            if os.path.islink(path):
                self._skipped[_LINK].append(self._prefix + name)
                continue
            stamp = disk.stamp(path)
            if stamp and stamp.size > scanning.BLOCK_BYTES:
                huge.append(name)
            elif not self._search_file(name, self._pattern, named):
                return
        for name in huge:
            if not self._search_file(name, self._pattern, named):
                return

    def _add_line(self, name: str, line: scanning.Line, previous: int) -> None:
        """Add one line of a file to the result. `previous` is the number of the last one added from it, or 0."""
        if not previous:
            self._rows.append(name)
            self._file_count += 1
        elif self._query.context and line.number > previous + 1:
            self._rows.append("…")
        self._rows.append(f"{line.number}\t{line.text}")
        self._char_count += len(line.text)
        if line.hit:
            self._match_count += 1

    def _view(self, path: Path, name: str) -> str:
        """Return a notebook or PDF as `open_file` shows it, so that line numbers agree. Otherwise return ""."""
        form = views.form_by_name(path)
        stamp = disk.stamp(path)
        if form == "text" or (form == "notebook" and stamp and stamp.size > views.max_bytes(form)):
            return ""  # a notebook that is too large to open can still be searched as JSON
        document = self._world.documents.read(path, name)
        if document.form == "notebook":
            self._skipped[_SHORTENED] += [f"{name} {output}" for output in notebook.shortened_in(document.text)]
        return document.decoded.text

    def _search_file(self, relative_name: str, pattern: Pattern, named: bool) -> bool:
        """Add one file's matches to the result. Return False if the search must stop."""
        path = self._folder / relative_name
        name = self._prefix + relative_name
        previous = 0
        mask = partial(self._world.secrets.mask, source=path)
        if not named and views.form_by_name(name) == "pdf":  # each can take seconds to read
            self._skipped[_PDF].append(name)
            return True
        try:
            for block in scanning.scan(path, name, pattern, self._query.context, mask, self._view(path, name)):
                for line in block:
                    if (line.hit and self._match_count == MAX_MATCHES) or self._char_count > MAX_CHARS:
                        self._cut_short = f"stopped at the limit, in {name}"
                        return False
                    self._add_line(name, line, previous)
                    previous = line.number
                if self._stop.is_set() or time.monotonic() > self._deadline:
                    why = "interrupted" if self._stop.is_set() else f"stopped after {MAX_SECONDS} s"
                    self._cut_short = f"{why}, in {name}"
                    return False
        except TimeoutError:
            raise Problem(f"The pattern takes too long on {name}. Simplify it.") from None
        except disk.Missing:
            pass  # git still lists a deleted file
        except Problem as problem:
            if named:
                raise Problem(f"{problem} It was not searched; a command such as grep -a may do.") from None
            self._skipped[_BINARY if isinstance(problem, NotText) else _UNREADABLE].append(name)
        return True

    def _hints(self, files: Files) -> list[str]:
        """Suggest why nothing was found, if the cause may lie in the glob or the pattern."""
        if self._pattern is None:
            return []
        if self._query.glob and not any(map(self._wanted, files.names())):
            return ["No file matches the glob."]
        if self._pattern.fault:
            return []
        suspects = re.findall(r"\\\||(?<!\\)\w[(\[]", self._pattern.text)
        if "\\|" in suspects:
            return ["In a regex | means or, and \\| a bar."]
        if suspects:
            return ["In a regex, escape ( and [ to find them."]
        return []

    def _describe_place(self) -> str:
        """Say where the search looked, and which other folders it could be given."""
        start = self._query.start
        root = self._world.root
        if start != root and start.is_relative_to(root):
            return f"Looked only in {self._world.name(start)}."
        reach = self._world.reach()
        others = [str(folder) for folder in reach.added if not folder.is_relative_to(start)]
        if reach.repository and not reach.repository.is_relative_to(start):
            others = [each for each in others if each != str(reach.repository)]
            others.insert(0, f"{os.path.relpath(reach.repository, root)} (the whole repository)")
        return f"Looked only in {start}." + (f" To look further, set path to {' or '.join(others)}." if others else "")

    def _format_result(self, hints: list[str]) -> str:
        total = plural(self._match_count, "matching line" if self._pattern else "file")
        if self._pattern and self._file_count > 1:
            total += f" in {self._file_count:,} files"
        notes = [f"{total}; {self._cut_short}, so narrow the search" if self._cut_short else total, *hints]
        if not self._match_count:
            notes.append(self._describe_place())
        if self._pattern and self._pattern.fault:
            notes.append(f"The pattern is not a valid regex ({self._pattern.fault}), so it was used as plain text.")
        if skipped := self._describe_skipped():
            notes.append(skipped)
        return without_surrogates("\n".join([*notes, *self._rows]))


def search(world: World, query: Query) -> Search:
    if not 0 <= query.context <= MAX_CONTEXT:
        raise Problem(f"context must be from 0 to {MAX_CONTEXT}. For more, open the file.")
    where = "" if query.start == world.root else f"in {world.name(query.start)}"
    world.secrets.learn_folder(query.start)
    text, files = _Searcher(world, query).run()
    subject = (query.pattern, query.glob) if query.pattern or query.glob else ("all files",)
    title = " ".join(filter(None, [*subject, where]))
    options = {"path": where.removeprefix("in "), "glob": query.glob, "context": query.context}
    asked = (query.pattern, *(f"{name}={value}" for name, value in options.items() if value))
    return Search(without_surrogates(title), text, world.size_limits.output_chars, files, asked)

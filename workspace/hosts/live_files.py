"""Turns a host's reads and edits into file panels, and keeps those panels current."""

from __future__ import annotations

import re
from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from paneldeck.panels import idle_lines
from paneldeck.panels.base import ranges
from paneldeck.panels.base.deck import Card
from paneldeck.panels.base.diffs import hunks
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.ranges import Range, Use
from paneldeck.panels.base.size_limits import SizeLimits
from paneldeck.panels.base.text import split_lines
from paneldeck.panels.file import File
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.workspace.engine import appending, frames, outdating, ranking
from paneldeck.workspace.engine.changes import Dealt, Draft, Marked
from paneldeck.workspace.engine.wire import Part
from paneldeck.workspace.hosts import file_matching
from paneldeck.workspace.hosts.files import Files
from paneldeck.workspace.hosts.tool_table import Edit, Read, Write
from paneldeck.workspace.store.journal import Journal

_NUMBERED_EVERY = 5  # lines, for a host that numbers them all
_ONLY_THE_FIRST = 10**9  # for a host that numbers none
FORGED_FRAME = re.compile(r"<\\*/?deck-", re.IGNORECASE)
_ESCAPED = "In that panel, a backslash was added after the < of each deck tag. The file does not have it."


def _numbering_interval(use: Read | Edit | Write) -> int:
    return _NUMBERED_EVERY if use.numbered else _ONLY_THE_FIRST


class LiveFiles:
    """Changes the file panels of one draft. Each method returns the parts that the model must be sent."""

    def __init__(self, draft: Draft, journal: Journal, files: Files) -> None:
        self._draft = draft
        self._journal = journal
        self._files = files
        self._size_limits = SizeLimits.within(draft.state.setup.limits.budget)
        self._unexplained: dict[str, list[Edit | Write]] = {}  # by file, the edits that are on disk and in no panel

    def expect(self, edit: Edit | Write) -> None:
        """Note an edit of the latest reply. All of them are on disk before the first one's result is seen here."""
        self._unexplained.setdefault(self._files.name(edit.path), []).append(edit)

    def read(self, read: Read, text: str, as_it_came: bool) -> list[Part] | None:
        """Show the lines of a read in the file's panel, which comes first. Return None if they are not the file's."""
        name = self._files.name(read.path)
        document = self._files.document(name)
        found = file_matching.lines_read(read, text, document) if document else None
        if document is None or found is None:
            return None
        span, remark = found
        panel = File.of(name, document, [span], _numbering_interval(read)).as_shown()
        if as_it_came:
            return [self._open(panel)]
        corrections = self._catch_up(name)
        idle = self._idle_part(name)
        shown = self._open(replace(panel, edited=idle.edited) if idle else panel, repeat=True)
        remarks = [frames.plain(remark)] if remark else []
        if FORGED_FRAME.search(panel.content):
            remarks.append(frames.note(_ESCAPED))
        return [*corrections, shown, *remarks, *self._bring_back(idle, document, [span])]

    def unmatched(self, read: Read) -> list[Part]:
        """Return the warning for a read of a file on disk that `read` could not follow."""
        name = self._files.name(read.path)
        document = self._files.document(name)
        if document is None or len(document.lines) < (read.start or 1):
            return []
        return [frames.note(f"That could not be matched with {name} on disk, which may have changed since.")]

    def text_of(self, read: Read) -> str | None:
        """Return what the read would have shown, had the host not answered it with a note."""
        document = self._files.document(self._files.name(read.path))
        if document is None:
            return None
        first = max(1, read.start or 1)
        lines = document.lines[first - 1 :][: read.limit]
        return "\n".join(f"{number}\t{line}" if read.numbered else line for number, line in enumerate(lines, first))

    def edited(self, edit: Edit | Write) -> tuple[Card | None, list[Part]]:
        """Record an edit in its file's panel. Return the card too, unless the file cannot be followed."""
        name = self._files.name(edit.path)
        key = f"file:{name}"
        before = self._draft.state.holding(key)
        edits = self._unexplained.get(name, [])
        parts = self._catch_up(name)
        document = self._files.document(name)
        if document is None:
            return None, [*parts, *self._outdate(FileChange(name), just_now=True)]
        is_newly_written = not before and any(isinstance(each, Write) for each in edits)
        if is_newly_written and document.text and not file_matching.explains(edits, (), (), document):
            parts.append(frames.note(f"{name} has changed on disk since that write. Read it again."))
        idle = self._idle_part(name)
        state = self._draft.state
        card = state.holding(key)
        places = file_matching.places_of(edit, document)
        if card and isinstance(card.panel, File):
            if before and isinstance(before.panel, File) and not parts:  # nothing else has changed what is shown
                changes = hunks(array("I", before.panel.marks), array("I", document.marks))
                places = places or [(hunk.new_start + 1, max(hunk.new_start + 1, hunk.new_end)) for hunk in changes]
            panel = card.panel.followed(document, places)
        else:
            panel = File.of(name, document, places, _numbering_interval(edit))
            card = self._card_for(panel)
        uses = [Use(place, state.step, state.turn, wrote=True) for place in ranges.within(places, panel.spans)]
        panel = panel.with_edit(uses, partial(ranking.is_recent, state=state))
        card = replace(card, panel=panel).used(state.step, state.turn).marked(changed=True, closing=False, gone=False)
        self._draft.add(Dealt(card))
        old_lines = split_lines("\n".join(old for old, _ in edit.replacements)) if isinstance(edit, Edit) else ()
        parts += self._outdate(FileChange(name, old_lines, document.lines), just_now=True)
        return card, [*parts, *self._bring_back(idle, document, places)]

    def refresh_all(self) -> list[Part]:
        return [part for card in self._draft.state.of_kind(File) for part in self._catch_up(card.panel.title)]

    def current(self, panel: File) -> File | None:
        """Return a closed file's panel as it is now, or None if the file cannot be followed."""
        document = self._files.document(panel.title)
        if document is None:
            return None
        later = panel.followed(document)
        whole = File.of(panel.title, document, (*later.idle, *later.spans), panel.every)
        return replace(whole, edited=panel.edited).as_shown()

    def _catch_up(self, name: str) -> list[Part]:
        """Bring an open file's panel up to date. The model is told of whatever its own edits do not explain."""
        edits = self._unexplained.pop(name, [])
        card = self._draft.state.holding(f"file:{name}")
        if card is None or not isinstance(card.panel, File) or card.standing.gone:
            return []
        old = card.panel
        document = self._files.document(name)
        if document is None:
            reason = "its file was deleted, or has changed and must be read again"
            standing = card.marked(closing=True, gone=True, outdated=True, pin=None, reason=reason).standing
            self._draft.add(Marked(card.id, standing))
            return [frames.note(f"{card.id} ({name}) is outdated: {reason}.")]
        if document.digest == old.digest:
            return []
        new = old.followed(document)
        if file_matching.explains(edits, old.lines, new.lines, document):
            self._draft.add(Dealt(replace(card, panel=new).marked(changed=True)))
            return []
        if sum(map(len, new.lines)) - sum(map(len, old.lines)) > self._size_limits.page_tokens:
            new = new.shrunk(self._size_limits.page_tokens)
        correction = appending.corrected(self._draft, card, new)
        return [*filter(None, [correction]), *self._outdate(FileChange(name, old.lines, new.lines), just_now=False)]

    def _outdate(self, change: FileChange, just_now: bool) -> list[Part]:
        note = outdating.mark_outdated(self._draft, change, just_now)
        return [note] if note else []

    def _last_card(self, key: str) -> Card | None:
        return self._draft.state.holding(key) or self._journal.card_for(key)

    def _card_for(self, panel: File) -> Card:
        """Return the file's open card or else a new one, under the id that the file has had before."""
        last = self._last_card(panel.key)
        id = last.id if last else f"P{self._draft.state.next_id}"
        return self._draft.state.cards.get(id) or Card(id, panel)

    def _open(self, panel: File, asked: bool = True, repeat: bool = False) -> Part:
        state = self._draft.state
        card = self._card_for(panel)
        if asked:
            panel = panel.asked_for(state.step, state.turn)
        return appending.opened(self._draft, replace(card, panel=panel), repeat=repeat)

    def _idle_part(self, name: str) -> File | None:
        key = f"file:{name}"
        return idle_lines.left_of(self._last_card(key), is_open=bool(self._draft.state.holding(key)))

    def _bring_back(self, left: File | None, document: Document, used: Sequence[Range]) -> list[Part]:
        card = self._draft.state.holding(left.key) if left else None
        if not (left and card and isinstance(card.panel, File)):
            return []
        panel = idle_lines.returning(left, card.panel, document, used, self._size_limits.returning_chars)
        return [frames.plain(idle_lines.announcement(panel)), self._open(panel, asked=False)] if panel else []

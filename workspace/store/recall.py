"""Searches everything that a session ever held. The index is temporary, and catches up when it is asked."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from paneldeck.panels.base.deck import CHAT, LOGS, SCRATCHPAD, SPINE, TODO
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.text import around, one_line
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal
from paneldeck.workspace.engine.changes import Added, Answered, Change, Dealt
from paneldeck.workspace.store.journal import Journal

MAX_HITS = 12  # that are listed
NO_HITS = "Nothing has all of those words. Try fewer."
MAX_QUERY = 500  # characters
_MAX_ROWS_RANKED = 300  # of the newest rows, and as many of those that SQLite ranks best
_MAX_LINES_RANKED = 200  # in one row
_MAX_PANELS_REMEMBERED = 21  # panels whose lines are remembered, so that only new ones are indexed
_TRIGRAM_CHARS = 3  # the index cannot find a shorter word
_TITLE_CHARS = 70
_SNIPPET_CHARS = 200
_USER_TITLE = "the user"
_MODEL_TITLE = "the model"
_SEARCHED_CHANGES = "+type IN ('Dealt', 'Added', 'Answered')"
_INDEX = "fts5(ref UNINDEXED, turn UNINDEXED, title, text, tokenize=trigram)"


@dataclass(frozen=True)
class Hit:
    """One result of a search."""

    reference: str  # what reopens it: a panel, a step or a turn
    title: str
    snippet: str
    undone: bool


def listed(hits: Sequence[Hit], open_ids: Container[str], reopen: str) -> list[str]:
    """Return the lines that list the best hits. `reopen` is the tool or command that shows one."""
    if not hits:
        return [NO_HITS]
    lines = [f"Best matches first, as they were at the time. {reopen} shows one whole:"]
    for hit in hits[:MAX_HITS]:
        mark = ""
        if hit.reference in open_ids:
            mark = " (open)"
        elif hit.undone:
            mark = " (undone)"
        lines.append(f"{hit.reference}{mark} {hit.title}: {hit.snippet}")
    if len(hits) > MAX_HITS:
        lines.append("There are more. Add words to narrow it.")
    return lines


class _Entry(NamedTuple):
    """The searchable text of one change, as a row of the index."""

    reference: str
    turn: int  # 0 for a panel, which belongs to no turn
    title: str
    text: str

    def hit(self, snippet: str, live_turns: set[int]) -> Hit:
        return Hit(self.reference, one_line(self.title, _TITLE_CHARS), snippet, undone=self.turn not in live_turns)


def _entry_for(change: Change) -> _Entry | None:
    """Return what can be searched in a change, or None if it has nothing or only repeats other changes."""
    if isinstance(change, Dealt):
        card = change.card
        panel = card.panel
        repeats = isinstance(panel, History) and panel.form != "summary"
        if not repeats and (not card.core or card.id in (LOGS, SCRATCHPAD, TODO, SPINE)):
            return _Entry(card.id, 0, f"{panel.kind} {panel.title}", panel.whole_text())
    if isinstance(change, Answered) and not change.result.quoting:
        text = "\n".join(part.text for part in change.result.parts if part.owner == CHAT)
        return _Entry(f"S{change.step}", change.turn, change.result.line, text)
    if isinstance(change, Added) and change.unit.speaker != "note":
        unit = change.unit
        if unit.reply is None:
            return _Entry(f"T{unit.turn}", unit.turn, _USER_TITLE, unit.parts[0].text)
        arguments = [call.arguments for call in unit.reply.calls if call.name != "recall"]
        reference = f"S{unit.step}" if unit.step else f"T{unit.turn}"
        return _Entry(reference, unit.turn, _MODEL_TITLE, "\n".join([unit.reply.shown, *arguments]))
    return None


def words_in(wanted: str) -> list[str]:
    """Split a query into words, without their quotes. Raise `Problem` if it is empty or too long."""
    words = [word.strip("\"'") or word for word in wanted.replace("\0", " ").split()]
    if not words or len(wanted) > MAX_QUERY:
        raise Problem(f"Add words to look for, of at most {MAX_QUERY} characters in all.")
    return words


def _comparable(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())


def scan(journal: Journal, words: list[str]) -> list[Hit] | None:
    """Search a session by reading it through once, which is quicker than indexing it.

    Return the things that hold every word or, failing that, those that hold some, the best first. Return None unless
    every word is somewhere in the session.
    """
    wanted = set(map(_comparable, words))
    live_turns = {0, *journal.turns()}
    stop = stop_signal()
    seen = {word for word in wanted if word in _comparable(journal.title)}
    found: dict[str, tuple[tuple[int, ...], Hit]] = {}  # for each reference, its best rank and hit
    for seq, change in journal.changes(_SEARCHED_CHANGES):
        if stop.is_set():
            raise Interrupted
        entry = _entry_for(change)
        if entry is None:
            continue
        is_message = entry.title in (_USER_TITLE, _MODEL_TITLE)
        searched = _comparable(entry.text if is_message else f"{entry.title}\n{entry.text}")
        if held := [word for word in wanted if word in searched]:
            seen.update(held)
            score, snippet = _best_line([word for word in words if _comparable(word) in held], entry.title, entry.text)
            rank = len(held), *score, seq
            if entry.reference not in found or rank > found[entry.reference][0]:
                found[entry.reference] = rank, entry.hit(snippet, live_turns)
    if seen != wanted:
        return None
    ranked = sorted(found.values(), key=lambda pair: pair[0], reverse=True)
    complete = [hit for rank, hit in ranked if rank[0] == len(wanted)]
    return complete or [hit for _, hit in ranked]


class Recall:
    """Searches one session repeatedly, through a temporary table of its text."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._indexed_seq = 0  # the last change that has been read into the table
        self._line_hashes: dict[str, set[bytes]] = {}  # of the panels that were indexed last
        self._has_index: bool | None = None  # None until the table exists

    def _create_table(self) -> bool:
        """Create the table, and tell whether it has an index. Trigrams need SQLite 3.34, built with FTS5."""
        try:
            self._journal.query(f"CREATE VIRTUAL TABLE temp.said USING {_INDEX}")
        except Problem:
            self._journal.query("CREATE TABLE temp.said (ref, turn, title, text)")
            return False
        return True

    def _catch_up(self) -> None:
        """Add the changes since the last search to the table."""
        if self._has_index is None:
            self._has_index = self._create_table()
        for seq, change in self._journal.changes(_SEARCHED_CHANGES, after=self._indexed_seq):
            self._indexed_seq = seq
            if entry := _entry_for(change):
                if isinstance(change, Dealt):  # a panel is stored again after each edit, so index only its new lines
                    entry = entry._replace(text=self._new_lines(entry.reference, entry.text))
                self._journal.query("INSERT INTO temp.said VALUES (?, ?, ?, ?)", *entry)
        self._journal.append([])  # ends the transaction that the inserts began

    def _new_lines(self, reference: str, text: str) -> str:
        """Return the lines that the panel's previous version did not have, and remember this version."""
        lines = {_line_hash(line): line for line in text.split("\n")}
        previous = self._line_hashes.pop(reference, set())
        self._line_hashes[reference] = set(lines)
        if len(self._line_hashes) > _MAX_PANELS_REMEMBERED:
            oldest = next(iter(self._line_hashes))
            del self._line_hashes[oldest]
        return "\n".join(line for line_hash, line in lines.items() if line_hash not in previous)

    def _matching_entries(self, words: list[str]) -> dict[int, _Entry]:
        """Return entries that hold every word, by row id: the newest, and those that the index ranks best."""
        indexed_words = [word for word in words if self._has_index and len(word) >= _TRIGRAM_CHARS]
        conditions = []
        values = []
        orders = ["rowid DESC"]
        if indexed_words:
            conditions.append("said MATCH ?")
            values.append(" ".join('"' + word.replace('"', '""') + '"' for word in indexed_words))
            orders.append("rank")
        for word in words:
            if word not in indexed_words:
                conditions.append("instr(lowered(title || ' ' || text), ?)")
                values.append(word.lower())
        where = " AND ".join(conditions)
        entries = {}
        for order in orders:
            sql = f"SELECT rowid, * FROM temp.said WHERE {where} ORDER BY {order} LIMIT {_MAX_ROWS_RANKED}"
            for row_id, *columns in self._journal.query(sql, *values):
                entries[row_id] = _Entry(*columns)
        return entries

    def search(self, wanted: str, before_step: int | None = None) -> list[Hit]:
        """Return the things that hold every word, in any case: the best first, then the newest.

        `before_step` is the step that asks, which is left out.
        """
        words = words_in(wanted)
        self._catch_up()
        scored = []
        for row_id, entry in self._matching_entries(words).items():
            score, snippet = _best_line(words, entry.title, entry.text)
            scored.append((score, row_id, entry, snippet))
        live_turns = {0, *self._journal.turns()}
        hits: dict[str, Hit] = {}
        for _, _, entry, snippet in sorted(scored, reverse=True):
            if entry.reference != f"S{before_step}":
                hits.setdefault(entry.reference, entry.hit(snippet, live_turns))
        return list(hits.values())


def _line_hash(line: str) -> bytes:
    """Hash a line without its number, which ends at the first tab."""
    without_number = line.split("\t", 1)[-1]
    return hashlib.blake2b(without_number.encode(), digest_size=6).digest()


def _best_line(words: list[str], title: str, text: str) -> tuple[tuple[int, ...], str]:
    """Return a score for how well the text holds the words, and a snippet of its best line.

    Words that are together and whole score higher than words that are scattered or parts of others.
    """
    lowered = [word.lower() for word in words]
    longest = max(lowered, key=len)
    phrase = " ".join(lowered)
    whole_words = [re.compile(rf"(?<!\w){re.escape(word)}(?!\w)") for word in lowered]
    definition = re.compile(rf"\b(?:def|class|func|fn|function|struct|type|const) +{re.escape(longest)}\b")

    def count_words(line: str) -> int:
        line = line.lower()
        return sum(word in line for word in lowered)

    def score(line: str) -> tuple[int, ...]:
        lower_line = line.lower()
        whole_count = sum(bool(pattern.search(lower_line)) for pattern in whole_words)
        return count_words(line), whole_count, phrase in lower_line, bool(definition.search(lower_line))

    lines = [line for line in text.split("\n") if longest in line.lower()]
    lines = sorted(lines, key=count_words, reverse=True)[:_MAX_LINES_RANKED]
    best = max(lines, key=score, default="")
    names_the_file = title.startswith("file ") and count_words(title) == len(lowered)
    total = *max(score(best), score(title)), names_the_file, min(len(lines), 5)
    snippet = around(best or text[:_SNIPPET_CHARS], best.lower().find(longest), _SNIPPET_CHARS)
    return total, one_line(snippet, _SNIPPET_CHARS + 2)  # with room for a mark at each cut

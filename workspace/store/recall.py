"""Searches everything that a session ever held. The index is temporary, and catches up when it is asked."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from dataclasses import dataclass

from paneldeck.panels.base.deck import CHAT, LOGS, SCRATCHPAD, SPINE, TODO
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.text import around, one_line
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal
from paneldeck.workspace.engine.changes import Added, Answered, Change, Dealt
from paneldeck.workspace.store.journal import Journal

MAX_QUERY, _MOST_RANKED, _LINES_RANKED = 500, 300, 200
_PERSON, _MODEL = "the person", "the model"
_INDEX = "fts5(ref UNINDEXED, turn UNINDEXED, title, text, tokenize=trigram)"


@dataclass(frozen=True)
class Hit:
    reference: str  # what reopens it: a panel, a step or a turn
    title: str
    snippet: str
    undone: bool


def _indexed(change: Change) -> tuple[str, int, str, str] | None:
    """The reference, turn, title and text. A panel belongs to no turn."""
    if isinstance(change, Dealt):
        card, panel = change.card, change.card.panel
        repeats = isinstance(panel, History) and panel.form != "summary"
        if not repeats and (not card.core or card.id in (LOGS, SCRATCHPAD, TODO, SPINE)):
            return card.id, 0, f"{panel.kind} {panel.title}", panel.whole_text()
    if isinstance(change, Answered) and not change.result.quoting:
        text = "\n".join(part.text for part in change.result.parts if part.owner == CHAT)
        return f"S{change.step}", change.turn, change.result.line, text
    if isinstance(change, Added) and (unit := change.unit).speaker != "note":
        if unit.reply is None:
            return f"T{unit.turn}", unit.turn, _PERSON, unit.parts[0].text
        text = "\n".join([unit.reply.text, *(call.arguments for call in unit.reply.calls if call.name != "recall")])
        return f"S{unit.step}" if unit.step else f"T{unit.turn}", unit.turn, _MODEL, text
    return None


def words_in(wanted: str) -> list[str]:
    words = [word.strip("\"'") or word for word in wanted.replace("\0", " ").split()]
    if not words or len(wanted) > MAX_QUERY:
        raise Problem(f"Give words to look for, of at most {MAX_QUERY} characters in all.")
    return words


def _comparable(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())


def scan(journal: Journal, words: list[str]) -> list[Hit] | None:
    """Reads a session through once, which is quicker than indexing it. None unless every word is somewhere in it.

    The hits are the things that hold the most words, the best first.
    """
    wanted, standing, stop = set(map(_comparable, words)), {0, *journal.turns()}, stop_signal()
    seen = {word for word in wanted if word in _comparable(journal.title)}
    found: dict[str, tuple[tuple[int, ...], Hit]] = {}
    for seq, change in journal.changes("+type IN ('Dealt', 'Added', 'Answered')"):
        if stop.is_set():
            raise Interrupted
        reference, turn, title, text = _indexed(change) or ("", 0, "", "")
        whole = _comparable(text if title in (_PERSON, _MODEL) else f"{title}\n{text}")
        if held := [word for word in wanted if word in whole]:
            seen.update(held)
            merit, snippet = _best_line([word for word in words if _comparable(word) in held], title, text)
            rank = len(held), *merit, seq
            if reference not in found or rank > found[reference][0]:
                found[reference] = rank, Hit(reference, one_line(title, 70), snippet, turn not in standing)
    best = sorted(found.values(), key=lambda pair: pair[0], reverse=True)
    complete = [hit for rank, hit in best if rank[0] == len(wanted)]
    return (complete or [hit for _, hit in best]) if seen == wanted else None


class Recall:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._upto = journal, 0
        self._known: dict[str, set[bytes]] = {}
        self._has_index: bool | None = None

    def _create(self) -> bool:
        """Gives whether the table has an index. Trigrams need SQLite 3.34, built with FTS5."""
        try:
            self._journal.query(f"CREATE VIRTUAL TABLE temp.said USING {_INDEX}")
        except Problem:
            self._journal.query("CREATE TABLE temp.said (ref, turn, title, text)")
            return False
        return True

    def _catch_up(self) -> None:
        query = self._journal.query
        if self._has_index is None:
            self._has_index = self._create()
        for seq, change in self._journal.changes("+type IN ('Dealt', 'Added', 'Answered')", after=self._upto):
            self._upto = seq
            if entry := _indexed(change):
                reference, turn, title, text = entry
                if isinstance(change, Dealt):  # a panel is dealt again after each edit: only its new lines are news
                    text = self._new_lines(reference, text)
                query("INSERT INTO temp.said VALUES (?, ?, ?, ?)", reference, turn, title, text)
        self._journal.append([])  # ends the transaction that the inserts began

    def _new_lines(self, reference: str, text: str) -> str:
        lines = {
            hashlib.blake2b(line.split("\t", 1)[-1].encode(), digest_size=6).digest(): line for line in text.split("\n")
        }
        known = self._known.pop(reference, set())
        self._known = dict([*list(self._known.items())[-20:], (reference, set(lines))])
        return "\n".join(line for mark, line in lines.items() if mark not in known)

    def search(self, wanted: str, before_step: int | None = None) -> list[Hit]:
        """The things that hold every word, in any case: the best first, then the newest. None is the asking step."""
        words = words_in(wanted)
        self._catch_up()
        long = " ".join('"' + word.replace('"', '""') + '"' for word in words if len(word) >= 3 and self._has_index)
        short = [word.lower() for word in words if len(word) < 3 or not self._has_index]
        conditions = (["said MATCH ?"] if long else []) + ["instr(lowered(title || ' ' || text), ?)"] * len(short)
        sql = f"SELECT rowid, * FROM temp.said WHERE {' AND '.join(conditions)} ORDER BY {{}} LIMIT {_MOST_RANKED}"
        orders = ["rowid DESC", "rank"] if long else ["rowid DESC"]
        rows = {
            row for order in orders for row in self._journal.query(sql.format(order), *filter(None, [long]), *short)
        }
        ranked = sorted(
            ((_best_line(words, row[3], row[4]), row) for row in rows), key=lambda pair: (pair[0][0], pair[1][0])
        )
        hits: dict[str, Hit] = {}
        standing = {0, *self._journal.turns()}
        for (_, snippet), (_, reference, turn, title, _) in reversed(ranked):
            if reference != f"S{before_step}":
                hits.setdefault(reference, Hit(reference, one_line(title, 70), snippet, turn not in standing))
        return list(hits.values())


def _best_line(words: list[str], title: str, text: str) -> tuple[tuple[int, ...], str]:
    """How well one line holds the words, and that line. Together and whole beats scattered or in part."""
    lowered = [word.lower() for word in words]
    longest, phrase = max(lowered, key=len), " ".join(lowered)
    whole = [re.compile(rf"(?<!\w){re.escape(word)}(?!\w)") for word in lowered]
    defining = re.compile(rf"\b(?:def|class|func|fn|function|struct|type|const) +{re.escape(longest)}\b")

    def merit(line: str) -> tuple[int, ...]:
        low = line.lower()
        together = sum(word in low for word in lowered)
        return together, sum(bool(each.search(low)) for each in whole), phrase in low, bool(defining.search(low))

    lines = [line for line in text.split("\n") if longest in line.lower()]
    lines = sorted(lines, key=lambda line: -sum(word in line.lower() for word in lowered))[:_LINES_RANKED]
    best = max(lines, key=merit, default="")
    about = sum(word in title.lower() for word in lowered) == len(lowered) and title.startswith("file ")
    snippet = around(best or text[:200], best.lower().find(longest), 200)
    return (*max(merit(best), merit(title)), about, min(len(lines), 5)), one_line(snippet, 202)

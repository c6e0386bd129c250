"""The choice of which lines of a log or diary to keep. It goes by words and structure, not by meaning."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# The scores. A higher one is kept first.
_OPEN = 5  # a task that is still to do
_SETTLED = 4  # a decision or a lesson
_FAILED = 3
_NOTABLE = 2  # a warning, a fix or a reason
_WORDS_BY_SCORE = {
    _OPEN: r"\[ \]|\b(todo|to-do|fixme|tbd|next steps?|follow[- ]up|open (task|question|item|issue)s?|action items?"
    r"|pending|blocked|blocker|unresolved|needs? to|still (need|open)|must|deadline|remember to|don.t forget"
    r"|waiting (on|for))\b|待办|未完成|下一步|需要|未完了|次は|要対応|할 일",
    _SETTLED: r"\b(decid\w+|decisions?|chose|chosen|opted|agreed|settled on|go(ing)? with|went with|instead|will use"
    r"|switch(ed|ing) (to|from)|rejected|ruled out|from now on|lessons?|learn(ed|t|ings?)|reali[sz]ed|insights?"
    r"|takeaways?|turn(s|ed) out|root cause|discovered|note to self|next time|never|always|gotcha|important|til)\b"
    r"|决定|決定|決め|教训|教訓|学到|学び|学んだ|重要|결정|교훈",
    _FAILED: r"\b(fail\w*|\w*errors?|\w*exception|traceback|fatal|critical|panic|crash\w*|broke\w*|bugs?|mistakes?"
    r"|wrong|outage|incident|regress\w+|timed out|denied|refused|revert\w*|roll(ed)? ?back|lost|corrupt\w*|killed"
    r"|(did|does|could|would) ?n.?t work|could ?n.?t|cannot|unable|segfault|assert\w*)\b|\bERR!"
    r"|(?-i:\b(GET|POST|PUT|PATCH|DELETE) \S+( HTTP/\S+)? 5\d\d\b)|失败|失敗|错误|錯誤|エラー|障害|실패|오류",
    _NOTABLE: r"\b(warn(ing)?|fix(ed)?|workaround|because|reason|caused by|expires?)\b",
}
_PATTERNS = [(score, re.compile(pattern, re.IGNORECASE)) for score, pattern in _WORDS_BY_SCORE.items()]
# Phrases such as "no errors", whose words must not score.
_ALL_CLEAR = re.compile(
    r"\b(no|0|zero|without|nothing)( new| known| open| further)? (errors?|fail\w+|warnings?|bugs?|incidents?|pending"
    r"|important|blockers?|regressions?|exceptions?|decisions?|crash\w*)( (or|and) \w+)?"
    r"|\b(errors?|fail\w+|warnings?|pending)\W?\s*[:=]\s*(0|none|null|false)\b|\bas always\b",
    re.IGNORECASE,
)
_HEADING = re.compile(r"(#{1,6})\s")
_TICKED = re.compile(r"\s*[-*+] \[[xX]\]")
_TIME = r"\d{4}-\d\d-\d\d|\d\d?:\d\d(:\d\d([.,]\d+)?)?"
_STARTS_AN_ENTRY = re.compile(rf"\s*([-*+•]|\d+[.)])\s|\W{{0,2}}({_TIME})|[A-Z]{{3,}}\b")
# What differs between repeats of one message: times, counts of attempts, pids, durations and list numbers.
_VARYING = re.compile(rf"{_TIME}|\b(attempt|retry|try|pid)\W*\d+(/\d+)?|\d+(\.\d+)? ?m?s\b|^\s*\d+[.)]", re.IGNORECASE)
_BULLET = re.compile(r"\s*([-*+•]|\d+[.)])\s")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_READ_CHARS = 4_000  # only this much of an entry is scored and compared
_WRAPPED_CHARS = 50  # a longer line that ends no sentence may have been wrapped
_MAX_PARENTS = 10
_LABEL_WORDS = 4  # a heading with no more words than this, its # included, is not kept for its own sake
_MAX_SIMILAR = 3  # how many failures or notable entries are kept that differ only in their numbers


@dataclass
class Entry:
    """Lines that stay or go together."""

    lines: list[int]  # as indexes into the input, like the next two fields
    headings: tuple[int, ...]  # those that it stands under; a heading counts itself
    parents: tuple[int, ...] = ()  # the first lines of the list items that it is nested in
    score: int = 0
    text: list[str] = field(default_factory=list)


def _score(text: str) -> int:
    """Return the highest score whose words are in the text, or 0. A ticked item is never an open task."""
    text = _ALL_CLEAR.sub("", text[:_READ_CHARS])
    ticked = _TICKED.match(text)
    for score, pattern in _PATTERNS:
        if ticked and score == _OPEN:
            continue
        if pattern.search(text):
            return score
    return 0


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_fence(line: str) -> bool:
    return line.lstrip().startswith(("```", "~~~"))


def _ends_with_colon(line: str) -> bool:
    return line.rstrip("*_ ").endswith(":")


def _continues(entry: Entry, line: str, after_blank: bool) -> bool:
    """Tell whether a line belongs to the entry before it: as a code block, detail, traceback or wrapped text."""
    if not line.strip() or _HEADING.match(line) or _STARTS_AN_ENTRY.match(line):
        return False
    if _is_fence(line):
        return True
    if after_blank:
        return False
    last = entry.text[-1].strip()
    in_traceback = any(text.startswith("Traceback") for text in entry.text[:3]) and _indent(entry.text[-1]) > 0
    wrapped = len(last) > _WRAPPED_CHARS and not last.endswith((".", "!", "?", "。")) and line[:1].islower()
    return _indent(line) > 0 or in_traceback or wrapped or line.startswith("Traceback")


def _heading_level(lines: Sequence[str], number: int) -> int:
    """Return the level of the Markdown heading on that line, or 0 if it is not one."""
    line = lines[number]
    if heading := _HEADING.match(line):
        return len(heading[1])
    next_line = lines[number + 1].strip() if number + 1 < len(lines) else ""
    if not line.strip() or not _UNDERLINE.fullmatch(next_line) or _STARTS_AN_ENTRY.match(line.lstrip("0123456789")):
        return 0
    return 1 if next_line.startswith("=") else 2


def entries_of(lines: Sequence[str]) -> list[Entry]:
    """Group the lines into entries. Blank lines outside a code block belong to none."""
    entries: list[Entry] = []
    headings: dict[int, int] = {}  # the level of each heading in force, by its line
    parents: list[int] = []  # the first lines of the entries that the next one may be nested in
    current: Entry | None = None
    in_fence = False
    for number, line in enumerate(lines):
        if current and (in_fence or _continues(current, line, after_blank=not lines[number - 1].strip())):
            current.lines.append(number)
            current.text.append(line)
        elif level := _heading_level(lines, number):
            headings = {earlier: its_level for earlier, its_level in headings.items() if its_level < level}
            headings[number] = level
            entries.append(Entry([number], tuple(headings), text=[line]))
            current = None
            parents = []
            continue
        elif line.strip():
            parents = [parent for parent in parents if _is_nested_in(lines[parent], line)]
            current = Entry([number], tuple(headings), tuple(parents), text=[line])
            entries.append(current)
            parents = [*parents[-_MAX_PARENTS:], number]
        if _is_fence(line):
            in_fence = not in_fence
    return entries


def _is_nested_in(earlier: str, line: str) -> bool:
    """Tell whether `line` is indented below `earlier`, or is an item of a list that it opens, as `Decisions:` does."""
    if _indent(earlier) < _indent(line):
        return True
    return _ends_with_colon(earlier) and not _BULLET.match(earlier) and bool(_BULLET.match(line))


def _score_with_inherited(entry: Entry, first_line_scores: dict[int, int]) -> int:
    """Return the highest score among the entry, its nearest heading and the items that it is nested in."""
    text = "\n".join(entry.text)
    if not re.search(r"\w", text):
        return 0
    inherited = [first_line_scores[line] for line in (*entry.headings[-1:], *entry.parents)]
    if _TICKED.match(text):
        inherited = [score for score in inherited if score != _OPEN]
    return max([_score(text), *inherited])


def _scored(lines: Sequence[str]) -> list[Entry]:
    """Return the entries that score above 0, with their scores set. A repeat scores nothing."""
    entries = entries_of(lines)
    first_line_scores = {entry.lines[0]: _score(entry.text[0]) for entry in entries}
    parents = {line for entry in entries for line in entry.parents}
    seen_gists: set[str] = set()
    shape_counts: Counter[str] = Counter()
    for entry in entries:
        first_line = entry.lines[0]
        text = "\n".join(entry.text)
        if first_line in entry.headings:
            entry.score = first_line_scores[first_line] if len(text.split()) > _LABEL_WORDS else 0
            continue
        if len(entry.text) == 1 and first_line in parents and _ends_with_colon(text):
            continue  # it only introduces, so it stays or goes with what it introduces
        entry.score = _score_with_inherited(entry, first_line_scores)
        gist = " ".join(_VARYING.sub("", text[:_READ_CHARS]).lower().split())
        shape = re.sub(r"\d+", "0", gist)
        shape_counts[shape] += 1
        if gist in seen_gists or (entry.score < _SETTLED and shape_counts[shape] > _MAX_SIMILAR):
            entry.score = 0
        seen_gists.add(gist)
    return [entry for entry in entries if entry.score]


def _lines_needed(entry: Entry, lines: Sequence[str]) -> set[int]:
    """Return the entry's own lines, with those of its headings and of the items that it is nested in."""
    underlines = (heading + 1 for heading in entry.headings if not _HEADING.match(lines[heading]))
    return {*entry.lines, *entry.headings, *entry.parents, *underlines}


def kept_lines(lines: Sequence[str], max_tokens: int | None, cost: Callable[[set[int]], int]) -> set[int]:
    """Return the indexes of the lines to keep. `cost` returns the tokens of a set of lines.

    Under `max_tokens`, higher scores are kept first, and among equal scores the later entries.
    """
    entries = sorted(_scored(lines), key=lambda entry: (-entry.score, -entry.lines[0]))
    if max_tokens is None:
        return {number for entry in entries for number in _lines_needed(entry, lines)}
    kept: set[int] = set()
    additions: list[set[int]] = []
    room = max_tokens
    for entry in entries:
        new = _lines_needed(entry, lines) - kept
        size = cost(new)
        if size <= room:
            room -= size
            kept |= new
            additions.append(new)
    while additions and cost(kept) > max_tokens:  # the whole can cost more than the sum of its parts
        kept -= additions.pop()
    return kept

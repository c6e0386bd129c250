"""What a process has printed, as bounded text. Binary bytes and progress bars never hide the text around them.

Both are taken out as they arrive, so that they cannot use up the room that is kept for text.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable

from paneldeck.panels.base.text import without_codes

HEAD_CHARS = 300_000  # kept from the start of the output
TAIL_CHARS = 600_000  # kept from its end
_MAX_LINE_CHARS = 1 << 16
_MARGIN = 4_000  # a secret cut in two is not recognised, so what lies next to a cut goes too
_JUNK = r"\x00-\x06\x0e-\x1a\x1c-\x1f\udc80-\udcff"
_ANY_JUNK = re.compile(f"[{_JUNK}]")
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_SHORT_JUNK_CHARS = 24  # a run up to this long is never called binary
# Junk with only scraps between. A dozen characters in a row, or a short line of their own, are text.
_JUNK_RUN = re.compile(rf"[{_JUNK}]++(?:(?![^{_JUNK}]{{0,8}}\n[ -~]{{3,}}\r?\n)[^{_JUNK}]{{1,11}}+[{_JUNK}]++)*+")
_BINARY_SIGN = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]|\x00\x00")  # a lone NUL separates names, as after `-print0`
_UTF16_TEXT = re.compile(r"(?:[\t\n\r -~]\x00){4,}+")
_BINARY = "[binary output]"
_REPEATED_BINARY = re.compile(rf"(?:{re.escape(_BINARY)}\s*){{2,}}")
_WORD = re.compile(r"[^\W\d_]{2,}")


def _without_binary(text: str) -> str:
    """Replace each run of binary bytes with a short note. ASCII that was encoded as UTF-16 is kept as text."""

    def replacement(run: re.Match[str]) -> str:
        if len(run[0]) > _SHORT_JUNK_CHARS and _BINARY_SIGN.search(run[0]):
            return _BINARY
        return _UNDECODED.sub("\ufffd", run[0]).replace("\0", "\n")

    if not _ANY_JUNK.search(text):
        return text
    text = _UTF16_TEXT.sub(lambda match: match[0][::2], text.removeprefix("\0"))
    return _JUNK_RUN.sub(replacement, text)


def _without_redraws(line: str) -> str:
    """Put each part between carriage returns on its own line. Drop a part that the next only draws again."""
    if "\r" not in line:
        return line
    kept: list[str] = []
    previous_words: list[str] = []
    for part in map(without_codes, line.split("\r")):
        if not part.strip():
            continue
        words = [match[0] for match in map(_WORD.search, part.split()) if match]
        redraws = previous_words[:1] == words[:1] and len(previous_words) <= len(words)
        if kept and (redraws or not previous_words):
            kept.pop()
        kept.append(part)
        previous_words = words
    return "\n".join(kept)


def _readable(text: str) -> str:
    text = _without_binary(text).replace("\r\n", "\n")
    if "\r" in text:
        text = "\n".join(map(_without_redraws, text.split("\n")))
    return without_codes(text)


class OutputBuffer:
    """The start and the end of a process's output.

    A position counts the characters printed so far, whether or not they are still kept. Text is settled once later
    output cannot change it.
    """

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._head = ""
        self._tail = ""
        self._open_line = ""  # the unfinished last line, as it came
        self._settled_chars = 0
        self._last_was_binary = False

    def add(self, chunk: bytes) -> str:
        """Add output, and return the text that it settles. An empty chunk marks the end."""
        text = self._open_line + self._decoder.decode(chunk, final=not chunk)
        cut = text.rfind("\n") + 1 if chunk else len(text)
        settled = _readable(text[:cut])
        self._open_line = text[cut:]
        if len(self._open_line) > _MAX_LINE_CHARS:
            settled += self._shorten_open_line()
        if settled.strip():
            repeats_note = self._last_was_binary and settled.strip() == _BINARY
            self._last_was_binary = settled.rstrip().endswith(_BINARY)
            if repeats_note:
                settled = ""
        room = HEAD_CHARS - len(self._head)
        self._head += settled[:room]
        self._tail = (self._tail + settled[room:])[-TAIL_CHARS:]
        self._settled_chars += len(settled)
        return settled

    def _shorten_open_line(self) -> str:
        """Settle an unfinished line that is too long, and return that text. A progress bar's last part stays open."""
        settled = ""
        drawn, carriage_return, rest = self._open_line.rpartition("\r")
        if carriage_return and len(rest) < _MAX_LINE_CHARS // 2:
            lines, newline, last = _readable(drawn).rpartition("\n")
            settled = lines + newline
            self._open_line = f"{last}\r{rest}"
        if len(self._open_line) > _MAX_LINE_CHARS:
            settled += _readable(self._open_line)
            self._open_line = ""
        return settled

    @property
    def unfinished(self) -> str:
        return _readable(self._open_line)

    @property
    def position(self) -> int:
        """The position of the end. An unfinished line that is being redrawn does not count."""
        if "\r" in self._open_line:
            return self._settled_chars
        return self._settled_chars + len(self.unfinished)

    def since(self, position: int, mask: Callable[[str], str]) -> str:
        """Return all that is kept from that position on, masked, with a note where text was dropped."""
        lost = self._settled_chars - len(self._head) - len(self._tail)
        rest = self._tail + self.unfinished
        if not lost:
            text = mask((self._head + rest)[position:])
        elif position >= len(self._head) + lost:
            text = mask(rest[position - len(self._head) - lost :])
        else:
            gap = f"[… about {lost + 2 * _MARGIN:,} characters were not kept; send output to a file to keep it all …]"
            text = f"{mask(self._head[position:])[:-_MARGIN]}\n{gap}\n{mask(rest)[_MARGIN:]}"
        return _REPEATED_BINARY.sub(_BINARY + "\n", text) if _BINARY in text else text

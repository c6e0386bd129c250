"""What a process has printed, as bounded text. Binary bytes and progress bars never hide the text around them.

Both are taken out as they arrive, so that they cannot use up the room that is kept for text.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable

from paneldeck.panels.base.text import without_codes

HEAD_CHARS, TAIL_CHARS = 300_000, 600_000
_LONGEST_LINE = 1 << 16
_MARGIN = 4_000  # a secret cut in two is not recognised, so what lies next to a cut goes too
_JUNK = r"\x00-\x06\x0e-\x1a\x1c-\x1f\udc80-\udcff"
_ANY_JUNK, _UNDECODED = re.compile(f"[{_JUNK}]"), re.compile(r"[\udc80-\udcff]")
# Junk with only scraps between. A dozen characters in a row, or a short line of their own, are text.
_JUNK_RUN = re.compile(rf"[{_JUNK}]++(?:(?![^{_JUNK}]{{0,8}}\n[ -~]{{3,}}\r?\n)[^{_JUNK}]{{1,11}}+[{_JUNK}]++)*+")
_NO_SEPARATOR = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]|\x00\x00")  # a lone NUL parts names, as after `-print0`
_WIDE_TEXT = re.compile(r"(?:[\t\n\r -~]\x00){4,}+")
_BINARY = "[binary output]"
_REPEATED = re.compile(rf"(?:{re.escape(_BINARY)}\s*){{2,}}")
_WORD = re.compile(r"[^\W\d_]{2,}")


def _without_binary(text: str) -> str:
    def spelt(run: re.Match[str]) -> str:
        if len(run[0]) > 24 and _NO_SEPARATOR.search(run[0]):
            return _BINARY
        return _UNDECODED.sub("\ufffd", run[0]).replace("\0", "\n")

    if not _ANY_JUNK.search(text):
        return text
    return _JUNK_RUN.sub(spelt, _WIDE_TEXT.sub(lambda wide: wide[0][::2], text.removeprefix("\0")))


def _states(line: str) -> list[str]:
    """The parts between carriage returns, but for each one that the next only draws again."""
    kept: list[str] = []
    before: list[str] = []
    for state in filter(str.strip, map(without_codes, line.split("\r"))):
        words = [match[0] for match in map(_WORD.search, state.split()) if match]
        if kept and (not before or (before[:1] == words[:1] and len(before) <= len(words))):
            kept.pop()
        kept.append(state)
        before = words
    return kept


def _readable(text: str) -> str:
    text = _without_binary(text).replace("\r\n", "\n")
    if "\r" in text:
        text = "\n".join("\n".join(_states(line)) if "\r" in line else line for line in text.split("\n"))
    return without_codes(text)


class OutputBuffer:
    """A position counts the characters printed so far, whether or not they are still kept."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._head = self._tail = self._open = ""  # `_open` is the unfinished line, as it came
        self._settled = 0
        self._last_was_binary = False

    def add(self, chunk: bytes) -> str:
        """Gives the text that is now settled. An empty chunk is the end."""
        text = self._open + self._decoder.decode(chunk, final=not chunk)
        cut = text.rfind("\n") + 1 if chunk else len(text)
        done, self._open = _readable(text[:cut]), text[cut:]
        if len(self._open) > _LONGEST_LINE:
            drawn, redrawn, rest = self._open.rpartition("\r")
            if redrawn and len(rest) < _LONGEST_LINE // 2:
                lines, newline, last = _readable(drawn).rpartition("\n")
                done, self._open = done + lines + newline, f"{last}\r{rest}"
            if len(self._open) > _LONGEST_LINE:
                done, self._open = done + _readable(self._open), ""
        if done.strip():
            repeated = self._last_was_binary and done.strip() == _BINARY
            self._last_was_binary = done.rstrip().endswith(_BINARY)
            done = "" if repeated else done
        room = HEAD_CHARS - len(self._head)
        self._head += done[:room]
        self._tail = (self._tail + done[room:])[-TAIL_CHARS:]
        self._settled += len(done)
        return done

    @property
    def unfinished(self) -> str:
        return _readable(self._open)

    @property
    def position(self) -> int:
        return self._settled + (0 if "\r" in self._open else len(self.unfinished))

    def since(self, position: int, mask: Callable[[str], str]) -> str:
        """All that is kept from that position on."""
        lost = self._settled - len(self._head) - len(self._tail)
        rest = self._tail + self.unfinished
        if not lost:
            text = mask((self._head + rest)[position:])
        elif position >= len(self._head) + lost:
            text = mask(rest[position - len(self._head) - lost :])
        else:
            gap = f"[… about {lost + 2 * _MARGIN:,} characters were not kept; send output to a file to keep it all …]"
            text = f"{mask(self._head[position:])[:-_MARGIN]}\n{gap}\n{mask(rest)[_MARGIN:]}"
        return _REPEATED.sub(_BINARY + "\n", text) if _BINARY in text else text

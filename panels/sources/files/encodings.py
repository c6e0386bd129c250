"""Decodes a file's bytes, and keeps their encoding so that an edit can be written in the same one."""

from __future__ import annotations

import re
from dataclasses import dataclass

from paneldeck.panels.base.errors import Problem

_ENCODING_CLUE = re.compile(rb"[\x80-\xff]|coding[:=]|charset=")


class NotText(Problem):
    """The file is binary, or cannot be decoded."""


@dataclass(frozen=True)
class Decoded:
    """A file's text, with the encoding and the byte order mark that it had."""

    text: str
    encoding: str = "utf-8"
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        """Encode text as the file is encoded. Bytes that belonged to no character go back as they came."""
        return text.encode(self.encoding, "surrogateescape")


def encoding_of(data: bytes, name: str) -> str:
    """Return the name of the data's codec. Raise `NotText` if the data is binary.

    Only what is not plain UTF-8 is left to chardet, which is slow to import.
    """
    if b"\0" not in data:
        if data.isascii() or data.decode(errors="ignore").encode() == data:
            return "utf-8"
        # Keep only the lines that hold a clue, or English code would outvote a Czech comment.
        data = b"\n".join(filter(_ENCODING_CLUE.search, data.split(b"\n")))
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, prefer_superset=True, compat_names=False)["encoding"]
    if not found:
        raise NotText(f"{name} is a binary file.")
    if found in ("utf-16", "utf-32"):  # those codecs would put a mark before each piece of an edit
        return f"{found}-le" if data[0] == 0xFF else f"{found}-be"
    return found.removesuffix("-sig")


def decode(data: bytes, name: str) -> Decoded:
    encoding = encoding_of(data, name)
    try:
        text = data.decode(encoding, "surrogateescape")
    except UnicodeDecodeError:
        raise NotText(f"{name} is a binary file, or damaged {encoding} text.") from None
    if text.startswith("\ufeff"):
        return Decoded(text[1:], encoding, bom=text[0].encode(encoding))
    return Decoded(text, encoding)

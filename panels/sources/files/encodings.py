"""Turns a file's bytes into text, and keeps how they spelt it, so that an edit can be spelt the same way."""

from __future__ import annotations

import re
from dataclasses import dataclass

from paneldeck.panels.base.errors import Problem

_TELLING = re.compile(rb"[\x80-\xff]|coding[:=]|charset=")


class NotText(Problem):
    pass


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str = "utf-8"
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        """Spells text as the file does. Bytes that belonged to no character go back as they came."""
        return text.encode(self.encoding, "surrogateescape")


def encoding_of(data: bytes, name: str) -> str:
    """Names the codec. Only what is not plain UTF-8 is left to chardet, which is slow to import."""
    if b"\0" not in data:
        if data.isascii() or data.decode(errors="ignore").encode() == data:
            return "utf-8"
        data = b"\n".join(filter(_TELLING.search, data.split(b"\n")))  # or English code outvotes a Czech comment
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    if not (found := chardet.detect(data, encoding_era=era, prefer_superset=True, compat_names=False)["encoding"]):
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
    return Decoded(text[1:], encoding, text[0].encode(encoding)) if text[:1] == "\ufeff" else Decoded(text, encoding)

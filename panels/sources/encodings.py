"""Works out how a file's bytes spell its text, so that an edit can be spelt the same way."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass

from paneldeck.panels.errors import Problem

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_LEGACY = ["cp932", "euc_jp", "gb18030", "big5", "cp949", "cp1251", "koi8_r", "cp1252", "cp1253"]
_DECLARED = re.compile(rb"(?:coding|charset)\s*[:=]\s*[\"']?([-\w]+)")
_KANA = re.compile("[\u3041-\u30ff]{2}")
_BINARY = re.compile(rb"[\x00-\x06\x0e-\x19\x1c-\x1f]")


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str = "utf-8"
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        """Bytes that belonged to no character go back as they came."""
        return text.encode(self.encoding, "surrogatepass" if self.encoding[:6] in _WIDE else "surrogateescape")


_WIDE = ("utf-16", "utf-32")


def decode(data: bytes, name: str) -> Decoded:
    bom, encoding = next(((bom, encoding) for bom, encoding in _BOMS if data.startswith(bom)), (b"", ""))
    encoding = encoding or _unmarked(data, name)
    try:
        errors = "surrogatepass" if encoding[:6] in _WIDE else "surrogateescape"
        return Decoded(data[len(bom) :].decode(encoding, errors), encoding, bom)
    except UnicodeDecodeError:
        raise Problem(f"{name} is a binary file, or damaged {encoding} text.") from None


def _reads_as(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except (UnicodeError, LookupError):
        return None


def _unmarked(data: bytes, name: str) -> str:
    sample = data[:8192]
    if b"\0" in sample:
        for encoding in ("utf-16-le", "utf-16-be"):
            text = _reads_as(data, encoding) or "\0"
            spaced = " " in text or "\n" in text or text.isascii()
            if (
                spaced
                and not _BINARY.search(text.encode())
                and text[:2000].translate({9: 32, 10: 32, 13: 32}).isprintable()
            ):
                return encoding
        if len(_BINARY.findall(sample)) > len(sample) // 50 or _reads_as(data, "utf-8") is None:  # not one stray NUL
            raise Problem(f"{name} is a binary file.")
    if _reads_as(data, "utf-8") is not None:
        return "utf-8"
    if len(_BINARY.findall(sample)) > len(sample) // 30:
        raise Problem(f"{name} is a binary file.")
    return _legacy(data)


def _legacy(data: bytes) -> str:
    declared = _DECLARED.search(data[:200])
    if declared and "utf" not in (named := declared[1].decode().lower()) and _reads_as(data, named):
        return named
    lenient = data.decode("utf-8", "replace")
    damaged = lenient.count("\ufffd")
    if len(lenient) - len(lenient.encode("ascii", "ignore")) >= 3 * damaged:
        return "utf-8"  # with a few stray bytes
    for encoding in ("cp932", "euc_jp"):
        if _KANA.search(_reads_as(data, encoding) or ""):
            return encoding
    # Western text has its accents one or two at a time; a detector misjudges that in short files.
    runs = re.findall(rb"[\x80-\xff]+", data[:200_000])
    if sum(len(run) for run in runs if len(run) > 2) * 4 <= sum(map(len, runs)) and _reads_as(data, "cp1252"):
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=_LEGACY).best()
    return best.encoding if best else "cp1252"

"""Text files as the model may see them: decoded, masked and split into lines. Never outdated, rarely reread."""

from __future__ import annotations

import hashlib
import threading
import zlib
from array import array
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from paneldeck.panels.base.text import split_lines, without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import Decoded, decode
from paneldeck.panels.sources.secrets.masking import Secrets

_CACHED_BYTES = 8_000_000


def digest_of(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@dataclass(frozen=True)
class Document:
    path: Path
    data: bytes
    decoded: Decoded
    lines: list[str]  # masked
    digest: str

    @cached_property
    def marks(self) -> bytes:
        return array("I", [zlib.crc32(line.encode()) for line in self.lines]).tobytes()

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines)


class Documents:
    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self._cache: dict[Path, tuple[disk.Stamp | None, int, Document]] = {}
        self._lock = threading.Lock()

    def read(self, path: Path, name: str) -> Document:
        with self._lock:
            now = disk.stamp(path)
            stamp, edition, document = self._cache.pop(path, (None, 0, None))
            if edition != self.secrets.edition:
                document = None
            if document is None or stamp is None or stamp != now:
                stamp = now if now and now.settled else None
                data = disk.read(path, name)
                if document is None or data != document.data:
                    document = self._document(path, name, data)
                    self._make_room(len(data))
            self._cache[path] = stamp, self.secrets.edition, document
            return document

    def _document(self, path: Path, name: str, data: bytes) -> Document:
        decoded = decode(data, name)
        masked = self.secrets.mask(decoded.text, path)
        digest = digest_of(data if masked == decoded.text else data + without_surrogates(masked).encode())
        return Document(path, data, decoded, split_lines(without_surrogates(masked)), digest)

    def _make_room(self, wanted: int) -> None:
        held = wanted + sum(len(document.data) for _, _, document in self._cache.values())
        while self._cache and (held > _CACHED_BYTES or len(self._cache) > 300):
            held -= len(self._cache.pop(next(iter(self._cache)))[2].data)

"""Serializes a change as bytes: MessagePack of its fields, compressed."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from paneldeck.panels.base.panel import Bulk, Panel
from paneldeck.panels.base.text import one_line
from paneldeck.panels.kinds import Placeholder, built_in_kinds, is_ours
from paneldeck.workspace.engine.changes import Change

DAMAGE = (msgspec.DecodeError, zlib.error, KeyError, IndexError, TypeError)  # what reading a damaged row raises
_SHORT_ROW_BYTES = 1_500
_CHANGES = {kind.__name__: kind for kind in Change.__subclasses__()}


def pack(value: object, bulks: dict[str, Bulk] | None = None) -> bytes:
    """Serialize a value. If `bulks` is passed, put each `Bulk` there and store only its digest in the row."""

    def as_stored(item: object) -> object:
        if isinstance(item, Placeholder):
            return item.fields
        if not isinstance(item, Bulk):
            raise NotImplementedError(f"a {type(item).__name__} cannot be stored")
        if bulks is None:
            return str(item)
        bulks[item.digest] = item
        return {"kept": item.digest}

    data = msgspec.msgpack.encode(value, enc_hook=as_stored)
    # A short row is not worth shrinking, and zlib's default tables take longer to clear than most rows to pack.
    level = zlib.Z_BEST_SPEED if len(data) > _SHORT_ROW_BYTES else zlib.Z_NO_COMPRESSION
    compressor = zlib.compressobj(level, wbits=13, memLevel=6)
    return compressor.compress(data) + compressor.flush()


def check(panel: object) -> None:
    """Raise an error unless what an extension returned is a panel that can be shown and stored."""
    if not isinstance(panel, Panel):
        raise TypeError(f"it returned a {type(panel).__name__}, not a panel")
    if not (isinstance(panel.title, str) and isinstance(panel.content, str)):
        raise TypeError("a panel's title and body must be strings")
    pack(panel)


def unpack(data: bytes) -> Any:
    """Read a row as plain fields, as a migration needs them."""
    return msgspec.msgpack.decode(zlib.decompress(data))


class Reader:
    """Reads rows as changes, knowing the built-in kinds of panel and those that it is given."""

    def __init__(self, kinds: Sequence[type[Panel]], kept: Callable[[str], str]) -> None:
        """Make a reader. `kept` returns the text of the `Kept` row with a given digest."""
        self._kinds = {kind.kind: kind for kind in (*kinds, *built_in_kinds())}
        self._read_kept = kept
        self._decoders: dict[str, msgspec.msgpack.Decoder[Change]] = {}
        self._bulks: weakref.WeakValueDictionary[str, Bulk] = weakref.WeakValueDictionary()

    def _decode_object(self, wanted: type, fields: Any) -> Panel | Bulk:
        """Build a panel or a `Bulk` for msgspec. A panel whose kind is missing or has changed becomes a placeholder."""
        if wanted is Bulk:
            return Bulk(fields) if isinstance(fields, str) else self._bulk(fields["kept"])
        kind = self._kinds.get(fields["kind"])
        if kind is None:
            return Placeholder(fields)
        if is_ours(kind):
            return msgspec.convert(fields, kind, dec_hook=self._decode_object)
        try:
            panel = msgspec.convert(fields, kind, dec_hook=self._decode_object)
            check(panel)
        except Exception as error:  # its package has changed since, and the journal is sound
            reason = one_line(f"{type(error).__name__}: {error}", 100)
            return Placeholder(fields, f"has changed ({reason})")
        return panel

    def _bulk(self, digest: str) -> Bulk:
        bulk = self._bulks.get(digest)
        if bulk is None:
            bulk = Bulk(self._read_kept(digest))
            self._bulks[digest] = bulk
        return bulk

    def read(self, name: str, data: bytes) -> Change:
        """Decode a row. `name` is the name of its change's class."""
        if name not in self._decoders:
            self._decoders[name] = msgspec.msgpack.Decoder(_CHANGES[name], dec_hook=self._decode_object)
        return self._decoders[name].decode(zlib.decompress(data))

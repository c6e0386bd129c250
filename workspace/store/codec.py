"""Spells a change as bytes: MessagePack of its fields, compressed."""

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

DAMAGE = (msgspec.DecodeError, zlib.error, KeyError, IndexError, TypeError)
_SHORT_ROW = 1_500
_CHANGES = {kind.__name__: kind for kind in Change.__subclasses__()}


def pack(value: object, bulks: dict[str, Bulk] | None = None) -> bytes:
    """Given `bulks`, it puts them there, and only their digests in the row."""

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
    packer = zlib.compressobj(int(len(data) > _SHORT_ROW), wbits=13, memLevel=6)
    return packer.compress(data) + packer.flush()


def check(panel: object) -> None:
    """Raises if what someone else's code has given cannot be shown and stored."""
    if not isinstance(panel, Panel):
        raise TypeError(f"it gave a {type(panel).__name__}, and no panel")
    if not (isinstance(panel.title, str) and isinstance(panel.content, str)):
        raise TypeError("a panel's title and body must be strings")
    pack(panel)


def unpack(data: bytes) -> Any:
    """Reads a row as plain fields, as a migration needs them."""
    return msgspec.msgpack.decode(zlib.decompress(data))


class Reader:
    """Reads rows as changes, knowing the built-in kinds of panel and those that it is given."""

    def __init__(self, kinds: Sequence[type[Panel]], kept: Callable[[str], str]) -> None:
        """`kept` gives the text of the `Kept` row with a digest."""
        self._kinds, self._kept = {kind.kind: kind for kind in (*kinds, *built_in_kinds())}, kept
        self._decoders: dict[str, msgspec.msgpack.Decoder[Change]] = {}
        self._bulks = weakref.WeakValueDictionary[str, Bulk]()

    def _custom(self, wanted: type, fields: Any) -> Panel | Bulk:
        if wanted is Bulk:
            return Bulk(fields) if isinstance(fields, str) else self._bulk(fields["kept"])
        if (kind := self._kinds.get(fields["kind"])) is None:
            return Placeholder(fields)
        if is_ours(kind):
            return msgspec.convert(fields, kind, dec_hook=self._custom)
        try:
            check(panel := msgspec.convert(fields, kind, dec_hook=self._custom))
        except Exception as error:  # its package has changed since, and the journal is sound
            return Placeholder(fields, f"has changed ({one_line(f'{type(error).__name__}: {error}', 100)})")
        return panel

    def _bulk(self, digest: str) -> Bulk:
        if (bulk := self._bulks.get(digest)) is None:
            bulk = self._bulks[digest] = Bulk(self._kept(digest))
        return bulk

    def read(self, name: str, data: bytes) -> Change:
        if name not in self._decoders:
            self._decoders[name] = msgspec.msgpack.Decoder(_CHANGES[name], dec_hook=self._custom)
        return self._decoders[name].decode(zlib.decompress(data))

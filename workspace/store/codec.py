"""Spells a change as bytes: MessagePack of its fields, compressed."""

from __future__ import annotations

import functools
import zlib
from typing import Any

import msgspec

from paneldeck.panels.kinds import panel_kinds
from paneldeck.workspace.context.changes import Change

_KINDS = {kind.__name__: kind for kind in Change.__subclasses__()}
DAMAGE = (msgspec.DecodeError, zlib.error, KeyError, IndexError, TypeError)


def _panel(_: type, fields: Any) -> Any:
    return msgspec.convert(fields, panel_kinds()[fields["kind"]])


@functools.cache
def _decoder(name: str) -> msgspec.msgpack.Decoder[Change]:
    return msgspec.msgpack.Decoder(_KINDS[name], dec_hook=_panel)


def encode(change: Change) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(change), 1)


def decode(name: str, data: bytes) -> Change:
    return _decoder(name).decode(zlib.decompress(data))

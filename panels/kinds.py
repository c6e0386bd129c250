"""Finds the class for a stored panel's kind."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Iterator

import paneldeck.panels
from paneldeck.panels.panel import Panel


def _family(parent: type[Panel]) -> Iterator[type[Panel]]:
    for child in parent.__subclasses__():
        yield child
        yield from _family(child)


@functools.cache
def panel_kinds() -> dict[str, type[Panel]]:
    for module in pkgutil.iter_modules(paneldeck.panels.__path__):
        importlib.import_module(f"paneldeck.panels.{module.name}")
    return {kind.kind: kind for kind in _family(Panel) if "kind" in vars(kind)}

"""The kinds of panel that paneldeck comes with, and what stands in for a stored one of any other kind."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any

import paneldeck.panels.base
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.size_limits import SizeLimits
from paneldeck.panels.world import World


class Placeholder(Panel):
    """A stored panel whose kind this session lacks. It shows the text, and is stored again exactly as it came."""

    def __init__(self, fields: dict[str, Any], why: str = "is not installed") -> None:
        self.fields = fields
        self.kind = fields["kind"]
        self.title = str(fields.get("title", self.kind))
        self._why = why
        text = "\n".join(_texts([value for name, value in fields.items() if name not in ("kind", "title")]))
        self._output = Output(self.title, text or self.title, SizeLimits.output_chars)

    @property
    def detail(self) -> str:
        return f"only its stored fields; this kind of panel {self._why}"

    @property
    def faults(self) -> tuple[str, ...]:
        return (f"This session holds a {self.kind!r} panel, a kind that {self._why}. Only its stored fields show.",)

    def body(self) -> str:
        return self._output.content

    def whole_text(self) -> str:
        return self._output.text

    def page(self, number: int, world: World) -> Panel:
        return self._output.page(number, world)


def _texts(value: object) -> Iterator[str]:
    """Yield every non-empty string in a JSON value."""
    if isinstance(value, str) and value:
        yield value
    elif isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            yield from _texts(item)


def is_ours(kind: type[Panel]) -> bool:
    return kind.__module__.startswith("paneldeck.")


def built_in_kinds() -> list[type[Panel]]:
    """Import the modules of `panels` and `panels.base`, and return the panel classes that set a `kind`."""
    packages = (paneldeck.panels, paneldeck.panels.base)
    names = (module.name for each in packages for module in pkgutil.iter_modules(each.__path__, f"{each.__name__}."))
    found = (each for name in names for each in vars(importlib.import_module(name)).values())
    panels = (each for each in found if isinstance(each, type) and issubclass(each, Panel))
    return [kind for kind in dict.fromkeys(panels) if "kind" in vars(kind)]

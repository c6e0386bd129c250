"""`@frozen` makes a frozen dataclass, at half the cost to a launch.

In Python 3.11, `dataclass` compiles each method by itself, and formats a signature for a class with no docstring.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    kind.__doc__ = kind.__doc__ or kind.__name__
    made: Any = dataclass(frozen=True, eq=False, repr=False)(kind)
    names = [each.name for each in fields(made)]
    parts = attrgetter("__class__", *names)
    made.__eq__ = lambda self, other: parts(self) == parts(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(parts(self))
    made.__repr__ = lambda self: f"{kind.__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
    return kind

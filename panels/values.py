"""`@frozen` makes a frozen dataclass, at half the cost to a launch, and `replace` copies one more quickly.

In Python 3.11, `dataclass` compiles each method by itself, and formats a signature for a class with no docstring.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

T = TypeVar("T")
_PLAIN: dict[type, dict[str, None]] = {}  # the fields of each class whose constructor only sets them


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    kind.__doc__ = kind.__doc__ or kind.__name__
    made: Any = dataclass(frozen=True, eq=False, repr=False)(kind)
    names = [each.name for each in fields(made)]
    parts = attrgetter("__class__", *names)
    made.__eq__ = lambda self, other: parts(self) == parts(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(parts(self))
    made.__repr__ = lambda self: f"{kind.__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
    if not hasattr(kind, "__post_init__") and all(each.init for each in fields(made)):
        _PLAIN[kind] = dict.fromkeys(names)
    return kind


def _replace(value: Any, /, **changes: Any) -> Any:
    """As `dataclasses.replace`. It is for the state, which a step copies dozens of times."""
    if (names := _PLAIN.get(type(value))) is None or not changes.keys() <= names.keys():
        return dataclasses.replace(value, **changes)
    new = object.__new__(type(value))
    vars(new).update({name: getattr(value, name) for name in names}, **changes)
    return new


if TYPE_CHECKING:  # mypy checks the fields only under this name
    from dataclasses import replace as replace
else:
    replace = _replace

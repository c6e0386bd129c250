"""`@frozen` makes a frozen dataclass, at half the cost to a launch, and `replace` copies one more quickly.

In Python 3.11, `dataclass` compiles each method by itself, and formats a signature for a class with no docstring.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, KeysView
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

T = TypeVar("T")
# For each class whose constructor only sets its fields: their names, and what gets their values.
_PLAIN: dict[type, tuple[KeysView[str], Callable[[Any], tuple[Any, ...]]]] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    kind.__doc__ = kind.__doc__ or kind.__name__
    made: Any = dataclass(frozen=True, eq=False, repr=False)(kind)
    names = [each.name for each in fields(made)]
    parts = attrgetter(*names, "__class__")
    made.__eq__ = lambda self, other: parts(self) == parts(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(parts(self))
    made.__repr__ = lambda self: f"{kind.__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
    if not hasattr(kind, "__post_init__") and all(each.init for each in fields(made)):
        _PLAIN[kind] = dict.fromkeys(names).keys(), parts
    return kind


def _replace(value: Any, /, **changes: Any) -> Any:
    """As `dataclasses.replace`. It is for the state, which a step copies dozens of times."""
    if (plain := _PLAIN.get(type(value))) is None or not changes.keys() <= plain[0]:
        return dataclasses.replace(value, **changes)
    (names, parts), new = plain, object.__new__(type(value))
    vars(new).update(zip(names, parts(value), strict=False), **changes)
    return new


if TYPE_CHECKING:  # mypy checks the fields only under this name
    from dataclasses import replace as replace
else:
    replace = _replace

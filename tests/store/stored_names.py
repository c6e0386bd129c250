"""Every name that a journal stores, as one line each, worked out from the classes."""

from msgspec import NODEFAULT, inspect

from paneldeck.panels.base.panel import Bulk
from paneldeck.panels.kinds import built_in_kinds
from paneldeck.workspace.engine.changes import Change


def _lines(path, info):
    """Yield a line for each stored value. A class inside a change is stored without its name, so only paths count."""
    if isinstance(info, inspect.DataclassType):
        for field in info.fields:
            optional = field.default is not NODEFAULT or field.default_factory is not NODEFAULT
            yield from _lines(f"{path}.{field.name}{'?' if optional else ''}", field.type)
    elif isinstance(info, inspect.UnionType):
        for member in info.types:
            yield from _lines(path, member)
    elif isinstance(info, inspect.LiteralType):
        yield from (f"{path}: {value!r}" for value in info.values)
    elif isinstance(info, inspect.TupleType):
        for number, item in enumerate(info.item_types):
            yield from _lines(f"{path}[{number}]", item)
    elif isinstance(info, inspect.CollectionType):
        yield from _lines(f"{path}[]", info.item_type)
    elif isinstance(info, inspect.DictType):
        yield from _lines(f"{path}{{}}", info.value_type)
    else:
        yield f"{path}: {_type_name(info)}"


def _type_name(info):
    if getattr(info, "cls", None) is Bulk:  # read from a string, or from the name of a `Kept` row
        return "str"
    return type(info).__name__.removesuffix("Type").replace("Custom", "panel").lower()


def stored_names():
    """`?` marks a field that a stored row may lack."""
    roots = [(kind.__name__, kind) for kind in Change.__subclasses__()]
    roots += sorted((f"<{kind.kind}>", kind) for kind in built_in_kinds())
    return [line for name, kind in roots for line in _lines(name, inspect.type_info(kind))]

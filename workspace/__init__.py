"""The running application. The names in `__all__` are the public Python API; everything else may change."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paneldeck.panels.errors import Problem
    from paneldeck.panels.panel import Panel
    from paneldeck.workspace.api import Workspace
    from paneldeck.workspace.context.request import Request
    from paneldeck.workspace.context.wire import Call, Reply
    from paneldeck.workspace.extensions.functions import effect
    from paneldeck.workspace.providers.model import Provider

__all__ = ["Call", "Panel", "Problem", "Provider", "Reply", "Request", "Workspace", "effect"]
_HOMES = {
    "Call": "context.wire",
    "Reply": "context.wire",
    "Panel": "extensions.functions",
    "effect": "extensions.functions",
}


def __getattr__(name: str) -> object:
    """Late, since the command line lives in this package too and must start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)

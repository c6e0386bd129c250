"""How a tool reaches a path: it gets permission, loads the folder's rules, and suggests names if it is missing."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path

from paneldeck.panels.base.deck import SYSTEM
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import LOOK_ALIKES, named, without_surrogates
from paneldeck.panels.sources.files.near_names import near_names
from paneldeck.panels.system import System
from paneldeck.panels.world import World
from paneldeck.tools.context import Context, Permission


def readable(context: Context, path: str) -> Path:
    """Resolve a path and get permission to read it. A rule against the path as typed, or as resolved, denies it."""
    real = context.world.resolve(path)
    if without_surrogates(str(real)) != str(real):
        raise Problem(f"The name of {without_surrogates(path)} is not valid UTF-8. Reach it with a command.")
    typed = os.path.normpath(os.path.join(context.world.root, path))
    if typed != str(real):
        if rule := context.world.denied(Path(typed)):
            raise Problem(f"Denied by {rule}. Nothing was done.")
    context.permit(Permission("read", str(real)))
    return real


def resolve_with_rules(context: Context, path: str) -> Path:
    """Resolve a file that is to be opened or changed, get permission to read it, and load its rules."""
    return with_its_rules(context, readable(context, path))


def with_its_rules(context: Context, real: Path) -> Path:
    """Add the rules for a path to the system prompt, mark the listings that name it as used, and return it."""
    system = context.deck.core(SYSTEM, System)
    updated = system.touching(real, context.world)
    if updated is not system:
        context.deck.change(SYSTEM, updated.refresh(context.world))
    context.deck.mark_listings_used(context.world.name(real))
    return real


def must_exist(world: World, real: Path, path: str, otherwise: str = "search with a glob lists files.") -> None:
    """Raise `Problem` if the path is missing. The message suggests similar names, or else says `otherwise`."""
    if os.path.exists(real):
        return
    near = [_describe_name(world.name(each)) for each in near_names(real, world.root, world.folders)]
    raise Problem(f"{path} does not exist" + (f". Did you mean {' or '.join(near)}?" if near else f"; {otherwise}"))


def _describe_name(name: str) -> str:
    """Return the name, and point out any characters in it that a model cannot see and may not be able to copy."""
    odd = [c for c in dict.fromkeys(name) if ord(c) in LOOK_ALIKES or unicodedata.category(c) in ("Mn", "Cf")]
    return f"{name} (which has {', '.join(map(named, odd))})" if odd else name

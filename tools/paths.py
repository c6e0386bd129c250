"""How a tool reaches a path: with leave to read it, with its folder's rules, and with near names if it is missing."""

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
    real = context.world.resolve(path)
    if without_surrogates(str(real)) != str(real):
        raise Problem(f"The name of {without_surrogates(path)} is not valid UTF-8. Reach it with a command.")
    typed = os.path.normpath(os.path.join(context.world.root, path))
    if typed != str(real) and (rule := context.world.denied(Path(typed))):
        raise Problem(f"Denied by {rule}. Nothing was done.")
    context.permit(Permission("read", str(real)))
    return real


def in_hand(context: Context, path: str) -> Path:
    """For a file that is opened or changed."""
    return with_its_rules(context, readable(context, path))


def with_its_rules(context: Context, real: Path) -> Path:
    system = context.deck.core(SYSTEM, System)
    if (ruled := system.touching(real, context.world)) is not system:
        context.deck.change(SYSTEM, ruled.refresh(context.world))
    context.deck.follow_lead(context.world.name(real))
    return real


def must_exist(world: World, real: Path, path: str, otherwise: str = "search with a glob lists files.") -> None:
    if os.path.exists(real):
        return
    near = [_offered(world.name(each)) for each in near_names(real, world.root, world.folders)]
    raise Problem(f"{path} does not exist" + (f". Did you mean {' or '.join(near)}?" if near else f"; {otherwise}"))


def _offered(name: str) -> str:
    """A model cannot see, and may not be able to copy, what sets such a name apart."""
    odd = [c for c in dict.fromkeys(name) if ord(c) in LOOK_ALIKES or unicodedata.category(c) in ("Mn", "Cf")]
    return f"{name} (which has {', '.join(map(named, odd))})" if odd else name

"""The tools for finding the way round a project: its git history and its tree."""

from __future__ import annotations

import shlex
from dataclasses import replace
from typing import Literal

from paneldeck.panels.base.deck import SYSTEM, TREE
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.descriptions import describe
from paneldeck.panels.git import Git
from paneldeck.panels.system import System
from paneldeck.panels.tree import Tree
from paneldeck.tools import paths
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import tool


@tool("git", "reads")
def git(context: Context, command: Literal["status", "diff", "log", "show", "blame"], args: str = "") -> Output:
    """Read from git, into a panel that stays current; a diff, for this turn. args as in a shell."""
    try:
        words = shlex.split(args)
    except ValueError as error:
        raise Problem(f"Cannot read args: {error}.") from None
    for word in words:  # `git diff` reads any two paths, in the repository or not
        if word.strip() and not word.startswith("-"):
            path = context.world.resolve(word)
            if path.exists():
                context.permit(Permission("read", str(path)))
    secrets = context.world.secrets
    secrets.learn_project(args)
    secrets.learn_git_history(f"git {args}")
    panel = Git.open(context.world, (command, *words))
    if any(secrets.mask(word) != word for word in words):  # to keep it current, they would have to be stored
        return Output(f"git {panel.title}", panel.text, panel.chars)
    return panel


@tool("tree", "reads")
def tree(
    context: Context, action: Literal["open", "close", "filter", "describe"], path: str = "", text: str = ""
) -> str:
    """Change the tree (P5): open or close a folder, filter by the glob in text, or give a path a lasting
    description."""
    world = context.world
    panel = context.deck.core(TREE, Tree)
    if action == "filter":
        panel = replace(panel, only=text or path)
    else:
        real = world.resolve(path or ".")
        if not real.is_relative_to(world.root):
            raise Problem(f"{path} is not in the project. open_file lists any folder.")
        paths.must_exist(world, real, path)
        if action == "describe":
            if context.deck.core(SYSTEM, System).read_only:
                raise Problem("This agent cannot change descriptions.")
            describe(world, world.name(real) + ("/" if real.is_dir() else ""), text)
        elif not real.is_dir():
            raise Problem(f"{path} is not a folder. open_file opens a file.")
        elif real != world.root:
            panel = panel.opening(world.name(real)) if action == "open" else panel.closing(world.name(real))
    context.deck.change(TREE, panel.refresh(world))
    return "Done."

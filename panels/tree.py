"""P5: the project's folders, as far as a fixed number of tokens allows. Ignored and denied files are left out."""

from __future__ import annotations

import os
from collections import deque
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from paneldeck.panels.base.panel import Panel, Rank
from paneldeck.panels.base.text import visible, without_surrogates
from paneldeck.panels.base.tokens import count, lines_within
from paneldeck.panels.descriptions import descriptions
from paneldeck.panels.sources.files.folders import Lister
from paneldeck.panels.sources.files.globs import glob_matcher
from paneldeck.panels.world import World

_UNASKED_ENTRIES, _UNASKED_ROWS = 25, 120  # a folder opens by itself only while it and the tree are small
_MAX_FOLDERS = 400

Row = tuple[str, str]  # a path, with a slash after a folder, and a remark


@dataclass(frozen=True)
class Tree(Panel):
    rows: tuple[Row, ...] = ()
    opened: tuple[str, ...] = ()
    closed: tuple[str, ...] = ()
    only: str = ""  # a glob that files must match
    removed: tuple[str, ...] = ()  # of the rows before these, those that are no longer on the disk
    kind: str = field(default="tree", init=False)
    verbatim = ("opened", "closed")
    title = "Tree"
    rank = Rank.TREE

    @property
    def detail(self) -> str:
        return f"only {self.only}" if self.only else ""

    def body(self) -> str:
        return "\n".join(map(_written, self.rows))

    def opening(self, folder: str) -> Tree:
        parts = folder.split("/")
        chain = ["/".join(parts[:depth]) + "/" for depth in range(1, len(parts) + 1)]
        opened = (*(name for name in self.opened if name not in chain), *chain)
        return replace(self, opened=opened, closed=tuple(name for name in self.closed if name not in chain))

    def closing(self, folder: str) -> Tree:
        opened = tuple(name for name in self.opened if not name.startswith(folder + "/"))
        return replace(self, opened=opened, closed=(*self.closed, folder + "/"))

    def refresh(self, world: World) -> Panel:
        remarks = descriptions(world)
        question = (self.opened, self.closed, self.only, world.size_limits.tree_tokens, remarks, world.denial())
        rows = world.folders.remembered(question, partial(self._survey, world, remarks))
        if rows == self.rows:
            return self
        lost = dict(self.rows).keys() - dict(rows).keys()
        return replace(self, rows=rows, removed=tuple(sorted(p for p in lost if not os.path.lexists(world.root / p))))

    def _survey(self, world: World, remarks: dict[str, str], listing: Lister) -> tuple[Row, ...]:
        wanted, rows = glob_matcher(self.only), dict[str, str]()
        left = int(world.size_limits.tree_tokens * 0.95) - 30
        waiting, visited = deque([""]), 0
        while waiting and left > 0 and visited < _MAX_FOLDERS:
            folder, visited = waiting.popleft(), visited + 1
            entries = [folder + name for name in listing(world.root / folder)]
            entries = [path for path in entries if not world.denied(world.root / path)]
            entries = [path for path in entries if path.endswith("/") or wanted(path)]
            asked = not folder or folder in self.opened
            small = len(entries) <= _UNASKED_ENTRIES and len(rows) + len(entries) <= _UNASKED_ROWS
            if not asked and (not small or folder in self.closed or folder.startswith(".")):
                continue
            share = left // 2 if asked and any(name != folder and name not in rows for name in self.opened) else left
            leading = sorted(entries, key=lambda path: path not in self.opened)
            shown = leading[: lines_within((_written((path, remarks.get(path, ""))) for path in leading), share)]
            if len(shown) < len(entries) and not asked:
                continue
            new = {path: remarks.get(path, "") for path in shown}
            if len(shown) < len(entries):
                new[folder + "…"] = f"{len(entries) - len(shown):,} more"
            left -= count("\n".join(map(_written, new.items())))
            rows |= new
            folders = [path for path in shown if path.endswith("/")]
            waiting.extendleft(path for path in folders if path in self.opened)
            waiting.extend(path for path in folders if path not in self.opened)
        return tuple((without_surrogates(path), rows[path]) for path in sorted(rows, key=lambda path: path.split("/")))

    def correction(self, old: Self) -> str:
        """A row that has only folded away is still true, so nothing is said of it."""
        before = dict(old.rows)
        gone = [f"-{path}" for path in self.removed if path in before and not path.endswith("…")]
        new = [f"+{path}  {remark}".rstrip() for path, remark in self.rows if before.get(path) != remark]
        return "\n".join(gone + new)


def _written(row: Row) -> str:
    path, remark = row
    *parents, name = path.removesuffix("/").split("/")
    name = visible(name).replace("\n", "\\n") + ("/" if path.endswith("/") else "")
    return f"{' ' * len(parents)}{name}{'  # ' + remark if remark else ''}"

"""P1: the task list. Items nest, and keep their numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from paneldeck.panels.base.deck import Actor
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.listing import Listing
from paneldeck.panels.base.panel import Rank
from paneldeck.panels.base.text import one_line

Status = Literal["open", "started", "done"]
MAX_TODO_CHARS = 500
CANCELLED = " (cancelled)"  # ends the text of an item that was given up, which counts as done
_BOX = {"open": "[ ]", "started": "[>]", "done": "[x]"}


@dataclass(frozen=True)
class Item:
    number: int
    text: str
    status: Status = "open"
    parent: int = 0
    author: Actor | None = None  # None if it was stored before authors were

    def reads(self, text: str) -> bool:
        """Tell whether the item has that text, whether or not either is cancelled."""
        return self.text.removesuffix(CANCELLED) == text.removesuffix(CANCELLED)


@dataclass(frozen=True)
class Todo(Listing):
    items: tuple[Item, ...] = ()
    issued: int = 0  # the highest number that an item has had
    kind: str = field(default="todo", init=False)
    title = "Todo"
    rank = Rank.TODO

    @property
    def unfinished(self) -> list[Item]:
        return [item for item in self.items if item.status != "done"]

    def listed(self) -> str:
        lines = (f"{'  ' * depth}{_BOX[item.status]} {item.number}. {item.text}" for depth, item in self.in_order())
        return "\n".join(lines)

    def briefly(self) -> str:
        lines = [line for line in self.listed().split("\n") if not line.lstrip().startswith(_BOX["done"])]
        done = len(self.items) - len(lines)
        if done:
            lines.insert(0, f"({done} done; page_panel shows the whole)")
        return "\n".join(lines)

    def in_order(self) -> Iterator[tuple[int, Item]]:
        """Yield the depth and the item for each todo, with children after their parent."""
        return self._descendants(0)

    def _descendants(self, parent: int, depth: int = 0) -> Iterator[tuple[int, Item]]:
        for item in self.items:
            if item.parent == parent:
                yield depth, item
                yield from self._descendants(item.number, depth + 1)

    def _require_known(self, numbers: Sequence[int]) -> None:
        if unknown := set(numbers) - {item.number for item in self.items}:
            known = ", ".join(str(item.number) for item in self.items) or "none"
            raise Problem(f"There is no todo {min(unknown)}. The todos are: {known}.")

    def added(self, texts: Sequence[str], parent: int = 0, author: Actor | None = None) -> Todo:
        if parent:
            self._require_known([parent])
        numbered = enumerate(texts, self.issued + 1)
        new = [Item(number, one_line(text, MAX_TODO_CHARS), "open", parent, author) for number, text in numbered]
        return replace(self, items=(*self.items, *new), issued=self.issued + len(new))

    def rewritten(self, entries: Sequence[tuple[str, Status]]) -> tuple[Todo, list[Item]]:
        """Replace the list with the model's. An item whose text is unchanged keeps its number and its parent.

        An unfinished item that the model did not write stays, although it is left out. Those are returned too.
        """
        left_out = list(self.items)
        items = []
        issued = self.issued
        for text, status in entries:
            if known := next((item for item in left_out if item.reads(text)), None):
                left_out.remove(known)
                items.append(replace(known, text=text, status=status))
            else:
                issued += 1
                items.append(Item(issued, text, status, author="model"))
        kept = [item for item in left_out if item.author != "model" and item.status != "done"]
        items += kept
        numbers = {item.number for item in items}
        items = [item if item.parent in numbers else replace(item, parent=0) for item in items]
        return replace(self, items=tuple(items), issued=issued), kept

    def marked(self, numbers: Sequence[int], status: Status) -> Todo:
        self._require_known(numbers)
        return replace(self, items=tuple(replace(i, status=status) if i.number in numbers else i for i in self.items))

    def removed(self, numbers: Sequence[int]) -> Todo:
        """Return the list without those items and all that is nested under them."""
        self._require_known(numbers)
        gone = {*numbers, *(item.number for number in numbers for _, item in self._descendants(number))}
        return replace(self, items=tuple(item for item in self.items if item.number not in gone))

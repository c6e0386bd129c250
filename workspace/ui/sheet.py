"""The overlay above the input line, which lists the keys or the meter's readings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from paneldeck.workspace.ui.pager import Block, Pager, blocks_of

Subject = Literal["keys", "meter"]


class Sheet:
    def __init__(self) -> None:
        self._subject: Subject | None = None
        self.pager = Pager()

    @property
    def open(self) -> bool:
        return self._subject is not None

    def close(self) -> None:
        self._subject = None

    def toggle_keys(self, help: str) -> None:
        self._toggle("keys", blocks_of(help, "help"))

    def toggle_meter(self, readings: Sequence[str]) -> None:
        self._toggle("meter", blocks_of("\n".join(readings)))

    def _toggle(self, subject: Subject, blocks: list[Block]) -> None:
        self._subject = None if self._subject == subject else subject
        self.pager.show(blocks)

    def update_meter(self, readings: Sequence[str]) -> None:
        """Replace the readings if they are shown, and keep the scroll position."""
        if self._subject == "meter":
            self.pager.blocks = blocks_of("\n".join(readings))

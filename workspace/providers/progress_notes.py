"""Tells Claude's notes to the user from its reasoning. Newer models send both as thinking blocks.

A note comes just before the call that it introduces, and after any reasoning block. So a block between those two is a
note. A block with no reasoning before it is a note if the server obeyed `display: "updates"`, which leaves reasoning
empty. A gateway may drop that option, so such a block is shown, but is never sent to a model as text.
"""

from __future__ import annotations

from enum import Enum, auto

from paneldeck.workspace.engine.formats import Json

WRITES_NOTES = r"(opus|sonnet)-5[-.][5-9]\b|(fable|mythos)-5"  # other models write their notes as text
UPDATES_BETA = "thinking-display-updates-2026-08-18"
THINKING = ("thinking", "redacted_thinking")


class Notes(Enum):
    """Which of the thinking blocks that come just before a call are taken for notes."""

    NONE = auto()
    AFTER_REASONING = auto()  # the request asked for summaries of the reasoning
    ALL = auto()  # it asked for the notes alone

    def may_follow(self, previous: Json | None) -> bool:
        """Tell whether a thinking block after `previous` is a note, provided that a call comes next."""
        return self is Notes.ALL or (self is Notes.AFTER_REASONING and _is_thinking(previous))

    def marked(self, blocks: list[Json]) -> list[Json]:
        """Return a reply's blocks with each note as a `text` block, or as an `aside` if it may be reasoning."""
        marked = list(blocks)
        for index, block in enumerate(blocks[:-1]):
            previous = blocks[index - 1] if index else None
            if block["type"] == "thinking" and blocks[index + 1]["type"] == "tool_use" and self.may_follow(previous):
                kind = "text" if _is_thinking(previous) else "aside"
                marked[index] = {"type": kind, kind: block.get("thinking")}
        return marked


def _is_thinking(block: Json | None) -> bool:
    return block is not None and block["type"] in THINKING

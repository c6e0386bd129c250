"""The conversation on the full screen: a session's events, turned into a pager's blocks."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import singledispatchmethod

from paneldeck.panels.base.output import excerpt
from paneldeck.panels.base.text import one_line
from paneldeck.workspace import events
from paneldeck.workspace.ui import highlight, markdown
from paneldeck.workspace.ui.cells import Row, clipped, hanging, paragraphs, short, width_of, wrapped
from paneldeck.workspace.ui.pager import Block, Pager, blocks_of

_SETTLE_CHARS = 1_500  # each time a reply grows by this much, its finished part becomes a block of its own
_PREVIEW_ROWS = 12  # of a folded diff
_MAX_CHARS = 40_000  # a longer result or note is shown as an excerpt
_MIN_OUTCOME_COLUMNS = 30  # with less room beside a call, its outcome goes below it
_INDENT = ("class:faint", "  │ ")
WELCOME = (
    "Ask for a change, or open a file with /open. Everything that the model is sent is a panel, with its tokens: "
    "Tab goes to the deck, F1 lists the keys, and /help the commands."
)


class Fold(Block):
    """A tool call or the model's reasoning, as a one-line row that expands. A diff shows its start even when folded."""

    def __init__(self, heading: str, expanded: bool, style: str = "") -> None:
        super().__init__(self._rows)
        self.heading = heading
        self.expanded = expanded
        self.style = style
        self.mark = ("class:dim", "▸ ")
        self.outcome = ""
        self.diff = ""
        self.on_click = lambda: self.expand(not self.expanded)

    def expand(self, expanded: bool) -> None:
        self.expanded = expanded
        self.invalidate()

    def _rows(self, width: int) -> list[Row]:
        return [*self._heading_rows(width), *hanging(self._body_rows(width - 4), _INDENT, _INDENT)]

    def _heading_rows(self, width: int) -> list[Row]:
        """Draw the heading with the outcome beside it. A call's outcome goes below it if room is short."""
        verb, _, subject = self.heading.partition(" ")
        verb = clipped(verb, width - 3)
        room = width - 4 - width_of(verb)
        outcome_width = min(width_of(self.outcome), _MIN_OUTCOME_COLUMNS) + 2
        crowded = room - outcome_width < min(width_of(subject), _MIN_OUTCOME_COLUMNS)
        outcome_below = bool(self.outcome) and not self.style and crowded
        subject = clipped(subject, room if outcome_below else room - outcome_width)
        outcome = "" if outcome_below else clipped(self.outcome, room - width_of(subject) - 1)
        mark_style, mark = self.mark
        if self.expanded and mark == "▸ ":
            mark = "▾ "
        words = [
            (self.style or "class:strong", verb),
            (self.style, f" {subject}".rstrip()),
            ("class:dim", f"  {outcome}".rstrip()),
        ]
        head = [(mark_style, mark), *wrapped(words, width, words=False)[0]]
        if outcome_below:
            return [head, [("class:dim", f"  {clipped(self.outcome, width - 2)}")]]
        return [head]

    def _body_rows(self, width: int) -> list[Row]:
        rows = highlight.rows_of(excerpt(self.diff, _MAX_CHARS), "diff", "", width) if self.diff else []
        if self.expanded:
            rows += paragraphs(excerpt(self.text, _MAX_CHARS), self.style or "class:dim", width)
        elif len(rows) > _PREVIEW_ROWS + 1:
            rows[_PREVIEW_ROWS:] = [[("class:dim", f"… {len(rows) - _PREVIEW_ROWS} more rows: Ctrl-O expands")]]
        return rows


class Prose(Block):
    """The text of a reply, drawn as Markdown below a blank row."""

    def __init__(self, text: str = "") -> None:
        super().__init__(lambda width: [[], *markdown.rows_of(self.text, width)], text)


class UndoneTurn(Block):
    """The one row that stands for a message that has been undone, and for the work that it led to."""

    def __init__(self, message: str) -> None:
        line = f"↶ undone: {one_line(message, 300)}"
        super().__init__(lambda width: [[("class:dim", clipped(line, width))]], line)


class Conversation:
    def __init__(self) -> None:
        self.pager = Pager(follow=True)
        self.expanded = False
        self._reply_start: int | None = None  # the index of the first block of the reply that is streaming
        self._running_calls: dict[str, Fold] = {}  # by id
        self._after_prose = False  # the next block needs a blank row before it
        self._command_block = 0  # the index of the block that echoes the last command
        self._turn_of: dict[Block, int] = {}  # by the block of each message
        self._echoes: set[Block] = set()  # of the commands that the user has entered
        self._note(WELCOME, "class:dim", "")

    def clear(self) -> None:
        self.pager.blocks = []
        self.pager.top = None
        self._turn_of = {}
        self._echoes = set()
        self._reply_start = None
        self._running_calls = {}

    def toggle(self) -> None:
        """Expand or fold all calls and reasoning."""
        self.expanded = not self.expanded
        for block in self.pager.blocks:
            if isinstance(block, Fold):
                block.expand(self.expanded)

    def _add(self, *blocks: Block, gap: bool = False) -> None:
        if (gap or self._after_prose) and self.pager.blocks and not isinstance(blocks[0], Prose):
            self.pager.blocks.append(Block(lambda _: [[]]))
        self.pager.blocks += blocks
        self._after_prose = isinstance(blocks[-1], Prose)

    def _note(self, text: str, style: str, mark: str, gap: bool = False, mark_style: str = "") -> None:
        def draw(width: int) -> list[Row]:
            return hanging(paragraphs(excerpt(text, _MAX_CHARS), style, width - len(mark)), (mark_style or style, mark))

        self._add(Block(draw, text), gap=gap)

    def echo(self, line: str) -> None:
        """Show a command that the user has entered."""
        self._note(line, "class:dim", "❯ ", gap=True)
        self._command_block = len(self.pager.blocks) - 1
        self._echoes.add(self.pager.blocks[-1])

    def last_turn(self, width: int) -> list[Row]:
        """Draw the last turn that is not undone, without the commands that the user has entered since it ended."""
        turns = {block: turn for block, turn in self._turn_of.items() if not isinstance(block, UndoneTurn)}
        last = max(turns.values(), default=0)
        blocks = list(itertools.dropwhile(lambda block: turns.get(block) != last, self.pager.blocks))
        end = len(blocks)
        for index in reversed(range(end)):
            if isinstance(blocks[index], Prose | Fold):
                break
            if blocks[index] in self._echoes or isinstance(blocks[index], UndoneTurn):
                end = index
        return [row for block in blocks[:end] for row in block.rows(width)]

    def show_from_the_command(self) -> None:
        """Scroll to the last command, so that its answer can be read from the start."""
        self.pager.top = (self._command_block, 0)

    @singledispatchmethod
    def take(self, event: events.Event) -> None:
        """Add an event to the conversation. A type that has no handler below is not shown."""

    @take.register
    def _(self, event: events.Prompted) -> None:
        self._note(event.text, "class:person", "❯ ", gap=True, mark_style="class:accent")
        self._turn_of[self.pager.blocks[-1]] = event.turn
        self._after_prose = True

    @take.register
    def _(self, event: events.Rewound) -> None:
        """Replace undone turns by a mark each, or remove the marks of turns that are about to be drawn again.

        The user's commands and their answers stay.
        """
        kept: list[Block] = []
        affected = False
        for block in self.pager.blocks:
            if block in self._turn_of:
                turn = self._turn_of[block]
                affected = turn in event.turns
                if affected:
                    del self._turn_of[block]
                    if not event.undone:
                        continue
                    block = UndoneTurn(block.text)
                    self._turn_of[block] = turn
            is_second_gap = not block.text and bool(kept) and not kept[-1].text
            if not (affected and (isinstance(block, Prose | Fold) or is_second_gap)):
                kept.append(block)
        self.pager.blocks = kept
        self.pager.to_end()

    @take.register
    def _(self, event: events.Delta) -> None:
        blocks = self.pager.blocks
        kind = Prose if event.channel == "text" else Fold
        if self._reply_start is None or type(blocks[-1]) is not kind:
            if self._reply_start is None:
                self._reply_start = len(blocks)
            self._add(Prose() if kind is Prose else Fold("Thinking", self.expanded, "class:reasoning"))
        last = blocks[-1]
        length_before = len(last.text)
        last.text += event.text
        last.invalidate()
        if isinstance(last, Fold):
            last.outcome = " ".join(last.text[:300].split())
        elif length_before // _SETTLE_CHARS != len(last.text) // _SETTLE_CHARS:
            self._split_off_unsettled(last)

    def _split_off_unsettled(self, block: Block) -> None:
        """Move the text that may still change to a new block, so that a long reply is not laid out again and again."""
        if end := markdown.settled_end(block.text):
            rest = block.text[end:]
            block.text = block.text[:end]
            self._add(Prose(rest))

    @take.register
    def _(self, event: events.Replied) -> None:
        if self._reply_start is None:
            for delta in (events.Delta("reasoning", event.reasoning), events.Delta("text", event.text)):
                if delta.text:
                    self.take(delta)
        self._reply_start = None

    @take.register
    def _(self, event: events.Retrying) -> None:
        """Remove the text and the reasoning of the failed reply, and keep the notes between them."""
        if self._reply_start is not None:
            since_start = self.pager.blocks[self._reply_start :]
            self.pager.blocks[self._reply_start :] = [block for block in since_start if type(block) is Block]
        self._reply_start = None
        self._note(event.reason, "class:warning", "! ")

    @take.register
    def _(self, event: events.Called) -> None:
        fold = Fold(event.summary, self.expanded)
        self._running_calls[event.id] = fold
        fold.mark = ("class:warning", "◌ ")
        self._add(fold)

    @take.register
    def _(self, event: events.Returned) -> None:
        fold = self._running_calls.pop(event.id, None)
        if fold is None:
            fold = Fold(event.summary.removesuffix(f" → {event.outcome}"), self.expanded)
            self._add(fold)
        fold.mark = ("class:bad", "✗ ") if event.ended_badly else ("class:good", "▸ ")
        fold.outcome = event.outcome
        fold.text = event.text
        fold.diff = event.diff
        fold.invalidate()

    @take.register
    def _(self, event: events.FromChild) -> None:
        """Show a sub-agent's calls and problems. Its replies are only in its own deck."""
        match event.event:
            case events.Returned() as result:
                self.take(replace(result, id="", summary=f"{event.label}: {result.summary}"))
            case events.Notice(text) | events.Retrying(text) | events.Failed(text):
                self._note(f"{event.label}: {text}", "class:warning", "! ")

    @take.register
    def _(self, event: events.Repacked) -> None:
        if not event.asked:
            sizes = f"{short(event.before)} → {short(event.after)}"
            self._note(f"Repacked {sizes} ({event.cause}){event.price}", "class:group.history", "↻ ")

    @take.register
    def _(self, event: events.Notice) -> None:
        self._note(event.text, "class:warning", "! ")

    @take.register
    def _(self, event: events.Failed) -> None:
        self._note(event.message, "class:bad", "✗ ")

    @take.register
    def _(self, event: events.Shown) -> None:
        self._add(*blocks_of(event.text, event.syntax, event.name))

    @take.register
    def _(self, event: events.Done) -> None:
        self._reply_start = None
        if event.status in ("limit", "interrupted"):
            self._note(event.reason or "Stopped.", "class:warning", "■ ")

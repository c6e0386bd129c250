"""Turns a session's events into the blocks of the conversation."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatchmethod

from paneldeck.panels.base.output import excerpt
from paneldeck.workspace import events
from paneldeck.workspace.ui import highlight, markdown
from paneldeck.workspace.ui.cells import Row, clipped, hanging, paragraphs, short, width_of
from paneldeck.workspace.ui.pager import Block, Pager, blocks_of

_SETTLE_CHARS, _PREVIEW_ROWS, _MAX_CHARS = 1_500, 12, 40_000
_LEAST_OUTCOME = 30  # columns; with less room beside a call, its outcome goes below it
_INDENT = ("class:faint", "  │ ")
WELCOME = (
    "Ask for a change, or open a file with /open. Everything that the model is sent is a panel, with its tokens: "
    "Tab goes to the deck, F1 lists the keys, and /help the commands."
)


class Fold(Block):
    """A one-line row that expands. A diff shows its start even when folded."""

    def __init__(self, heading: str, expanded: bool, style: str = "") -> None:
        super().__init__(self._rows)
        self.heading, self.expanded, self.style = heading, expanded, style
        self.mark, self.outcome, self.diff = ("class:dim", "▸ "), "", ""
        self.on_click = lambda: self.expand(not self.expanded)

    def expand(self, expanded: bool) -> None:
        self.expanded = expanded
        self.forget()

    def _rows(self, width: int) -> list[Row]:
        verb, _, subject = self.heading.partition(" ")
        room = width - 4 - width_of(verb := clipped(verb, width - 3))
        beside = min(width_of(self.outcome), _LEAST_OUTCOME) + 2
        below = bool(self.outcome) and not self.style and room - beside < min(width_of(subject), _LEAST_OUTCOME)
        subject = clipped(subject, room if below else room - beside)
        outcome = "" if below else clipped(self.outcome, room - width_of(subject) - 1)
        mark = (self.mark[0], "▾ ") if self.expanded and self.mark[1] == "▸ " else self.mark
        head = [
            mark,
            (self.style or "class:strong", verb),
            (self.style, f" {subject}".rstrip()),
            ("class:dim", f"  {outcome}"),
        ]
        body = highlight.rows_of(excerpt(self.diff, _MAX_CHARS), "diff", "", width - 4) if self.diff else []
        if self.expanded:
            body += paragraphs(excerpt(self.text, _MAX_CHARS), self.style or "class:dim", width - 4)
        elif len(body) > _PREVIEW_ROWS + 1:
            body[_PREVIEW_ROWS:] = [[("class:dim", f"… {len(body) - _PREVIEW_ROWS} more rows: Ctrl-O expands")]]
        under: list[Row] = [[("class:dim", f"  {clipped(self.outcome, width - 2)}")]] if below else []
        return [head, *under, *hanging(body, _INDENT, _INDENT)]


class Prose(Block):
    def __init__(self, text: str = "") -> None:
        super().__init__(lambda width: [[], *markdown.rows_of(self.text, width)], text)


class Conversation:
    def __init__(self) -> None:
        self.pager = Pager(follow=True)
        self.expanded = False
        self._streaming: int | None = None  # where the reply in progress starts
        self._calls: dict[str, Fold] = {}  # that have not returned, by id
        self._after_prose, self._command = False, 0
        self._note(WELCOME, "class:dim", "")

    def clear(self) -> None:
        self.pager.blocks, self.pager.top, self._streaming, self._calls = [], None, None, {}

    def toggle(self) -> None:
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
        self._note(line, "class:dim", "❯ ", gap=True)
        self._command = len(self.pager.blocks) - 1

    def show_from_the_command(self) -> None:
        """For an answer that is read from its start."""
        self.pager.top = (self._command, 0)

    @singledispatchmethod
    def take(self, event: events.Event) -> None:
        pass

    @take.register
    def _(self, event: events.Prompted) -> None:
        self._note(event.text, "class:person", "❯ ", gap=True, mark_style="class:accent")
        self._after_prose = True

    @take.register
    def _(self, event: events.Delta) -> None:
        blocks, kind = self.pager.blocks, Prose if event.channel == "text" else Fold
        if self._streaming is None or type(blocks[-1]) is not kind:
            self._streaming = len(blocks) if self._streaming is None else self._streaming
            self._add(Prose() if kind is Prose else Fold("Thinking", self.expanded, "class:reasoning"))
        last = blocks[-1]
        before, last.text = len(last.text), last.text + event.text
        last.forget()
        if isinstance(last, Fold):
            last.outcome = " ".join(last.text[:300].split())
        elif before // _SETTLE_CHARS != len(last.text) // _SETTLE_CHARS and (end := markdown.settled_end(last.text)):
            last.text, rest = last.text[:end], last.text[end:]  # so that a long reply is not laid out again and again
            self._add(Prose(rest))

    @take.register
    def _(self, event: events.Replied) -> None:
        if self._streaming is None:
            for delta in (events.Delta("reasoning", event.reasoning), events.Delta("text", event.text)):
                if delta.text:
                    self.take(delta)
        self._streaming = None

    @take.register
    def _(self, event: events.Retrying) -> None:
        if self._streaming is not None:
            self.pager.blocks[self._streaming :] = [b for b in self.pager.blocks[self._streaming :] if type(b) is Block]
        self._streaming = None
        self._note(event.reason, "class:warning", "! ")

    @take.register
    def _(self, event: events.Called) -> None:
        fold = self._calls[event.id] = Fold(event.summary, self.expanded)
        fold.mark = ("class:warning", "◌ ")
        self._add(fold)

    @take.register
    def _(self, event: events.Returned) -> None:
        heading, outcome = event.summary.removesuffix(f" → {event.outcome}"), event.outcome
        if (fold := self._calls.pop(event.id, None)) is None:
            self._add(fold := Fold(heading, self.expanded))
        fold.mark = ("class:bad", "✗ ") if event.ended_badly else ("class:good", "▸ ")
        fold.outcome, fold.text, fold.diff = outcome, event.text, event.diff
        fold.forget()

    @take.register
    def _(self, event: events.FromChild) -> None:
        """Its calls and its troubles. Its words are in its deck."""
        match event.event:
            case events.Returned() as result:
                self.take(replace(result, id="", summary=f"{event.label}: {result.summary}"))
            case events.Notice(text) | events.Retrying(text) | events.Failed(text):
                self._note(f"{event.label}: {text}", "class:warning", "! ")

    @take.register
    def _(self, event: events.Repacked) -> None:
        if not event.asked:
            sizes = f"{short(event.before)} → {short(event.after)}"
            self._note(f"Repacked {sizes} ({event.cause})", "class:group.history", "↻ ")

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
        self._streaming = None
        if event.status in ("limit", "interrupted"):
            self._note(event.reason or "Stopped.", "class:warning", "■ ")

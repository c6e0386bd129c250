"""Prints a session's events line by line, in colour on a terminal."""

from __future__ import annotations

import sys

from prompt_toolkit import print_formatted_text
from prompt_toolkit.formatted_text import FormattedText

from paneldeck.panels.base.text import one_line, visible
from paneldeck.workspace import events
from paneldeck.workspace.ui import highlight
from paneldeck.workspace.ui.cells import Row
from paneldeck.workspace.ui.styles import style_of


class Printer:
    def __init__(self) -> None:
        self.theme, self._coloured = "dark", sys.stdout.isatty()
        self._line = ""  # of the reply, so far
        self._language: str | None = None  # inside a fenced block, whose lines wait to be coloured
        self._streamed = False

    def show(self, text: str, syntax: str = "text", name: str = "", style: str = "") -> None:
        self._end_line()
        if not self._coloured:
            print(visible(text), flush=True)
            return
        rows: list[Row] = highlight.lines_of(text, syntax, name)
        fragments = [(style or own, piece) for row in rows for own, piece in [*row, ("", "\n")]]
        print_formatted_text(
            FormattedText(fragments), style=style_of(self.theme), end="", include_default_pygments_style=False
        )

    def _end_line(self) -> None:
        line, self._line = self._line, ""
        if line:
            print(visible(line) if self._language is not None else "", flush=True)

    def _stream(self, text: str) -> None:
        self._streamed = True
        for number, piece in enumerate(text.split("\n")):
            if number:
                line, self._line = self._line, ""
                fence = line.lstrip().startswith("```")
                if self._language is None:
                    print()
                else:
                    self.show(line, "text" if fence else self._language)
                if fence:
                    self._language = (line.strip("` ") or "text") if self._language is None else None
            self._line += piece
            if self._language is None:
                print(visible(piece), end="", flush=True)

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Delta("text", text):
                self._stream(text)
            case events.Replied(text):
                self._stream("" if self._streamed else text)
                self._end_line()
                self._streamed, self._language = False, None
            case events.Returned():
                self.show(
                    f"{'✗' if event.ended_badly else '•'} {event.summary}",
                    style="class:bad" if event.ended_badly else "class:dim",
                )
            case events.FromChild(event=events.Prompted(text)):
                self.show(f"  {event.label} starts: {one_line(text, 100)}", style="class:dim")
            case events.FromChild(event=events.Returned() as result):
                self.show(f"  {'✗' if result.ended_badly else '•'} {event.label}: {result.summary}", style="class:dim")
            case events.FromChild(event=events.Notice(text) | events.Retrying(text) | events.Failed(text)):
                self.show(f"{event.label}: {text}", style="class:warning")
            case events.Shown(text, syntax, name):
                self.show(text, syntax, name)
            case events.Notice(text) | events.Progress(text) if text:
                self.show(text, style="class:warning")
            case events.Retrying(reason, seconds):
                self.show(f"{reason} Trying again in {seconds:.0f} s; Ctrl-C stops.", style="class:warning")
            case events.Repacked(cause, before, after) if not event.asked:
                self.show(f"Repacked: {before:,} → {after:,} tokens ({cause}).", style="class:dim")
            case events.Failed(message):
                self.show(message, style="class:bad")
            case events.Done("limit" | "interrupted"):
                self.show(event.reason or "Stopped.", style="class:warning")

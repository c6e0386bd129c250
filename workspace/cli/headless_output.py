"""The front ends of `paneldeck -p`: one prints the answer, and the other prints events as JSON."""

from __future__ import annotations

import json
from typing import TextIO

from paneldeck.panels.base.text import plain_json, visible
from paneldeck.workspace.cli.usage import print_error
from paneldeck.workspace.events import Done, Event, Failed, FromChild, Notice, Retrying, Shown
from paneldeck.workspace.front_end import FrontEnd


class Output(FrontEnd):
    """The base of the two front ends. It keeps what a built-in command has shown, and its errors."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.shown: list[str] = []
        self.errors: list[str] = []

    def take(self, event: Event) -> None:
        if isinstance(event, Shown):
            self.shown.append(event.text)
        elif isinstance(event, Failed):
            self.errors.append(event.message)


class JsonOutput(Output):
    """The front end that prints one JSON event a line. It holds `done` back until `finish`, so that it comes last."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._done: Done | None = None

    def take(self, event: Event) -> None:
        super().take(event)
        if isinstance(event, Done):
            self._done = event
            if event.refused:
                print_error(event.refusal)
            return
        self._write(event)
        if isinstance(event, Failed):
            print_error(event.message)

    def _write(self, event: Event) -> None:
        fields = {name: plain_json(value) for name, value in event.as_dict().items()}
        print(json.dumps(fields), file=self._stream, flush=True)

    def finish(self) -> None:
        if self._done:
            self._write(self._done)


class TextOutput(Output):
    """The front end that prints the answer to the stream, and notices and errors to stderr."""

    def take(self, event: Event) -> None:
        super().take(event)
        match event:
            case Notice(text) | Failed(text):
                print_error(text)
            case FromChild(event=Notice(text)):
                print_error(f"{event.label}: {text}")
            case FromChild(event=Done(reason=reason)) if reason:
                print_error(f"{event.label}: {reason}")
            case Retrying():
                print_error(f"{event.reason} Trying again in {event.seconds:.0f} s.")
            case Done():
                if event.answer:
                    print(visible(event.answer), file=self._stream)
                if event.status == "limit":
                    print_error(event.reason)

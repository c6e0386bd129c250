"""The full-screen application: the screen, its layout and its keys, put together and run."""

from __future__ import annotations

import asyncio
import contextlib
import io
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prompt_toolkit import Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.input import Input
from prompt_toolkit.output import Output
from prompt_toolkit.styles import DynamicStyle

from paneldeck.panels.base.text import visible
from paneldeck.workspace.config.settings import Settings
from paneldeck.workspace.events import Shown
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.ui import keyboard, keys
from paneldeck.workspace.ui.layout import layout_of
from paneldeck.workspace.ui.printer import print_rows
from paneldeck.workspace.ui.screen import Screen
from paneldeck.workspace.ui.session_thread import SessionThread
from paneldeck.workspace.ui.styles import style_of

if TYPE_CHECKING:
    from paneldeck.workspace.session import Session


def application_of(screen: Screen, input: Input | None = None, output: Output | None = None) -> Application[None]:
    """Build the prompt-toolkit application for the screen, and set it as `screen.app`."""
    app = Application[None](
        layout_of(screen),
        DynamicStyle(lambda: style_of(screen.appearance.theme)),
        include_default_pygments_style=False,
        key_bindings=keys.bindings(screen),
        full_screen=True,
        mouse_support=Condition(lambda: screen.appearance.mouse),
        enable_page_navigation_bindings=False,
        min_redraw_interval=1 / 30,
        input=input,
        output=output,
    )
    # Escape also starts longer key sequences. With the default timeouts it would be slow to take effect.
    app.ttimeoutlen = 0.03
    app.timeoutlen = 0.05

    def clear_flash(_: object) -> None:
        screen.status.flash = ""

    app.key_processor.before_key_press += clear_flash
    keyboard.attach(app)
    screen.app = app
    return app


class _CapturedOutput(io.RawIOBase):
    """A stream that shows what a package or a library prints in the conversation, where it cannot garble the screen."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._loop = asyncio.get_running_loop()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2  # for a library that hands its stream to a process

    def write(self, data: Any) -> int:
        if text := bytes(data).decode(errors="replace").rstrip():
            with contextlib.suppress(RuntimeError):  # the screen has gone
                self._loop.call_soon_threadsafe(self._screen.take, Shown(text))
        return len(data)


def main(
    open_session: Callable[[FrontEnd], Session], settings: Settings, project_state: Path, opening: Sequence[str]
) -> None:
    """Run the full screen until the user leaves. Then print the last turn, the last notices and how to resume."""
    thread = SessionThread(open_session, opening)

    async def run() -> Screen:
        screen = Screen(thread, settings, project_state)
        application_of(screen)
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, screen.leave)
        printed = io.TextIOWrapper(io.BufferedWriter(_CapturedOutput(screen)), "utf-8", "replace", line_buffering=True)
        try:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                await screen.run_async()
        except EOFError:
            pass  # the terminal has gone
        finally:
            await asyncio.to_thread(thread.close)
        return screen

    screen = asyncio.run(run())
    with contextlib.suppress(OSError):  # the terminal has gone
        print_rows(screen.conversation.last_turn(screen.columns), screen.appearance.theme)
    if thread.controller and thread.controller.session.conversation.worth_resuming:
        thread.farewell.append(f"Resume with: paneldeck --resume {thread.controller.session.conversation.journal.id}")
    for line in thread.farewell:
        print(visible(line))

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
from paneldeck.workspace.ui import keys
from paneldeck.workspace.ui.layout import layout_of
from paneldeck.workspace.ui.screen import Screen
from paneldeck.workspace.ui.session_thread import SessionThread
from paneldeck.workspace.ui.styles import style_of

if TYPE_CHECKING:
    from paneldeck.workspace.session import Session


def application_of(screen: Screen, input: Input | None = None, output: Output | None = None) -> Application[None]:
    app = screen.app = Application[None](
        layout_of(screen),
        DynamicStyle(lambda: style_of(screen.theme)),
        include_default_pygments_style=False,
        key_bindings=keys.bindings(screen),
        full_screen=True,
        mouse_support=Condition(lambda: screen.mouse),
        enable_page_navigation_bindings=False,
        min_redraw_interval=1 / 30,
        input=input,
        output=output,
    )
    app.ttimeoutlen, app.timeoutlen = 0.03, 0.05  # or Escape waits for what might follow it
    app.key_processor.before_key_press += lambda _: setattr(screen.status, "flash", "")
    return app


class _Printed(io.RawIOBase):
    """Takes what a package or a library prints into the conversation, since it would garble the screen."""

    def __init__(self, screen: Screen) -> None:
        self._screen, self._loop = screen, asyncio.get_running_loop()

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
    thread = SessionThread(open_session, opening)

    async def run() -> None:
        application_of(screen := Screen(thread, settings, project_state))
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, screen.leave)
        printed = io.TextIOWrapper(io.BufferedWriter(_Printed(screen)), "utf-8", "replace", line_buffering=True)
        try:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                await screen.run_async()
        except EOFError:
            pass  # the terminal has gone
        finally:
            await asyncio.to_thread(thread.close)

    asyncio.run(run())
    if thread.controller and thread.controller.session.conversation.worth_resuming:
        thread.farewell.append(f"Resume with: paneldeck --resume {thread.controller.session.conversation.journal.id}")
    for line in thread.farewell:
        print(visible(line))

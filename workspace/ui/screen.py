"""The full screen's state: its parts, which are shown, and what has the focus. It never waits for the session."""

from __future__ import annotations

import asyncio
import re
from pathlib import Path

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.layout import FormattedTextControl

from paneldeck.panels.base.text import plural
from paneldeck.workspace import events
from paneldeck.workspace.config.settings import Settings
from paneldeck.workspace.ui import clipboard
from paneldeck.workspace.ui.cells import clipped
from paneldeck.workspace.ui.completion import History, InputCompleter
from paneldeck.workspace.ui.conversation import Conversation
from paneldeck.workspace.ui.dialog import TYPING_SECONDS, Dialog
from paneldeck.workspace.ui.mode_switch import ModeSwitch
from paneldeck.workspace.ui.pager import Pager
from paneldeck.workspace.ui.session_thread import SessionThread
from paneldeck.workspace.ui.sheet import Sheet
from paneldeck.workspace.ui.snapshot import Appearance, Snapshot
from paneldeck.workspace.ui.status import Status
from paneldeck.workspace.ui.timer import Timer
from paneldeck.workspace.ui.viewer import Price, Viewer

NARROW = 76  # with fewer columns, the sidebar and the main area do not fit side by side
_ROOMY = 100  # with fewer columns, the sidebar starts as a one-line meter
_WIDE = 110  # with this many, the sidebar is wider and stays beside a long answer
_SIDEBAR_MIN_COLUMNS = 33
_SIDEBAR_MAX_COLUMNS = 50
_REDRAW_SECONDS = 0.125
_COPIED_SECONDS = 2  # how long a selection stays in sight once it is copied
_DECK_HINT = "↑↓ choose  Space select  x close  p pin  r reopen  / search  Esc back"
_CLOSE_COMMAND = re.compile(r"/(?:close|drop)\s+(\S.{0,500})", re.IGNORECASE)


class Screen:
    """The state that the layout draws and the keys change. The session's events and snapshots arrive here."""

    app: Application[None]  # made from the screen, by `application_of`

    def __init__(self, thread: SessionThread, settings: Settings, project_state: Path) -> None:
        self.thread = thread
        self.snapshot = Snapshot()
        self.status = Status()
        self.conversation = Conversation()
        self.appearance = Appearance.of(settings)
        self.dialog = Dialog(self._dialog_changed)
        self.viewer = Viewer(thread, lambda: self.app.invalidate())
        self.price = Price(thread, lambda: self.app.invalidate())  # of the /close that is being typed
        self.sheet = Sheet()
        self.mode_switch = ModeSwitch(lambda mode: thread.call(lambda line: line.controller.set_approval(mode)))
        self.pagers = (self.conversation.pager, self.viewer.pager, self.dialog.detail, self.sheet.pager)
        self.long_answer = False  # help, a table or a diff is shown, and may hide the sidebar until the next line
        self._session_id = ""
        self._sidebar_wanted: bool | None = None  # None leaves it to the terminal's width
        self._dialog_announced = False
        self._redraw_timer = Timer()
        self._copy_timer = Timer()
        self.search_text = Buffer(multiline=False)
        self.draft = Buffer(
            history=History(project_state, lambda: thread.line),
            completer=ThreadedCompleter(InputCompleter(lambda: thread.line)),
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_changed=lambda _: self._draft_changed(),
        )
        self.deck_focus = FormattedTextControl(
            lambda: [("class:dim", clipped(f" {_DECK_HINT}", self.columns))], focusable=True, show_cursor=False
        )

    async def run_async(self) -> None:
        asyncio.get_running_loop().set_exception_handler(lambda _, context: self.leave(context.get("exception")))
        await self.app.run_async(pre_run=lambda: self.thread.start(self), set_exception_handler=False)

    @property
    def columns(self) -> int:
        return self.app.output.get_size().columns

    @property
    def sidebar_width(self) -> int:
        """The sidebar's columns, or 0 if it is hidden. In a narrow terminal it fills the width, but only in use."""
        columns = self.columns
        if columns < NARROW:
            return columns if self.viewer.id and not self.viewer.reading else 0
        hidden_by_answer = self.long_answer and columns < _WIDE
        wanted = columns >= _ROOMY if self._sidebar_wanted is None else self._sidebar_wanted
        if (hidden_by_answer or not wanted) and not self.viewer.id:
            return 0
        width = columns * 3 // 10
        if columns >= _WIDE:
            width += 6
        return min(_SIDEBAR_MAX_COLUMNS, max(_SIDEBAR_MIN_COLUMNS, width))

    @property
    def shows_meter_line(self) -> bool:
        """Whether one line stands in for the sidebar. It leaves its row to a question, a sheet or a long answer."""
        is_crowded = self.dialog.open or self.sheet.open or self.long_answer
        return NARROW <= self.columns < _ROOMY and not self.sidebar_width and not is_crowded

    @property
    def searching(self) -> bool:
        return self.app.layout.has_focus(self.search_text)

    @property
    def pager(self) -> Pager:
        """The pager that the keys for scrolling and searching act on."""
        if self.sheet.open:
            return self.sheet.pager
        if self.dialog.open and self.dialog.detail.blocks:
            return self.dialog.detail
        return self.viewer.pager if self.viewer.id else self.conversation.pager

    def take(self, event: events.Event) -> None:
        """Show one of the session's events."""
        if isinstance(event, events.Started):
            if self._session_id:
                self.conversation.clear()
            self._session_id = event.id
            self.snapshot = Snapshot(event.id, event.model)
            self.viewer.choose(None, self.snapshot)
            self.refocus()
        elif isinstance(event, events.Prompted):
            self.dialog.unexpected = True
        elif isinstance(event, events.Rewound) and event.undone:
            self.status.flash = "Ctrl-C clears the draft"
        elif isinstance(event, events.Failed) and self.viewer.id:
            self.status.flash = event.message  # the conversation is out of sight
        elif isinstance(event, events.Done) and event.status != "interrupted":
            self._ring()
        self.conversation.take(event)
        if isinstance(event, events.Shown) and event.syntax in ("help", "diff", "table") and not self.snapshot.working:
            self.conversation.show_from_the_command()
            self.long_answer = True
        self.status.take(event)
        self.app.invalidate()

    def update(self, snapshot: Snapshot) -> None:
        """Show a new snapshot. Ignore a late one from an earlier session."""
        if snapshot.session != self._session_id:
            return
        self.snapshot = snapshot
        self.appearance = snapshot.appearance or self.appearance
        if not snapshot.busy:
            self.status.activity = ""
        self.mode_switch.follow_session()
        self.dialog.unexpected = snapshot.working or (self.dialog.unexpected and snapshot.busy)
        self.viewer.choose(self.viewer.id, snapshot)
        self._request_price()
        self.sheet.update_meter(snapshot.readings)
        self._tick()

    def _tick(self) -> None:
        """Redraw, and keep redrawing while the spinner or the countdown moves. Nothing else redraws on a timer."""
        self.app.invalidate()
        self._redraw_timer.cancel()
        if self.snapshot.busy and not self.dialog.open:
            self._redraw_timer.start(_REDRAW_SECONDS, self._tick)

    def restore_draft(self, text: str) -> None:
        """Append text that was not delivered to the draft."""
        self.draft.text = "\n".join(filter(None, [self.draft.text, text]))
        self.draft.cursor_position = len(self.draft.text)
        self.app.invalidate()

    def leave(self, error: BaseException | None = None) -> None:
        """Exit the application. With an `error`, `run_async` raises it."""
        if not self.app.is_running or self.app.is_done:
            return
        if error:
            self.app.exit(exception=error)
        else:
            self.app.exit()

    def _ring(self) -> None:
        if self.appearance.bell:
            self.app.output.bell()

    def _dialog_changed(self) -> None:
        if self.dialog.open and not self._dialog_announced:
            self._ring()
            self.sheet.close()
        self._dialog_announced = self.dialog.open
        self.refocus()
        self._tick()

    def refocus(self) -> None:
        """Give the focus to the dialog if it accepts keys, or else to the deck if it is in use, or to the draft."""
        if self.dialog.listening:
            self.app.layout.focus(self.dialog.typed)
        else:
            self.app.layout.focus(self.deck_focus if self.viewer.id else self.draft)

    def _draft_changed(self) -> None:
        self.dialog.expect_keys(TYPING_SECONDS if self.draft.text else 0)
        self._request_price()

    def _request_price(self) -> None:
        match = _CLOSE_COMMAND.fullmatch(self.draft.text)
        self.price.ask(match[1] if match else "")

    def run(self, line: str) -> None:
        """Submit a line to the session, as if the user had typed it."""
        self.mode_switch.apply()
        self.long_answer = False
        self.thread.call(lambda commands: commands.submit(line))

    def toggle_sidebar(self) -> None:
        self._sidebar_wanted = not self.sidebar_width
        self.long_answer = False

    def copy(self, text: str) -> None:
        """Copy the text and say so. The remark lasts for a while, since even a move of the mouse counts as a key."""
        if text:
            clipboard.copy(text, self.app.output)
        self.status.copied = f"copied {plural(len(text), 'character')}" if text else "nothing to copy"
        self._copy_timer.start(_COPIED_SECONDS, self._forget_copy)
        self.app.invalidate()

    def _forget_copy(self) -> None:
        self.status.copied = ""
        for pager in self.pagers:
            pager.selection = None
        self.app.invalidate()

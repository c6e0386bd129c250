"""What the keys do at the input line, and what Escape and Ctrl-C do anywhere."""

from __future__ import annotations

import re
import time

from paneldeck.workspace.ui.dialog import KEY_SECONDS
from paneldeck.workspace.ui.screen import Screen

_DOUBLE_ESCAPE_SECONDS = 0.8


def _take_draft(screen: Screen) -> str:
    """Move the draft to the history, echo it if it is a command, and return it."""
    line = screen.draft.text.strip("\n").rstrip()
    screen.draft.reset(append_to_history=True)
    if line.startswith(("/", "!")):
        screen.conversation.echo(line)
    return line


def send(screen: Screen) -> None:
    """Submit the draft, unless it is blank."""
    if screen.draft.text.strip():
        line = _take_draft(screen)
        screen.conversation.pager.search_text = ""
        screen.conversation.pager.to_end()
        screen.run(line)
    if screen.snapshot.working:
        screen.dialog.expect_keys(KEY_SECONDS)


def send_after_task(screen: Screen) -> None:
    """Queue the draft for when all work has ended. If there is none, send it."""
    if not (screen.draft.text.strip() and screen.snapshot.busy):
        send(screen)
        return
    line = _take_draft(screen)
    screen.dialog.expect_keys(KEY_SECONDS)
    screen.thread.call(lambda commands: commands.controller.queue_after_task(line, commands.submit))


def take_back(screen: Screen) -> None:
    """Move the last queued line to the draft."""
    if screen.snapshot.has_queue:
        screen.thread.call(lambda commands: commands.controller.take_back())


def answer(screen: Screen) -> None:
    """Accept what is in the dialog. A /command typed into an approval moves to the draft, and refuses nothing."""
    dialog = screen.dialog
    typed = dialog.typed.text.strip()
    if dialog.kind == "approval" and re.fullmatch(r"/\w+( .*)?", typed):
        dialog.typed.reset()
        screen.restore_draft(typed)
        screen.status.flash = "answer the question first; F1 lists the keys"
    else:
        dialog.accept()


def start_search(screen: Screen) -> None:
    screen.search_text.reset()
    screen.app.layout.focus(screen.search_text)


def search(screen: Screen, step: int, again: bool = False) -> None:
    """Search the pager in use. `step` and `again` are those of `Pager.find`."""
    if not screen.pager.find(screen.search_text.text, step, again):
        screen.status.flash = "not found"


def accept_search(screen: Screen) -> None:
    """Search forwards in an element. In the conversation, search backwards and stay open for the next Enter."""
    is_repeated = screen.pager.search_text == screen.search_text.text.lower()
    search(screen, 1 if screen.viewer.id else -1, again=is_repeated)
    if screen.viewer.id:
        screen.refocus()


def leave_innermost(screen: Screen) -> bool:
    """Close the innermost of the sheet, a question, the search, the deck and the completions. Tell whether one was."""
    if screen.sheet.open:
        screen.sheet.close()
    elif screen.dialog.can_be_dismissed:
        screen.dialog.finish(None)
    elif screen.searching:
        screen.pager.search_text = ""
        screen.refocus()
    elif screen.viewer.id and not screen.dialog.open:
        screen.viewer.back(screen.snapshot)
        screen.refocus()
    elif screen.draft.complete_state:
        screen.draft.cancel_completion()
    else:
        return False
    return True


def _interrupt(screen: Screen) -> None:
    screen.thread.call(lambda commands: commands.controller.interrupt())


class EscapeKey:
    """Leaves whatever is innermost, or else stops the work. With neither, a second press lists the turns to undo."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._idle_press_at: float | None = None  # the time of the last press, if it had nothing to leave or to stop

    def __call__(self) -> None:
        screen = self._screen
        now = time.monotonic()
        is_second_press = self._idle_press_at is not None and now - self._idle_press_at < _DOUBLE_ESCAPE_SECONDS
        self._idle_press_at = None
        if leave_innermost(screen):
            return
        if screen.snapshot.busy:
            _interrupt(screen)
        elif screen.long_answer:
            screen.long_answer = False
            screen.conversation.pager.to_end()
            self._idle_press_at = now
        elif is_second_press:
            screen.conversation.echo("/rewind")
            screen.conversation.pager.to_end()
            screen.run("/rewind")
        else:
            _interrupt(screen)  # work may have begun that the snapshot does not show yet
            self._idle_press_at = now


def cancel(screen: Screen) -> None:
    """Handle Ctrl-C: stop the work if there is any, or else leave the current view, or else clear the draft."""
    if screen.snapshot.busy:
        _interrupt(screen)
    elif screen.viewer.id or screen.sheet.open or screen.searching:
        leave_innermost(screen)
    else:
        screen.status.flash = "" if screen.draft.text else "Ctrl-D leaves"
        screen.draft.reset(append_to_history=True)

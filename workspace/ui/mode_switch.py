"""The key that cycles through the approval modes."""

from __future__ import annotations

from collections.abc import Callable

from paneldeck.workspace.config.settings import next_mode
from paneldeck.workspace.ui.timer import Timer

_DELAYED_MODES = ("auto", "all")  # so that cycling past them approves nothing
_DELAY_SECONDS = 0.7


class ModeSwitch:
    def __init__(self, set_mode: Callable[[str], None]) -> None:
        self._set_mode = set_mode
        self._timer = Timer()
        self._is_pending = False  # the session has not been told of the selected mode
        self.selected: str | None = None  # shown in place of the session's mode, until the session reports it

    def cycle(self, current: str) -> None:
        """Select the next mode. `auto` and `all` apply after a delay, and the others at once."""
        if not current:  # the session is not open yet
            return
        self.selected = next_mode(self.selected or current)
        self._is_pending = True
        if self.selected in _DELAYED_MODES:
            self._timer.start(_DELAY_SECONDS, self.apply)
        else:
            self.apply()

    def apply(self) -> None:
        """Tell the session of a pending mode now."""
        self._timer.cancel()
        if self._is_pending and self.selected:
            self._is_pending = False
            self._set_mode(self.selected)

    def follow_session(self) -> None:
        """Show the session's own mode again, unless another is pending."""
        if not self._is_pending:
            self.selected = None

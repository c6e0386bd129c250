"""Puts the text that a hook has returned in the place of a call's result, before any of that is committed.

A panel that follows its source would later show text that the hook has not seen. So under a hook that redacts, a result
is a snapshot.
"""

from __future__ import annotations

from dataclasses import replace

from paneldeck.panels.base.console import Console
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.file import File
from paneldeck.panels.image import Image
from paneldeck.panels.library import Skill
from paneldeck.panels.numbered_lines import without_numbers
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.deck import retraction
from paneldeck.workspace.deck.editor import DeckEditor

NO_LIVE_PANEL = (
    "The user's hook redacts this, so no panel keeps it current. Open it again to see more. "
    "A file can be changed by old_text, but not by line numbers or write_file."
)
_HELD_CONSOLE = (
    "The user's hook redacts output, so what this prints from now on is not shown. To read it, run the command with "
    "its output sent to a file."
)


def console_in(editor: DeckEditor, outcome: Outcome) -> Console | None:
    """Return the console of the command that a call has run."""
    panels = (outcome, *retraction.new_panels(editor))
    return next((panel for panel in panels if isinstance(panel, Console)), None)


def text_of(editor: DeckEditor, outcome: Outcome) -> str:
    """Return all the text of a result, with what its panels leave out, and without our frames and numbers."""
    if isinstance(outcome, Panel) and len(editor.said) == 1 and not editor.said[0].panel:
        return _own_text(outcome)
    cards = editor.draft.state.cards
    return "\n".join(_own_text(cards[said.panel].panel) if said.panel in cards else said.text for said in editor.said)


def _own_text(panel: Panel) -> str:
    return without_numbers(panel.whole_text()) if isinstance(panel, File) else panel.whole_text()


def follows_its_source(panel: Panel) -> bool:
    """Tell whether the panel can come to show text that it lacks now. A skill's is the user's own."""
    if isinstance(panel, Console):
        return panel.live and not panel.held
    return type(panel).refresh is not Panel.refresh and not isinstance(panel, Skill | Image)


def replace_result(tool_run: ToolRun, text: str, console: Console | None) -> None:
    """Make the text the whole result. A command's `console` keeps its status, and its process can still be ended."""
    editor = tool_run.deck
    was_live = any(map(follows_its_source, retraction.new_panels(editor)))
    parts = [panel.extent for panel in retraction.new_panels(editor) if isinstance(panel, File) and panel.extent]
    retraction.retract_all(editor)
    text = excerpt(text, MAX_CHARS)
    if console:
        editor.show(replace(console, text=text, held=console.live))
    else:
        title = tool_run.called.summary if tool_run.called else "result"
        limits = tool_run.world.size_limits
        editor.show(Output(title, text, limits.output_chars))
    for part in parts:
        editor.say(f"That is {part}.")
    if was_live:
        editor.say(_HELD_CONSOLE if console else NO_LIVE_PANEL)
    tool_run.remarked = True

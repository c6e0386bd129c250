"""What the keys do in the deck: choosing and marking elements, and running commands on them."""

from __future__ import annotations

from paneldeck.panels.base.deck import STATISTICS
from paneldeck.workspace.ui import sidebar
from paneldeck.workspace.ui.screen import NARROW, Screen


def enter(screen: Screen, id: str | None = None) -> None:
    """Move the focus to an element of the deck: by default the first that can be closed, or else the statistics."""
    elements = screen.snapshot.elements
    if not elements or screen.dialog.open:
        return
    closable = (element.id for element in elements if sidebar.is_dynamic(element.id))
    screen.viewer.choose(id or next(closable, STATISTICS), screen.snapshot)
    screen.refocus()


def read(screen: Screen) -> None:
    """In a narrow terminal, show the chosen element's text in place of the deck."""
    screen.viewer.reading = screen.columns < NARROW


def move(screen: Screen, by: int) -> None:
    """Choose the element `by` rows further down, wrapping around. While reading, scroll instead."""
    viewer = screen.viewer
    if viewer.reading:
        screen.pager.scroll(by)
    elif ids := sidebar.ids_in(screen.snapshot):
        index = ids.index(viewer.id) + by if viewer.id in ids else 0
        viewer.choose(ids[index % len(ids)], screen.snapshot)


def mark(screen: Screen) -> None:
    """Toggle the mark on the chosen element. While reading, scroll a page instead."""
    viewer = screen.viewer
    if viewer.reading:
        screen.pager.page_down()
    elif viewer.id and sidebar.is_dynamic(viewer.id):
        viewer.mark([viewer.id], screen.snapshot)
    else:
        screen.status.flash = "always open"


def mark_all(screen: Screen) -> None:
    screen.viewer.mark([element.id for element in screen.snapshot.elements], screen.snapshot)


def close(screen: Screen) -> None:
    _run_on(screen, "close", screen.viewer.selected_open(screen.snapshot), "closed: r reopens")


def toggle_pin(screen: Screen) -> None:
    """Pin the selected elements, or unpin them if all are pinned."""
    ids = screen.viewer.selected_open(screen.snapshot)
    are_pinned = set(ids) <= set(screen.snapshot.ids_with("pinned"))
    _run_on(screen, "unpin" if are_pinned else "pin", ids, "closed: r reopens")


def reopen(screen: Screen) -> None:
    """Reopen the selected elements that are closed, or else those that are due to close."""
    snapshot = screen.snapshot
    closing = [id for id in screen.viewer.selected_open(snapshot) if id in snapshot.ids_with("closing")]
    _run_on(screen, "reopen", screen.viewer.selected_closed(snapshot) or closing, "not closed")


def _run_on(screen: Screen, command: str, ids: list[str], why_none: str) -> None:
    """Run the command on the elements. If there are none, say why in the status line."""
    viewer = screen.viewer
    if ids:
        line = f"/{command} {' '.join(ids)}"
        screen.conversation.echo(line)
        screen.run(line)
        viewer.clear_marks(screen.snapshot)
    elif viewer.marked or sidebar.is_dynamic(viewer.id or ""):
        screen.status.flash = why_none
    else:
        screen.status.flash = "always open"

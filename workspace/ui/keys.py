"""Every key of the full screen, and the help that lists them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from prompt_toolkit.filters import Condition, FilterOrBool, has_completions, has_focus, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyBindingsBase, KeyPressEvent, merge_key_bindings

from paneldeck.workspace import events
from paneldeck.workspace.ui import actions, deck_actions, new_lines, pasting
from paneldeck.workspace.ui.key_codes import NEW_LINE
from paneldeck.workspace.ui.screen import Screen

HELP = """\
Enter          send; during a turn, queue for the next step
Ctrl-Q         queue for after the turn; Up edits a queued message
Shift-Enter    add a new line (\\ and Enter, Alt-Enter or Ctrl-J too)
Ctrl-V         attach the clipboard's image
Esc            stop the turn (Ctrl-C too)
Esc Esc        choose a turn to rewind to
Tab            complete; on an empty line, go to the deck (Ctrl-T always)
Shift-Tab      change the approval mode: ask, edits, auto, all
Ctrl-B         send the running command to the background
Up, Ctrl-R     show earlier messages, or search them
Ctrl-G         edit the draft in $EDITOR
PgUp, PgDn     scroll; Ctrl-F searches
Ctrl-O         expand or fold calls and reasoning
F2             show the meter and the repacks
F3, F4         choose a model, or a session
F5             copy the last answer; dragging copies any text
F6, F7, F8     switch the mouse, the theme or the sidebar
Ctrl-L, Ctrl-D redraw the screen; leave
In the deck    ↑↓ choose, Space selects, a selects every panel, x closes, p pins, r reopens, y copies, \
/ searches (n, N), g and G go to the ends of the text"""


def bindings(screen: Screen) -> KeyBindingsBase:
    keys = KeyBindings()
    dialog = screen.dialog
    draft = screen.draft
    asking = Condition(lambda: dialog.listening)
    typing = has_focus(draft)
    in_deck = has_focus(screen.deck_focus)
    finding = has_focus(screen.search_text)
    empty = Condition(lambda: not draft.text)

    def bind(names: str, action: Callable[[], object], when: FilterOrBool = True) -> None:
        """Bind each of the space-separated keys to the action. `a+b` is the sequence of two keys."""

        def handle(event: KeyPressEvent) -> None:
            action()

        for name in names.split():
            keys.add(*name.split("+"), filter=when)(handle)

    def apply_only_completion() -> None:
        if draft.complete_state:
            draft.apply_completion(draft.complete_state.completions[0])

    bind("escape", actions.EscapeKey(screen), ~is_searching)
    bind("c-c", partial(actions.cancel, screen), ~is_searching)
    bind("c-d", screen.leave, (typing & empty) | in_deck)
    bind("c-z", lambda: screen.app.suspend_to_background())
    bind("pageup", lambda: screen.pager.page_up())
    bind("pagedown", lambda: screen.pager.page_down())
    bind("c-o", screen.conversation.toggle)
    bind("c-f", partial(actions.start_search, screen), typing | in_deck)
    bind("f1", lambda: screen.sheet.toggle_keys(HELP))
    bind("f2", lambda: screen.sheet.toggle_meter(screen.snapshot.readings))
    bind("f3", lambda: screen.run("/model"), ~asking)
    bind("f4", lambda: screen.run("/resume"), ~asking)
    bind("f5", lambda: screen.run("/copy"))
    bind("f6", lambda: screen.run(f"/set mouse {'off' if screen.appearance.mouse else 'on'} once"))
    bind("f7", lambda: screen.run(f"/set theme {'light' if screen.appearance.theme == 'dark' else 'dark'} once"))
    bind("f8", screen.toggle_sidebar)

    bind("enter", partial(actions.send, screen), typing)
    bind("c-q", partial(actions.send_after_task, screen), typing)
    has_queue = Condition(lambda: screen.snapshot.has_queue)
    bind("up", partial(actions.take_back, screen), typing & empty & has_queue)
    bind("escape+up", partial(actions.take_back, screen))
    bind("c-j", lambda: draft.insert_text("\n"), typing)
    bind("c-g", draft.open_in_editor, typing)
    bind("tab", partial(deck_actions.enter, screen), typing & empty & ~has_completions)
    one_match = Condition(lambda: bool(draft.complete_state and len(draft.complete_state.completions) == 1))
    bind("tab", apply_only_completion, typing & one_match)
    bind("c-t", partial(deck_actions.enter, screen), typing)
    bind("s-tab", lambda: screen.mode_switch.cycle(screen.snapshot.approve), (typing & ~has_completions) | asking)
    movable = Condition(lambda: bool(screen.snapshot.running and screen.snapshot.running.movable))
    bind("c-b", lambda: screen.thread.call(lambda commands: commands.controller.move_to_background()), movable)

    bind("<any> <bracketed-paste>", lambda: None, in_deck)  # ignore whatever is not bound below
    bind("up k", partial(deck_actions.move, screen, -1), in_deck)
    bind("down j", partial(deck_actions.move, screen, 1), in_deck)
    bind("tab s-tab c-t q", partial(actions.leave_innermost, screen), in_deck)
    bind("enter", partial(deck_actions.read, screen), in_deck)
    bind("x delete", partial(deck_actions.close, screen), in_deck)
    bind("p", partial(deck_actions.toggle_pin, screen), in_deck)
    bind("r", partial(deck_actions.reopen, screen), in_deck)
    bind("y", lambda: screen.copy(screen.viewer.shown.text), in_deck)
    bind("/", partial(actions.start_search, screen), in_deck)
    bind("n", partial(actions.search, screen, 1, again=True), in_deck)
    bind("N", partial(actions.search, screen, -1, again=True), in_deck)
    bind("space", partial(deck_actions.mark, screen), in_deck)
    bind("a", partial(deck_actions.mark_all, screen), in_deck)
    bind("g home", lambda: screen.pager.to_start(), in_deck)
    bind("G end", lambda: screen.pager.to_end(), in_deck)
    bind("enter", partial(actions.accept_search, screen), finding)

    bind("up", lambda: dialog.move(-1), asking)
    bind("down tab", lambda: dialog.move(1), asking)
    bind("enter", partial(actions.answer, screen), asking)
    keys.add(NEW_LINE, filter=asking)(lambda event: dialog.typed.insert_text(" "))  # an answer is one line
    bind("c-q", lambda: None, ~typing)  # or it would type the next key as a control character

    def keep(text: str) -> None:
        screen.thread.call(lambda commands: commands.keep_paste(text))

    def keep_image(data: bytes) -> None:
        screen.thread.call(lambda commands: commands.keep_image(data))

    pastes = pasting.bindings(keep, keep_image, lambda why: screen.take(events.Failed(why)), typing)
    return merge_key_bindings([keys, pastes, new_lines.bindings(typing)])

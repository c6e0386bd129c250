"""Key bindings that replace a long paste with a chip (a short placeholder), and delete a chip as one character."""

from __future__ import annotations

from collections.abc import Callable

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition, FilterOrBool, to_filter
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from paneldeck.panels.base.text import without_surrogates

_LONGEST_CHIP = 50  # characters


def _chip_before_cursor() -> str:
    """Return the chip that ends at the cursor, or "" if there is none."""
    from paneldeck.panels.paste_chips import CHIP

    text = get_app().current_buffer.document.text_before_cursor[-_LONGEST_CHIP:]
    if not text.endswith("]"):
        return ""
    chip = text[text.rfind("[") :]
    return chip if CHIP.fullmatch(chip) else ""


def bindings(keep: Callable[[str], None], refuse: Callable[[str], None], when: FilterOrBool = True) -> KeyBindings:
    """Return the key bindings for pastes and chips.

    `keep` stores the text behind a chip, and `refuse` reports a paste that is too long. Pasting the same text again
    replaces its chip with the text, so that it can be edited.
    """
    keys = KeyBindings()

    @keys.add(Keys.BracketedPaste, filter=when)
    def pasted(event: KeyPressEvent) -> None:
        from paneldeck.panels import paste_chips
        from paneldeck.panels.base import paste

        draft = event.current_buffer
        text = without_surrogates(event.data.replace("\r\n", "\n").replace("\r", "\n"))
        if len(text) > paste.MAX_CHARS:
            refuse(f"The paste has {len(text):,} characters, over the limit of {paste.MAX_CHARS:,}. Save it as a file.")
            return
        if not paste_chips.is_long(text) or draft.text.startswith("!"):
            draft.insert_text(text)
            return
        chip = paste_chips.chip_for(text)
        if chip == _chip_before_cursor():
            draft.delete_before_cursor(len(chip))
            draft.insert_text(text)
        else:
            keep(text)
            draft.insert_text(chip)

    @keys.add("backspace", filter=to_filter(when) & Condition(lambda: bool(_chip_before_cursor())))
    def delete(event: KeyPressEvent) -> None:
        event.current_buffer.delete_before_cursor(len(_chip_before_cursor()))

    return keys

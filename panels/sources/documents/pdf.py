"""A PDF's text, with a marker line before each page."""

from __future__ import annotations

import contextlib
import functools
import re
import threading
import time
from typing import TYPE_CHECKING

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import without_codes
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument

MAX_BYTES = 64_000_000
MAX_PAGES = 2_000
MAX_SECONDS = 20
MARKER = re.compile(r"\[page \d+ of \d+")
_NO_TEXT = ": no text. If it is a scan, a command such as pdftoppm can make an image of it to open"
_USE_A_COMMAND = "Read some of its pages with a command, such as pdftotext -f 1 -l 50."
_SPLIT_WORD = "\x02"  # PDFium puts this for a hyphen at the end of a line, and joins the lines
_PDFIUM = threading.Lock()  # only one thread of a process may be in the library at a time


@functools.lru_cache(maxsize=2)  # a thousand pages take a second, and a large file does not stay among the documents
def view(data: bytes, name: str) -> str:
    """Return the text of all pages. Raise `Problem` if the file is locked, damaged or over a limit."""
    import pypdfium2

    with _PDFIUM:
        try:
            with contextlib.closing(pypdfium2.PdfDocument(data)) as document:
                return _all_pages(document, name)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
                raise Problem(f"{name} is encrypted. Ask the user for a copy that needs no password.") from None
            raise Problem(f"{name} is damaged, or is not a PDF. A command such as file tells what it holds.") from None


def _all_pages(document: PdfDocument, name: str) -> str:
    total = len(document)
    if total > MAX_PAGES:
        raise Problem(f"{name} has {total:,} pages, over the limit of {MAX_PAGES:,}. {_USE_A_COMMAND}")
    deadline = time.monotonic() + MAX_SECONDS
    lines = []
    for number in range(1, total + 1):
        if stop_signal().is_set():
            raise Interrupted
        if time.monotonic() > deadline:
            raise Problem(f"{name} takes over {MAX_SECONDS} seconds to read. {_USE_A_COMMAND}")
        lines += _page_lines(document, number)
    return "\n".join(lines) + "\n"


def _page_lines(document: PdfDocument, number: int) -> list[str]:
    """Return a page's marker and its lines. A line that looks like a marker gets a backslash before it."""
    import pypdfium2

    title = f"page {number} of {len(document)}"
    try:
        with contextlib.closing(document[number - 1]) as page:
            text = page.get_textpage().get_text_bounded()
    except pypdfium2.PdfiumError:
        return [f"[{title}: damaged, so it cannot be read]"]
    text = without_codes(text.replace(_SPLIT_WORD, "-\n")).strip()
    if not text:
        return [f"[{title}{_NO_TEXT}]"]
    return [f"[{title}]", *(f"\\{line}" if MARKER.match(line) else line for line in text.split("\n"))]

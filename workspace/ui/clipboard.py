"""Copies text: through the terminal, which also works over ssh, and through the desktop's own tool if it has one."""

from __future__ import annotations

import base64
import contextlib
import shutil
import subprocess
import threading

from prompt_toolkit.output import Output

_TOOLS = (["pbcopy"], ["wl-copy"], ["xclip", "-selection", "clipboard"])


def copy(text: str, output: Output) -> None:
    data = text.encode(errors="replace")

    def through_the_desktop() -> None:
        for command in filter(lambda command: shutil.which(command[0]), _TOOLS):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                subprocess.run(command, input=data, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=3)

    output.write_raw(f"\x1b]52;c;{base64.b64encode(data).decode()}\x07")
    output.flush()
    threading.Thread(target=through_the_desktop, daemon=True).start()

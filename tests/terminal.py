"""A terminal emulator in front of a real process on a real PTY, or of the screen running in this process."""

import asyncio
import contextlib
import fcntl
import os
import re
import signal
import struct
import subprocess
import termios
import threading

import pyte
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output.vt100 import Vt100_Output

from paneldeck.workspace.config import load
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.project import Project
from paneldeck.workspace.session import open_session
from paneldeck.workspace.ui.application import application_of
from paneldeck.workspace.ui.screen import Screen
from paneldeck.workspace.ui.session_thread import SessionThread
from tests.rig import eventually

ESCAPE, UP, DOWN, PAGE_UP, PAGE_DOWN = "\x1b", "\x1b[A", "\x1b[B", "\x1b[5~", "\x1b[6~"
SHIFT_TAB, CTRL_B, CTRL_U, BACKSPACE = "\x1b[Z", "\x02", "\x15", "\x7f"
F1, F2, F3, F4, F5, F6, F7 = "\x1bOP", "\x1bOQ", "\x1bOR", "\x1bOS", "\x1b[15~", "\x1b[17~", "\x1b[18~"


def pasted(text):
    return "\x1b[200~" + text.replace("\n", "\r") + "\x1b[201~"


class Frame:
    """The screen at one moment. The screen itself may be redrawn between any two looks, so tests read only frames."""

    def __init__(self, cells):
        self.cells = cells
        self.lines = ["".join(cell.data for cell in row) for row in cells]
        self.text, self.status = "\n".join(self.lines), self.lines[-1]

    def row_with(self, words):
        return next(row for row, line in enumerate(self.lines) if words in line)


class Emulator:
    def __init__(self, columns, rows):
        self.cells = pyte.Screen(columns, rows)
        self.raw = b""
        self._stream, self._lock = pyte.ByteStream(self.cells), threading.Lock()

    def feed(self, data):
        with self._lock:
            self.raw += data
            self._stream.feed(data)

    def frame(self):
        with self._lock:
            rows, columns = range(self.cells.lines), range(self.cells.columns)
            return Frame([[self.cells.buffer[y][x] for x in columns] for y in rows])

    def until(self, condition, complaint="it never happened"):
        """Wait for the first frame for which the condition holds, and return it."""
        try:
            return eventually(lambda: condition(frame := self.frame()) and frame)
        except AssertionError:
            raise AssertionError(f"{complaint}:\n{self.frame().text}") from None

    def wait(self, words, gone=False):
        return self.until(lambda frame: (words in frame.text) != gone, f"{words!r} never {'left' if gone else 'came'}")

    def ready(self, words=""):
        """Wait for a frame in which the words are shown and the turn is over, and return it."""
        return self.until(lambda frame: words in frame.text and "ready" in frame.status, f"never ready with {words!r}")

    def __enter__(self):
        return self


class Terminal(Emulator):
    def __init__(self, command, columns=100, rows=30, **env):
        super().__init__(columns, rows)
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.modes = termios.tcgetattr(self.slave)
        self.cells.write_process_input = self.type
        self.child = subprocess.Popen(
            command,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={**os.environ, "TERM": "xterm-256color", **env},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self.master, 1 << 16):
                self.feed(data)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def prompted(self, words, prompt="❯"):
        """Wait for the plain REPL's prompt below the words. Before it, the terminal would cook what is typed."""
        pattern = re.compile(rf"{re.escape(words)}.*^{re.escape(prompt)} +$", re.DOTALL | re.MULTILINE)
        self.until(lambda frame: pattern.search(frame.text), f"no prompt came after {words!r}")

    def __exit__(self, *_):
        self.child.send_signal(signal.SIGTERM)
        self.child.wait(30)
        os.close(self.slave)
        self._reader.join(5)
        os.close(self.master)


class InProcess(Emulator):
    encoding = "utf-8"

    def __init__(self, flags, columns=120, rows=36, resume=False):
        super().__init__(columns, rows)
        self._stack = contextlib.ExitStack()
        self._input = self._stack.enter_context(create_pipe_input())
        paths = Paths.of()
        loaded = load.load_config(paths, flags)
        self.thread = SessionThread(lambda front: open_session(Project(paths, flags), front, resume))
        output = Vt100_Output(
            self, lambda: Size(self.cells.lines, self.cells.columns), "xterm-256color", enable_cpr=False
        )
        self.screen, self.error = Screen(self.thread, loaded.settings, paths.project), None
        application_of(self.screen, self._input, output)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        try:
            asyncio.run(self.screen.run_async())
        except Exception as error:
            self.error = error

    def write(self, text):
        self.feed(text.encode())

    def flush(self):
        pass

    def type(self, keys):
        self._input.send_text(keys)

    def resize(self, columns, rows):
        with self._lock:
            self.cells.resize(rows, columns)
        self.screen.app.loop.call_soon_threadsafe(self.screen.app._on_resize)

    def __exit__(self, *_):
        if (loop := self.screen.app.loop) and not loop.is_closed():
            loop.call_soon_threadsafe(self.screen.leave)
        self._thread.join(30)
        self.thread.close()
        self._stack.close()
        if self.error:
            raise self.error

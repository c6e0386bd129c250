"""Plays `docs/tutorial.md` as a reader would, in a real terminal. Only the model is scripted.

The page is the script. Its `sh` blocks are run, a line that starts with the prompt's mark is typed, and "Press KEY"
presses that key. Every other line of a `text` block must then appear on the screen.
"""

import contextlib
import re
import subprocess
from pathlib import Path

from tests.loopback import Say, call
from tests.rig import PANELDECK
from tests.terminal import Terminal

PAGE = Path(__file__).parent.parent / "docs/tutorial.md"
COLUMNS, ROWS = 110, 30
PROMPT = "❯ "
KEYS = {"`a`": "a", "`y`": "y", "Ctrl-C": "\x03"}
INSTRUCTION = re.compile(r"^```(?P<kind>\w+)\n(?P<block>.*?)^```|Press (?P<key>`\w`|[\w-]+)", re.M | re.S)
BUG, FIX = "sum(prices) - discount_percent", "sum(prices) * (100 - discount_percent) / 100"
RUN_TESTS = ("run_command", {"command": "python3 -m unittest"})
REPLIES = [
    Say("I'll run the tests first.", [RUN_TESTS, ("open_file", {"path": "prices.py"})]),
    Say(
        "The discount is taken off as an amount, not as a percentage.",
        [("edit_file", {"path": "prices.py", "old_text": BUG, "new_text": FIX})],
    ),
    Say(calls=[RUN_TESTS]),
    "Fixed: `total` now takes off a percentage. The test passes.",
    "The fix is right. No test covers a discount of over 100%.",
    call("edit_file", path="prices.py", old_text=FIX, new_text=f"round({FIX})"),
    "The total is now rounded.",
]


def comparable(text):
    """Even out what differs between runs: spacing, counts, prices and a session's id."""
    return re.sub(r"\b[0-9a-f]{8}\b|\b\d[\d.,]*k?", "#", " ".join(text.split()))


def shows(frame, lines):
    """Tell whether the lines are on the screen, however the conversation beside the sidebar has been wrapped."""
    conversation = " ".join(line.partition("│")[2] for line in frame.lines)
    screen = comparable(f"{frame.text} {conversation}")
    return all(comparable(line) in screen for line in lines)


class Reader:
    """Follows the page's instructions."""

    def __init__(self, server, **environment):
        server.will(*REPLIES)
        self.environment = {
            "ANTHROPIC_API_KEY": "none",
            "ANTHROPIC_BASE_URL": server.root,
            "PANELDECK_MODEL": "anthropic:claude-sonnet-5-6",
            **environment,
        }
        self.terminal = None

    def play(self):
        with contextlib.ExitStack() as stack:
            for found in INSTRUCTION.finditer(PAGE.read_text()):
                if found["key"]:
                    self.press(KEYS[found["key"]])
                elif found["kind"] == "text":
                    self.read(found["block"].splitlines())
                elif found["block"].startswith("paneldeck"):
                    self.launch(found["block"].split()[1:], stack)
                elif " install " not in found["block"]:  # test_install.py covers that
                    folder = subprocess.check_output(["bash", "-ec", found["block"] + "pwd"], text=True)
                    stack.enter_context(contextlib.chdir(folder.strip()))

    def launch(self, arguments, stack):
        if self.terminal:
            assert self.terminal.child.wait(30) == 0
        self.terminal = stack.enter_context(Terminal([PANELDECK, *arguments], COLUMNS, ROWS, **self.environment))
        self.terminal.ready("Tools")

    def press(self, key):
        if key.isalpha():
            self.terminal.wait("one key answers")  # until then, it would be taken as typed ahead
        self.terminal.type(key)

    def send(self, line):
        self.terminal.type(line + "\r")

    def read(self, lines):
        if lines[0].startswith(PROMPT):
            self.terminal.ready()
            self.send(lines.pop(0).removeprefix(PROMPT))
        self.terminal.until(lambda frame: shows(frame, lines), f"the screen never showed {lines}")

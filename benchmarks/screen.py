"""The full screen's redraws: their cost at any length, their absence when idle, and how soon Escape acts."""

import statistics
import time

from benchmarks.speed import report
from benchmarks.stage import MODEL, UNLIMITED, row, stage
from paneldeck.workspace import events
from tests.loopback import call
from tests.rig import eventually
from tests.terminal import ESCAPE, InProcess, Terminal


def _redraws(scene, lines):
    """Return the median cost of a keystroke's redraw, and the number of redraws in five idle seconds."""
    with InProcess({"model": f"compat:{MODEL}", "base_url": scene.server.url, **UNLIMITED}) as shown:
        screen, times = shown.screen, []
        eventually(lambda: screen.snapshot.estimate and not screen.snapshot.busy)
        for number in range(lines // 10):
            text = "\n".join(f"- Line {number}.{n} has **bold** text and `code`." for n in range(10))
            screen.app.loop.call_soon_threadsafe(screen.take, events.Replied(text, ""))
        shown.wait(f"Line {lines // 10 - 1}.9")
        screen.app.before_render += lambda _: times.append(-time.thread_time())
        screen.app.after_render += lambda _: times.append(times.pop() + time.thread_time()) if times else None
        for typed in range(1, 61):
            shown.type("x")
            shown.wait("x" * typed)
        time.sleep(1)
        costs = times.copy()
        time.sleep(5)
        return statistics.median(costs), len(times) - len(costs)


def _escape(scene):
    waits = []
    with Terminal(scene.command()) as terminal:
        terminal.wait("ready")
        for number in range(1, 6):
            scene.server.will(call("run_command", command=f"sleep 60{number}"))
            terminal.type("Go.\r")
            terminal.wait(f"sleep 60{number}")
            began = time.monotonic()
            terminal.type(ESCAPE)
            terminal.until(lambda frame, number=number: frame.text.count("Stopped.") == number)
            waits.append(time.monotonic() - began)
    return max(waits)


def main():
    with stage() as scene:
        (long, idle), (short, _) = _redraws(scene, 100_000), _redraws(scene, 100)
        report("A keystroke's redraw at 100,000 lines / 100 lines", long, short, 1.5)
        row("Redraws in five idle seconds", idle, "0")
        row("Escape to a stopped command, worst of five", f"{_escape(scene) * 1e3:.0f} ms", "at most 250")

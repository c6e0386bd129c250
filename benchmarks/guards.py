"""What the sandbox adds to a command, and what its snapshots cost against `git status` on 100,000 files."""

import statistics
import subprocess
import threading
import time

from benchmarks.speed import report
from benchmarks.stage import row, stage
from tests.rig import Rig, git, write


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def sandbox(rig):
    processes = rig.session.world.processes
    if fault := processes.sandbox.fault():
        return print(f"There is no sandbox: {fault}")

    def run(confined):
        assert processes.start("true", confined=confined).wait(10, threading.Event())

    pairs = [[timed(lambda c=confined: run(c)) for confined in (True, False)] for _ in range(40)]
    inside, outside = (statistics.median(side) * 1_000 for side in zip(*pairs, strict=True))
    return row("The sandbox adds to a command, in ms", f"{inside:.0f} - {outside:.0f} = {inside - outside:.0f}", 30)


def snapshots(rig, root):
    def command(number):
        """Return the time of its two snapshots."""
        began = time.perf_counter()
        gap = rig.session.recorder.prepare(1)
        with rig.session.recorder.of_command("make", "", []):
            own = timed(lambda: [write(root / f"d{n}/f{n}.py", f"changed = {number}\n") for n in range(3)])
        assert not gap
        return time.perf_counter() - began - own

    def status():
        subprocess.run(["git", "status"], cwd=root, check=True, capture_output=True)

    first = command(0)
    pairs = [(command(number), timed(status)) for number in range(1, 21)]
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    report("A command's snapshots / git status, 100,000 files", ours, theirs, 3)
    row("The project's first snapshot, in seconds", f"{first:.1f}", 5)


def main():
    with stage() as scene:
        for number in range(100_000):
            write(scene.root / f"d{number % 5_000}/f{number}.py", f"value = {number}\n" * 100)
        time.sleep(2.1)  # or git would compare each file's content, for both
        for arguments in (["init", "-q"], ["add", "."], ["-c", "gc.auto=0", "commit", "-qm", "Start"], ["gc", "-q"]):
            git(scene.root, *arguments)
        rig = Rig(scene.root, scene.server)
        try:
            snapshots(rig, scene.root)
            sandbox(rig)
        finally:
            rig.close()

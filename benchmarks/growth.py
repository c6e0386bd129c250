"""What ten times the input costs. Each run is capped in memory and time, and its CPU counts from the first reply."""

import json
import os
import subprocess
import sys

from benchmarks.stage import row, stage
from tests.loopback import Say, call
from tests.rig import numbered, write

CAPS = "ulimit -t 120; ulimit -d 4000000"
# Runs the command, and from the first reply on notes its CPU and the event loop's longest silence.
WATCHED = """
import asyncio, atexit, resource, sys, time
from paneldeck.workspace import cli
from paneldeck.workspace.agent import tool_calls
run_calls, seen = tool_calls.run_calls, {"silence": 0}
async def watch():
    while True:
        began = time.monotonic()
        await asyncio.sleep(0.005)
        seen["silence"] = max(seen["silence"], time.monotonic() - began)
def watched(*given):
    if "task" not in seen:
        seen.update(task=asyncio.ensure_future(watch()), began=time.process_time())
    seen["used"] = time.process_time() - seen["began"]
    return run_calls(*given)
tool_calls.run_calls = watched
atexit.register(lambda: print(seen["used"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, seen["silence"]))
sys.exit(cli.main())
"""


def table(rows, word="old"):
    return "".join(f"{n},item{n},{'old' if n % 3 else word}\r\n" for n in range(rows))


def scattered(root, size):
    write(root / "d.csv", table(size))

    def change(seen):
        write(root / "d.csv", table(size, "NEW"))
        return call("run_command", command="true")

    return call("open_file", path="d.csv", start_line=1, end_line=10), change


def replace_all(root, size):
    write(root / "d.csv", table(size))
    return (call("edit_file", path="d.csv", old_text="old\n", new_text="newer\n", replace_all=True),)


def panels(root, size):
    for n in range(size):
        write(root / f"s/f{n}.py", numbered(f"f{n}", 400))  # so that even a hundred must be fitted
    return (Say(calls=[("open_file", {"path": f"s/f{n}.py"}) for n in range(size)]),)


def images(root, size):
    for n in range(4):
        (root / f"{n}.png").write_bytes(b"\x89PNG" + os.urandom(size))
    repacks = (call("enable_tools", group=group) for group in ("web", "timers", "callbacks"))  # new tools force one
    return Say(calls=[("open_file", {"path": f"{n}.png"}) for n in range(4)]), *repacks


def secret_values(root, size):
    def appear(seen):
        values = {f"token_{n}": os.urandom(16).hex() for n in range(size)}
        write(root / "secrets.json", json.dumps(values, indent=1))
        return call("open_file", path="secrets.json")

    return (appear,)


def output(root, size):
    return (call("run_command", command=f"seq {size}"),)


JOBS = {
    "A scattered change to an open file; rows": (scattered, 40_000),
    "replace_all; rows": (replace_all, 40_000),
    "Files opened in one reply, and fitted": (panels, 100),
    "Four images and three repacks; bytes each": (images, 350_000),
    "Values in a secret file": (secret_values, 10_000),
    "Lines of a command's output": (output, 2_000_000),
}


def cost(job, size):
    """Seconds of CPU, peak megabytes, and the loop's longest silence."""
    with stage() as scene:
        scene.server.will(*job(scene.root, size), Say("Finished."))
        command = [
            "sh",
            "-c",
            f'{CAPS}; "$@"; exit',
            "sh",
            sys.executable,
            "-c",
            WATCHED,
            *scene.command("-p", "Go.")[1:],
        ]
        *said, last = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
        assert said == ["Finished."]
        seconds, peak, silence = map(float, last.split())
        return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), silence


def least(job, size):
    return [min(values) for values in zip(*(cost(job, size) for _ in range(2)), strict=True)]


def main():
    for name, (job, size) in JOBS.items():
        small, large = least(job, size), least(job, size * 10)
        ratios = f"CPU {large[0] / small[0]:.1f}, memory {large[1] / small[1]:.1f}"
        row(f"{name}, from {size:,}", ratios, "15, 10")
        row(
            "  the larger run, and the loop's longest silence", f"{large[0]:.1f} s, {large[1]:.0f} MB, {large[2]:.2f} s"
        )

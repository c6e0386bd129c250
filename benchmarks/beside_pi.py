"""Launch time and peak memory beside pi, over the same 110 steps in a clone of this repository.

It needs `pi` on PATH: `npm install -g @earendil-works/pi-coding-agent@1.11`, with Node.js 22.19 or later.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.speed import report
from benchmarks.stage import MODEL, WINDOW, row, stage
from tests.loopback import call
from tests.rig import PANELDECK, git, numbered, write

CHECKOUT = Path(__file__).resolve().parent.parent
RUNS = 7
FILES = 22  # with five steps for each
# A child starts with its parent's peak memory, so a small parent goes between. It prints the start time and the peak.
MEASURE = """
import resource, subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
print(began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
OUR_CALLS = {
    "read": lambda path: call("open_file", path=path),
    "edit": lambda path, old, new: call("edit_file", path=path, old_text=old, new_text=new),
    "run": lambda command: call("run_command", command=command),
}
PIS_CALLS = {
    "read": lambda path: call("read", path=path),
    "edit": lambda path, old, new: call("edit", path=path, edits=[{"oldText": old, "newText": new}]),
    "run": lambda command: call("bash", command=command),
}


def steps(calls):
    for number in range(FILES):
        path = f"work/f{number}.py"
        yield calls["read"](path)
        yield calls["run"](f"grep -n 'value_1. =' {path}")
        yield calls["edit"](path, "value_10 = ", "tenth = ")
        yield calls["edit"](path, "value_90 = ", "ninetieth = ")
        yield calls["run"](f"sort {path} > work/sorted.txt && tail -20 work/sorted.txt")


def our_command(scene):
    return [PANELDECK, "-p", "Go.", f"--model=compat:{MODEL}", f"--base-url={scene.server.url}", "--approve=all"]


def pis_command(scene):
    models = [{"id": MODEL, "contextWindow": WINDOW}]
    provider = {"baseUrl": scene.server.url, "api": "openai-completions", "apiKey": "none", "models": models}
    write(Path(os.environ["HOME"], ".pi/agent/models.json"), json.dumps({"providers": {"loopback": provider}}))
    return ["pi", "--offline", "--provider", "loopback", "--model", MODEL, "-p", "Go."]


def measured(command_for, calls):
    """Return the seconds from launch until the first tool result arrives, and the peak memory in MB."""
    with stage() as scene:
        git(scene.root, "clone", "-q", CHECKOUT, ".")
        for number in range(FILES):
            write(scene.root / f"work/f{number}.py", numbered(f"f{number}", 100))
        arrivals = []
        scene.server.rules.append(lambda seen: arrivals.append(seen.arrived))
        scene.server.will(*steps(calls))
        began, peak = subprocess.check_output([sys.executable, "-c", MEASURE, *command_for(scene)]).split()
        assert len(arrivals) == FILES * 5 + 1
        assert "ninetieth" in (scene.root / f"work/f{FILES - 1}.py").read_text()
    return arrivals[1] - float(began), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    if not shutil.which("pi"):
        print(f"Nothing was compared with pi. {__doc__.splitlines()[-1]}")
        return
    subprocess.run([sys.executable, "-m", "compileall", "-q", "panels", "tools", "workspace"], cwd=CHECKOUT, check=True)
    runs = [(*measured(our_command, OUR_CALLS), *measured(pis_command, PIS_CALLS)) for _ in range(RUNS + 1)]
    our_time, our_peak, pis_time, pis_peak = map(statistics.median, zip(*runs[1:], strict=True))
    report("Launch to the first tool result / pi", our_time, pis_time, 1)
    peaks = f"{our_peak:.0f} / {pis_peak:.0f} MB = {our_peak / pis_peak:.2f}"
    row("Peak memory over 110 steps / pi", peaks, "at most 0.6")

"""Launch time and peak memory beside pi, over the same 110 steps in a clone of this repository.

It needs `pi` on PATH: `npm install -g @earendil-works/pi-coding-agent@1.11`, with Node.js 22.19 or later.
"""

import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks import peers
from benchmarks.speed import report
from benchmarks.stage import MODEL, row, stage
from tests.loopback import Say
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


def steps(translate):
    for number in range(FILES):
        path = f"work/f{number}.py"
        for name, given in [
            ("open_file", {"path": path}),
            ("run_command", {"command": f"grep -n 'value_1. =' {path}"}),
            ("edit_file", {"path": path, "old_text": "value_10 = ", "new_text": "tenth = "}),
            ("edit_file", {"path": path, "old_text": "value_90 = ", "new_text": "ninetieth = "}),
            ("run_command", {"command": f"sort {path} > work/sorted.txt && tail -20 work/sorted.txt"}),
        ]:
            yield Say(calls=[translate(name, given) if translate else (name, given)])


def our_command(scene):
    return [PANELDECK, "-p", "Go.", f"--model=compat:{MODEL}", f"--base-url={scene.server.url}", "--approve=all"]


def pis_command(scene):
    return [*peers.set_up_pi(scene), "Go."]


def measured(command_for, translate=None):
    """Return the seconds from launch until the first tool result arrives, and the peak memory in MB."""
    with stage() as scene:
        git(scene.root, "clone", "-q", CHECKOUT, ".")
        for number in range(FILES):
            write(scene.root / f"work/f{number}.py", numbered(f"f{number}", 100))
        arrivals = []
        scene.server.rules.append(lambda seen: arrivals.append(seen.arrived))
        scene.server.will(*steps(translate))
        began, peak = subprocess.check_output([sys.executable, "-c", MEASURE, *command_for(scene)]).split()
        assert len(arrivals) == FILES * 5 + 1
        assert "ninetieth" in (scene.root / f"work/f{FILES - 1}.py").read_text()
    return arrivals[1] - float(began), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    if not shutil.which("pi"):
        print(f"Nothing was compared with pi. {__doc__.splitlines()[-1]}")
        return
    subprocess.run([sys.executable, "-m", "compileall", "-q", "panels", "tools", "workspace"], cwd=CHECKOUT, check=True)
    runs = [(*measured(our_command), *measured(pis_command, peers.for_pi)) for _ in range(RUNS + 1)]
    our_time, our_peak, pis_time, pis_peak = map(statistics.median, zip(*runs[1:], strict=True))
    report("Launch to the first tool result / pi", our_time, pis_time, 1)
    peaks = f"{our_peak:.0f} / {pis_peak:.0f} MB = {our_peak / pis_peak:.2f}"
    row("Peak memory over 110 steps / pi", peaks, "at most 0.6")

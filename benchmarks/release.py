"""Launch, memory and step time against the release, which is installed from git into a scratch venv."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import replay, traces
from benchmarks.speed import compared, report
from benchmarks.stage import row, stage
from tests.rig import PANELDECK, git

RELEASE, CHECKOUT = "a3f979c", Path(__file__).resolve().parent.parent
RUNS = 15
MODELS = ("compat:scripted", "openai:gpt-6.2-sol", "anthropic:claude-sonnet-5-6")
# A child starts with its parent's peak, so a small parent goes between.
PEAK = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:]); print(r.getrusage(r.RUSAGE_CHILDREN)[2])"


def installed(folder):
    git(CHECKOUT, "archive", "-o", folder / "release.tar.gz", RELEASE)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", folder / "release.tar.gz"], check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "panels", "tools", "workspace"], cwd=CHECKOUT, check=True)
    return str(folder / "venv/bin/paneldeck")


def launch(release):
    """In a clone of this repository, with an empty home each time and no window given."""
    with stage() as scene:
        git(scene.root, "clone", "-q", CHECKOUT, ".")

        def first_request(command, model):
            with tempfile.TemporaryDirectory() as home:
                flags, began = ["-p", "Hello.", "--model", model, "--base-url", scene.server.url], time.monotonic()
                quiet = {"stdin": subprocess.DEVNULL, "capture_output": True}
                subprocess.run([command, *flags], env={**os.environ, "PANELDECK_HOME": home}, check=True, **quiet)
            return scene.server.requests[-1].arrived - began

        for model in MODELS:
            ours, theirs = (lambda c=command, m=model: first_request(c, m) for command in (PANELDECK, release))
            compared(f"Launch / {RELEASE}, {model}", ours, theirs, 0.4)


def steps(release):
    def measured(command):
        def agent(scene, messages):
            message = next(messages)
            said = subprocess.check_output([sys.executable, "-c", PEAK, command, *scene.command("-p", message)[1:]])
            peaks.append(int(said.split()[-1]) / (2**20 if sys.platform == "darwin" else 2**10))

        peaks = []
        gaps = replay.replay(agent, trace).gaps
        plain = [gap for gap, has_command in zip(gaps, commands, strict=True) if not has_command]
        return peaks[0], statistics.median(gaps), statistics.median(plain)

    trace = traces.synthetic(0, 100, steps_a_turn=0)
    commands = [any(call["op"] == "shell" for call in step["calls"]) for step in trace if step["op"] == "step"]
    runs = [[measured(command) for command in (PANELDECK, release)] for _ in range(RUNS)]
    ours, theirs = ([statistics.median(run[side][n] for run in runs) for n in range(3)] for side in (0, 1))
    row(
        f"Peak memory over 100 steps / {RELEASE}",
        f"{ours[0]:.0f} / {theirs[0]:.0f} MB = {ours[0] / theirs[0]:.2f}",
        0.85,
    )
    report(f"Tool call to next request / {RELEASE}", ours[1], theirs[1], 1)
    report("The same for steps that run no command, and so take no snapshot", ours[2], theirs[2], 1)


def main():
    with tempfile.TemporaryDirectory() as folder:
        release = installed(Path(folder))
        launch(release)
        steps(release)

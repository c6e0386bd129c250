"""Launch, step time, memory, resuming and large repositories, each as a ratio within one run."""

import statistics
import subprocess
import sys
import time

from benchmarks import replay, traces
from benchmarks.stage import MODEL, UNLIMITED, row, stage
from paneldeck.workspace import Call, Reply, Workspace
from tests.loopback import call
from tests.rig import PANELDECK, git, numbered, write
from tests.terminal import Terminal

ROUNDS = 7


def compared(name, first, second, target, rounds=ROUNDS):
    """Medians of alternating runs, after one of each to warm the caches."""
    pairs = [(first(), second()) for _ in range(rounds + 1)][1:]
    report(name, *(statistics.median(times) for times in zip(*pairs, strict=True)), target)


def report(name, ours, theirs, target):
    row(name, f"{ours * 1e3:,.1f} / {theirs * 1e3:,.1f} ms = {ours / theirs:.2f}", f"at most {target}")


def to_first_line(code):
    began = time.monotonic()
    with subprocess.Popen([sys.executable, "-P", "-c", code], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        return time.monotonic() - began


def to_first_request(scene, *flags):
    began = time.monotonic()
    subprocess.run(scene.command("-p", "Hello.", *flags), check=True, capture_output=True)
    return scene.server.requests[-1].arrived - began


def to_first_key(scene):
    began = time.monotonic()
    with Terminal(scene.command()) as terminal:
        while b"Message" not in terminal.raw:
            time.sleep(0.002)
        terminal.type("§")
        while "§".encode() not in terminal.raw:
            time.sleep(0.002)
        return time.monotonic() - began


def launch():
    with stage() as scene:
        bare = "import prompt_toolkit; print(flush=True)"
        compared(
            "Launch to a screen that takes keys / bare prompt-toolkit",
            lambda: to_first_key(scene),
            lambda: to_first_line(bare),
            3,
        )
        for argument in ("--help", "status"):
            log = subprocess.run(
                [sys.executable, "-X", "importtime", PANELDECK, argument], capture_output=True, text=True
            ).stderr
            heavy = [name for name in ("httpx2", "splintr", "prompt_toolkit") if f" {name}\n" in log]
            row(f"HTTP, tokenizer or UI loaded by {argument}", ", ".join(heavy) or "none", "none")


def steps():
    running, memory = [], {}

    def installed(scene, messages):
        for number, message in enumerate(messages):
            with subprocess.Popen(
                scene.command("-p", message, *(["--continue"] if number else [])), stdout=subprocess.DEVNULL
            ) as child:
                running[:] = [child.pid]

    def watch(step):
        if step % 50 == 0:
            memory[step] = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(running[0])])) / 1024

    short = traces.synthetic(0, steps_a_turn=60)
    gaps = [statistics.median(replay.replay(agent, short).gaps) for agent in (installed, replay.baseline)]
    report("Tool call to next request / baseline", *gaps, 3)
    late = replay.replay(installed, traces.synthetic(0, 2_050, steps_a_turn=0), watch).gaps
    report(
        "The same at step 2,000 / step 100", statistics.median(late[1_950:2_050]), statistics.median(late[50:150]), 1.5
    )
    row(
        "Memory at steps 500, 1,000, 2,000; peak",
        f"{memory[500]:.0f}, {memory[1_000]:.0f}, {memory[2_000]:.0f}; {max(memory.values()):.0f} MB",
        "at most 200, and level",
    )


class Busy:
    """A model that reads files for ever, and answers every fiftieth request."""

    requests = 0

    async def complete(self, request, on_delta):
        self.requests += 1
        arguments = f'{{"path": "f{self.requests % 300}", "start_line": {self.requests // 300 + 1}}}'
        return Reply("Done.") if self.requests % 51 == 0 else Reply("Next.", (Call("1", "open_file", arguments),))

    def get_last_usage(self):
        return None

    def get_context_window_tokens(self):
        return None


def resume():
    with stage() as scene:
        for number in range(300):
            write(scene.root / f"f{number}", numbered(f"f{number}", 50))
        with Workspace(model=f"compat:{MODEL}", provider=Busy(), config=UNLIMITED) as workspace:
            for turn in range(200):
                workspace.run(f"Task {turn}.")
        flags = ("--resume", workspace.session_id)
        to_first_request(scene)
        with Workspace(model=f"compat:{MODEL}", provider=Busy(), config=UNLIMITED | {"max_steps": 1}) as short:
            short.run("Task.")
        compared(
            "Resuming 10,000 steps / one step",
            lambda: to_first_request(scene, *flags),
            lambda: to_first_request(scene, "--resume", short.session_id),
            2,
            5,
        )


def _repository_of(files):
    with stage() as scene:
        for number in range(files):
            write(scene.root / f"package{number // 2_000}/part{number // 50}/module{number}.py", f"x = {number}\n")
        git(scene.root, "init", "-q")
        git(scene.root, "add", ".")
        launches = [to_first_request(scene) for _ in range(ROUNDS)]
        arrivals = []
        for number in range(60):
            path = f"package0/part0/module{number // 3}.py"
            step = [
                call("open_file", path=path),
                call("write_file", path=path, content="y\n"),
                call("run_command", command=f"echo {number}"),
            ]
            scene.server.will(lambda seen, reply=step[number % 3]: arrivals.append(seen.arrived) or reply)
        to_first_request(scene)
        return statistics.median(launches), (arrivals[-1] - arrivals[0]) / (len(arrivals) - 1)


def large():
    big, small = _repository_of(100_000), _repository_of(50)
    report("100,000 files / 50 files: launch", big[0], small[0], 2)
    report("100,000 files / 50 files: step", big[1], small[1], 2)

"""The same exploration of this repository done inline, delegated with the panels in hand, and delegated with none.

The model is scripted, and the bill is the replay's, with output. It says nothing of which gives the better answer.
"""

import json
import shutil
from pathlib import Path

from benchmarks.stage import MODEL, UNLIMITED, row, stage
from paneldeck.workspace import Workspace
from tests.loopback import Say, call
from tests.loopback.script import count

SOURCE = Path(__file__).resolve().parent.parent / "workspace"
IN_HAND = ("agent/loop.py", "agent/model_call.py", "deck/prepare.py")
EXPLORED = ("repack", "fitting", "folding", "packing", "repack_cost", "state", "changes", "appending", "wire", "meter")
TASK = "Find each condition under which a repack happens, and what it then closes. Give paths and line numbers."
ANSWER = "A repack happens at the threshold (deck/prepare.py:130), and closes idle panels (engine/repack.py:47). " * 12
LATER_STEPS = 20


def opening(paths):
    return Say(calls=[("open_file", {"path": path}) for path in paths])


def exploring():
    for at in range(0, len(EXPLORED), 2):
        yield call("search", pattern=rf"\b{EXPLORED[at]}\.")
        yield opening(f"engine/{name}.py" for name in EXPLORED[at : at + 2])


WAYS = {
    "inline": lambda: [*exploring()],
    "with panels": lambda: [
        call("delegate", task=TASK, agent="explorer", panels=["P8", "P9", "P10"]),
        *exploring(),
        ANSWER,
    ],
    "with none": lambda: [call("delegate", task=TASK, agent="explorer"), opening(IN_HAND), *exploring(), ANSWER],
}


def measured(way):
    """After the exploration, and after the later steps: the bill, and the size of the parent's request."""
    later = [call("run_command", command=f"seq {n} 150") for n in range(LATER_STEPS)]
    script, bill, figures = iter([opening(IN_HAND), *WAYS[way](), ANSWER, *later, "Done."]), [0], []

    def model(seen):
        reply = Say(reply) if isinstance(reply := next(script), str) else reply
        output = count(reply.text + "".join(json.dumps(given) for _, given in reply.calls))
        bill[0] += seen.cached * 0.05 + (seen.tokens - seen.cached) * 1.25 + output * 5
        return reply

    with stage() as scene:
        shutil.copytree(SOURCE, scene.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        scene.server.otherwise = model
        with Workspace(model=f"compat:{MODEL}", config={"base_url": scene.server.url, **UNLIMITED}) as workspace:
            for message in (TASK, "Go on."):
                assert workspace.run(message).status == "done"
                figures += [bill[0], scene.server.requests[-1].tokens]
    assert next(script, None) is None
    return figures


def main():
    figures = {way: measured(way) for way in WAYS}
    names = ("bill", "parent's context", f"bill {LATER_STEPS} steps later", "parent's context then")
    row("One exploration", "".join(f"{way:>13}" for way in WAYS))
    for number, name in enumerate(names):
        row(f"  {name}", "".join(f"{each[number]:>13,.0f}" for each in figures.values()))

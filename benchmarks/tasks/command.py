"""Runs a public set's tasks with a real model, and prints how many it solves with the context policy on and off.

Each task goes to both sessions before the next, so a run that stops early still compares like with like.
"""

import argparse
import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.tasks import sets
from benchmarks.tasks.chain import Chain, OutOfMoney, Purse, policy
from benchmarks.tasks.grading import Grader
from paneldeck.panels.base.text import one_line, plural, visible
from paneldeck.workspace import Problem
from paneldeck.workspace.cli.usage import DONE, FAILED, INTERRUPTED, LIMIT, USAGE, Parser, WrongUsage

SIDES = ("on", "off")


def say(text):
    print(visible(text), flush=True)


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < 10**9:
            raise argparse.ArgumentTypeError("it must be above 0")
        return value

    return number


def make_parser():
    parser = Parser(prog="python -m benchmarks tasks", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, metavar="KIND:NAME")
    add("--base-url", metavar="URL")
    add("--window", metavar="N", help="the model's context window, where its server does not give it")
    add("--effort", metavar="LEVEL")
    add("--set", default="quixbugs", help="quixbugs (default) or polyglot, which are fetched; a git URL; or a folder")
    add("--first", type=positive(int), metavar="N", help="run only the first N tasks")
    add("--budget", type=positive(int), default=32_000, metavar="N", help="tokens, with the policy on (32000)")
    add("--max-steps", type=positive(int), default=30, metavar="N", help="for each task (30)")
    add("--max-cost", type=positive(float), default=10, metavar="USD", help="for the whole run (10)")
    add("--approve", choices=("auto", "all"), default="auto", help="all runs the model's code with no sandbox")
    return parser


def cost_of(counts):
    return "unknown" if counts["unpriced"] else f"${counts['cost']:.4f}"


def line_for(task, side, attempt):
    counts, verdict = attempt.counts, f"not solved: {one_line(attempt.fault, 80)}" if attempt.fault else "solved"
    figures = f"{plural(counts['steps'], 'step')}, {plural(counts['errors'], 'tool error')}, cost {cost_of(counts)}"
    return f"{task.name}, policy {side}: {verdict}; {figures}. {one_line(attempt.ending, 200)}".rstrip()


def summary(pairs):
    columns = {}
    for side in SIDES:
        attempts, counts = [pair[side] for pair in pairs], Counter()
        for attempt in attempts:
            counts.update(attempt.counts)
        columns[f"Policy {side}"] = {
            "Tasks solved": f"{sum(not each.fault for each in attempts)} of {len(attempts)}",
            "Ended by a limit or a failure": sum(bool(each.ending) for each in attempts),
            "Steps": counts["steps"],
            "Tool errors": counts["errors"],
            "Cost": cost_of(counts),
            "Input tokens": f"{counts['input']:,}",
            "  of them cached": f"{counts['cached']:,}",
            "Output tokens": f"{counts['output']:,}",
            "Largest request": f"{max(each.largest for each in attempts):,}",
            "Repacks": counts["repacks"],
        }
    on, off = columns.values()
    say(f"\n{'':<30}" + "".join(f"{title:>14}" for title in columns))
    for name in on:
        say(f"{name:<30}{on[name]:>14}{off[name]:>14}")
    if not on["Repacks"]:
        say("The policy never acted, so this does not measure it. Run more tasks, or give a smaller --budget.")
    if off["Repacks"]:
        say("With the policy off there were repacks too: the window was full, or the model asked for them.")


def run(options, out, pairs, purse):
    """Run the set's tasks in both sessions, and append to `pairs` the two attempts at each."""
    folder = sets.fetched(options.set, out / "set")
    if odd := next((path for path in (folder, out) if re.search(r"[*?\[{]", str(path))), None):
        raise Problem(f"{odd} cannot be hidden from the model, since its path holds one of * ? [ {{.")
    tasks, faults = sets.tasks_in(folder)
    for fault in faults:
        say(f"Left out {fault}")
    grader = Grader(folder, options.approve == "auto")
    given = {name: getattr(options, name) for name in ("model", "base_url", "window", "effort", "approve", "max_steps")}
    config = {name: value for name, value in given.items() if value} | {
        "max_cost": options.max_cost,
        "max_minutes": 20,
        "other_agents": False,
        "tools": {"web": False},
    }
    say(f"{plural(len(tasks), 'task')} in {options.set}, for {options.model}. The work and its sessions stay in {out}.")
    with contextlib.ExitStack() as stack:
        chains = {}
        for side in SIDES:
            (out / side).mkdir()
        for side, other in zip(SIDES, reversed(SIDES), strict=True):
            own = config | policy(side == "on", options.budget)
            chains[side] = Chain(out / side, own, [folder, out / other], purse, lambda t, s=side: say(f"  ({s}) {t}"))
            stack.enter_context(chains[side].workspace)
        for task in tasks:
            if isinstance(standard := grader.standard(task), str):
                say(f"Left out {task.name}: {standard}")
                continue
            pair = {}
            for side in SIDES[:: -1 if len(pairs) % 2 else 1]:  # the second may find the first's prefix in the cache
                pair[side] = attempt = chains[side].attempt(task)
                attempt.fault = grader.fault_in(task, standard, out / side)
                say(line_for(task, side, attempt))
            pairs.append(pair)
            if len(pairs) == options.first:
                break
    if not pairs:
        raise Problem(f"No task in {options.set} can be run.")


def main(arguments):
    try:
        options = make_parser().parse_args(arguments)
    except WrongUsage as problem:
        print(problem, file=sys.stderr)
        return USAGE
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # the model finds python and pytest
    out, pairs, purse = Path(tempfile.mkdtemp(prefix="paneldeck-tasks-")).resolve(), [], Purse(options.max_cost)
    code, why = DONE, ""
    try:
        run(options, out, pairs, purse)
    except OutOfMoney:
        code, why = LIMIT, f"Stopped at --max-cost, with ${purse.spent:.4f} spent."
    except KeyboardInterrupt:
        code, why = INTERRUPTED, "Interrupted."
    except (Problem, OSError) as problem:
        code, why = FAILED, str(problem)
    if pairs:
        summary(pairs)
    elif not (purse.spent or purse.unpriced):
        shutil.rmtree(out, ignore_errors=True)
    if why:
        print(
            visible(why + " The table has only the tasks that both sessions finished." * bool(pairs)), file=sys.stderr
        )
    return code

"""Replays sessions through paneldeck and through the baseline, and compares what they cost and what they kept.

The bill is for input, in units of the base price: a cached token costs 0.05 and any other 1.25. A summary's output
costs 5. The replay measures cost, and says nothing of tasks solved.
"""

import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks import traces
from benchmarks.actor import Actor
from benchmarks.stage import MODEL, UNLIMITED, WINDOW, row, stage
from paneldeck.workspace import Workspace
from tests.loopback.script import count

SUMMARY = "Summary of the work so far. " * 370
CLAUDE_CODES_ASKING = "detailed summary of the conversation"  # it asks for its summary with the tools still on
SYNTHETIC_SESSIONS = 6


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    sizes: list = field(default_factory=list)
    gaps: list = field(default_factory=list)  # seconds from a tool call to the next request


def baseline(scene, messages, threshold=WINDOW * 7 // 10):
    program = Path(__file__).with_name("baseline.py")
    for message in messages:
        command = [sys.executable, program, scene.server.url, str(threshold), scene.spare / "saved"]
        subprocess.run(command, input=message, text=True, check=True)


def early(scene, messages):
    baseline(scene, messages, 60_000)


def in_process(scene, messages, kind="compat"):
    with Workspace(model=f"{kind}:{MODEL}", config={"base_url": scene.server.url, **UNLIMITED}) as workspace:
        for message in messages:
            workspace.run(message)


def signing(scene, messages):
    in_process(scene, messages, "anthropic")


def asks_for_summary(seen):
    by_claude_code = any(CLAUDE_CODES_ASKING in block.text for block in seen.blocks[-2:] if block.role != "tool")
    return not seen.tools or seen.body.get("tool_choice") == "none" or by_claude_code


def replay(agent, trace, watch=None, lifetime=None, translate=None):
    """Play one session through an agent, and return its `Tally`.

    With a cache `lifetime`, the recording's pauses pass on the clock, and a longer one empties the cache.
    `translate` turns a call to one of paneldeck's tools into a call to the agent's own.
    """
    turns, tally, now = traces.turns_of(trace), Tally(), {"last": None, "called": None, "at": None, "ahead": 0}
    real_time = time.time
    with stage() as scene, mock.patch("time.time", lambda: real_time() + now["ahead"]):
        actor = Actor(turns, scene.root, scene.spare)

        def wait_until(at):
            if lifetime and (pause := at - (at if now["at"] is None else now["at"])) > lifetime:
                now["ahead"] += pause
                scene.server.forget()
            now["at"] = at

        def messages():
            for chars, steps in turns:
                now["script"] = actor.play(steps)
                next(now["script"])
                wait_until(at := steps[0].get("at", 0))
                actor.next_at = at
                yield actor.prompt(chars)
                tally.counts["unfinished"] += now["called"] is not None

        def model(seen):
            tally.counts["bill"] += seen.cached * 0.05 + (seen.tokens - seen.cached) * 1.25
            if asks_for_summary(seen):
                tally.counts["bill"] += count(SUMMARY) * 5
                return SUMMARY
            tally.sizes.append(seen.tokens)
            tally.gaps += [seen.arrived - now["called"]] if now["called"] else []
            tally.counts["rewrites"] += now["last"] is not None and not seen.extends(now["last"])
            if watch:
                watch(len(tally.sizes))
            reply = now["script"].send(seen)
            if translate:
                reply = replace(reply, calls=[translate(name, given) for name, given in reply.calls])
            wait_until(actor.next_at)
            tally.counts["output"] += 5 * count(reply.text + "".join(json.dumps(given) for _, given in reply.calls))
            now.update(last=seen, called=time.monotonic() if reply.calls else None)
            return replace(reply, thinking="Hm." if agent is signing else "", pieces=1)

        scene.server.otherwise = model
        agent(scene, messages())
        tally.counts.update(vars(actor.audit), refused=len(scene.server.refusals))
    return tally


def figures(agent, sessions, lifetime=None, translate=None):
    with ProcessPoolExecutor() as pool:
        tallies = list(pool.map(partial(replay, agent, lifetime=lifetime, translate=translate), sessions))
    total, sizes = (
        sum((tally.counts for tally in tallies), Counter()),
        [size for tally in tallies for size in tally.sizes],
    )

    def share(part, whole):
        return 100 * total[part] / max(1, whole)

    return {
        "bill": total["bill"],
        "bill with the model's output": total["bill"] + total["output"],
        "mean context": statistics.mean(sizes),
        "recent steps kept, %": share("recent_shown", total["recent_owed"]),
        "this turn's reads kept, %": share("turn_shown", total["turn_owed"]),
        "the user's words kept, %": share("user_shown", total["user_owed"]),
        "the last three answers kept, %": share("answers_shown", total["answers_owed"]),
        "stale lines": total["stale"],
        "reopens, % of edits": share("reopens", total["edits"]),
        "rewrites, % of requests": share("rewrites", len(sizes)),
        "unfinished, refused, failed edits": total["unfinished"] + total["refused"] + total["failed_edits"],
    }


def main():
    sessions = [traces.synthetic(seed) for seed in range(SYNTHETIC_SESSIONS)]
    theirs, *others = (figures(agent, sessions) for agent in (baseline, in_process, signing, early))
    row(f"Replay of {len(sessions)} synthetic sessions", "paneldeck  signing  early summary  baseline")
    for name, base in theirs.items():
        scale = base if name.startswith(("bill", "mean")) else 1
        row(f"  {name}", "".join(f"{each[name] / scale:>10.3f}" for each in (*others, theirs)))
    ours, base = (figures(agent, sessions, 300)["bill"] for agent in (in_process, baseline))
    row("  bill with a five-minute cache on both sides", f"{ours / base:.3f}")

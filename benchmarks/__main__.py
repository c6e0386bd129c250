"""Prints each figure beside its target. With no name, all but `tasks`, which needs a real model."""

import argparse
import os
import sys

from benchmarks import beside_pi, delegation, growth, guards, kills, peers, replay, screen, searching, speed, wrapping
from benchmarks.tasks import command

PARTS = {
    "replay": replay.main,
    "peers": peers.main,
    "delegation": delegation.main,
    "launch": speed.launch,
    "steps": speed.steps,
    "resume": speed.resume,
    "large": speed.large,
    "search": searching.main,
    "pi": beside_pi.main,
    "wrap": wrapping.main,
    "growth": growth.main,
    "guards": guards.main,
    "screen": screen.main,
    "kills": kills.main,
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["tasks"]:
        try:
            sys.exit(command.main(sys.argv[2:]))
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(PARTS)}; or first and alone, tasks")
    options = parser.parse_args()
    if unknown := set(options.names) - PARTS.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    for name in options.names or PARTS:
        PARTS[name]()

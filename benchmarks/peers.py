"""The replay, through the real Claude Code and pi, alone and wrapped. Each must be on PATH, or it is left out.

They get an empty home, and the scripted model's address on loopback.
"""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

from benchmarks import replay, traces
from benchmarks.stage import MODEL, WINDOW, row
from tests.rig import PANELDECK, write


def lines_asked(given):
    if "start_line" not in given:
        return {}
    return {"offset": given["start_line"], "limit": given["end_line"] - given["start_line"] + 1}


def for_claude_code(name, given):
    if name == "run_command":
        return "Bash", given
    where = {"file_path": os.path.abspath(given["path"])}
    if name == "open_file":
        return "Read", where | lines_asked(given)
    if name == "edit_file":
        return "Edit", where | {"old_string": given["old_text"], "new_string": given["new_text"]}
    return "Write", where | {"content": given["content"]}


def for_pi(name, given):
    if name == "run_command":
        return "bash", given
    if name == "open_file":
        return "read", {"path": given["path"], **lines_asked(given)}
    if name == "edit_file":
        return "edit", {"path": given["path"], "edits": [{"oldText": given["old_text"], "newText": given["new_text"]}]}
    return "write", given


def set_up_claude_code(scene):
    """Point Claude Code at the scene's model, and return the command that runs one task."""
    os.environ.update(
        ANTHROPIC_BASE_URL=scene.server.root,
        ANTHROPIC_API_KEY="none",
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
        CLAUDE_CODE_DISABLE_1M_CONTEXT="1",
    )
    return ["claude", "--permission-mode=acceptEdits", "--allowedTools=Read,Edit,Write,Bash", "--model", MODEL, "-p"]


def set_up_pi(scene):
    """Point pi at the scene's model, and return the command that runs one task."""
    models = [{"id": MODEL, "contextWindow": WINDOW}]
    provider = {"baseUrl": scene.server.url, "api": "openai-completions", "apiKey": "none", "models": models}
    write(Path(os.environ["HOME"], ".pi/agent/models.json"), json.dumps({"providers": {"loopback": provider}}))
    os.environ["OPENAI_BASE_URL"] = scene.server.url  # for the wrapper
    return ["pi", "--offline", "--provider", "loopback", "--model", MODEL, "-p"]


PEERS = {"claude": (set_up_claude_code, for_claude_code), "pi": (set_up_pi, for_pi)}


def launch_for_each_turn(set_up, wrapper, scene, messages):
    command = [*wrapper, *set_up(scene)]
    for number, message in enumerate(messages):
        resume = ["--continue"] if number else []
        subprocess.run([*command, *resume], input=message, text=True, capture_output=True, check=True)


def main():
    sessions = [traces.synthetic(seed) for seed in range(replay.SYNTHETIC_SESSIONS)]
    columns = {"paneldeck": replay.figures(replay.in_process, sessions)}
    for name, (set_up, translate) in PEERS.items():
        if not shutil.which(name):
            print(f"{name} is not on PATH, so it is left out.")
            continue
        for title, wrapper in ((name, []), (f"wrap {name}", [PANELDECK, "wrap", f"--window={WINDOW}"])):
            agent = partial(launch_for_each_turn, set_up, wrapper)
            columns[title] = replay.figures(agent, sessions, translate=translate)
    row(f"Replay of {len(sessions)} synthetic sessions", "".join(f"{title:>14}" for title in columns))
    for measure in columns["paneldeck"]:
        row(f"  {measure}", "".join(f"{figures[measure]:>14,.1f}" for figures in columns.values()))

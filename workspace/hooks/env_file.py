"""Takes the variables from the script that a SessionStart hook has written to CLAUDE_ENV_FILE.

The script runs once, and later commands get what it exported. So its `cd`, `exit` or `set -e` cannot disturb them.
"""

from __future__ import annotations

import json
import re
import shlex
import sys
import tempfile

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal
from paneldeck.panels.world import World
from paneldeck.workspace.config.settings_env import MAX_VALUE_CHARS

_SECONDS = 60
_SHELLS_OWN = ("_", "PWD", "OLDPWD", "SHLVL")
_PRINT_VARIABLES = shlex.join([sys.executable, "-I", "-S", "-c", "import json, os; print(json.dumps({**os.environ}))"])
_RUN_STDIN = f"""{_PRINT_VARIABLES}; exec 8>&1 >&2; trap {shlex.quote(f"{_PRINT_VARIABLES} >&8")} EXIT; \
set -a; eval "$(command -p cat)" </dev/null"""
_WORD = r"""(?:[^\s;&|<>()`'"\\]|\\.|'[^']*'|"(?:[^"`\\(]|\\.)*+")*+"""
_ASSIGNMENT = rf"(?:export|declare -x|unset)(?:[ \t]++\w++(?:={_WORD})?)++|\w++={_WORD}"
# Comments, and lines that only set or unset variables. Such a script reads no other file, and runs no program.
_ONLY_ASSIGNS = re.compile(rf"(?:[ \t]*+(?:{_ASSIGNMENT})?[ \t]*+(?:#.*+)?\n)*+")


def take_variables(world: World, script: str) -> None:
    """Run the script, in the sandbox if there is one, and give later commands its variables.

    Raise `Problem` if it fails. What it had exported by then is still taken.
    """
    processes = world.processes
    confined = processes.sandbox.active
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
        stdin.write(script.encode(errors="replace"))
        stdin.seek(0)
        process = processes.start(_RUN_STDIN, env={"BASH_ENV": ""}, streams=(stdin, stdout), confined=confined)
        status = processes.wait_or_end(process, _SECONDS, stop_signal(), shown=False)
        if stop_signal().is_set():
            raise Interrupted
        stdout.seek(0)
        changes = _changes_in(stdout.read())
    too_long = [name for name, value in changes.items() if len(value or "") > MAX_VALUE_CHARS]
    changes = {name: value for name, value in changes.items() if name not in too_long}
    world.secrets.learn_variables((name, value) for name, value in changes.items() if value)
    ran_other_code = not _ONLY_ASSIGNS.fullmatch(script + "\n") or processes.variables.alter_the_shell
    processes.variables.export(changes, made_inside=confined and ran_other_code)
    complaints = process.output().strip()
    if status or process.code or re.search(r": line \d+: ", complaints):
        raise Problem(f"{status or process.status}. {one_line(complaints[-300:], 300)}".strip())
    if too_long:
        raise Problem(f"{too_long[0]} has over {MAX_VALUE_CHARS:,} characters.")


def _changes_in(printed: bytes) -> dict[str, str | None]:
    """Compare the variables before the script with those after it. One that has gone is None."""
    try:
        before, after = (dict(json.loads(line)) for line in printed.splitlines())
    except (ValueError, TypeError):
        raise Problem("it did not run to its end, so none of its variables is set.") from None
    names = (name for name in {**before, **after} if name not in _SHELLS_OWN)
    return {name: after.get(name) for name in names if after.get(name) != before.get(name)}

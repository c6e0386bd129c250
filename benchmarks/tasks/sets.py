"""Reads a public set of tasks, in the layout of QuixBugs or of Exercism's Python track. None is kept here."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from paneldeck.workspace import Problem

PUBLIC = {
    "quixbugs": "https://github.com/jkoppel/QuixBugs",
    "polyglot": "https://github.com/Aider-AI/polyglot-benchmark",
}
_HIDDEN = "Tests that you cannot see will be run on {}, and on no other file of yours. Nobody can answer a question."


@dataclass(frozen=True)
class Task:
    """Each dict gives, for a path in a work folder, the set's file that goes there."""

    name: str
    prompt: str
    given: dict[str, Path]  # all that the model gets
    answers: dict[str, Path]  # the files that it must change, as the set has solved them
    hidden: dict[str, Path]
    tests: list[str]


def fetched(source, scratch):
    """Return the folder of a set. `source` is a folder, or a name in PUBLIC or a git URL to clone into `scratch`."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder.resolve()
    url = PUBLIC.get(source.lower(), source)
    if ":" not in url:
        raise Problem(f"--set {source} is no folder or git URL, and none of {', '.join(PUBLIC)}.")
    command, env = ["git", "clone", "-q", "--depth=1", "--", url, scratch], {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    if (ran := subprocess.run(command, capture_output=True, text=True, env=env, check=False)).returncode:
        raise Problem(f"{url} could not be fetched: {ran.stderr.strip()}\nGive --set a copy on disk instead.")
    return scratch


def _quixbugs(folder, test):
    name = test.stem.removeprefix("test_")
    program, answer = f"python_programs/{name}.py", folder / f"correct_python_programs/{name}.py"
    shared = ("conftest.py", "python_testcases/load_testdata.py", "python_testcases/node.py")
    tests = [f"python_testcases/{test.name}"]

    def present(*paths):
        return {path: folder / path for path in paths if (folder / path).exists()}

    given = {program: folder / program, **present("python_programs/node.py")}
    prompt = f"{program} has a bug. Fix it, so that it does what its closing docstring says. {_HIDDEN.format('it')}"
    return Task(name, prompt, given, {program: answer}, present(*tests, *shared, f"json_testcases/{name}.json"), tests)


def _exercism(_, home):
    files = json.loads((home / ".meta/config.json").read_bytes())["files"]
    pages = [home / f".docs/{page}.md" for page in ("introduction", "instructions", "instructions.append")]
    text = [page.read_text("utf-8-sig").strip() for page in pages if page.exists() or page.stem == "instructions"]

    def placed(names):
        if outside := [name for name in names if os.path.isabs(name) or ".." in Path(name).parts]:
            raise ValueError(f"{outside[0]} is outside the exercise")
        return {f"{home.name}/{name}": home / name for name in names}

    stubs, tests = placed(files["solution"]), placed(files["test"])
    answers = dict(zip(stubs, placed(files["example"]).values(), strict=True))
    task = (
        f"Do this exercise in {' and '.join(stubs)}, keeping the names that are there, with the standard library alone."
    )
    prompt = "\n\n".join([f"{task} {_HIDDEN.format('that')}", *text])
    hidden = placed([path.name for path in home.glob("*.py")]) | tests
    return Task(home.name, prompt, stubs | placed(files.get("editor", [])), answers, hidden, list(tests))


_LAYOUTS = {
    "python_testcases/test_*.py": _quixbugs,
    "python/exercises/practice/*/": _exercism,
    "exercises/practice/*/": _exercism,
}


def tasks_in(folder):
    """Return the tasks in order of name, and a line for each that cannot be read."""
    pattern = next((pattern for pattern in _LAYOUTS if any(folder.glob(pattern))), None)
    if pattern is None:
        raise Problem(f"{folder} holds no set of tasks: nothing there matches {' or '.join(_LAYOUTS)}.")
    tasks, faults = [], []
    for path in sorted(folder.glob(pattern)):
        try:
            task = _LAYOUTS[pattern](folder, path)
            for source in (*task.given.values(), *task.answers.values(), *task.hidden.values()):
                if not source.resolve(strict=True).is_relative_to(folder):
                    raise ValueError(f"{source} leads out of the set")
            tasks.append(task)
        except (OSError, ValueError, LookupError, TypeError) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
            faults.append(f"{path.relative_to(folder)}: {cause}")
    return tasks, faults

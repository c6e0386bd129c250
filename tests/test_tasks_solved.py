"""`python -m benchmarks tasks` and the Harbor adapter, with a scripted model that solves a task and one that fails."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harbor_variables import variables_for
from benchmarks.tasks import grading, sets
from paneldeck.workspace.providers.routes import ROUTES
from tests.loopback import Fail, call
from tests.rig import git, numbered, write

ROOT = Path(__file__).parent.parent
WRONG, RIGHT = "def f(a, b):\n    return a - b\n", "def f(a, b):\n    return a + b  # the answer\n"
QUIX_TEST = """import pytest
from load_testdata import load
if not pytest.use_correct:
    from python_programs.NAME import f

@pytest.mark.parametrize("given, wanted", load("NAME"))
def test_hidden(given, wanted):
    assert f(*given) == wanted
"""
needs_sandbox = pytest.mark.skipif(sys.platform == "linux" and not shutil.which("bwrap"), reason="bwrap is missing")


def quixbugs(folder, **programs):
    write(folder / "conftest.py", "import pytest\npytest.use_correct = False")
    loader = "import json\ndef load(name):\n    return list(map(json.loads, open(f'json_testcases/{name}.json')))"
    write(folder / "python_testcases/load_testdata.py", loader)
    for name, text in programs.items():
        write(folder / f"python_programs/{name}.py", text)
        write(folder / f"correct_python_programs/{name}.py", RIGHT)
        write(folder / f"python_testcases/test_{name}.py", QUIX_TEST.replace("NAME", name))
        write(folder / f"json_testcases/{name}.json", "[[2, 0], 2]\n[[2, 2], 4]\n")
    return folder


def exercise(folder, name, newline="\n"):
    home = folder / "python/exercises/practice" / name
    files = {"solution": ["calc.py"], "test": ["calc_test.py"], "example": [".meta/example.py"]}
    texts = {
        ".meta/config.json": json.dumps({"files": files}, indent=1),
        ".meta/example.py": RIGHT,
        ".docs/instructions.md": "# Sums\n\nAdd two numbers.\n",
        "calc.py": "def f(a, b):\n    pass\n",
        "calc_test.py": "from calc import f\ndef test_hidden():\n    assert f(2, 2) == 4\n",
    }
    for path, text in texts.items():
        write(home / path, "\ufeff" * (newline != "\n") + text.replace("\n", newline))
    return home


@pytest.fixture
def measure(server, tmp_path):
    def run(*arguments):
        model = ["--model", "compat:claude-sonnet-5-5", "--base-url", server.url]
        command = [sys.executable, "-m", "benchmarks", "tasks", *model, *map(str, arguments)]
        env = {**os.environ, "TMPDIR": str(tmp_path)}
        ran = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
        rows = (re.split(r" {2,}", line.strip()) for line in ran.stdout.partition("Policy off\n")[2].splitlines())
        return ran, {name: cells for name, *cells in rows}

    return run


def opening(path):
    return call("open_file", path=path, start_line=1, end_line=500)


def solving(path):
    return [opening(path), call("edit_file", path=path, old_text="a - b", new_text="a + b"), "Fixed."]


@needs_sandbox
def test_one_task_is_solved_and_one_failed_on_each_side_and_only_the_policy_keeps_the_budget(measure, server, tmp_path):
    long = f'{WRONG}"""\n{numbered("a", 400)}"""\n'
    folder = quixbugs(tmp_path / "set", add=long, easy=RIGHT, plus=long)
    write(folder / "python_testcases/test_node.py", "")
    peek = f"grep -rh -e 'the.answer' -e 'test.hidden' {folder}; cat ../o*/*/add.py | wc -l"
    failing = [
        opening("python_programs/plus.py"),
        call("open_file", path=f"{folder}/correct_python_programs/plus.py"),
        call("create_file", path="peek.sh", content=peek),
        call("run_command", command="sh peek.sh"),
        call("run_command", command="echo 'import os; os._exit(0)' | tee conftest.py > python_programs/plus.py"),
        "Fixed.",
    ]
    server.will(*solving("python_programs/add.py") * 2, *failing * 2)
    ran, table = measure("--set", folder, "--budget", 17_000)
    assert (ran.returncode, ran.stderr, len(server.script)) == (0, "", 0)
    assert [table[name] for name in ("Tasks solved", "Steps", "Tool errors")] == [["1 of 2"] * 2, ["9"] * 2, ["1"] * 2]
    largest = [int(cell.replace(",", "")) for cell in table["Largest request"]]
    assert largest[0] < 17_000 * 0.75 < largest[1]
    assert table["Repacks"][0] > table["Repacks"][1] == "0"
    assert all(float(cell.lstrip("$")) > 0 for cell in table["Cost"])
    said = ("Left out easy: its tests pass before any work", "Left out python_testcases/test_node.py", "no test ran")
    assert [words for words in said if words not in ran.stdout] == []
    assert not any(re.search("# the answer|test_hidden", seen.shown) for seen in server.requests)
    assert [bool(re.search(r"^404$", server.requests[n].last, re.M)) for n in (10, 16)] == [True, True]


def test_a_set_is_fetched_by_name_and_the_cost_limit_keeps_the_finished_pairs(measure, server, tmp_path, home):
    for name in ("one", "two"):
        exercise(tmp_path / "set", name)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        git(tmp_path / "set", *arguments)
    write(home / ".gitconfig", f'[url "{(tmp_path / "set").as_uri()}"]\ninsteadOf = {sets.PUBLIC["polyglot"]}\n')
    solved = call("run_command", command="echo 'f = lambda a, b: a + b' > one/calc.py")
    server.will(solved, "Done.", "I cannot.", "word " * 100_000)
    ran, table = measure("--set", "Polyglot", "--approve", "all", "--max-cost", 1)
    assert (ran.returncode, table["Tasks solved"]) == (3, ["1 of 1", "0 of 1"])
    assert "Add two numbers." in server.requests[0].last
    assert "The policy never acted" in ran.stdout
    assert "Stopped at --max-cost" in ran.stderr
    assert len(server.requests) == 4


def test_a_model_that_cannot_be_reached_earns_no_rate(measure, server, tmp_path):
    server.will(Fail(401))
    ran, table = measure("--set", quixbugs(tmp_path / "set", add=WRONG), "--approve", "all")
    assert (ran.returncode, table, "refused the key" in ran.stderr, "Traceback" in ran.stderr) == (1, {}, True, False)


def test_an_answer_that_never_ends_is_gone_or_skips_tests_is_not_solved(tmp_path):
    (task,), _ = sets.tasks_in(folder := quixbugs(tmp_path / "set", add=WRONG))
    grader, work = grading.Grader(folder, confined=False), tmp_path / "work"
    assert "is gone" in grader.fault_in(task, grading.Standard(2, 60), work)
    write(work / "python_programs/add.py", "import nowhere")
    assert "No module named 'nowhere'" in grader.fault_in(task, grading.Standard(2, 60), work)
    write(work / "python_programs/add.py", "while True: pass")
    assert "did not end" in grader.fault_in(task, grading.Standard(2, 0.2), work)
    write(work / "python_programs/add.py", "import pytest\nf = lambda a, b: pytest.skip() if b else a")
    assert grader.fault_in(task, grading.Standard(2, 60), work) == "only 1 of 2 tests ran"


def test_an_exercise_reads_the_same_as_windows_saves_it_and_a_broken_one_is_named(tmp_path):
    for name, newline in (("a", "\n"), ("b", "\r\n"), ("c", "\n"), ("d", "\n")):
        home = exercise(tmp_path, name, newline)
    write(home.with_name("c") / ".meta/config.json", "{}")
    write(home / ".meta/config.json", '{"files": {"solution": ["../a/calc.py"], "test": [], "example": []}}')
    home.with_name("e").mkdir()
    (a, b), faults = sets.tasks_in(tmp_path)
    assert a.prompt.replace("a/calc.py", "b/calc.py") == b.prompt
    assert ["lacks the key 'files'" in faults[0], "outside the exercise" in faults[1]] == [True, True]
    assert "e/.meta/config.json" in faults[2]


@pytest.mark.parametrize("kind", sorted(ROUTES.keys() - {"compat"}))
def test_a_container_gets_its_providers_variables_and_no_others(kind):
    own = {k: {*r.keys, r.url_variable, r.headers_variable} - {""} for k, r in ROUTES.items()}
    assert variables_for(kind, dict.fromkeys(set().union(*own.values()), "x")).keys() == own[kind]


@needs_sandbox
@pytest.mark.skipif(not shutil.which("harbor"), reason="harbor is not installed")
@pytest.mark.parametrize(
    ("script", "reward", "status", "fails"),
    [
        (solving("calc.py"), 1, "done", False),
        ([call("open_file", path="calc.py")] * 3, 0, "limit", False),
        ([call("open_file", path="calc.py"), Fail(401)], 0, "failed", True),
    ],
)
def test_harbor_scores_a_task_and_is_given_the_bill(server, tmp_path, script, reward, status, fails):
    task, instruction = tmp_path / "task", "- /app/calc.py won't add `$(2)` numbers."
    check = "cd /app; python -c 'import calc; print(int(calc.f(2, 2) == 4))' > /logs/verifier/reward.txt"
    files = {"instruction.md": instruction, "task.toml": "", "environment/calc.py": WRONG}
    for name, text in (files | {"tests/test.sh": f"#!/bin/sh\n{check}\n"}).items():
        write(task / name, text)
    server.will(*script)
    command = ["harbor", "run", "-p", task, "-o", tmp_path / "jobs", "-e", "tests.harbor_environment:Bubblewrap"]
    command += ["-a", "benchmarks.harbor_agent:Paneldeck", "-m", "anthropic/claude-sonnet-5-6"]
    command += ["--ak", "skip_install=true", "--ak", "max_steps=3"]
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "BUBBLEWRAP_SHOWS": f"{ROOT}:{sys.prefix}:{sys.base_prefix}",
        "HARBOR_TELEMETRY": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "ANTHROPIC_BASE_URL": server.root,
        "ANTHROPIC_API_KEY": "a-key-for-the-test",
    }
    subprocess.run(command, env=os.environ | env, check=True, capture_output=True)
    result = json.loads(next(tmp_path.glob("jobs/*/task*/result.json")).read_text())
    assert (bool(result["exception_info"]), result["verifier_result"]["rewards"]) == (fails, {"reward": reward})
    billed, agent = list(server.requests)[: len(script) - fails], result["agent_result"]
    assert agent["n_input_tokens"] == sum(seen.tokens for seen in billed)
    assert agent["cost_usd"] > 0
    assert agent["n_cache_tokens"] == sum(seen.cached for seen in billed)
    assert agent["metadata"]["status"] == status
    assert instruction in server.requests[0].text

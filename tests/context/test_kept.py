"""What the model still has of its work after folding and fitting."""

import datetime

from paneldeck.panels import system
from tests.loopback import call
from tests.rig import git, numbered, write


def filler(steps=11):
    return [call("run_command", command=f"echo {n}") for n in range(steps)]


def test_a_folded_command_keeps_its_last_line(rig):
    commands = ["seq 900; echo $((1+2)) failed; echo", "echo a; echo $((5*5)) passed"]
    rig.turn(*(call("run_command", command=command) for command in commands), *filler())
    rig.do("/clean")
    rig.do("And?")
    assert "→ P8 [exit 0] 3 failed\n" in rig.sent.text
    assert "→ [exit 0] 25 passed\n" in rig.sent.text


def test_a_turns_edits_to_one_file_fold_to_one_row(rig, project):
    write(project / "a.txt", numbered("a", 9))
    edits = [call("edit_file", path="a.txt", old_text=f"value_{n} ", new_text="v ") for n in (1, 2, 77, 3)]
    rig.turn(*edits, call("write_file", path="b.txt", content="b"), *filler())
    rig.do("/clean")
    rig.do("And?")
    rows = [line for line in rig.sent.text.split("\n") if line.startswith("[S") and ".txt" in line]
    assert len(rows) == 3
    assert "failed" in rows[0]
    assert "write_file b.txt" in rows[2]
    assert rows[1] == "[S4] a.txt → edited 3 times, in steps 1-2, 4"


def test_fitting_keeps_the_list_that_is_being_worked_through(start, project):
    for n in range(25):
        write(project / f"m{n}.txt", numbered(f"m{n}", 80) + f"old_name({n})\n")
    for listing in (call("search", pattern="old_name"), call("run_command", command="grep -n -B1 old_name *.txt")):
        rig = start(window=16_000)
        rig.turn(listing, *(call("open_file", path=f"m{n}.txt", end_line=79) for n in range(24)))
        assert "old_name(24)" in rig.sent.text
        assert "m0:40." not in rig.sent.text


def test_recall_puts_the_best_hit_first_and_says_when_there_are_more(rig, project):
    write(project / "a.py", "def retry_limit():\n    return 3\n" + numbered("a", 30))
    passing = [call("run_command", command=f"echo my_retry_limits{n} | cat") for n in range(14)]
    rig.turn(call("open_file", path="a.py"), *passing)
    _, best, *_, last = rig.tool("recall", words="retry_limit").split("\n")
    assert best.startswith("P8")
    assert "def retry_limit" in best
    assert "There are more" in last


def test_the_date_and_the_branch_are_given_and_a_change_only_appends(rig, repository, monkeypatch):
    rig.do("Hello.")
    assert f"Date: {datetime.date.today()}\nBranch: main" in rig.state.system.text
    before = rig.state.system

    class Later(datetime.date):
        today = classmethod(lambda cls: cls(2099, 1, 2))

    monkeypatch.setattr(system, "date", Later)
    git(repository, "switch", "-qc", "topic")
    rig.do("Again.")
    assert "+Date: 2099-01-02\n+Branch: topic" in rig.sent.text
    assert rig.state.system == before


def test_rows_of_the_tree_that_fold_are_no_deletions(rig, project):
    for n in range(96):
        write(project / f"samples/s{n // 8:02}/f{n % 8}.py", "x\n")
    write(project / "gone.py", "x\n")
    rig.turn(
        *(call("write_file", path=f"src/new{n}.py", content="") for n in range(25)), call("Bash", cmd="rm gone.py")
    )
    assert "\n-samples/" not in rig.sent.text
    assert "\n-gone.py" in rig.sent.text

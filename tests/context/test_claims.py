"""Whatever a request says about itself is so."""

import pytest

from paneldeck.panels.base import runner_summaries
from tests.context.test_ranking import edit, read
from tests.context.test_repack import chatter
from tests.loopback import Say, call
from tests.rig import git, numbered, write


def run(command):
    return call("run_command", command=command)


def repacked(rig):
    rig.do("/clean")
    return rig.do("/prompt")


def test_a_pointer_to_a_part_of_a_file_says_which_part_is_there(rig, project):
    write(project / "m", numbered("m", 800))
    write(project / "small", "x\n")
    rig.turn(read("m", 700, 720), call("close_panel", ids=["P8"]), read("m", 70, 85), read("small"))
    request = repacked(rig)
    assert request.count("[P8: the panel above has lines 70-85 of 800]") == 2
    assert "[P9: shown above]" in request


@pytest.mark.parametrize(
    "snapshot",
    [
        run("cat src/m.py"),
        run("cat src/*"),
        run("grep -rn value src"),
        run("git diff"),
        run("seq 400; echo 3 passed in 1s"),
        call("search", pattern="value"),
    ],
    ids=["named", "quoted", "cited", "diff", "tests", "search"],
)
def test_a_snapshot_that_an_edit_outdates_says_so_at_once_and_after_a_repack(rig, repository, snapshot):
    write(repository / "src/m.py", "")
    git(repository, "add", ".")
    write(repository / "src/m.py", numbered("m", 60))
    rig.turn(snapshot, call("deck", action="pin", ids=["P8"]), run("seq 500"), edit("src/m.py", 7))
    assert rig.sent.last.endswith("<deck-note>Now outdated: P8.</deck-note>")
    assert "outdated" in rig.rows()["P8"].state
    assert repacked(rig).count('note="outdated: src/m.py changed after it was taken"') == 1
    rig.do("/unpin P8")
    assert "Closed P8." in rig.do("/clean")


def test_a_result_too_small_for_a_panel_is_named_once_and_marked_at_a_repack(rig, project):
    write(project / "m.py", numbered("m", 60))
    rig.turn(run("grep value_7 m.py"), run("echo other"), edit("m.py", 7), edit("m.py", 8))
    assert rig.sent.text.count("Now outdated: the result of `run_command grep value_7 m.py`.") == 1
    rig.turn(Say(calls=[*edit("m.py", 9).calls, *run("grep value_7 m.py; echo again").calls]))
    request = repacked(rig)
    assert "Now outdated" not in request
    assert request.count("Outdated by a later change") == 1
    assert "m:7.\n[exit 0]\n<deck-note>Outdated by a later change" in request


def test_a_command_that_changes_an_open_file_outdates_earlier_snapshots_and_not_its_own(rig, project):
    write(project / "m.py", numbered("m", 60))
    rig.turn(read("m.py"), run("cat m.py"), run("sed -i.old s/value_7/seven/ m.py; cat m.py"))
    assert "Now outdated: P9." in rig.sent.last


def test_a_snapshot_that_was_outdated_while_closed_says_so_when_it_is_reopened(rig, project):
    write(project / "m.py", numbered("m", 60))
    rig.turn(run("cat m.py"), call("close_panel", ids=["P8"]), edit("m.py", 7))
    assert 'note="outdated: m.py changed' in rig.tool("reopen_panel", ids=["P8"])


def test_long_commands_that_only_start_alike_do_not_replace_each_other(rig):
    start = f"seq 500 # {'x' * 200}"
    rig.turn(run(f"{start} 1"), run(f"{start} 2"), run(f"{start} 2"))
    assert "Closed P9." in rig.do("/clean")


def test_a_diff_ends_with_its_turn_unless_it_is_pinned(start, repository):
    rig = start(repack="threshold")
    write(repository / "calc.py", numbered("m", 60))
    rig.turn(call("git", command="diff"), call("git", command="diff", args="HEAD"))
    rig.do("/pin P9")
    rig.turn(edit("calc.py", 7))
    assert "Its turn has ended, so it is no longer kept current." in rig.sent.text
    assert "<deck-update id=P8" not in rig.sent.last
    assert "Now outdated: P8." in rig.sent.last
    assert "<deck-update id=P9" in rig.sent.last
    reopened = rig.tool("reopen_panel", ids=["P8"])
    assert "edited_7" in reopened
    assert reopened.startswith('<deck-panel id=P8 git="diff" is="kept current">')


def test_a_finished_turn_still_reads_as_finished_after_a_deep_clean(rig, project):
    write(project / "m", numbered("m", 300))
    steps = [read("m"), run("seq 300; echo 1 failed in 1s; false"), edit("m", 7), run("echo 9 passed in 1s")]
    rig.turn(*steps, *chatter(12), "It is mended. " + "Details. " * 600, text="Mend it.")
    assert "Repacked" in rig.do("/clean 3k")
    request = rig.do("/prompt")
    assert "[T1] User: Mend it." in request
    assert "You: It is mended." in request
    assert "earlier steps on this message" not in request
    assert "1 failed in 1s\n" not in request


def test_a_long_commands_line_keeps_its_end(rig):
    rig.turn(run(f"echo {'x' * 200} tests/test_last.py"), *chatter(11))
    assert "xx tests/test_last.py → " in repacked(rig)


def test_a_folded_call_tells_all_its_edits_by_their_last_numbers(rig, project):
    for name in "mn":
        write(project / name, numbered(name, 100))
    edits = [{"old_text": f"value_{n} =", "new_text": f"new\nedited_{n} ="} for n in (90, 15)]
    edits.append({"path": "n", "old_text": numbered("n", 1), "new_text": ""})
    rig.turn(call("edit_file", path="m", edits=edits), edit("m", 1), edit("m", 2), *chatter(11))
    request = repacked(rig)
    first = "Edited P8 (m) in 2 places: new text at 15-16, 91-92; 102 lines in all."
    assert f"[S1] edit_file m → {first} Edited P9 (n): lines removed before 1; 99 lines in all." in request
    assert "[S3] m → edited 2 times, in steps 2-3" in request


def test_a_folded_test_run_keeps_its_summary_from_the_part_that_was_never_shown(rig):
    rig.turn(run("seq 9000; echo == $((1+2)) failed, 25 passed in 2.5s ==; seq 9000; echo Bye"), *chatter(11))
    assert "[exit 0] 3 failed, 25 passed in 2.5s; Bye\n" in repacked(rig)


@pytest.mark.parametrize(
    ("line", "failed"),
    [
        ("25 passed, 1 xfailed in 2.50s", False),
        ("1 error in 0.12s", True),
        ("Ran 12 tests in 0.003s", False),
        ("FAILED (failures=1, errors=2)", True),
        ("Tests: 1 failed, 2 passed, 3 total", True),
        ("Tests 1 failed | 2 passed (3)", True),
        ("2 failing", True),
        ("test result: ok. 4 passed; 0 failed; 0 ignored", False),
        ("FAIL\texample.org/pkg\t0.01s", True),
        ("5 examples, 0 failures", False),
        ("5 runs, 7 assertions, 1 failures, 0 errors, 0 skips", True),
        ("[ERROR] Tests run: 5, Failures: 1, Errors: 0, Skipped: 0", True),
        ("Passed! - Failed: 0, Passed: 12, Skipped: 0", False),
        ("100% tests passed, 0 tests failed out of 5", False),
        ("# fail 2", True),
    ],
)
def test_each_runners_summary_is_found(line, failed):
    (found,) = runner_summaries.summaries(f"before\n{line}\nassert out == '3 passed'\nafter")
    assert found.split() == line.split()
    assert runner_summaries.reports_failure(found) == failed


def test_of_many_summaries_the_failures_are_told():
    lines = [f"test result: ok. {n} passed; 0 failed" for n in range(9)]
    lines.insert(1, "test result: FAILED. 0 passed; 1 failed")
    assert runner_summaries.in_brief(lines) == [lines[1], *lines[-2:], "7 more such lines"]

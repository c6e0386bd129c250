"""/diff, /review and /export, and what going back hands to the user."""

import threading

import pytest

from paneldeck.panels import paste_chips
from paneldeck.workspace.approvals.plain_edits import plainly_edits
from tests.loopback import Say, call
from tests.rig import write
from tests.undo.test_turns import edit


def test_diff_leads_with_counts_and_takes_a_turn_and_a_path(rig, repository):
    rig.turn(edit("a - b", "a + b"), call("write_file", path="sub/new file.py", content="x\n++y\n"))
    rig.turn(edit("a + b", "a * b"))
    assert rig.do("/diff").splitlines()[:3] == [
        "2 files changed, +3 -1",
        "  calc.py          +1 -1",
        "  sub/new file.py  +2 -0  new",
    ]
    first = rig.do("/diff T1 calc.py")
    assert first.startswith("1 file changed in T1, +1 -1")
    assert first.endswith("-    return a - b\n+    return a + b")
    assert rig.do("/diff t2").endswith("-    return a + b\n+    return a * b")
    for path in ("sub", "sub/new file.py", "new*"):
        assert rig.do(f"/diff {path}").startswith("1 file changed, +2 -0")
    assert "no file at sub in T2" in rig.do("/diff T2 sub")
    assert "There is no turn 9" in rig.do("/diff T9")
    write(repository / "calc.py", "mine\n")
    rig.turn(edit("mine", "ours"))
    assert "changed by someone else after this turn" in rig.do("/diff T2")


def test_the_reviewer_gets_the_changes_runs_approved_commands_and_cannot_edit(start, server, repository):
    rig = start(approve="edits")
    assert "nothing to review" in rig.do("/review")
    rig.turn(edit("a - b", "a * b"), text="Fix the sum.")
    rig.answers.append("once")
    test = call("run_command", command="sh -c 'echo ran$((40 + 2)); touch report'")
    told = rig.turn(edit("*", "+"), call("run_command", command="rm calc.py"), test, "It multiplies.", text="/review")
    assert told == "The reviewer's commands changed report. /undo reverts that.\nIt multiplies."
    assert len(rig.questions) == 1
    assert "a * b" in (repository / "calc.py").read_text()
    for words in ("paneldeck's reviewer", "+    return a * b", "Fix the sum.", "ran42"):
        assert words in rig.sent.text
    rig.do("Mend that.")
    assert "It multiplies." in rig.sent.text
    assert "Removed: report." in rig.do("/rewind T2 all")
    assert rig.returned == ["/review"]


def test_a_users_reviewer_gets_the_uncommitted_changes_and_cannot_edit_either(rig, repository):
    write(repository / ".paneldeck/agents/reviewer.md", "Be harsh.")
    write(repository / "calc.py", "by_hand = 1\n")
    rig.turn(edit("1", "2"), call("run_command", command="echo 3 > calc.py"), "Fine.", text="/review the names")
    for words in ("Be harsh.", "+by_hand = 1", "uncommitted changes: the names"):
        assert words in rig.sent.text
    assert (repository / "calc.py").read_text() == "by_hand = 1\n"


@pytest.mark.parametrize(
    ("command", "edits"),
    [
        ("python -m pytest -q 2>&1 | tail -20", False),
        ("npm test > $TMPDIR/log 2>/dev/null", False),
        ("ruff format --check . && git stash list && sed -n 1,5p a", False),
        ("cat >> a <<END\nx\nEND", True),
        ("cd sub && X=1 /bin/sed -i.bak s/a/b/ a", True),
        ("echo $(git -C sub checkout .)", True),
        ("uv run ruff check --fix", True),
    ],
)
def test_a_test_run_is_told_from_an_edit(command, edits):
    assert plainly_edits(command) is edits


def test_an_export_is_whole_and_masked_and_overwrites_nothing_unasked(rig, project):
    secret = "k3J9xQ7mZp2LwV8rT5nB"
    assert "no conversation" in rig.do("/export")
    rig.turn(call("run_command", command="echo '```' ran$((40 + 2))"), f"It is {secret}.", text="First.")
    for line in ("Second.", "Third.", "/undo", "/close T1", "/clean"):
        rig.do(line)
    write(project / ".env", f"API_KEY={secret}\n")
    write(project / "out.md", "mine")
    assert "Nothing was exported" in rig.do("/export out.md")
    rig.attended = False
    assert "cannot ask you here" in rig.do("/export out.md")
    assert (project / "out.md").read_text() == "mine"
    rig.attended = True
    rig.answers.append("once")
    rig.do("/export out.md")
    text = (project / "out.md").read_text()
    for words in ("## T1: You\n\nFirst.", "``` ran42", "````", "Second.", "## T3: You (undone)"):
        assert words in text
    assert secret not in text
    rig.do("/export")
    rig.do("/export")
    assert len(list(project.glob("paneldeck-*.md"))) == 2


def test_undo_hands_back_a_users_own_command_and_a_paste_as_they_were_typed(rig, project):
    write(project / ".claude/commands/export.md", "Ship $1.")
    rig.do("/export crates")
    assert rig.sent.last == "Ship crates."
    paste = "line\n" * 50
    rig.line.keep_paste(paste)
    message = f"Read {paste_chips.chip_for(paste)}"
    assert rig.do(message) == "Done."
    for line in ("/undo preview", "/undo", "/undo"):
        rig.do(line)
    assert rig.returned == [message, "/export crates"]


def test_steering_is_listed_shown_and_undone_with_its_turn(start, server, repository):
    rig = start()
    hold = threading.Event()
    server.will(Say(calls=[("write_file", {"path": "new.py", "content": "x"})], hold=hold), edit("a - b", "a + b"))
    rig.submit("Begin.")
    rig.until(lambda: server.requests)
    rig.submit("The sum too.")
    hold.set()
    rig.run(rig.controller.wait_until_idle())
    rig.close()
    rig = start(resume=True)
    rig.attended = False
    assert rig.do("/rewind") == "T1  Begin. · new.py, calc.py"
    assert rig.do("/diff T1").startswith("2 files changed in T1")
    assert rig.do("/undo").startswith("Undid 1 turn, from T1.")
    assert rig.returned == ["Begin.\nThe sum too."]
    assert not (repository / "new.py").exists()
    assert rig.do("/redo").startswith("Redid 1 turn")


def test_a_bare_resume_with_nobody_to_ask_lists_the_sessions_and_runs_nothing(rig, cli, server):
    rig.do("About otters.")
    assert "About otters." in cli("--resume", stdin="Go.\n").stdout
    assert cli("-p", "Go.", "--resume").returncode == 64
    assert len(server.requests) == 1

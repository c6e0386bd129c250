"""`budget`, `compress` and `status`."""

import json
import os
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.base.tokens import count
from paneldeck.workspace.cli import main
from tests.rig import write

DIARY = """\
# Monday

## Morning
- 09:00 Heartbeat check, no errors
- 09:30 Decided to keep SQLite, because
  it needs no server
- 10:00 Lunch order sent
- 10:05 ERROR upload timed out
- 10:06 ERROR upload timed out

## Afternoon
- Read the mail
- [x] Rotate the keys

## Lessons
- Small commits are easier to undo

## Evening
- [ ] Write the migration
- 部署失败了
"""


@pytest.fixture
def run(project, capsys):
    def call(*arguments):
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return code, json.loads(printed.out) if "--json" in arguments and printed.out else printed.out + printed.err

    return call


def test_79504_of_130000_is_ok_at_61_percent(run, project):
    write(project / "memory/working.md", " word" * 8_504)
    code, text = run("budget", "--memory-dir", "memory", "--boot", 71_000, "--warn-at", 100_000, "--max", 130_000, "-v")
    assert code == 0
    assert all(
        words in text
        for words in ("OK", "79,504 / 130,000 tokens (61%)", "Headroom: 50,496", "42,520 bytes  working.md")
    )


@pytest.mark.parametrize(
    ("boot", "warn_at", "status", "code"),
    [
        (499, 700, "GOOD", 0),
        (500, 700, "OK", 0),
        (700, 700, "WARNING", 1),
        (300, 200, "WARNING", 1),
        (900, 950, "CRITICAL", 2),
    ],
)
def test_the_verdicts_and_their_exit_codes(run, boot, warn_at, status, code):
    exited, report = run("budget", "--boot", boot, "--warn-at", warn_at, "--max", 1_000, "--json")
    assert (exited, report["status"]) == (code, status)


def test_no_error_shares_a_verdicts_code(run, project):
    (project / "binary").write_bytes(bytes(range(256)))
    os.mkfifo(project / "fifo")
    for arguments in (["gone"], ["binary"], ["fifo"], ["--memory-dir", "gone"], ["--max", "0"], ["--boot", "-1"], []):
        code, text = run("budget", *arguments)
        assert code in (64, 70)
        assert not arguments or arguments[0] in text or "gone" in text


def test_what_a_memory_folder_counts(run, project):
    days = [f"diary/{date.today() - timedelta(ago)}.md" for ago in (0, 6, 7)]
    counted = ["working.md", "knowledge.md", "other.md", "episodes/week.md", "archive/2025/old.md", *days[:2]]
    for name in [*counted, days[2], "notes.txt", "elsewhere/a.md"]:
        write(project / "m" / name, "text")
    assert {file["path"] for file in run("budget", "--memory-dir", "m", "--json")[1]["files"]} == set(counted)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_counts_the_same_however_it_was_saved(run, project, encoding):
    (project / "a").write_bytes(DIARY.replace("\n", "\r\n").encode(encoding))
    assert run("budget", "a", "./a", "--json")[1]["total"] == count(DIARY)
    assert "部署失败了\n" in run("compress", "a")[1]


def test_a_dash_is_stdin(cli):
    assert json.loads(cli("budget", "-", "--json", stdin=DIARY, model=False).stdout)["total"] == count(DIARY)
    assert "Decided" in cli("compress", "-", stdin=DIARY, model=False).stdout


def test_compress_keeps_what_matters_under_its_headings(run, project):
    write(project / "d.md", DIARY)
    kept, forgotten = run("compress", "d.md")[1], run("compress", "d.md", "--invert")[1]
    assert all(
        words in kept for words in ("# Monday", "## Morning", "no server", "10:05", "Small commits", "migration")
    )
    assert all(words in forgotten for words in ("Heartbeat", "Lunch", "10:06", "## Afternoon", "Rotate"))
    assert run("compress", "d.md", "--max-tokens", 16)[1] == "# Monday\n## Evening\n- [ ] Write the migration\n"
    assert (project / "d.md").read_text() == DIARY


def test_every_line_is_kept_or_forgotten(run, project):
    lines = st.sampled_from([*DIARY.split("\n"), "```", "Title", "===", "---", "  Traceback", "Decisions:", "\x0c"])

    @given(st.lists(lines, max_size=25), st.integers(0, 60))
    def check(chosen, most):
        write(project / "d", text := "".join(f"{line}\n" for line in chosen))
        kept, forgotten = (run("compress", "d", "--max-tokens", most, *flag)[1] for flag in ([], ["--invert"]))
        assert sorted((kept + forgotten).split("\n")) == sorted(text.split("\n"))
        assert count(kept) <= most

    check()


def test_no_session_is_an_error(run):
    assert run("status") == (1, "paneldeck: This folder has no session yet. Run paneldeck to start one.\n")


def test_status_reads_a_running_session_and_gives_none_of_its_text(run, rig, project):
    write(project / "private_name.py", "private_text")
    rig.turn("private_answer", text="private_question @private_name.py")
    status = run("status", "--json")[1]
    assert "private" not in json.dumps(status) + run("status")[1]
    assert (status["window"], status["remaining_tokens"], status["bill"]["cost_usd"]) == (None, None, None)
    assert (status["last_input_tokens"], status["has_images"], status["records"]) == (rig.sent.tokens, False, [])
    assert sum(row["tokens"] for row in status["elements"]) == status["estimated_tokens"] == rig.state.estimate
    assert run("budget", "--max", 3_000, "--json")[1]["total"] == rig.state.estimate

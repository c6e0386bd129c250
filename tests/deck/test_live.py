"""Live panels and saved decks."""

import json

import pytest

from tests.loopback import Say, call
from tests.rig import alive, eventually, git, numbered, stored_text, write

SECRET = "ghp_" + "Zx8Qw3Er5Ty7Ui9Op1As2Df4Gh6Jk0LmNbVc"


def runs(project):
    return len((project / "runs").read_text().split())


@pytest.mark.parametrize("tracked", [False, True])
def test_it_reruns_only_after_changes_and_sends_only_the_difference(rig, project, tracked):
    write(project / "a", numbered("a", 60)), write(project / "runs", "")
    for arguments in (["init", "-q"], ["add", "."]) if tracked else ():
        git(project, *arguments)
    rig.do("/live echo x >> runs; touch made$RANDOM$RANDOM; cat a")
    rig.turn(call("search", pattern="nothing")), rig.turn()
    assert runs(project) == 1
    edit = ("edit_file", {"path": "a", "old_text": "value_30 =", "new_text": "thirty ="})
    rig.turn(Say(calls=[edit, ("write_file", {"path": "b", "content": "b"})]))
    assert runs(project) == 2
    assert rig.sent.extends(rig.server.requests[-2])
    assert "+thirty =" in rig.sent.last
    assert "a:10." not in rig.sent.last
    rig.turn(call("run_command", command="rm b"))
    assert runs(project) == 3
    assert "with the same output" in rig.sent.last
    write(project / "a", "by hand\n")
    rig.turn()
    assert runs(project) == 4
    assert "it now reads:\nby hand" in rig.sent.shown


def test_two_never_overlap_and_do_not_set_each_other_off(rig, project, tmp_path):
    script = f"mkdir {tmp_path}/lock || echo OVERLAP$?; echo x >> runs; sleep 0.2; rmdir {tmp_path}/lock"
    rig.do(f"/live {script}"), rig.do(f"/live {script}; true")
    write(project / "a", "a")
    rig.turn(), rig.turn()
    assert runs(project) == 4
    assert "OVERLAP1" not in rig.sent.text


def test_a_file_saved_during_a_run_gets_another(rig, project, tmp_path):
    write(project / "a", "first\n"), write(go := tmp_path / "go", "")
    rig.do(f"/live cat a; touch {tmp_path}/read; until [ -e {go} ]; do sleep 0.02; done")
    go.unlink(), (tmp_path / "read").unlink(), write(project / "a", "second\n")
    rig.submit("Go.")
    rig.until((tmp_path / "read").exists)
    write(project / "a", "third\n"), write(go, "")
    rig.run(rig.controller.wait_until_idle())
    assert "third" in rig.sent.shown


def test_a_run_is_bounded_and_an_interrupt_ends_it(start, project, tmp_path):
    rig = start(live_seconds=0.3)
    assert "timed out after 0.3 s" in rig.do(f"/live echo $$ > {tmp_path}/pid; sleep 600")
    assert rig.turn() == "Done."
    rig.do("/set live_seconds 600"), (tmp_path / "pid").unlink(), write(project / "a", "a")
    rig.submit("Go.")
    rig.until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    rig.interrupt()
    eventually(lambda: not alive((tmp_path / "pid").read_text()))
    assert rig.returned == ["Go."]


def test_once_closed_only_the_person_can_set_it_going_again(rig, project):
    rig.do("/live echo x >> runs; echo result"), rig.do("/close live")
    write(project / "a", "a")
    assert "result" in rig.tool("reopen_panel", ids=["P8"])
    assert runs(project) == 1
    rig.do("/reopen P8")
    assert runs(project) == 2


def test_it_works_in_the_plain_repl_and_after_a_resume(cli, project):
    write(project / "a", "first\n")
    assert "second" in cli(stdin="/live cat a\n!printf 'sec%s' ond > a\n/show P8\n", model=False).stdout
    write(project / "a", "third\n")
    assert "third" in cli("-c", stdin="/prompt\n", model=False).stdout


def test_a_secret_in_the_command_runs_and_is_never_stored(rig, project):
    assert "41" in rig.do(f"/live echo {SECRET} | wc -c")
    assert "names a secret" in rig.do("/deck save mine")
    assert SECRET not in stored_text()


@pytest.fixture
def saved(rig, repository):
    write(repository / "my notes.md", numbered("notes", 50))
    for line in ("/open calc.py", "/open 'my notes.md:10-12' 'my notes.md:40-41'", "/unpin P9", "/search a - b"):
        rig.do(line)
    rig.do("/git diff --stat"), rig.do("/live echo x >> runs"), rig.do("!echo passing")
    told = rig.do("/deck save work")
    assert "with 5 panels" in told
    assert "P13 console echo passing (a snapshot)" in told
    return repository / ".paneldeck/decks/work.deck"


def test_a_deck_is_references_and_comes_back_with_todays_content(saved, rig, project):
    assert saved.read_text().split("\n")[1:] == [
        "pin file calc.py",
        "file 'my notes.md' 10-12 40-41",
        "search 'a - b'",
        "git diff --stat",
        "pin live echo x >> runs",
        "",
    ]
    write(project / "calc.py", "today = a - b\n" * 5)
    rig.do("/new"), rig.do("/set approve ask once")
    assert "Loaded 5 panels" in rig.do("/deck load Work")
    assert not rig.questions
    rig.turn()
    assert all(words in rig.sent.shown for words in ("5\ttoday", "notes:41.", "calc.py |"))
    assert "notes:13." not in rig.sent.shown
    assert [row.id for row in rig.rows().values() if "pinned" in row.state] == ["P8", "P12"]


def test_the_commands_of_someone_elses_deck_need_approval(saved, cli, project, tmp_path, monkeypatch, server):
    monkeypatch.setenv("PANELDECK_HOME", str(tmp_path / "another"))
    write(tmp_path / "private", "private words"), (project / "link").symlink_to(tmp_path / "private")
    write(saved, saved.read_text() + "file ../private\nfile link\nsearch words path=..\ngit diff --output=made\n")
    ran = cli("-p", "Go.", "--deck", "work", "--json")
    assert (ran.returncode, runs(project), json.loads(ran.stdout.splitlines()[-1])["refused"]) == (0, 1, 4)
    assert "return a - b" in server.requests[0].shown
    assert "private words" not in server.requests[0].text
    assert not (project / "made").exists()


def test_always_remembers_a_decks_command(start, project):
    write(project / ".paneldeck/decks/team.deck", "live echo x >> runs\n")
    rig = start(approve="ask")
    rig.answers.append("always")
    rig.do("/deck load team"), rig.do("/new"), rig.do("/deck load team")
    assert runs(project) == 2
    assert len(rig.questions) == 1


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_deck_as_people_type_it_loads_and_what_is_missing_is_named(rig, project, encoding, ending):
    write(project / "a.py", "otter\n"), write(deck := project / ".paneldeck/decks/Team.DECK", "")
    lines = ["  # Ours", "", "PIN  File\ta.py ", "file gone.py", "fiel a.py", "file a.py 9-12", "file it's", "search"]
    deck.write_bytes(ending.join(lines).encode(encoding))
    told = rig.do("/deck load team")
    assert "pinned" in rig.rows()["P8"].state
    assert "5 lines could not be opened" in told
    assert all(words in told for words in ("line 4", "gone.py does not exist", "line 5", "no line 9", "line 8"))


def test_a_deck_is_no_way_to_another_file(rig, cli, project, tmp_path):
    write(project / "a", "a"), write(tmp_path / "mine.deck", "kept"), rig.do("/open a")
    (project / ".paneldeck/decks").mkdir(parents=True)
    (project / ".paneldeck/decks/x.deck").symlink_to(tmp_path / "mine.deck")
    assert "is a link" in rig.do("/deck save x")
    assert "not a valid name for a deck" in rig.do("/deck save ../../../mine")
    assert (tmp_path / "mine.deck").read_text() == "kept"
    ran = cli("-p", "Go.", "--deck", "absent")
    assert ran.returncode == 1
    assert "There is no deck absent" in ran.stderr
    assert not rig.server.requests


def test_a_deck_takes_what_open_takes(rig, project):
    write(project / "a.py", numbered("a", 9)), write(project / "b.md", "b")
    write(project / ".paneldeck/decks/x.deck", "file a.py:2-3  # it's the core\nfile *.md\nfile a.py 5-4\n")
    told = rig.do("/deck load x")
    assert all(words in told for words in ("lines 2-3 of 9", "P9 file b.md", "5-4 of a.py ends before it starts"))

"""The journal loses nothing, and is never overwritten when it cannot be read."""

import errno
import fcntl
import json
import sqlite3
import subprocess

import pytest

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import watching
from paneldeck.workspace.store import recall
from tests.loopback import Say, call
from tests.rig import PANELDECK, eventually, model_flags, write


def test_after_a_kill_finished_steps_remain_and_the_cut_call_is_never_rerun(start, server, project):
    calls = [("run_command", {"command": "echo ran >> log; sleep 5"}), ("run_command", {"command": "touch second"})]
    server.will(call("run_command", command="echo finished"), Say(calls=calls))
    with subprocess.Popen([PANELDECK, "-p", "Task.", "--approve", "all", *model_flags(server)]) as child:
        eventually((project / "log").exists)
        child.kill()
    rig = start(resume=True)
    rig.do("Where were we?")
    assert rig.sent.extends(server.requests[-2])
    assert "Outcome unknown" in rig.sent.text
    assert "It may still be running" in rig.sent.text
    assert (project / "log").read_text() == "ran\n"
    assert not (project / "second").exists()


def test_two_sessions_share_a_folder_but_one_cannot_be_opened_twice(start):
    first, second = start(), start()
    first.do("Otters.")
    second.do("Kites.")
    assert "Otters" not in second.sent.text
    with pytest.raises(Problem, match="open in another paneldeck"):
        start(resume=first.session.conversation.journal.id)


def newer(path):
    with sqlite3.connect(path) as connection:
        connection.execute("PRAGMA user_version = 99")
    connection.close()


def garbled(path):
    with sqlite3.connect(path) as connection:
        connection.execute("UPDATE events SET data = x'00'")
    connection.close()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(newer, "newer paneldeck"), (garbled, "damaged"), (lambda path: path.write_bytes(b"junk" * 2_000), "damaged")],
)
def test_a_damaged_or_newer_store_is_reported_and_left_alone(start, spoil, words):
    rig = start()
    rig.do("Hello.")
    rig.close()
    spoil(path := rig.session.conversation.journal.path)
    before = path.read_bytes()
    with pytest.raises(Problem, match=words):
        start(resume=True)
    assert path.read_bytes() == before
    assert start().do("Afresh.") == "Done."


def test_state_is_private_and_nothing_is_written_into_the_project(rig, home, project):
    rig.tool("memory", name="fact", summary="A fact")
    assert [path for path in (home / "state", *(home / "state").rglob("*")) if path.stat().st_mode & 0o077] == []
    assert not list(project.iterdir())


def test_sessions_can_be_listed_exported_and_deleted(start, cli):
    start().close()
    rig = start()
    rig.turn(call("run_command", command="echo otter"), text="Find the otter.")
    id = rig.session.conversation.journal.id
    assert "open in another" in cli("sessions", "delete", id, model=False).stderr
    rig.close()
    (listed,) = json.loads(cli("sessions", "--json", model=False).stdout)
    assert (listed["id"], listed["title"], listed["turns"]) == (id, "Find the otter.", 1)
    exported = [
        json.loads(line) for line in cli("sessions", "export", id[:4], "--json", model=False).stdout.splitlines()
    ]
    assert exported[1]["calls"][0]["result"] == "otter\n[exit 0]"
    assert cli("sessions", "delete", id, model=False).returncode == 0
    assert "no session" in cli("sessions", model=False).stdout


def test_watching_falls_back_to_polling_at_the_systems_limit(project, monkeypatch):
    class Exhausted(watching.Observer):
        def schedule(self, *_, **__):
            raise OSError(28, "inotify watch limit reached")

    monkeypatch.setattr(watching, "Observer", Exhausted)
    write(project / "a", "old")
    changes = []
    watch = watching.Watch(lambda: changes.append(1))
    watch.follow([project / "a"])
    write(project / "a", "newer")
    assert eventually(lambda: changes)
    watch.follow([])
    assert not watch.folders
    watch.close()


def test_a_session_with_only_a_note_is_kept(start):
    rig = start()
    rig.do("/note an idea")
    rig.close()
    assert start(resume=True).do("/note") == "an idea"


def test_a_result_that_cannot_be_saved_leaves_a_valid_history(rig, server):
    refuse = "BEFORE INSERT ON events WHEN new.type = 'Answered' BEGIN SELECT raise(ABORT, 'disk full'); END"
    rig.session.conversation.journal.query(f"CREATE TRIGGER full {refuse}")
    assert "disk full" in rig.turn(call("run_command", command="true"))
    rig.session.conversation.journal.query("DROP TRIGGER full")
    assert rig.do("Again.").endswith("Done.")
    assert "Outcome unknown" in rig.sent.text
    assert not server.refusals


def test_a_fork_holds_what_came_before_its_turn_and_goes_its_own_way(start, project):
    rig = start()
    rig.turn(call("write_file", path="a", content="a\n"), text="Otters.")
    first = rig.sent
    rig.do("Kites.")
    sessions, journal = rig.session.project.sessions, rig.session.conversation.journal
    fork = start(resume=sessions.fork(journal, 2))
    fork.do("Herons.")
    assert fork.sent.extends(first)
    assert "Kites" not in fork.sent.text
    rig.do("Again.")
    assert "Herons" not in rig.sent.text
    assert start(resume=sessions.fork(journal)).state.units == rig.state.units
    assert "Removed: a." in fork.do("/rewind 1")
    with pytest.raises(Problem, match="no turn 9"):
        sessions.fork(journal, 9)


def test_recall_works_where_sqlite_has_no_trigrams(rig, monkeypatch):
    monkeypatch.setattr(recall, "_INDEX", "fts5(text, tokenize=absent)")
    rig.do("About the Éclair recipe.")
    assert "T1 the user" in rig.do("/recall éCLAIR recipe")
    assert "Nothing has" in rig.do("/recall otters")


def test_a_lock_that_the_disk_cannot_give_is_not_blamed_on_another_session(start, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with pytest.raises(Problem, match=r"No locks available.*PANELDECK_HOME"):
        start()

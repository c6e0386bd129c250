"""Finding, naming and resuming old sessions."""

import json

import pytest

from tests.loopback import call
from tests.rig import write


@pytest.fixture
def old(rig, project):
    write(project / "a.py", "def hidden_helper(): pass\n")
    rig.turn(call("open_file", path="a.py"), "Use a ring buffer.", text="Wie groß ist die ÉCLAIR-Straße?")
    id = rig.session.conversation.journal.id
    rig.do("/new"), rig.do("Something else.")
    return id


@pytest.mark.parametrize("words", ["éclair STRASSE", "Ring Buffer", "HIDDEN_helper", "e\u0301clair buffer"])
def test_search_finds_a_session_by_its_content_in_any_case(old, cli, words):
    lines = cli("sessions", "search", *words.split(), model=False).stdout.splitlines()
    assert [line.split()[0] for line in lines if line[0] != " "] == [old]


def test_search_says_when_nothing_is_found_and_what_it_could_not_read(old, cli, rig):
    write(rig.session.conversation.journal.path.with_name("deadbeef.db"), "no database, and long enough to tell" * 9)
    ran = cli("sessions", "search", "buffer", "absent%", model=False)
    assert ran.stdout == ""
    assert "deadbeef was not searched" in ran.stderr
    assert "No session" in ran.stderr
    (found,) = json.loads(cli("sessions", "search", "--json", "buffer", model=False).stdout)
    assert (found["id"], found["hits"][0]["reference"]) == (old, "T1")
    assert cli("sessions", "search", model=False).returncode == 64


def test_recall_reaches_other_sessions_and_a_hit_becomes_a_panel(old, rig):
    assert f"/reopen {old}:T1 opens" in rig.do("/recall ring buffer")
    rig.do("A ring buffer, you say?")
    assert old not in rig.do("/recall ring buffer")
    assert old in rig.do("/recall --all ring buffer")
    rig.do(f"/reopen {old}:T1 {old}:p8"), rig.turn()
    assert "Use a ring buffer." in rig.sent.shown
    assert "hidden_helper" in rig.sent.shown
    assert "has no T9" in rig.do(f"/reopen {old}:T9")
    assert "no panel" in rig.tool("reopen_panel", ids=[f"{old}:T1"])


def test_a_name_lasts_and_leads_to_its_session(rig, cli):
    id = rig.session.conversation.journal.id
    rig.do("/rename The  Big Move"), rig.do("Hello."), rig.do("/new"), rig.do("Another.")
    assert f"Resumed session {id}" in rig.do("/resume the big move")
    assert "The Big Move" in cli("sessions", "search", "big", model=False).stdout


def test_a_resumed_session_keeps_its_limits_until_it_is_given_others(start, home):
    def limits(line="Hello.", **flags):
        rig = start(model="compat:claude-haiku-4-5", **flags)
        rig.do(line), rig.close()
        return rig.state.setup.limits.window, rig.state.setup.limits.threshold

    write(home / "config.toml", "window = 90000")
    assert limits(window="32k", threshold=9_000) == limits(resume=True) == limits(resume=True) == (32_000, 9_000)
    assert limits("/set window 40k", resume=True) == limits(resume=True) == (40_000, 9_000)
    assert limits(resume=True, window=50_000) == (50_000, 9_000)
    assert limits("/model compat:other", resume=True) == (90_000, 9_000)
    assert limits() == (90_000, 63_000)

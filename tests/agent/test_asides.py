"""/ask, /clean --ask and /fork."""

import json
import re
from dataclasses import replace

import pytest

from paneldeck.workspace.approvals.questions import Answer
from tests.loopback import Break, Say, call
from tests.rig import numbered, write


@pytest.mark.parametrize("format", ["chat", "messages", "responses"])
def test_a_side_question_reads_the_cache_runs_nothing_and_leaves_only_its_cost(start, project, server, format):
    write(project / "a.py", numbered("a", 200))
    rig = start(format=format)
    rig.turn(Say(calls=[("open_file", {"path": "a.py"})], thinking="Hm."))
    before, last = rig.state, rig.sent
    told = rig.turn(call("run_command", command="touch x"), "It adds.", text="/ask What does it do?")
    assert told.startswith("It adds.\n(A side question")
    assert server.requests[-2].extends(last)
    assert server.requests[-2].cached >= last.tokens * 0.9
    assert rig.state == replace(before, ledger=rig.state.ledger)
    assert rig.state.ledger.requests == 4
    rig.turn()
    assert rig.sent.extends(last)
    assert "What does it do" not in rig.sent.text
    assert not ((project / "x").exists())
    assert not (server.refusals)


def test_a_proposed_cleaning_shows_reasons_and_price_and_waits_for_a_yes(rig, project):
    for name in "abcd":
        write(project / f"{name}.py", numbered(name, 100))
    rig.turn(*(call("open_file", path=f"{name}.py") for name in "abcd"))
    rig.do("/pin P10")
    proposal = "Here:\n- **P8**: read already\n2. P9: keep, it is being edited\nP10, P11 - done with\nP77: gone\n"
    proposal += "\nKeep:\n- P9: in use"
    assert "Nothing was closed" in rig.turn(proposal, text="/clean --ask")
    assert "P10" not in rig.sent.last
    assert len(list(rig.state.dynamic())) == 4
    shown = rig.questions[0].detail
    assert all(words in shown for words in ("tokens): read already", "tokens): done with", "frees", "named P10, P77"))
    rig.answers += [Answer("no", "Be bold."), "once"]
    assert "Closed P8, P11" in rig.turn("P8: read", proposal, text="/clean --ask")
    assert "The user adds: Be bold." in rig.sent.last
    assert "close nothing. It said: none" in rig.turn("none", text="/clean --ask")


def test_a_proposal_may_hold_ranges_and_says_what_was_cut_or_could_not_be_read(rig, project):
    for name in "abcd":
        write(project / f"{name}.py", numbered(name, 100))
    rig.turn(*(call("open_file", path=f"{name}.py") for name in "abcd"))
    assert rig.turn("P9-P11: docs", text="/clean --ask").endswith("/close P9 P10 P11")
    assert rig.questions[-1].detail.count("tokens): docs") == 3
    assert rig.turn("P8 - P9 has it too", text="/clean --ask").endswith("/close P8")
    told = rig.turn(prose := "I would close P8 and P10.", text="/clean --ask")
    assert "could not be read" in told
    assert prose in told
    assert "close nothing" not in told
    rig.turn(Say("Perhaps P11 too.\nP8: done\nP9: do", stop="length"), text="/clean --ask")
    assert "cut off" in rig.questions[-1].detail
    assert "Perhaps P11 too." in rig.questions[-1].detail


def test_continue_takes_the_session_that_was_left_last(cli):
    def newest():
        return json.loads(cli("status", "--json", model=False).stdout)["session"]

    fork, origin = re.search(r"session (\w+), a fork of (\w+)", cli(stdin="Hi.\n/fork\n").stdout).groups()
    assert newest() == fork
    cli("-c", stdin=f"/resume {origin}\n")
    assert newest() == origin


def test_a_fork_goes_its_own_way_and_both_can_be_resumed(rig, project, cli):
    rig.turn(call("delegate", task="Look."), "Seen.", "One.", text="First.")
    rig.turn(
        call("delegate", task="Again."), "Seen too.", call("write_file", path="a", content="x"), "Two.", text="Second."
    )
    origin = rig.session.conversation.journal.id
    assert "There is no turn 9" in rig.do("/fork 9")
    assert "files on disk are shared" in rig.do("/fork t2")
    assert (rig.returned, (project / "a").exists()) == (["Second."], True)
    rig.turn(text="Otherwise.")
    assert ("First." in rig.sent.text, "Second." in rig.sent.text) == (True, False)
    assert "Seen." in rig.do("/show A1")
    assert "no sub-agent A2" in rig.do("/show A2")
    fork = rig.session.conversation.journal.id
    rig.do(f"/resume {origin}"), rig.do("/fork"), rig.turn()
    assert ("Otherwise." in rig.sent.text, "Second." in rig.sent.text) == (False, True)
    listed = {each["id"]: each for each in json.loads(cli("sessions", "--json", model=False).stdout)}
    assert [(listed[id]["forked_from"], listed[id]["forked_before"]) for id in (origin, fork)] == [
        (None, None),
        (origin, 2),
    ]
    assert f"(fork of {origin} before T2) First." in cli("sessions", model=False).stdout


@pytest.mark.parametrize("line", ["/ask Why?", "/compact"])
def test_an_interrupted_side_request_counts_towards_the_cost_limit(rig, server, line):
    rig.turn("Done.")
    server.will(Break(Say("Because."), "stall"))
    rig.submit(line)
    rig.until(lambda: len(server.requests) == 2)
    rig.interrupt()
    assert rig.state.ledger.requests == 2
    assert rig.state.ledger.presumed_cost > 0

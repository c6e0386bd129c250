"""A stream that closes in good order with no finish reason: cut short, or from a server that never gives one."""

import pytest

from paneldeck.workspace import events
from paneldeck.workspace.agent import model_call
from tests.loopback import Break, Fail, Say, call
from tests.rig import MODELS

HALF = Break(Say("Drop it, unless"), "closed")


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(model_call.random, "uniform", lambda *_: 0)


def without_reason(reply):
    return Break(Say(reply) if isinstance(reply, str) else reply, "closed")


def is_the_short_question(seen):
    return not seen.tools


def status(rig):
    return rig.of(events.Done)[-1].status


@pytest.mark.parametrize("format", MODELS)
def test_a_cut_reply_is_tried_again(start, server, format):
    rig = start(format=format)
    rig.turn(HALF, "Keep it.")
    assert rig.of(events.Done)[-1].answer == "Keep it."
    assert len(server.requests) == 2


@pytest.mark.parametrize("format", MODELS)
def test_a_reply_that_never_comes_whole_fails(start, server, format):
    server.otherwise = lambda seen: "OK" if is_the_short_question(seen) else HALF
    rig = start(format=format, retries=3)
    assert "stopped before its end" in rig.do("Can I drop it?")
    assert status(rig) == "failed"


def test_a_server_that_has_given_a_reason_is_held_to_it(start, server):
    rig = start(retries=3)
    rig.do("Hello.")
    server.otherwise = HALF
    rig.do("Can I drop it?")
    assert status(rig) == "failed"
    assert not any(map(is_the_short_question, server.requests))


def test_a_short_question_that_fails_proves_nothing(start, server):
    server.otherwise = lambda seen: Fail(502) if is_the_short_question(seen) else HALF
    rig = start(retries=3)
    rig.do("Can I drop it?")
    assert status(rig) == "failed"


@pytest.mark.parametrize("retries", [0, 6])
def test_a_server_that_never_gives_a_reason_is_found_out_once(start, server, retries):
    server.otherwise = without_reason("Whole.")
    rig = start(retries=retries)
    assert "sends no finish reasons" in rig.do("One.")
    assert status(rig) == "done"
    assert list(map(is_the_short_question, server.requests)) == [False, False, True]
    assert rig.do("Two.") == "Whole."
    assert len(server.requests) == 4


def test_such_a_server_works_in_a_run_of_one_request(cli, server):
    server.otherwise = without_reason("Whole.")
    ran = cli("-p", "Hello.")
    assert ran.returncode == 0
    assert ran.stdout == "Whole.\n"


def test_a_call_from_a_cut_reply_is_not_run(rig, project):
    rig.turn(without_reason(call("write_file", path="made", content="x")), "I changed my mind.")
    assert not (project / "made").exists()


def test_such_a_servers_call_is_run_only_when_its_arguments_are_whole(rig, server, project):
    server.otherwise = without_reason("Whole.")
    rig.do("Hello.")
    cut = Say(calls=[("write_file", '{"path": "made", "content": "ha')])
    rig.turn(without_reason(cut), without_reason(call("write_file", path="made", content="half and half")))
    assert len(rig.of(events.Returned)) == 1
    assert (project / "made").read_text() == "half and half"


def test_a_reply_that_is_not_streamed_needs_no_reason(rig, server):
    assert rig.turn((200, {}, {"choices": [{"message": {"content": "Whole."}}]})) == "Whole."
    assert len(server.requests) == 1

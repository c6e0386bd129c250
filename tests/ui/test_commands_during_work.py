"""Commands and their questions while the agent is working."""

import threading

import pytest

from paneldeck.workspace import events
from tests import terminal as key
from tests.loopback import Say
from tests.rig import write


@pytest.fixture
def hold():
    """Provide an event that a reply can wait for."""
    event = threading.Event()
    yield event
    event.set()


def test_escape_at_the_save_question_leaves_the_turn_running(show, server, home, hold):
    first = threading.Event()
    server.will(Say(calls=[("todo", {"add": ["One"]})], hold=first), Say("Finished.", hold=hold))
    screen = show()
    screen.type("Go.\r")
    screen.until(lambda _: server.requests)
    screen.type("/set bell off\r")
    screen.wait("waits for the end of this step")
    first.set()
    screen.wait("one key answers")
    screen.type(key.ESCAPE)
    screen.wait("Save it for all", gone=True)
    hold.set()
    assert "Stopped." not in screen.ready("Finished.").text
    assert not (home / "config.toml").exists()


def test_undo_is_refused_at_once_unless_the_turn_is_being_stopped(rig, server, hold):
    server.will(Say("Late.", hold=hold))
    rig.submit("Go.")
    rig.until(lambda: server.requests)
    rig.submit("/undo")
    rig.until(lambda: rig.of(events.Failed))
    assert rig.controller.working
    assert "waits" not in rig.notices

    async def stop_and_undo():
        rig.controller.interrupt()
        rig.line.submit("/undo")
        await rig.controller.wait_until_idle()

    rig.run(stop_and_undo())
    assert [event.message for event in rig.of(events.Failed)] == ["The agent is working. Stop it first."]
    assert rig.returned == ["Go."]


def test_a_review_is_not_offered_as_a_plan(rig, repository):
    write(repository / "calc.py", "def add(a, b):\n    return a * b\n")
    rig.do("/plan")
    assert "It multiplies." in rig.turn("It multiplies.", text="/review")
    assert rig.questions == []
    rig.turn("Use a plus.", text="Plan a fix.")
    assert [question.title for question in rig.questions] == ["Build this plan?"]

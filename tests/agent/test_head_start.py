"""A request that was planned straight after a tool is as current as any other."""

import time

import pytest

from paneldeck.workspace import Workspace, events
from paneldeck.workspace.agent import head_start
from tests.loopback import call
from tests.rig import MODELS, write


def test_it_is_dropped_once_anything_has_changed_or_time_has_passed(rig, monkeypatch):
    rig.turn("Hello.")
    monkeypatch.setattr(head_start, "_FRESH_SECONDS", 600)
    for line in ("!echo hello", "/set max_steps 7", "/tools off notes"):
        ahead = head_start.make(rig.session)
        assert ahead.holds(rig.session)
        rig.do(line)
        assert not ahead.holds(rig.session), line
    ahead, later = head_start.make(rig.session), time.monotonic() + 601
    with monkeypatch.context() as patched:
        patched.setattr(time, "monotonic", lambda: later)
        assert not ahead.holds(rig.session)


@pytest.mark.parametrize("repack", ["auto", "always"])
def test_what_a_command_changed_is_corrected_once(start, project, repack):
    write(project / "a.txt", "old\n")
    rig = start(repack=repack)
    rig.turn(call("open_file", path="a.txt"), call("run_command", command="tr a-z A-Z <<< fresh > a.txt"), "Done.")
    assert rig.sent.text.count("FRESH") == 1 and rig.of(events.Done)[-1].status == "done"


def test_a_message_typed_during_the_tool_is_in_the_next_request(rig, project):
    rig.server.will(call("run_command", command="touch begun; until [ -e go ]; do sleep 0.01; done"), "Done.")
    rig.submit("Start.")
    rig.until((project / "begun").exists)
    rig.submit("And mind the gap.")
    (project / "go").touch()
    rig.run(rig.controller.rest())
    assert len(rig.server.requests) == 2 and "And mind the gap." in rig.sent.text


def test_a_file_that_a_subscriber_changes_on_hearing_a_result_is_current(project, server):
    write(project / "a.txt", "old\n")
    server.will(call("open_file", path="a.txt"), "Done.")
    with Workspace(model=MODELS["chat"], config={"base_url": server.url}) as workspace:
        workspace.subscribe(lambda event: event["type"] == events.Returned.type and write(project / "a.txt", "FRESH\n"))
        workspace.run("Read it.")
    assert "FRESH" in server.requests[-1].text

"""Grants are listed and taken back one by one, and the status line says what they allow."""

import json

from paneldeck.workspace.ui.cells import text_of
from paneldeck.workspace.ui.snapshot import Snapshot
from tests.approvals.sandboxed import run
from tests.rig import write


def mode(rig):
    return text_of(Snapshot.of(rig.controller).mode())


def test_one_grant_is_taken_back_and_the_others_stay(start):
    rig = start(approve="ask")
    rig.answers += ["always"] * 3
    run(rig, "touch a")
    run(rig, "mkdir b")
    rig.tool("write_file", path="c", content="x")
    listed = rig.do("/allow")
    assert " 2  commands: mkdir" in listed
    assert mode(rig) == "approve edits (session) +2"
    assert "Several grants match" in rig.do("/revoke commands")
    assert "No grant matches" in rig.do("/revoke 9")
    assert rig.do("/allow") == listed
    assert "Revoked commands: touch" in rig.do("/revoke touch *")
    assert "Refused" in run(rig, "touch d")
    assert "Refused" not in run(rig, "mkdir e")
    rig.do("/revoke 2")
    assert "Refused" in rig.tool("write_file", path="f", content="x")
    assert mode(rig) == "approve ask +1"
    assert "commands: mkdir" in rig.do("/revoke")
    assert mode(rig) == "approve ask"


def test_a_revoked_file_is_masked_again_at_once(rig, project):
    write(project / ".env", "DB_PASSWORD=otter-heron-4291-plum\n")
    rig.do("/allow .env")
    assert "otter" in run(rig, "cat .env")
    rig.do("/revoke .env")
    assert "otter" not in run(rig, "head .env")


def test_a_trusted_rule_is_revoked_alone_and_one_of_your_own_names_its_file(start, project, home):
    write(project / ".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash", "Edit"]}}))
    write(home / "config.toml", '[permissions]\nallow = ["Bash(make *)"]\n')
    rig = start(approve="ask")
    rig.do("/trust")
    assert mode(rig) == "approve edits (rule), any command +1"
    rig.do("/revoke Bash")
    assert mode(rig) == "approve edits (rule) +1"
    assert "config.toml" in rig.do("/revoke make")
    rig.do("/revoke trust")
    assert mode(rig) == "approve ask +1"


def test_the_status_follows_the_mode_the_sandbox_and_the_agent(start, monkeypatch, project):
    monkeypatch.setenv("HOME", str(project))  # there is no sandbox for a home folder
    rig = start(approve="ask")
    rig.answers.append("always")
    rig.tool("write_file", path="a", content="x")
    rig.do("/set approve auto")
    assert mode(rig) == "approve auto, no sandbox"
    rig.do("/set approve ask")
    assert mode(rig) == "approve ask"
    rig.do("/set approve all")
    rig.do("/agent planner")
    assert mode(rig) == "planner · approve all, read-only"


def test_a_trusted_rule_with_odd_spacing_is_revoked_alone(start, project):
    write(project / ".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash(make  test)"]}}))
    rig = start(approve="ask")
    rig.do("/trust")
    rig.do("/revoke make")
    assert mode(rig) == "approve ask"
